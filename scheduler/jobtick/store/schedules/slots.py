"""A ticker's operations that turn due slots into runs."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, Literal, NamedTuple

import msgspec

from jobtick.model.planner import Plan, Slot
from jobtick.model.run import RunState
from jobtick.model.stored import Broken
from jobtick.store.scripts import Call, Confirm, Operation, present

# In place of an entry's state, for a schedule that only the script found to be damaged.
BROKEN = "broken"


class _State(msgspec.Struct):
    """What a ticker needs of a `StateRecord`."""

    rev: int
    created: int
    next: int
    due: int | None = None
    nominal: int | None = None
    spent: tuple[int, int] | None = None


_decode_state = msgspec.json.Decoder(_State, strict=False).decode


class Due(NamedTuple):
    id: str
    rev: int
    created: int
    slot: Slot | None  # absent only where the state is damaged
    timing: str
    state: str | Literal[False]  # as it is stored
    spent: tuple[int, int] | None = None


class Reading(NamedTuple):
    now: int
    schedules: list[Due]
    slot_at: int | None
    timer_at: int | None
    among: int  # how many schedules there are in all, if any is due
    changes: str | None = None  # the latest change to a schedule, if none is due
    expired: Sequence[str] = ()  # some of the schedules whose override has reached its end


class Entry(NamedTuple):
    """A run that a tick made, or a skip or miss that it recorded."""

    schedule: str
    run: str
    state: str = RunState.QUEUED
    reason: str | None = None
    slots: int | None = None


def read_due(ticker: str, most: int, mark: dict[str, Any] | None = None) -> Operation[Reading]:
    answer = yield Call("schedules/read_due", present(ticker=ticker, most=most, mark=mark))
    schedules = list(map(_due, *(answer.get(name, ()) for name in ("ids", "states", "timings"))))
    return Reading(
        answer["now"],
        schedules,
        answer.get("slot_at"),
        answer.get("timer_at"),
        answer.get("among", 0),
        answer.get("changes"),
        [*answer.get("expired", ())],
    )


def _due(id: str, text: str | Literal[False], timing: str) -> Due:
    try:
        state = _decode_state(text or "")
    except msgspec.DecodeError:
        return Due(id, 0, 0, None, timing, text)
    return Due(
        id,
        state.rev,
        state.created,
        Slot(state.next, state.due or state.next, state.nominal),
        timing,
        text,
        state.spent,
    )


def move_to(slot: Slot | None) -> dict[str, int]:
    return present(**slot._asdict()) if slot else {}


def encode_plan(plan: Plan) -> dict[str, Any]:
    return present(
        runs=[*map(move_to, plan.runs)],
        overdue_at=str(plan.overdue_at),  # Lua only passes it on, and is slow to print a number
        next=move_to(plan.next) or None,
        gap=plan.gap and plan.gap._asdict(),
    )


def apply_plans(
    plans: Sequence[tuple[Due, Plan]],
    broken: Sequence[tuple[Due, Broken]] = (),
    meanwhile: Callable[[], object] | None = None,
) -> Operation[list[Entry]]:
    requests: list[dict[str, Any]] = []
    # In a burst, most schedules have the same plan as the one before.
    for (slot, plan), alike in groupby(plans, lambda each: (each[0].slot, each[1])):
        schedules = [due for due, _ in alike]
        ids, revs = [due.id for due in schedules], [due.rev for due in schedules]
        requests.append({"ids": ids, "revs": revs, "seen": slot and slot.at, **encode_plan(plan)})
    faults = [{"id": due.id, "state": due.state, "reason": fault.reason} for due, fault in broken]
    answer = yield Call(
        "schedules/apply_plans", {"plans": requests, "broken": faults}, (), meanwhile, Confirm.NEVER
    )
    damaged = [Entry(id, "", BROKEN, "its state is damaged") for id in answer["damaged"]]
    return [Entry(*entry) for entry in answer["entries"]] + damaged
