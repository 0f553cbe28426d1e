"""Operations that pause and resume a task or a queue."""

import json
from typing import Any

from jobtick.errors import ScheduleError, StateError
from jobtick.model.keywords import Duration, Time
from jobtick.model.on_call import Pause, PauseKind
from jobtick.model.values import check_name, check_queue
from jobtick.store.constants import MOST_PAUSES
from jobtick.store.definitions import time_or_none
from jobtick.store.monitoring.audit import new_call
from jobtick.store.records import HoldRecord
from jobtick.store.schedules.pauses import fix_end
from jobtick.store.scripts import Call, Operation, present
from jobtick.timing.instants import format_time, from_ms

Target = tuple[PauseKind, str]


def target(id: object, task: str | None, queue: str | None) -> Target | None:
    """`None` if it is a schedule that is meant."""
    given = [name for name, value in (("an id", id), ("task", task), ("queue", queue)) if value is not None]
    if len(given) != 1:
        raise ScheduleError(
            f"Both {given[0]} and {given[1]} given. Keep one."
            if given
            else "Nothing is named. Give a schedule's id, a task or a queue."
        )
    if task is not None:
        return "task", check_name(task, "task")
    return None if queue is None else ("queue", check_queue(queue))


def pause(what: Target, until: Duration | Time | None, reason: str | None) -> Operation[Pause]:
    by, ends = new_call(reason), (yield from fix_end(until))
    changes = present(**{what[0]: [None, what[1]]}, until=ends and [None, format_time(from_ms(ends))])
    answer = yield from _change(what, present(by=by, ends=ends, diff=json.dumps(changes)))
    if "full" in answer:
        raise StateError(f"{MOST_PAUSES:,} tasks and queues are paused, which is the most. Resume one first.")
    return decode(answer["pause"])


def resume(what: Target) -> Operation[Pause | None]:
    """Answers the pause that it has ended, if there was one."""
    answer = yield from _change(what, {"by": new_call(), "resume": True})
    return decode(answer["pause"]) if "pause" in answer else None


def _change(what: Target, request: dict[str, Any]) -> Operation[dict[str, Any]]:
    named = {"kind": what[0], "name": what[1]}
    first: dict[str, Any] = yield Call("queue/pause", named | request)
    answer = first
    while answer.get("from"):
        answer = yield Call("queue/pause", {**named, "from": answer["from"]})
    return first


def decode(record: HoldRecord) -> Pause:
    return Pause(
        kind=record["kind"],
        name=record["name"],
        since=from_ms(record["since"]),
        until=time_or_none(record.get("ends")),
        reason=record.get("reason"),
    )
