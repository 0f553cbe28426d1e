"""The reports on one schedule, its history, and one run."""

from contextlib import suppress
from typing import Any

from jobtick.errors import NotFoundError, shown
from jobtick.formats.json_views import hidden, in_words, run_json, schedule_json
from jobtick.model import preview
from jobtick.model.run import Run
from jobtick.model.stored import Broken, StoredSchedule
from jobtick.runtime.masking import Masker
from jobtick.store import catalog, history
from jobtick.store.connection.session import Session
from jobtick.store.scripts import Operation
from jobtick.store.survey import survey
from jobtick.timing.instants import format_time, from_ms
from jobtick.timing.zones import zone
from jobtick.web import status
from jobtick.web.listing import kind_of
from jobtick.web.params import Paging

UPCOMING = 5
_FREE_TEXT = ("args", "kwargs", "command", "stdin", "description")


def schedule(session: Session, id: str) -> Operation[dict[str, Any]]:
    found = next(iter((yield from catalog.read_schedules(session, [id]))), None)
    if found is None and (yield from history.runs_of(id, 1)) is None:
        raise (yield from catalog.not_found(id))
    system = yield from survey()
    stored = found if isinstance(found, StoredSchedule) else None
    needs = (None, stored.queue) if stored and not stored.paused else ()
    problems = [
        each
        for each in status.all_problems(system)
        if each.schedule == id or (each.schedule is None and getattr(each, "queue", None) in needs)
    ]
    return {
        "now": format_time(from_ms(system.now)),
        "id": id,
        "kind": kind_of(found),
        "unreadable": Masker().text(found.reason) if isinstance(found, Broken) else None,
        "problems": (yield from status.explained(problems)),
        "timing": stored and in_words(stored),
        "schedule": stored and masked_schedule(stored),
        "given": list(stored.to_dict()) if stored else [],
        "upcoming": [
            {"at": format_time(slot), "in_zone": slot.astimezone(zone(stored.tz)).isoformat()}
            for slot in preview.upcoming(stored, UPCOMING)
        ]
        if stored
        else [],
    }


def masked_schedule(stored: StoredSchedule) -> dict[str, Any]:
    masker = Masker([stored.env])
    return {
        name: masker.value(value) if name in _FREE_TEXT else hidden(name, value)
        for name, value in schedule_json(stored).items()
    }


def history_page(id: str, paging: Paging) -> Operation[dict[str, Any]]:
    end = paging.offset + paging.size
    found = yield from history.runs_of(id, min(end + 1, history.MOST_RUNS))
    if found is None:
        raise (yield from catalog.not_found(id))
    page = found[paging.offset : end]
    masker = yield from masker_for(id, page)
    return {"page": paging.page, "more": len(found) > end, "runs": [_masked_run(run, masker) for run in page]}


def run(id: str, attempt: int | None = None) -> Operation[dict[str, Any]]:
    """With the output of one attempt, by default the latest."""
    found = yield from history.get_run(id)
    if found is None:
        raise NotFoundError(f"No run {shown(id)}. It may have left the history.")
    masker = yield from masker_for(found.schedule_id, [found])
    number, output = attempt or len(found.attempts), ""
    if attempt:
        output = yield from history.output(id, attempt)
    elif number:
        with suppress(NotFoundError):  # it has just left the history
            output = yield from history.output(id, number)
    return _masked_run(found, masker) | {
        "now": format_time(from_ms((yield from catalog.server_time()))),
        "attempt": number or None,
        "output": masker.text(output),
    }


def masked_run(run: Run) -> Operation[dict[str, Any]]:
    return _masked_run(run, (yield from masker_for(run.schedule_id, [run])))


def masker_for(id: str, listed: list[Run]) -> Operation[Masker]:
    return Masker((yield from history.environments([id], [run.id for run in listed if run.attempts])))


def _masked_run(run: Run, masker: Masker) -> dict[str, Any]:
    report = run_json(run)
    for attempt, told in zip(run.attempts, report["attempts"], strict=True):
        told["error"], told["traceback"] = masker.value(attempt.error), masker.value(attempt.traceback)
        told["duration"] = attempt.finished_at and (attempt.finished_at - attempt.started_at).total_seconds()
    # A backfill is late by design.
    timed = run.attempts and run.origin != "backfill"
    return report | {
        "lateness": (run.attempts[0].started_at - run.scheduled_for).total_seconds() if timed else None,
        "duration": report["attempts"][-1]["duration"] if run.attempts else None,
    }
