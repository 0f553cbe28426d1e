"""An operator who pauses a task throughout a soak, and enqueues runs of it whose order is known."""

from typing import NamedTuple

from chaos.tasks import now
from chaos.workload import RETRIES

TASK = "chaos.tasks:nothing"
# In the order of their enqueueing, each with its place among the starts.
ORDERED = (
    ({"priority": "low"}, 3),
    ({"fair_key": "a"}, 1),
    ({"fair_key": "a"}, 2),
    ({"priority": "high"}, 0),
)


class Round(NamedTuple):
    asked_at: float
    until: object
    runs: list  # in the order in which they must start


def hold_and_enqueue(jobs):
    """`None` if the pause was over before all were enqueued."""
    asked_at, pause = now(), jobs.pause(task=TASK, until="1s")
    runs = {place: jobs.enqueue(TASK, **fields, **RETRIES) for fields, place in ORDERED}
    in_time = all(run.scheduled_for < pause.until for run in runs.values())
    return Round(asked_at, pause.until, [runs[place].id for place in sorted(runs)]) if in_time else None


def check(rounds, first_start):
    """`first_start` gives when a run first started, or `None`."""
    problems = []
    for _, until, ids in rounds:
        starts = [*map(first_start, ids)]
        if None in starts:
            problems.append(f"lost: a run that was held, among {ids}")
        elif min(starts) < until:
            problems.append(f"started in a pause: one of {ids}")
        elif starts != sorted(starts):
            problems.append(f"out of order: {ids}")
    return problems
