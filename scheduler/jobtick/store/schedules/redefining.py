"""Plans what a new definition changes in one schedule, for schedules/scripts/apply.lua."""

from typing import Any, NamedTuple

from jobtick.model import planner
from jobtick.model.planner import Slot, Timing
from jobtick.model.schedule import Schedule
from jobtick.store import definitions
from jobtick.store.records import Policy, StateRecord
from jobtick.store.schedules import pausing
from jobtick.store.schedules.slots import move_to
from jobtick.store.scripts import present


class Entry(NamedTuple):
    schedule: Schedule
    definition: str
    policy: Policy | None


def entry_of(schedule: Schedule) -> Entry:
    return Entry(schedule, *definitions.encode(schedule))


def change_to(entry: Entry, old_definition: str, state: StateRecord, now: int) -> dict[str, Any]:
    """The old timing's slots go up to `now`, and the new one's on from there."""
    schedule, definition, policy = entry
    id = schedule.id
    change = present(definition=definition, policy=policy, tags=schedule.tags or None)
    change |= present(follow=definitions.follow_record(definition))
    if not definitions.differ(old_definition, definition):
        return change
    new = definitions.timing_of(definition, state["created"])
    old, slot = _timing_or_none(old_definition, state), definitions.next_slot(state)
    if state.get("paused"):
        if old is None or old.timeline != new.timeline:
            change["retimed"] = True
        if pause := state.get("pause"):
            change["pause"] = pausing.with_slot_after(id, new, state, pause)
        return change

    # Moving `end` leaves the slots before it where they were.
    same_slots = old is not None and old.timeline._replace(end=None) == new.timeline._replace(end=None)
    if old is not None and same_slots and slot and (new.timeline.end is None or slot.at <= new.timeline.end):
        if (old.jitter != new.jitter and slot.at > now) or old.external or new.external:
            change["move"] = move_to(planner.with_jitter(id, new, slot.at))
    elif old is None or old.timeline != new.timeline or "spare" in state:
        change["move"] = move_to(planner.slot_after(id, new, now))
        change["afresh"] = change["retimed"] = True
        at = new.timeline.at
        if slot and slot.at <= now:
            change["gap"] = passed_slots(old, slot, now, "its timing was changed")
        elif at is not None and at <= now and not same_slots:
            change["gap"] = passed_slots(
                new, Slot(at, at), now, "its timing was changed to a time already past"
            )
        if slot and at is not None and at <= now:
            change["alarm"] = "it was moved to a time already past, and so will never run"
    return change


def _timing_or_none(definition: str, state: StateRecord) -> Timing | None:
    """A damaged definition must not stand in the way of the upsert that mends it."""
    try:
        timing = definitions.timing_of(definition, state["created"])
        timing.timeline.after(state["created"])
    except definitions.DAMAGE:
        return None
    return timing


def passed_slots(timing: Timing | None, slot: Slot, now: int, reason: str) -> dict[str, Any]:
    if timing is None:
        return planner.Gap(slot.at, slot.at, 1, True, reason)._asdict()
    return planner.gap_between(timing.timeline, slot.at, now, reason)._asdict()
