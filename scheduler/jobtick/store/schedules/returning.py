"""How a pruned schedule goes on when it is registered again. See pruned.lua."""

from typing import Any, TypedDict

from jobtick.model import planner
from jobtick.model.planner import Gap, Slot
from jobtick.store import definitions
from jobtick.store.records import StateRecord

# A schedule that is back within so many ms was pruned by a deploy under way, so its slots meanwhile are still wanted.
BRIEFLY = 3_600_000
# The fields of its state that it gets back. The others go with its definition, its history or its next slot.
_KEPT = (
    "created",
    "count",
    "paused",
    "pause",
    "steered",
    "silence",
    "success",
    "succeeded_last",
    "claimed",
    "spent",
)


class Pruned(TypedDict):
    state: StateRecord
    timing: str  # the first line of its definition
    at: int


def going_on(
    id: str, definition: str, pruned: Pruned, now: int
) -> tuple[dict[str, Any], Slot | None, Gap | None]:
    """The fields of its state, its next slot, and any slots to record as skipped."""
    old = pruned["state"]
    state: dict[str, Any] = {name: value for name, value in old.items() if name in _KEPT}
    timing = definitions.timing_of(definition, old["created"])
    slot = Slot(**old["spare"]) if "spare" in old else definitions.next_slot(old)
    if (ends := old.get("pause", {}).get("ends")) and ends <= now:
        del state["paused"], state["pause"]
        slot = planner.slot_after(id, timing, ends - 1)
    if state.get("paused"):
        return state, None, None

    earlier = definitions.timing_of(pruned["timing"], old["created"]).timeline
    if timing.timeline.at not in (None, earlier.at):  # a one-off for another time
        return state, planner.first_slot(id, timing, now, immediately=False), None
    if timing.timeline != earlier:
        return state, planner.slot_after(id, timing, now), None
    if slot is None or slot.at > now:
        return state, slot and planner.with_jitter(id, timing, slot.at), None
    if timing.timeline.at is not None:
        return state, planner.first_slot(id, timing, now, immediately=False), None
    if now - pruned["at"] < BRIEFLY:
        return state, slot, None
    gap = planner.gap_between(timing.timeline, slot.at, now, "the schedule had been pruned")
    return state, planner.slot_after(id, timing, now), None if "spare" in old else gap
