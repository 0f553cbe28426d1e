"""The report that lists schedules, a page at a time."""

from typing import Any

from jobtick.formats.json_views import in_words, time_json
from jobtick.model.stored import Broken, StoredSchedule
from jobtick.store import catalog, history
from jobtick.store.catalog import View
from jobtick.store.connection.session import Session
from jobtick.store.scripts import Operation
from jobtick.web.params import Paging

# Up to this many are sorted by id, so that rows stay put. Beyond it a page must cost the same at any size.
MOST_SORTED = 2000
# As many successes as a history keeps by default, so that old failures do not pass for recent ones.
STRIP = 10


def listing(session: Session, view: View, text: str, paging: Paging) -> Operation[dict[str, Any]]:
    order, complete = "id", True
    if text:
        ids, complete = yield from catalog.search(view, text, MOST_SORTED)
        total = len(ids)
    else:
        _, total = yield from catalog.page_ids(view, 0, 1)
    pages = max(-(-total // paging.size), 1)
    paging = paging._replace(page=min(paging.page, pages))
    if not text and total > MOST_SORTED:
        order = "newest failure" if view == "failing" else "next slot"
        ids, _ = yield from catalog.page_ids(view, paging.offset, paging.size)
    else:
        if not text:
            ids, _ = yield from catalog.page_ids(view, 0, MOST_SORTED)
        ids = sorted(ids, key=lambda id: (id.casefold(), id))[paging.offset : paging.offset + paging.size]

    found = {each.id: each for each in (yield from catalog.read_schedules(session, ids))}
    recent = yield from history.recent(ids, STRIP)
    return {
        "total": total,
        "complete": complete,
        "order": order,
        "page": paging.page,
        "pages": pages,
        "schedules": [
            _row(id, found.get(id), recent[id].entries) for id in recent if id in found or view == "failing"
        ],
    }


def kind_of(schedule: StoredSchedule | Broken | None) -> str:
    """A name with a history and no schedule is that of an enqueued task, or of a schedule lately removed."""
    return "task" if schedule is None else "broken" if isinstance(schedule, Broken) else "schedule"


def _row(id: str, schedule: StoredSchedule | Broken | None, entries: list[history.Entry]) -> dict[str, Any]:
    stored = schedule if isinstance(schedule, StoredSchedule) else None
    return {
        "id": id,
        "kind": kind_of(schedule),
        "timing": stored and in_words(stored),
        "paused": bool(stored and stored.paused),
        "failing": stored.failing if stored else schedule is None,
        "next": time_json(stored.next if stored else None),
        "last_state": stored.last_state if stored else entries[0].state if entries else None,
        "last_run": time_json(stored.last_run if stored else entries[0].at if entries else None),
        "last_success": time_json(stored.last_success if stored else None),
        "recent": [
            {"id": each.id, "state": each.state, "scheduled_for": time_json(each.at), "slots": each.slots}
            for each in entries
        ],
    }
