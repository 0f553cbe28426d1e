"""What is wrong, as the reports tell it: causes first, and with the run to look at."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import TypedDict

from jobtick.client.admin import AdminClient, Incident, Snapshot
from jobtick.client.listing import Paging
from jobtick.model.alert_kinds import KINDS, AlertKind
from jobtick.model.run import Run
from jobtick.model.stored import StoredSchedule
from jobtick.monitoring import health
from jobtick.reports.json_views import time_json
from jobtick.timing.instants import format_time, from_ms
from jobtick.web.reports.last_lines import last_line

_ORDER: list[str] = list(KINDS)


class ProblemReport(TypedDict):
    kind: str  # an `AlertKind`, unless a later release wrote it
    schedule: str | None
    message: str
    silenced_until: str | None
    # Only an incident has these.
    enqueued: bool  # `schedule` names a task
    since: str | None
    run: str | None
    error: str | None
    last_line: str | None  # that a failed command printed


class ProblemList(TypedDict):
    now: str
    kinds: dict[str, int]  # how many there are of each. A schedule that is failing and overdue counts in both
    page: int
    more: bool
    unlisted: int  # incidents beyond those that any page has, which are those of the failing schedules
    problems: list[ProblemReport]


def count_kinds(found: Snapshot) -> dict[str, int]:
    counts = Counter(str(each.kind) for each in all_problems(found) if each.kind != AlertKind.OVERDUE)
    counts.update({str(AlertKind.OVERDUE): len(found.troubles.overdue)})
    counts.update({str(kind): count for kind, count in found.unlisted.items()})
    return {kind: counts[kind] for kind in sorted(+counts, key=_place)}


def problem_list(jobs: AdminClient, kind: str | None, paging: Paging) -> ProblemList:
    found = jobs.snapshot()
    page = list(islice(_each_problem(jobs, found, kind), paging.offset, paging.offset + paging.size + 1))
    return {
        "now": format_time(from_ms(found.now)),
        "kinds": count_kinds(found),
        "page": paging.page,
        "more": len(page) > paging.size,
        "unlisted": found.incident_count - len(found.incidents),
        "problems": explained(jobs, found, page[: paging.size]),
    }


def _each_problem(
    jobs: AdminClient, found: Snapshot, kind: str | None
) -> Iterator[health.Problem | Incident]:
    listed = health.schedule_conditions(found.troubles) if kind == AlertKind.OVERDUE else all_problems(found)
    yield from (each for each in listed if kind in (None, each.kind))
    if found.unlisted and kind in (None, *found.unlisted):
        seen = {(each.kind, each.schedule) for each in health.schedule_conditions(found.troubles)}
        for troubles in jobs.all_troubles():
            for each in health.schedule_conditions(troubles):
                if kind in (None, each.kind) and (each.kind, each.schedule) not in seen:
                    seen.add((each.kind, each.schedule))
                    yield each


def _place(kind: str) -> int:
    return _ORDER.index(kind) if kind in _ORDER else len(_ORDER)


def all_problems(found: Snapshot) -> list[health.Problem | Incident]:
    return sorted(health.findings(found), key=lambda each: _place(each.kind))


def explained(
    jobs: AdminClient, found: Snapshot, problems: list[health.Problem | Incident]
) -> list[ProblemReport]:
    """Each with the run to look at. An incident names its first failure, but the latest tells more."""
    incidents = [each for each in problems if isinstance(each, Incident) and each.schedule]
    failed = {
        each.id: each.schedule or ""
        for each in incidents
        if each.kind == AlertKind.FAILED and not each.enqueued
    }
    recent = jobs.recent([*{*failed.values()}], 1)
    wanted = {
        each.id: (each.id in failed and recent[failed[each.id]].last_failed) or each.run for each in incidents
    }
    on_record = {run.id: run for run in jobs.get_runs(list(filter(None, wanted.values())))}
    reports = [
        _incident(jobs, each, on_record.get(wanted.get(each.id) or ""), health.also(found, each))
        if isinstance(each, Incident)
        else _problem(each.kind, each.schedule, each.message)
        for each in problems
    ]
    names = [*{each.schedule for each in problems if each.schedule}]
    schedules = {
        each.id: each.schedule for each in jobs.look_up(names) if isinstance(each.schedule, StoredSchedule)
    }
    tasks = {each.name: each for each in jobs.get_tasks(names)}
    for report in reports:
        name = report["schedule"] or ""
        owner = tasks.get(name) if report["enqueued"] else schedules.get(name) or tasks.get(name)
        report["silenced_until"] = time_json(owner.silenced_until if owner else None)
    return reports


def _problem(kind: str, schedule: str | None, message: str) -> ProblemReport:
    return {
        "kind": kind,
        "schedule": schedule,
        "message": message,
        "silenced_until": None,
        "enqueued": False,
        "since": None,
        "run": None,
        "error": None,
        "last_line": None,
    }


def _incident(jobs: AdminClient, incident: Incident, run: Run | None, also: str) -> ProblemReport:
    error, message = incident.error, health.tell(incident)
    if incident.kind == AlertKind.FAILED and not incident.message:
        error = run.attempts[-1].error if run and run.attempts else error
        reason = (run and run.reason) or incident.reason or "it failed"
        message = f"{reason[0].upper()}{reason[1:]}."
        if (incident.count or 0) > 1 or incident.dropped:
            message = f"{health.failure_count(incident)}."
    return _problem(incident.kind, incident.schedule, message + also) | {
        "enqueued": incident.enqueued,
        "since": format_time(from_ms(incident.since)),
        "run": run.id if run else None,
        "error": error,
        "last_line": last_line(jobs, run) if run else None,
    }
