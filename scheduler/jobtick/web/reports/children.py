"""The report on a run's children: some of them, and their failures grouped by error."""

from typing import TypedDict

from jobtick.client.admin import AdminClient, Failure
from jobtick.model.run import Run, RunState
from jobtick.model.steps import UNDONE
from jobtick.timing.instants import to_ms
from jobtick.web.reports.failure_groups import BATCH, EXAMPLES, Group, group_of, grouped
from jobtick.web.reports.run_reports import RunReport, run_reports

_LISTED = 20
_GROUPS = 10


class Children(TypedDict):
    total: int
    first: list[RunReport]  # of those that are on record, in the order of their calls
    undone: int  # that have failed or were cancelled
    grouped: int  # how many of those were looked at
    groups: list[Group]  # the largest few


def children(jobs: AdminClient, run: Run) -> Children | None:
    counts = [step.children for step in run.steps]
    if not (total := sum(sum(each.values()) for each in counts)):
        return None
    undone = sum(each.get(standing, 0) for each in counts for standing in UNDONE)
    runs = {each.id: each for each in (jobs.undone_children(run.id, BATCH) if undone else ())}
    failures = sorted(map(_failure, runs.values()), key=lambda each: -each.at)
    groups = list(grouped(failures).items())[:_GROUPS]
    return {
        "total": total,
        "first": run_reports(jobs, jobs.runs(parent=run.id, limit=_LISTED)),
        "undone": undone,
        "grouped": len(runs),
        "groups": [
            group_of(id, members, run_reports(jobs, [runs[each.id] for each in members[:EXAMPLES]]))
            for id, members in groups
        ],
    }


def _failure(run: Run) -> Failure:
    last = run.attempts[-1] if run.attempts else None
    error = last.error if last and run.state == RunState.FAILED else None
    at = to_ms((last and last.finished_at) or run.scheduled_for)
    return Failure(run.id, at, error or f"{run.state.capitalize()}: {run.reason}", run.state.active)
