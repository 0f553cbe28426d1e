"""The reports on what runs where, and on what waits for each lock, rate and queue."""

from typing import Any, TypedDict

from jobtick.client.admin import AdminClient, LimitKind
from jobtick.client.listing import Paging
from jobtick.reports.json_views import pause_json
from jobtick.timing.instants import format_time, from_ms
from jobtick.web.reports.run_reports import RunReport, run_reports
from jobtick.web.reports.waits import LimitReport, limit_report

MOST_LIMITS = 30


class Limits(TypedDict):
    locks: list[LimitReport]  # the longest wait queues first
    lock_count: int  # at least
    rates: list[LimitReport]
    rate_count: int


class WaitQueue(LimitReport):
    now: str
    counts: dict[str, int]  # of a queue: its runs by what they wait for, which add up to `waiting`
    plain_jobs: int
    pause: dict[str, Any] | None
    page: int
    more: bool
    runs: list[RunReport]  # those that wait, the longest first


def limits(jobs: AdminClient) -> Limits:
    found = jobs.limits(MOST_LIMITS)
    locks, rates = ([*map(limit_report, found[kind].listed)] for kind in ("lock", "rate"))
    _add_arguments(jobs, locks + rates)
    return {
        "locks": locks,
        "lock_count": found["lock"].total,
        "rates": rates,
        "rate_count": found["rate"].total,
    }


def _add_arguments(jobs: AdminClient, reports: list[LimitReport]) -> None:
    """They tell one run of a task from the next."""
    names = [name for each in reports for name in each["holders"] + each["first"]]
    runs = {run.id: run for run in jobs.get_runs([name["id"] for name in names])}
    for name in names:
        if (run := runs.get(name["id"])) and run.origin == "enqueue":
            name.update({"task": run.task, "args": run.args, "kwargs": run.kwargs})


def wait_queue(
    jobs: AdminClient, kind: LimitKind, name: str, paging: Paging, wait: str | None = None
) -> WaitQueue:
    """With `wait`, only a queue's runs that wait for that are listed."""
    found = jobs.wait_queue(kind, name, Paging(page=1, size=0) if kind == "queue" else paging)
    report: WaitQueue = {
        **limit_report(found.status),
        "now": format_time(from_ms(found.now)),
        "counts": {},
        "plain_jobs": 0,
        "pause": None,
        "page": paging.page,
        "more": found.status.waiting > paging.offset + paging.size,
        "runs": [],
    }
    runs = found.runs
    if kind == "queue":
        queue, pause, runs, report["more"] = jobs.queued_on(name, wait, paging)
        report["counts"], report["waiting"] = queue.counts, sum(queue.counts.values())
        report["plain_jobs"], report["pause"] = queue.plain_jobs, pause_json(pause) if pause else None
    _add_arguments(jobs, [report])
    report["runs"] = run_reports(jobs, runs)
    return report
