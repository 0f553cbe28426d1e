"""A ticker's pass over the stored next slots, once the rules or the clock behind them have changed."""

import json
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from tzdata import IANA_VERSION  # type: ignore[import-untyped]

from jobtick.model import planner
from jobtick.model.planner import Slot
from jobtick.store import definitions
from jobtick.store.constants import FORMAT
from jobtick.store.records import StateRecord
from jobtick.store.schedules.slots import move_to
from jobtick.store.scripts import Call, Operation, present
from jobtick.store.upkeep import recovery

# With nothing known to have changed, a ticker still checks so many steps of 200 at its start.
_STEPS_AT_START = 5


class Recheck:
    """Each ticker makes one pass for each change, so two with different versions do not undo each other for ever."""

    def __init__(self) -> None:
        self._against: str | None = None
        self._cursor = "0"
        self._steps_left: float = 0

    def step(self, stepped: str, checked: str) -> Operation[recovery.Chores]:
        against = f"{FORMAT} {_rules()} {stepped}"
        if against != self._against:
            changed = against != checked and bool(checked or stepped)
            self._against, self._cursor = against, "0"
            self._steps_left = float("inf") if changed else _STEPS_AT_START
        if not self._steps_left:
            return recovery.Chores([], False)
        answer = yield Call("schedules/scan_slots", {"cursor": self._cursor})
        changes: list[dict[str, Any]] = []
        for each in answer["schedules"]:
            with suppress(*definitions.DAMAGE):  # it is reported when it falls due
                changes += filter(None, [_change(each, answer["now"], bool(stepped)), _calendar(each)])
        left = 0 if answer["cursor"] == "0" else self._steps_left - 1
        done = []
        if changes or (not left and against != checked):
            done = (yield from recovery.replan(changes, None if left else against)).done
        self._cursor, self._steps_left = answer["cursor"], left
        return recovery.Chores(done, bool(left))


@cache
def _rules() -> str:
    """It does not import `holidays`, which most tickers never need."""
    try:
        return f"{IANA_VERSION} {version('holidays')}"
    except PackageNotFoundError:
        return str(IANA_VERSION)


def _change(found: dict[str, Any], now: int, stepped: bool) -> dict[str, Any] | None:
    state: StateRecord = json.loads(found["state"])
    slot = definitions.next_slot(state)
    about = present(id=found["id"], rev=state["rev"], seen=state.get("next"))
    if stepped and (rewound := _rewound(found, state, slot, now)):
        return about | rewound
    if slot is None or slot.due <= now:
        return None
    timing = definitions.timing_of(found["timing"], state["created"])
    present_slot = planner.by_present_rules(found["id"], timing, slot, now, state["created"])
    latest = max(state.get("last_at", 0), state.get("success", 0), state.get("claimed", 0))
    since = max(now, state.get("spent", [0])[-1] - 1)
    passed = planner.passed_over(found["id"], timing, slot, latest, since)
    if passed and passed.at < (present_slot or slot).at:
        present_slot = passed
    return None if present_slot == slot else about | move_to(present_slot)


def _calendar(found: dict[str, Any]) -> dict[str, Any] | None:
    if '"days_off"' not in found["timing"]:
        return None
    state: StateRecord = json.loads(found["state"])
    time = definitions.calendar_notice(definitions.timing_of(found["timing"], state["created"]))
    if time == state.get("policy", {}).get("calendar_ends"):
        return None
    return {"id": found["id"], "rev": state["rev"], "calendar": present(ends=time)}


def _rewound(found: dict[str, Any], state: StateRecord, slot: Slot | None, now: int) -> dict[str, Any] | None:
    """Slots that a fast clock passed over come again. Those that it ran do not."""
    if slot is None or slot.at <= now:
        return None
    created, since = state["created"], now
    if "missed" in found:
        since, free_until = max(now, found["missed"][0] - 1), found["missed"][1]
    elif state.get("last_at", 0) <= now:
        free_until = slot.at - 1
    elif created > now:
        free_until = created - 1
    else:
        return None
    timing = definitions.timing_of(found["timing"], created)
    if created > now:
        every = timing.timeline.every
        created = now - (now - created) % every if every else now  # on the same grid
        timing = definitions.timing_of(found["timing"], created)
    earlier = state.get("spent", [free_until, slot.at])
    spent = min(free_until, earlier[0]), max(slot.at, earlier[1])
    first = planner.slot_after(
        found["id"], timing._replace(timeline=timing.timeline._replace(spent=spent)), since
    )
    if first is None or first.at >= slot.at:
        return None
    return move_to(first) | {"rewound": True, "spent": spent, "created": created}
