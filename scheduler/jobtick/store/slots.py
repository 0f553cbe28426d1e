"""A ticker's operations that turn due slots into runs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from jobtick.model.planner import Plan, Slot
from jobtick.model.stored import Broken
from jobtick.store import definitions
from jobtick.store.scripts import Call, Operation


class Due(NamedTuple):
    id: str
    rev: int
    created: int
    slot: Slot | None  # absent only where the state is damaged
    timing: str


class Reading(NamedTuple):
    now: int
    schedules: list[Due]
    slot_at: int | None
    timer_at: int | None


class Entry(NamedTuple):
    """A run that a tick made, or a skip or miss that it recorded."""

    schedule: str
    run: str
    state: str
    reason: str | None = None
    slots: int | None = None


def read_due(ticker: str, most: int) -> Operation[Reading]:
    answer = yield Call("slots/read_due", {"ticker": ticker, "most": most})
    schedules = [
        Due(each["id"], each["rev"], each["created"], definitions.next_slot(each), each["timing"])
        for each in answer["schedules"]
    ]
    return Reading(answer["now"], schedules, answer.get("slot_at"), answer.get("timer_at"))


def apply_plans(
    plans: Sequence[tuple[Due, Plan]],
    broken: Sequence[tuple[Due, Broken]] = (),
    meanwhile: Callable[[], object] | None = None,
) -> Operation[list[Entry]]:
    requests = []
    for due, plan in plans:
        request: dict[str, Any] = {
            "id": due.id,
            "rev": due.rev,
            "seen": due.slot and due.slot.at,
            "runs": [{"at": slot.at, "due": slot.due} for slot in plan.runs],
            "overdue_at": str(plan.overdue_at),  # Lua only passes it on, and is slow to print a number
        }
        if plan.next:
            request["next"], request["due"] = plan.next
        if plan.gap:
            request["gap"] = plan.gap._asdict()
        requests.append(request)
    faults = [{"id": due.id, "rev": due.rev, "reason": fault.reason} for due, fault in broken]
    answer = yield Call("slots/apply_plans", {"plans": requests, "broken": faults}, meanwhile=meanwhile)
    return [Entry(**entry) for entry in answer["entries"]]
