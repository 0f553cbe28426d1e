"""The reports on the runs of all schedules and tasks: a page of them, and how many ended in each hour."""

from typing import NamedTuple, TypedDict

from jobtick.client.admin import HOUR, AdminClient, Filter, RunPage
from jobtick.model.moments import Moment, back_from
from jobtick.model.run import RunState
from jobtick.timing.instants import format_time, from_ms
from jobtick.web.reports.run_reports import RunReport, run_reports
from jobtick.web.reports.waits import time_of

ACTIVE_SHOWN = 10


class Query(NamedTuple):
    wanted: Filter
    since: Moment | None
    until: Moment | None
    cursor: tuple[int, str] | None  # the time and id of the last run on the page before


class DatedRun(RunReport):
    at: str  # when it ended, or else its slot


class RunList(TypedDict):
    now: str
    runs: list[DatedRun]  # the latest to end, unless the state asked for is an active one
    more: bool
    cursor: str | None  # to ask for older ones with
    whole_since: str | None  # before this, runs are known to have left their histories
    active: list[DatedRun]  # a few, when no state, end or cursor is given
    more_active: bool


class Hours(TypedDict):
    now: str
    start: str  # of the first hour. The last is the present one
    counts: dict[RunState, list[int]]  # of the endings in each hour
    counted_since: str | None  # if the data was upgraded in this span, so that earlier hours have no counts


def run_list(jobs: AdminClient, query: Query, most: int) -> RunList:
    wanted, now = query.wanted, jobs.server_time()
    since = 0 if query.since is None else back_from(now, query.since)
    ends = [each for each in (query.cursor,) if each]
    if query.until is not None:
        ends.append((back_from(now, query.until), ""))
    active, cursor = RunPage([], False), None
    if wanted.state and wanted.state.active:
        found = jobs.runs_under_way(wanted, most)
    else:
        if not (wanted.state or ends):
            active = jobs.runs_under_way(wanted, ACTIVE_SHOWN)
        found = jobs.ended_runs(wanted, since, min(ends, default=None), most)
        cursor = "{}.{}".format(*found.last) if found.last else None
    return {
        "now": format_time(from_ms(now)),
        "runs": _dated(jobs, found),
        "more": found.more,
        "cursor": cursor,
        "whole_since": time_of(found.whole_since) if found.whole_since > since else None,
        "active": _dated(jobs, active),
        "more_active": active.more,
    }


def _dated(jobs: AdminClient, page: RunPage) -> list[DatedRun]:
    reports = run_reports(jobs, [each.run for each in page.runs])
    return [
        {**report, "at": format_time(from_ms(each.at))}
        for report, each in zip(reports, page.runs, strict=True)
    ]


def hours(jobs: AdminClient) -> Hours:
    found = jobs.hourly_endings()
    span = range(found.now // HOUR - 24, found.now // HOUR + 1)
    return {
        "now": format_time(from_ms(found.now)),
        "start": format_time(from_ms(span[0] * HOUR)),
        "counts": {
            state: [found.endings[hour][state] if hour in found.endings else 0 for hour in span]
            for state in RunState
            if not state.active
        },
        "counted_since": time_of(found.first * HOUR) if found.first in span else None,
    }
