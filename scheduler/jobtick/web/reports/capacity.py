"""The reports on what runs where, and on what waits for each lock, rate and queue."""

from typing import TypedDict

from jobtick.client.admin import AdminClient, LimitKind
from jobtick.client.listing import Paging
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
    page: int
    more: bool
    runs: list[RunReport]  # those that wait, the longest first


def limits(jobs: AdminClient) -> Limits:
    found = jobs.limits(MOST_LIMITS)
    return {
        "locks": [*map(limit_report, found["lock"].listed)],
        "lock_count": found["lock"].total,
        "rates": [*map(limit_report, found["rate"].listed)],
        "rate_count": found["rate"].total,
    }


def wait_queue(jobs: AdminClient, kind: LimitKind, name: str, paging: Paging) -> WaitQueue:
    found = jobs.wait_queue(kind, name, paging)
    return {
        **limit_report(found.status),
        "now": format_time(from_ms(found.now)),
        "page": paging.page,
        "more": found.status.waiting > paging.offset + paging.size,
        "runs": run_reports(jobs, found.runs),
    }
