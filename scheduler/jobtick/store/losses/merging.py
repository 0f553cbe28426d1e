"""Works out one schedule from a ticker's copy of it and what Redis has after a loss. It does no I/O.

The later definition wins, and so do the later pause and the later silence. Slots go on from the latest that either
may have had, so merging again, or with another ticker's copy, repeats nothing.
"""

import json
from collections import Counter
from typing import Any, NamedTuple, cast

from jobtick.model import planner
from jobtick.model.planner import Gap, Slot, Timing
from jobtick.model.run import RunState
from jobtick.store import definitions
from jobtick.store.records import StateRecord
from jobtick.store.schedules import overriding, pausing
from jobtick.store.schedules.redefining import Entry, entry_of
from jobtick.store.schedules.slots import move_to
from jobtick.store.scripts import present

State = dict[str, Any]

# The fields of a state that go with its definition, with its pause, and with its next slot.
_OF_DEFINITION = ("policy", "tags", "follow", "declared_paused", "override")
_OF_PAUSE = ("paused", "pause", "steered")
_OF_SLOT = ("next", "due", "nominal", "spare")
_UNHEARD = "Redis lost its data, and a ticker that may have enqueued it has not been heard from"
# A `jobtick exec` may have claimed a slot so many ms after a ticker's last look.
_CLAIMS_UNSEEN = 2000


class Horizon(NamedTuple):
    """How far the old data's slots had got."""

    seen: int  # those that were due by then became runs
    unsure: int  # those up to here may have
    since: int  # when the loss was noticed


class _Side(NamedTuple):
    """One record of a schedule, with its slots moved past the horizon."""

    state: State
    definition: str
    timing: Timing
    slot: Slot | None
    gap: Gap | None = None

    @property
    def defined(self) -> int:
        return int(self.state.get("edited") or self.state["created"])

    @property
    def slots(self) -> str:
        return self.definition.partition("\n")[0]


def merge(
    id: str, copied: tuple[str, str], stored: tuple[str, str] | None, horizon: Horizon
) -> dict[str, Any] | None:
    """Each record is a state and a definition. Answers a change for restore.lua, or `None` if none is needed."""
    old = _side(*copied)
    copy = _moved_on(id, old, horizon)
    found = _readable(stored)
    if found is None:
        state, definition, slot, gap = dict(copy.state), copy.definition, copy.slot, copy.gap
    else:
        state, definition, slot, gap = _merged(id, copy, found, horizon)
    if state.get("policy", {}).get("external"):
        unseen = min(max(horizon.seen + _CLAIMS_UNSEEN, horizon.unsure), horizon.since)
        state["claimed"] = max(state.get("claimed", 0), unseen)
    if found and (definition, slot) == (found.definition, found.slot) and _same(state, found.state):
        return None
    if not found and RunState(state.get("last", RunState.SUCCEEDED)).active:
        del state["last"]  # that run is lost
    if "follow" in state:
        state["follow"] = {name: value for name, value in state["follow"].items() if name != "ready"}
    return present(
        id=id,
        state={name: value for name, value in state.items() if name not in _OF_SLOT},
        slot=move_to(slot),
        defined=copy.defined,
        definition=None if found and found.definition == definition else definition,
        gap=gap and gap._asdict(),
        ran_to=found and _ran_to(old.state, found.state),
    )


def _side(text: str, definition: str) -> _Side:
    state = json.loads(text)
    timing = definitions.timing_of(definition, state["created"])
    if spent := state.get("spent"):
        timing = timing._replace(timeline=timing.timeline._replace(spent=(spent[0], spent[1])))
    slot = Slot(**state["spare"]) if "spare" in state else definitions.next_slot(state)
    return _Side(state, definition, timing, slot)


def _readable(stored: tuple[str, str] | None) -> _Side | None:
    try:
        return _side(*stored) if stored else None
    except definitions.DAMAGE:
        return None


def _moved_on(id: str, side: _Side, horizon: Horizon) -> _Side:
    """Every slot that it passes counts towards `limit`, since it may have run."""
    if (ends := side.state.get("override", {}).get("ends")) and ends <= horizon.unsure:
        side = _reverted(id, side, ends)
    state, timing, slot = dict(side.state), side.timing, side.slot
    if (ends := state.get("pause", {}).get("ends")) and ends <= horizon.unsure:
        slot = pausing.slot_from(id, timing, cast(StateRecord, state), state["pause"], ends)
        state = {name: value for name, value in state.items() if name not in ("paused", "pause")}
        state["fresh"] = ends
    seen = horizon.seen
    if timing.external:  # its slots run when they are claimed, long before they are due
        seen = min(seen + _CLAIMS_UNSEEN, horizon.since)
    limit, gap = state.get("policy", {}).get("limit", float("inf")), None
    for until, unsure in ((seen, False), (horizon.unsure, True)):
        passed, slot = _pass(id, timing, slot, until)
        if passed and (count := state.get("count", 0)) < limit:
            state["count"] = min(count + passed.slots, limit)
            gap = passed if unsure else None
    return side._replace(state=state, slot=slot, gap=gap)


def _reverted(id: str, side: _Side, ends: int) -> _Side:
    """Its override has ended since the record was made, and the definition's slots may have run."""
    state = cast(StateRecord, side.state)
    own = entry_of(definitions.own_definition(id, side.definition, state))
    change = overriding.expire(own, side.definition, state, side.timing, ends)
    passed, _ = _pass(id, side.timing, side.slot, ends - 1)
    side = _redefined(side, own, None)
    if "move" in change:
        side.state["count"] = side.state.get("count", 0) + (passed.slots if passed else 0)
        return side._replace(slot=Slot(**change["move"]) if change["move"] else None)
    return side


def _redefined(side: _Side, entry: Entry, override: object) -> _Side:
    follow = definitions.follow_record(entry.definition)
    state = present(**{**side.state, "policy": entry.policy, "follow": follow, "override": override})
    timing = definitions.timing_of(entry.definition, state["created"])
    return side._replace(state=state, definition=entry.definition, timing=timing)


def _pass(id: str, timing: Timing, slot: Slot | None, until: int) -> tuple[Gap | None, Slot | None]:
    """The slots that were due by then, and the one after."""
    if slot is None or (slot.at if timing.external else slot.due) > until:
        return None, slot
    passed = planner.gap_between(timing.timeline, slot.at, until, _UNHEARD)
    if timing.jitter and passed.last != slot.at and planner.with_jitter(id, timing, passed.last).due > until:
        passed = planner.gap_between(timing.timeline, slot.at, passed.last - 1, _UNHEARD)
    return passed, planner.slot_after(id, timing, passed.last)


def _merged(
    id: str, copy: _Side, found: _Side, horizon: Horizon
) -> tuple[State, str, Slot | None, Gap | None]:
    # One that was registered afresh has had a life of its own, which is added to the copy's.
    afresh = found.state["created"] > copy.state["created"]
    if found.state["created"] == copy.state["created"]:
        found = _moved_on(id, found, horizon)
    if afresh and "override" in copy.state and "override" not in found.state:
        own = definitions.own_definition(id, found.definition, cast(StateRecord, found.state))
        if laid := overriding.again(own, copy.state["override"], horizon.unsure):
            found = _redefined(found, *laid)
    sides = (found, copy)  # of two that are level, `max` takes the first
    further = max(sides, key=lambda side: side.state.get("last_at", 0))
    state = {**copy.state, **found.state, **further.state, "created": copy.state["created"]}

    def take(side: _Side, names: tuple[str, ...]) -> None:
        state.update({name: side.state.get(name) for name in names})

    defining = max(sides, key=lambda side: side.defined)
    take(defining, _OF_DEFINITION)
    state["edited"] = defining.defined if defining.defined != state["created"] else None
    state["group"] = (copy if afresh else defining).state.get("group") or found.state.get("group")
    steering = max(sides[::-1] if afresh else sides, key=lambda side: side.state.get("steered", 0))
    take(steering, _OF_PAUSE)
    take(max(sides, key=lambda side: side.state.get("silence", {}).get("at", 0)), ("silence",))
    take(further, ("succeeded_last",))
    counts = [side.state.get("count", 0) for side in sides]
    totals = [Counter[str](side.state.get("totals", {})) for side in sides]
    state["count"] = (sum(counts) if afresh else max(counts)) or None
    state["totals"] = dict(totals[0] + totals[1] if afresh else totals[0] | totals[1]) or None
    for name in ("success", "fresh", "claimed"):
        state[name] = max(side.state.get(name, 0) for side in sides) or None
    state = present(**state)

    timing = definitions.timing_of(defining.definition, state["created"])
    if pause := state.get("pause"):
        state["pause"] = pausing.with_slot_after(id, timing, cast(StateRecord, state), pause)
    if state.get("paused"):
        return state, defining.definition, None, None
    on_course = [
        side
        for side in sides
        if side.timing.timeline._replace(spent=None) == timing.timeline
        and side.state["created"] == state["created"]
        and not side.state.get("paused")
    ]
    if on_course:
        ahead = max(on_course, key=lambda side: side.slot.at if side.slot else float("inf"))
        slot, gap = ahead.slot, ahead.gap
        if slot and ahead.slots != defining.slots:
            slot = planner.with_jitter(id, timing, slot.at)
    elif afresh and timing.timeline.at not in (None, copy.timing.timeline.at):
        slot, gap = found.slot, None  # a one-off for another time
    else:
        since = max(horizon.unsure, defining.defined, state.get("steered", 0))
        slot, gap = planner.slot_after(id, timing, since), None
    if afresh and counts[0] and slot and slot.at <= found.state["last_at"]:
        slot, gap = planner.slot_after(id, timing, found.state["last_at"]), None
    return state, defining.definition, slot, gap


def _same(state: State, found: State) -> bool:
    """Fields that only the copy has, and that belong to runs which are lost, make no difference."""
    lost = (
        "users",
        "open",
        "troubled",
        "unheard",
        "failures",
        "dropped",
        "drop_mark",
        "detail",
        "has_result",
        "gone",
        "followed",
        "rev",
        "restored",
        *_OF_SLOT,
    )
    return all(state.get(name) == found.get(name) for name in {*state, *found}.difference(lost))


def _ran_to(copied: State, found: State) -> int | None:
    """The latest slot that the copy knows to have ended, if older data does not know that."""

    def ended(state: State) -> int:
        last = state["last_at"] if state.get("last") == RunState.FAILED else 0
        return int(max(state.get("success", 0), last))

    same = copied["created"] == found["created"]
    return ended(copied) if same and ended(copied) > ended(found) else None
