"""The report that lists schedules, a page at a time."""

from datetime import datetime
from typing import Literal, TypedDict

from jobtick.client.admin import AdminClient, Entry, View
from jobtick.client.listing import Listed, Order, Paging
from jobtick.model.preview import is_following
from jobtick.model.run import RunState
from jobtick.model.stored import Broken, StoredSchedule
from jobtick.reports.json_views import TaskJson, in_words, task_json, time_json
from jobtick.timing.instants import format_time

# As many successes as a history keeps by default, so that old failures do not pass for recent ones.
STRIP = 10

Kind = Literal["schedule", "broken", "task"]


class RecentRun(TypedDict):
    id: str
    state: RunState
    scheduled_for: str
    slots: int


class Row(TypedDict):
    id: str
    kind: Kind
    timing: str | None  # in words
    paused: bool
    paused_until: str | None
    silenced_until: str | None
    external: bool
    tags: list[str]
    following: bool
    failing: bool
    next: str | None
    last_state: RunState | None
    last_run: str | None
    last_ended: str | None  # when that run ended, if it had an attempt and is on record
    last_success: str | None
    overridden: bool
    recent: list[RecentRun]  # newest first


class ScheduleList(TypedDict):
    total: int
    complete: bool  # false when a search stopped early, so that more than `total` match
    counts: (
        dict[View, int] | None
    )  # of a search or a tag: its matches in each view where they have all been found
    order: Order
    page: int
    pages: int
    schedules: list[Row]


class TaskList(TypedDict):
    total: int
    page: int
    tasks: list[TaskJson]  # in order of name


def task_list(jobs: AdminClient, paging: Paging) -> TaskList:
    found, total = jobs.page_of_tasks(paging.offset, paging.size)
    recent = jobs.recent([each.name for each in found], 1, tasks=True)
    tasks = [
        task_json(each) | {"last_ended": last_ended(each.last_run, recent[each.name].entries)}
        for each in found
    ]
    return {"total": total, "page": paging.page, "tasks": tasks}


def listing(jobs: AdminClient, view: View, text: str, paging: Paging, tag: str | None) -> ScheduleList:
    page = jobs.page(view, text, paging, tag)
    recent = jobs.recent([each.id for each in page.rows if each.schedule], STRIP)
    of_tasks = jobs.recent([each.id for each in page.rows if not each.schedule], STRIP, tasks=True)
    return {
        "total": page.total,
        "complete": page.complete,
        "counts": page.counts,
        "order": page.order,
        "page": page.number,
        "pages": page.pages,
        "schedules": [
            _row(each, (recent if each.schedule else of_tasks)[each.id].entries) for each in page.rows
        ],
    }


def kind_of(schedule: StoredSchedule | Broken | None) -> Kind:
    """A name with a history and no schedule is that of an enqueued task, or of a schedule lately removed."""
    return "task" if schedule is None else "broken" if isinstance(schedule, Broken) else "schedule"


def last_ended(slot: datetime | None, entries: list[Entry]) -> str | None:
    return next((time_json(each.ended) for each in entries if each.at == slot), None)


def _row(listed: Listed, entries: list[Entry]) -> Row:
    stored = listed.schedule if isinstance(listed.schedule, StoredSchedule) else None
    return {
        "id": listed.id,
        "kind": kind_of(listed.schedule),
        "timing": in_words(stored) if stored else None,
        "paused": bool(stored and stored.paused),
        "paused_until": time_json(stored.paused_until if stored else None),
        "silenced_until": time_json(stored.silenced_until if stored else None),
        "external": bool(stored and stored.external),
        "tags": stored.tags if stored else [],
        "following": bool(stored and is_following(stored)),
        "failing": stored.failing if stored else listed.schedule is None,
        "next": time_json(stored.next if stored else None),
        "last_state": stored.last_state if stored else entries[0].state if entries else None,
        "last_run": time_json(stored.last_run if stored else entries[0].at if entries else None),
        "last_ended": last_ended(stored.last_run if stored else entries[0].at if entries else None, entries),
        "last_success": time_json(stored.last_success if stored else None),
        "overridden": bool(stored and stored.override),
        "recent": [
            {"id": each.id, "state": each.state, "scheduled_for": format_time(each.at), "slots": each.slots}
            for each in entries
        ],
    }
