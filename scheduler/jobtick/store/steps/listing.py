"""Lists a run's children."""

from collections.abc import Collection

from jobtick.model.run import Run, RunState
from jobtick.model.steps import Standing
from jobtick.store.history.reading import read_runs
from jobtick.store.scripts import Call, Operation
from jobtick.store.steps.recording import PLACES

# The standings that a run in each ended state can have.
_STANDINGS: dict[RunState, tuple[Standing, ...]] = {
    RunState.SUCCEEDED: ("succeeded",),
    RunState.SKIPPED: ("skipped",),
    RunState.FAILED: ("failed", "dismissed", "succeeded"),  # the last, if a successor did its work
    RunState.CANCELLED: ("cancelled", "dismissed"),
    RunState.MISSED: ("cancelled",),
}


def children_of(parent: str, state: RunState | None, most: int) -> Operation[list[Run]]:
    """Those that are on record, in the order of their calls."""
    standings = None if state is None else _STANDINGS.get(state, ("active",))
    return (yield from gathered_by(parent, standings, most, state, own=True))


def gathered_by(
    parent: str,
    standings: Collection[Standing] | None,
    most: int,
    state: RunState | None = None,
    own: bool = False,
) -> Operation[list[Run]]:
    """Unless `own`, also the runs that it waits for because they hold a call's key."""
    found: list[Run] = []
    first = 1
    while len(found) < most:
        answer = yield Call(
            "steps/read_children", {"run": parent, "first": first, "last": first + PLACES - 1}
        )
        entries = [entry.partition(" ") for entry in answer["entries"] if entry]
        ids = [id for standing, _, id in entries if standings is None or standing in standings]
        while ids and len(found) < most:
            count = max(most - len(found), 100)
            runs, ids = (yield from read_runs(ids[:count], state)), ids[count:]
            found += (run for run in runs if run.parent == parent or not own)
        if not entries:
            break
        first += PLACES
    return found[:most]
