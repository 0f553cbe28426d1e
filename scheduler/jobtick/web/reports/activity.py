"""The reports on the runs of all schedules and tasks: a page of them, and how many ended in each hour."""

from typing import NamedTuple, TypedDict

from jobtick.client.admin import HOUR, AdminClient, Dated, Filter, RunPage
from jobtick.errors import Fault, ScheduleError
from jobtick.model import search
from jobtick.model.moments import Moment, back_from
from jobtick.model.run import RunState
from jobtick.timing.instants import format_time, from_ms, to_ms
from jobtick.web.reports.run_reports import RunReport, run_reports
from jobtick.web.reports.waits import time_of

ACTIVE_SHOWN = 10


class Query(NamedTuple):
    wanted: Filter
    since: Moment | None
    until: Moment | None
    cursor: tuple[int, str] | None  # the time and id of the last run on the page before
    worker: str | None = None  # for the runs that it is running


class DatedRun(RunReport):
    at: str  # when it ended, or else its slot


class RunList(TypedDict):
    now: str
    runs: list[DatedRun]  # the latest to end, unless the state asked for is an active one
    more: bool
    cursor: str | None  # to ask for older ones with
    removed: str | None  # the id asked for, if its schedule has been removed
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
    removed = wanted.name if wanted.name and _is_removed(jobs, wanted.name) else None
    if query.until is not None and back_from(now, query.until) <= since:
        raise ScheduleError(
            Fault("Nothing can end in that span: since is later than until. Swap them.", "since")
        )
    if query.worker is not None:
        found = _run_by(jobs, query.worker)
    elif removed:
        found = _left_by(jobs, wanted, since, min(ends, default=None), most)
        cursor = "{}.{}".format(*found.last) if found.last else None
    elif wanted.state and wanted.state.active:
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
        "removed": removed,
        "whole_since": time_of(found.whole_since) if found.whole_since > since else None,
        "active": _dated(jobs, active),
        "more_active": active.more,
    }


def _run_by(jobs: AdminClient, worker: str) -> RunPage:
    running = (run for each in jobs.workers() if each.name == worker for run in each.running)
    return RunPage([Dated(to_ms(run.scheduled_for), run) for run in running], False)


def _is_removed(jobs: AdminClient, name: str) -> bool:
    return jobs.look_up([name])[0].schedule is None and jobs.get_task(name) is None


def _left_by(
    jobs: AdminClient, wanted: Filter, since: int, before: tuple[int, str] | None, most: int
) -> RunPage:
    """The few runs that a removed schedule leaves are in no index by time."""
    dated = [
        Dated(to_ms((run.attempts and run.attempts[-1].finished_at) or run.last_slot), run)
        for run in jobs.require_runs(wanted.name or "", state=wanted.state)
        if not wanted.tag and search.matches(run, wanted.where or {})
    ]
    found = [
        each for each in dated if each.at >= since and (before is None or (each.at, each.run.id) < before)
    ]
    found.sort(key=lambda each: (each.at, each.run.id), reverse=True)
    last = (found[most - 1].at, found[most - 1].run.id) if len(found) > most else None
    return RunPage(found[:most], last is not None, last)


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
