"""From the steps in a run's record to what its history shows of them."""

from collections.abc import Sequence
from typing import cast, get_args

from jobtick.errors import shown
from jobtick.model.run import Progress, RunState
from jobtick.model.steps import UNDONE, Standing, Step, StepState
from jobtick.store.records import RunRecord, StepRecord
from jobtick.timing.instants import format_time, from_ms


def decode(run: RunRecord) -> tuple[Step, ...]:
    return tuple(
        Step(
            name=step["name"],
            kind=step.get("kind", "step"),
            state=_state(step, number, run),
            started_at=from_ms(step["started"]),
            finished_at=from_ms(step["finished"]) if "finished" in step else None,
            wakes_at=from_ms(step["wakes"]) if "wakes" in step else None,
            children=_children(step, "stop" not in run and run.get("step") == number),
        )
        for number, step in enumerate(run["steps"], 1)
    )


def _state(step: StepRecord, number: int, run: RunRecord) -> StepState:
    state = step["state"]
    if state == "running" and (run["state"], len(run["tries"])) != (RunState.RUNNING, step["attempt"]):
        return "interrupted"
    if state == "waiting" and run.get("step") != number:
        return "interrupted"
    return (
        "failed" if state == "succeeded" and any(each in step.get("counts", ()) for each in UNDONE) else state
    )


def _children(step: StepRecord, going_on: bool) -> dict[Standing, int]:
    """Those that a pass has yet to count are on their way, unless the run was cancelled before it had made them."""
    counts = cast(dict[Standing, int], dict(step.get("counts", {})))
    rest: Standing = "active" if going_on or "next" in step else "cancelled"
    counts[rest] = counts.get(rest, 0) + step.get("size", 0) - sum(counts.values())
    return {standing: counts[standing] for standing in get_args(Standing) if counts.get(standing)}


def progress_of(steps: Sequence[Step]) -> Progress | None:
    """The children of the latest step, if it has any."""
    if not (children := steps[-1].children):
        return None
    total, undone = (
        sum(children.values()),
        [f"{children[each]:,} {each}" for each in UNDONE if each in children],
    )
    return Progress(total - children.get("active", 0), total, ", ".join(undone) or None)


def reason_for_waiting(run: RunRecord) -> str:
    step = run["steps"][run["step"] - 1]
    if "wakes" in step:
        return f"sleeping in {shown(step['name'])} until {format_time(from_ms(step['wakes']))}"
    if "stop" in run:
        return f"{run['stop']}, and waiting for its children to stop"
    return f"waiting for the children of {shown(step['name'])}"
