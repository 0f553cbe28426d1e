"""Plans how an override begins, outlasts a new definition, and ends. It does no I/O.

Redis holds the definition with the override laid over it, so no script or worker knows of overrides.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple, cast

from jobtick.errors import ScheduleError
from jobtick.model.overrides import OVERRIDABLE, laid_over
from jobtick.model.planner import Timing
from jobtick.model.schedule import Schedule
from jobtick.model.work import given_fields
from jobtick.store import definitions
from jobtick.store.records import OverrideRecord, StateRecord
from jobtick.store.schedules import pausing
from jobtick.store.schedules.redefining import Entry, change_to, entry_of

SAME = "the definition says the same"
ENDED = "its override ended"


class Laid(NamedTuple):
    entry: Entry
    record: OverrideRecord


def lay(schedule: Schedule, fields: Mapping[str, object], about: Mapping[str, object]) -> Laid | None:
    """`about` has the record's other fields. It answers `None` if the definition says the same."""
    own, entry = entry_of(schedule), entry_of(laid_over(schedule, fields))
    # A default that is given has an effect too, which the policy shows: it wins over the task's declaration.
    if not definitions.differ(own.definition, entry.definition) and own.policy == entry.policy:
        return None
    before, after = given_fields(schedule), given_fields(entry.schedule)
    values = {name: after[name] for name in OVERRIDABLE if name in fields and name in after}
    under = {name: before.get(name) for name in OVERRIDABLE if before.get(name) != after.get(name)}
    return Laid(
        entry, cast(OverrideRecord, {**about, "fields": json.dumps(values), "under": json.dumps(under)})
    )


def holds(fields: Mapping[str, object], schedule: Schedule) -> bool:
    """Whether an override would outlast the upsert of this definition."""
    with suppress(ScheduleError):
        return lay(schedule, fields, {}) is not None
    return False


def again(schedule: Schedule, record: OverrideRecord | None, now: int) -> Laid | None:
    """An override from before a prune, an export or a loss, if it still holds."""
    with suppress(*definitions.DAMAGE):
        if record and record.get("ends", now + 1) > now:
            return lay(schedule, json.loads(record["fields"]), record)
    return None


def own_text(id: str, in_force: str, state: StateRecord) -> str:
    """The definition as it was upserted. Damage must not stand in the way of the upsert that mends it."""
    with suppress(*definitions.DAMAGE):
        if "override" in state and json.loads(state["override"]["fields"]):
            return definitions.encode(definitions.own_definition(id, in_force, state))[0]
    return in_force


def redefine(entry: Entry, in_force: str, state: StateRecord, now: int) -> dict[str, Any]:
    """For an upsert."""
    if "override" not in state:
        return change_to(entry, in_force, state, now)
    try:
        laid = lay(entry.schedule, json.loads(state["override"]["fields"]), state["override"])
    except definitions.DAMAGE as error:
        why = error.problem if isinstance(error, ScheduleError) else "it is damaged"
        return end(entry, in_force, state, now) | {"reverted": f"it does not fit the new definition: {why}"}
    return (
        begin(laid, in_force, state, now) if laid else end(entry, in_force, state, now) | {"reverted": SAME}
    )


def begin(laid: Laid, in_force: str, state: StateRecord, now: int) -> dict[str, Any]:
    return change_to(laid.entry, in_force, state, now) | {"override": laid.record}


def end(own: Entry, in_force: str, state: StateRecord, now: int) -> dict[str, Any]:
    change = change_to(own, in_force, state, now)
    change["override"] = {}
    if "move" in change and "next" not in state and _moves_a_one_off(own, in_force):
        change.pop("gap", None)
        change["move"] = {}
    return change


def expire(own: Entry, in_force: str, state: StateRecord, timing: Timing, now: int) -> dict[str, Any]:
    """The override has the slots before its end, and the definition all others, however late this comes."""
    last = max(state["override"]["ends"], state.get("resumed", 0)) - 1
    last += state.get("last_at") == last + 1  # a pause has made that slot's run
    change, slot = end(own, in_force, state, last), definitions.next_slot(state)
    if change.get("retimed") and slot and slot.at <= last and not timing.external:
        timeline = timing.timeline._replace(end=min(timing.timeline.end or last, last))
        id, timing = own.schedule.id, timing._replace(timeline=timeline)
        change |= {
            "gap": None,
            "alarm": None,
            **pausing.overdue(id, timing, slot, now, state["created"], ENDED),
        }
        if _moves_a_one_off(own, in_force):
            change["move"] = {}
    return {name: value for name, value in change.items() if value is not None}


def _moves_a_one_off(own: Entry, in_force: str) -> bool:
    """Then its one run, at either time, is all that it has."""
    return own.schedule.at is not None and "at" in definitions.given_fields(in_force)
