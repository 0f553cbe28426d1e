"""Operations that pause, resume and silence, one schedule or many."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from jobtick.model.keywords import Duration, Time
from jobtick.model.moments import on_from, read_moment
from jobtick.model.planner import Timing
from jobtick.model.stored import StoredSchedule
from jobtick.model.values import check_name, invalid
from jobtick.reports.masked import secrets_of
from jobtick.runtime.masking import Masker
from jobtick.store import definitions
from jobtick.store.connection.session import Session
from jobtick.store.monitoring import secret_sources
from jobtick.store.monitoring.audit import By, new_call
from jobtick.store.schedules import changes, pausing
from jobtick.store.schedules.catalog import Stored, not_found, read_stored, require_schedule, server_time
from jobtick.store.scripts import Call, Operation, present
from jobtick.timing.durations import parse_duration
from jobtick.timing.instants import HORIZON_MS, format_time, from_ms

_BATCH = 100


def fix_end(until: Duration | Time | None, field: str = "until") -> Operation[int | None]:
    """By Redis's clock, and once for all that a call pauses."""
    if until is None:
        return None
    moment = read_moment(until, field)
    now = yield from server_time()
    ends = on_from(now, moment)
    if not now < ends < HORIZON_MS:
        raise invalid(
            field, str(until), f"use a time after now, {format_time(from_ms(now))}, and before the year 3000"
        )
    return ends


def pause(
    session: Session, id: str, until: Duration | Time | None, reason: str | None
) -> Operation[StoredSchedule]:
    ids, by = [check_name(id, "id")], new_call(reason)
    yield from pause_all(session, ids, (yield from fix_end(until)), by)
    return (yield from require_schedule(session, id))


def resume(session: Session, id: str) -> Operation[StoredSchedule]:
    yield from resume_all(session, [check_name(id, "id")], new_call())
    return (yield from require_schedule(session, id))


def pause_all(
    session: Session, ids: Sequence[str], ends: int | None, by: By, selection: str | None = None
) -> Operation[list[str]]:
    """Answers the ids that it paused, some perhaps for the second time."""
    by = yield from with_reason_masked(session, ids, by)
    new = pausing.Pause(ends, by.get("reason"), selection)

    def plan(found: Stored, timing: Timing) -> dict[str, Any]:
        state = found.state
        change = pausing.begin(found.schedule.id, timing, state, definitions.next_slot(state), found.now, new)
        return change | {
            "action": "paused",
            **_diff(state.get("pause", {}).get("ends"), change["pause"].get("ends"), selection),
        }

    return (yield from changes.change_each(session, ids, by, plan))


class Resumed(NamedTuple):
    resumed: list[str]
    left: list[str]  # to a separate pause


def resume_all(
    session: Session, ids: Sequence[str], by: By, selection: str | None = None, dry_run: bool = False
) -> Operation[Resumed]:
    """With the flags of a `selection`, it ends only that selection's pause."""
    latest, left = 0, set[str]()

    def note_pause(found: Stored, timing: Timing) -> None:
        nonlocal latest
        if "selection" in (pause := found.state.get("pause", {})) and "under" not in pause:
            latest = max(latest, pause.get("since", 0))

    def plan(found: Stored, timing: Timing) -> dict[str, Any] | None:
        id, state = found.schedule.id, found.state
        if not state.get("paused"):
            return None
        if not (remains := selection and pausing.what_remains(state, selection, latest, found.now)):
            left.discard(id)
            return pausing.end(id, timing, state, found.now) | _diff(None, None, selection)
        left.add(id)
        return {"pause": pausing.with_slot_after(id, timing, state, remains)}

    if selection:
        yield from changes.change_each(session, ids, by, note_pause)
    changed = yield from changes.change_each(session, ids, by, plan, dry_run)
    return Resumed([id for id in changed if id not in left], sorted(left))


def with_reason_masked(session: Session, ids: Sequence[str], by: By) -> Operation[By]:
    """A reason may quote a secret of these schedules, and the audit keeps it after they have changed."""
    if "reason" not in by:
        return by
    secrets: set[str] = set()
    done = 0
    while done < len(ids):
        found = yield from read_stored(session, ids[done : done + _BATCH])
        done += len(found)
        schedules = [each.schedule for each in found if isinstance(each, Stored)]
        tasks = {each.task for each in schedules if each.task and each.args}
        named = (yield from secret_sources.read(tasks=list(tasks))).parameters
        for each in schedules:
            secrets.update(secrets_of({**each.to_dict(), "task": each.task}, named))
    return {**by, "reason": Masker(secrets).text(by["reason"])}


def until_change(old: int | None, new: int | None) -> dict[str, list[Any]]:
    """For the audit."""
    return {} if old == new else {"until": [each and format_time(from_ms(each)) for each in (old, new)]}


def _diff(old: int | None, new: int | None, selection: str | None = None) -> dict[str, str]:
    changes = until_change(old, new) | ({"selection": [None, selection]} if selection else {})
    return {"diff": json.dumps(changes, separators=(",", ":"))} if changes else {}


def silence(session: Session, id: str, duration: Duration, reason: str | None) -> Operation[int | None]:
    """Answers when it ends, or `None` if it has been lifted."""
    ids, by = [check_name(id, "id")], new_call(reason)
    ends = yield from silence_end(duration)
    if not (yield from set_silence(session, ids, ends, by)):
        raise (yield from not_found(id, "schedule or task"))
    return ends


def silence_end(duration: Duration, field: str = "duration") -> Operation[int | None]:
    return (yield from fix_end(parse_duration(duration, field) or None, field))


def set_silence(
    session: Session, ids: Sequence[str], ends: int | None, by: By, selection: str | None = None
) -> Operation[list[str]]:
    """Answers the names under which there is a schedule or a task."""
    found: list[str] = []
    by = yield from with_reason_masked(session, ids, by)
    for offset in range(0, len(ids), _BATCH):
        request = present(ids=ids[offset : offset + _BATCH], ends=ends, by=by, **_diff(None, ends, selection))
        found += (yield Call("schedules/silence", request))["found"]
    return found
