"""Operations that pause, resume and silence, one schedule or many."""

import json
from collections import Counter, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from jobtick.model import planner
from jobtick.model.keywords import Duration, Time
from jobtick.model.moments import on_from, read_moment
from jobtick.model.stored import Broken, StoredSchedule
from jobtick.model.values import check_name, invalid
from jobtick.reports.masked import secrets_of
from jobtick.runtime.masking import Masker
from jobtick.store import definitions
from jobtick.store.connection.session import Session
from jobtick.store.monitoring import secret_sources
from jobtick.store.monitoring.audit import By, new_call
from jobtick.store.schedules import changes
from jobtick.store.schedules.catalog import Stored, not_found, read_stored, require_schedule, server_time
from jobtick.store.scripts import Call, Confirm, Operation, present
from jobtick.timing.durations import parse_duration
from jobtick.timing.instants import HORIZON_MS, format_time, from_ms

_BATCH = 100


class Done(NamedTuple):
    """The ids by what became of them. One that has been removed meanwhile is in none."""

    changed: list[str]
    unchanged: list[str]
    broken: list[Broken]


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
    yield from set_paused(session, ids, True, (yield from fix_end(until)), by)
    return (yield from require_schedule(session, id))


def resume(session: Session, id: str) -> Operation[StoredSchedule]:
    yield from set_paused(session, [check_name(id, "id")], False, None, new_call())
    return (yield from require_schedule(session, id))


def set_paused(
    session: Session, ids: Sequence[str], paused: bool, ends: int | None, by: By
) -> Operation[Done]:
    by = yield from _with_reason_masked(session, ids, by)
    waiting, conflicts = deque(ids), Counter[str]()
    changed: dict[str, None] = {}
    unchanged, broken = [], []
    while waiting:
        planned, asked = [], [waiting[n] for n in range(min(len(waiting), _BATCH))]
        # It may find its change made already, by a call that no replica has confirmed.
        for found in (yield from read_stored(session, asked, Confirm.ALWAYS)):
            id = waiting.popleft()
            if isinstance(found, Broken):
                broken.append(found)
            elif found and would_change(found.schedule, paused, ends):
                planned.append(_pausing(found, ends, by.get("reason")) if paused else _resuming(found))
            elif found and id in changed:
                planned.append(
                    {"id": id, "seen": changes.seen(found.state), "paused": True}
                )  # to cancel more
            elif found:
                unchanged.append(id)
        if not planned:
            continue
        defer = any(conflicts[each["id"]] > 1 for each in planned)
        answer = yield Call("schedules/apply", {"changes": planned, "by": by, "defer_tickers": defer})
        again = [each["id"] for each in planned[len(answer["results"]) :]]
        for change, result in zip(planned, answer["results"], strict=False):
            id = change["id"]
            if result["status"] == "changed":
                changed[id] = None
            else:
                conflicts[id] += 1
            if conflicts[id] == changes.TRIES:
                raise changes.contended(id)
            if result["status"] != "changed" or result.get("more"):
                again.append(id)
        waiting.extendleft(again)
    return Done(sorted(changed), unchanged, broken)


def _with_reason_masked(session: Session, ids: Sequence[str], by: By) -> Operation[By]:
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


def would_change(schedule: StoredSchedule, paused: bool, ends: int | None) -> bool:
    """A pause never cuts an earlier one short."""
    if not (paused and schedule.paused):
        return paused != schedule.paused
    return schedule.paused_until is not None and (ends is None or from_ms(ends) > schedule.paused_until)


def _pausing(found: Stored, ends: int | None, reason: str | None) -> dict[str, Any]:
    schedule, definition, state, now = found
    timing, earlier = definitions.timing_of(definition, state["created"]), state.get("pause", {})
    change: dict[str, Any] = {
        "id": schedule.id,
        "seen": changes.seen(state),
        "action": "paused",
        **_until(earlier.get("ends"), ends),
    }
    if not schedule.paused:
        change |= {"paused": True, "move": {}, "afresh": True}
    change["pause"] = changes.pause_record(schedule.id, timing, ends, reason or earlier.get("reason"))
    if (slot := definitions.next_slot(state)) and slot.at <= now:
        change["gap"] = changes.passed_slots(timing, slot, now, "the schedule was paused")
    return change


def _resuming(found: Stored) -> dict[str, Any]:
    schedule, definition, state, now = found
    slot = planner.slot_after(schedule.id, definitions.timing_of(definition, state["created"]), now)
    change = {"id": schedule.id, "seen": changes.seen(state), "paused": False, "action": "resumed"}
    return change | {"move": changes.move_to(slot), "afresh": True, "pause": {}}


def _until(old: int | None, new: int | None) -> dict[str, str]:
    pair = [each and format_time(from_ms(each)) for each in (old, new)]
    return {} if old == new else {"diff": json.dumps({"until": pair}, separators=(",", ":"))}


def silence(session: Session, id: str, duration: Duration, reason: str | None) -> Operation[int | None]:
    """Answers when it ends, or `None` if it has been lifted."""
    ids, by = [check_name(id, "id")], new_call(reason)
    ends = yield from silence_end(duration)
    if not (yield from set_silence(session, ids, ends, by)):
        raise (yield from not_found(id, "schedule or task"))
    return ends


def silence_end(duration: Duration, field: str = "duration") -> Operation[int | None]:
    return (yield from fix_end(parse_duration(duration, field) or None, field))


def set_silence(session: Session, ids: Sequence[str], ends: int | None, by: By) -> Operation[list[str]]:
    """Answers the names under which there is a schedule or a task."""
    found: list[str] = []
    by = yield from _with_reason_masked(session, ids, by)
    for offset in range(0, len(ids), _BATCH):
        request = present(ids=ids[offset : offset + _BATCH], ends=ends, by=by, **_until(None, ends))
        found += (yield Call("schedules/silence", request))["found"]
    return found
