"""The reports on one schedule or task, and on its history."""

from typing import Any, TypedDict

from jobtick.client.admin import AdminClient
from jobtick.client.listing import Paging
from jobtick.model import preview
from jobtick.model.run import RunState
from jobtick.model.stored import Broken, StoredSchedule, version_of, without_override
from jobtick.reports import json_views
from jobtick.reports.json_views import ScheduleJson, TaskJson
from jobtick.reports.masked import without_types
from jobtick.timing.instants import format_time, from_ms
from jobtick.timing.zones import zone
from jobtick.web.reports.listing import STRIP, Kind, kind_of, last_ended
from jobtick.web.reports.problems import ProblemReport, all_problems, explained
from jobtick.web.reports.run_reports import RunReport, run_reports

UPCOMING = 5


class UpcomingSlot(TypedDict):
    at: str
    in_zone: str  # the same instant, with the offset of the schedule's zone
    repeated: bool  # the clocks there show that time twice
    note: str  # what days off have done to it


class Neighbour(TypedDict):
    """A schedule that this one follows, or that follows this one."""

    id: str
    exists: bool
    paused: bool
    last_state: RunState | None
    last_run: str | None
    last_ended: str | None
    ready: bool  # it is followed, and has a success that waits for the others'


class ScheduleReport(TypedDict):
    now: str
    id: str
    kind: Kind
    unreadable: str | None  # why a broken one cannot be read
    problems: list[ProblemReport]
    timing: str | None  # in words
    schedule: ScheduleJson | None
    task: TaskJson | None  # where the runs enqueued under this name stand
    given: list[str]  # the fields that are not at their defaults
    definition: dict[str, Any] | None  # those with their values, under any override
    own_timing: str | None  # in words, if an override has changed it
    version: int | None  # to override it only as it is now
    pauses: list[dict[str, Any]]  # of its task and its queue
    upcoming: list[UpcomingSlot]
    left_out: list[UpcomingSlot]  # the first slot of each day off among those
    following: bool  # it has no slots, and yet will run again
    succeeded_at: str | None  # when the latest success ended, while that run is on record
    follows: list[Neighbour]
    followers: list[Neighbour]


class HistoryPage(TypedDict):
    page: int
    more: bool
    runs: list[RunReport]  # newest first


def schedule(jobs: AdminClient, id: str) -> ScheduleReport:
    found = jobs.look_up([id])[0].schedule
    system, near = jobs.snapshot(), jobs.neighbours(id)
    if found is None and not any((each.kind, each.name) == ("task", id) for each in system.pauses):
        jobs.require_runs(id, 1)  # a history with no schedule still has a page
    stored = found if isinstance(found, StoredSchedule) else None
    needs = (None, stored.queue) if stored and not stored.paused else ()
    held_by = [("task", id), *([("task", stored.task), ("queue", stored.queue)] if stored else ())]
    problems = [
        each
        for each in all_problems(system)
        if each.schedule == id or (each.schedule is None and getattr(each, "queue", None) in needs)
    ]
    return {
        "now": format_time(from_ms(system.now)),
        "id": id,
        "kind": kind_of(found),
        "unreadable": found.reason if isinstance(found, Broken) else None,
        "problems": explained(jobs, system, problems),
        "timing": json_views.in_words(stored) if stored else None,
        "schedule": json_views.schedule_json(stored) if stored else None,
        "task": json_views.task_json(task) if (task := jobs.get_task(id)) else None,
        "given": list(without_types(stored.to_dict())) if stored else [],
        "definition": {"task": stored.task, **stored.to_dict()} if stored else None,
        "own_timing": _own_timing(stored) if stored else None,
        "version": version_of(stored) if stored else None,
        "pauses": [
            json_views.pause_json(each) for each in system.pauses if (each.kind, each.name) in held_by
        ],
        "upcoming": upcoming(stored, system.now, runs=True) if stored else [],
        "left_out": upcoming(stored, system.now, runs=False) if stored else [],
        "following": bool(stored and preview.is_following(stored)),
        "succeeded_at": _succeeded_at(jobs, id) if (owner := stored or task) and owner.last_success else None,
        "follows": _neighbours(jobs, near.follows, near.ready),
        "followers": _neighbours(jobs, near.followers, []),
    }


def _own_timing(stored: StoredSchedule) -> str | None:
    own = json_views.in_words(without_override(stored))
    return None if own == json_views.in_words(stored) else own


def _neighbours(jobs: AdminClient, ids: list[str], ready: list[str]) -> list[Neighbour]:
    recent = jobs.recent(ids, STRIP)
    return [
        {
            "id": each.id,
            "exists": each.schedule is not None,
            "paused": bool(stored and stored.paused),
            "last_state": stored.last_state if stored else None,
            "last_run": json_views.time_json(stored.last_run if stored else None),
            "last_ended": last_ended(stored.last_run if stored else None, recent[each.id].entries),
            "ready": each.id in ready,
        }
        for each in jobs.look_up(ids)
        for stored in [each.schedule if isinstance(each.schedule, StoredSchedule) else None]
    ]


def _succeeded_at(jobs: AdminClient, id: str) -> str | None:
    latest = jobs.runs_since([id], None, "succeeded", 1).runs
    return json_views.time_json(latest[0].attempts[-1].finished_at) if latest and latest[0].attempts else None


def history_page(jobs: AdminClient, id: str, paging: Paging, state: str | None = None) -> HistoryPage:
    runs, more = jobs.page_of_runs(id, paging, state)
    return {"page": paging.page, "more": more, "runs": run_reports(jobs, runs)}


def upcoming(stored: StoredSchedule, now: int, *, runs: bool) -> list[UpcomingSlot]:
    return [
        {
            "at": format_time(line.at),
            "in_zone": local.isoformat(),
            "repeated": local.utcoffset() != local.replace(fold=1 - local.fold).utcoffset(),
            "note": line.note,
        }
        for line in preview.explained(stored, preview.upcoming(stored, UPCOMING), from_ms(now))
        if line.runs == runs
        for local in [line.at.astimezone(zone(stored.tz))]
    ]
