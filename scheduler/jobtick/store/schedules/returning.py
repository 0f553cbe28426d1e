"""How a schedule goes on when it is registered again after a prune, or from an export. See pruned.lua."""

import json
from contextlib import suppress
from datetime import datetime
from typing import Any, TypedDict, cast

from jobtick.model import planner
from jobtick.model.exported import ExportedSchedule
from jobtick.model.planner import Gap, Slot
from jobtick.store import definitions
from jobtick.store.records import OverrideRecord, StateRecord
from jobtick.store.schedules import pausing
from jobtick.store.scripts import present
from jobtick.timing.instants import to_ms

# A schedule that is back within so many ms was pruned by a deploy under way, so its slots meanwhile are still wanted.
BRIEFLY = 3_600_000
# The fields of its state that it gets back. The others go with its definition, its history or its next slot.
_KEPT = (
    "created",
    "count",
    "paused",
    "pause",
    "steered",
    "silence",
    "success",
    "succeeded_last",
    "claimed",
    "spent",
)


class Pruned(TypedDict):
    state: StateRecord
    timing: str  # the first line of its definition
    at: int


def from_export(schedule: ExportedSchedule, definition: str, now: int) -> Pruned:
    """As if it had been pruned as its next slot came. The file's timing may have been edited since."""
    given: dict[str, Any] = {
        name: to_ms(value) if isinstance(value, datetime) else value for name, value in schedule.state.items()
    }
    state = present(
        created=given.get("created", now),
        count=given.get("count"),
        success=given.get("last_success"),
        claimed=given.get("claimed"),
        declared_paused="yes" if given.get("paused") or given.get("resumed") else None,
    )
    if "silenced_until" in given:
        state["silence"] = present(ends=given["silenced_until"], reason=given.get("silence_reason"))
    timeline, at = definitions.timing_of(definition, state["created"]).timeline, given.get("next")
    is_due = at and at <= now and (at == state["created"] or timeline.after(at - 1) == at)
    if given.get("paused"):
        since, ends, reason = map(given.get, ("paused_since", "paused_until", "pause_reason"))
        state |= present(paused=True, pause=present(since=since, ends=ends, reason=reason) or None)
    elif at := at if is_due else timeline.after(max(now, state.get("success", 0))):
        state |= present(next=at, nominal=timeline.nominal(at))
    elif "success" in state:
        state["succeeded_last"] = True
    left = state.get("next") or given.get("paused_until") or now
    return Pruned(state=cast(StateRecord, state), timing=definition.partition("\n")[0], at=min(left, now))


def pruned_override(pruned: Pruned) -> OverrideRecord | None:
    with suppress(*definitions.DAMAGE):
        return pruned["state"].get("override")
    return None


def exported_override(schedule: ExportedSchedule) -> OverrideRecord | None:
    state = schedule.state
    if "override" not in state:
        return None
    record = present(
        fields=json.dumps(state["override"]),
        actor=state.get("override_actor", "an export"),
        ends=to_ms(state["override_until"]) if "override_until" in state else None,
        reason=state.get("override_reason"),
    )
    return cast(OverrideRecord, record)


def going_on(
    id: str, definition: str, pruned: Pruned, now: int, why: str
) -> tuple[dict[str, Any], Slot | None, Gap | None]:
    """The fields of its state, its next slot, and any slots to record as skipped."""
    old = pruned["state"]
    state: dict[str, Any] = {name: value for name, value in old.items() if name in _KEPT}
    timing = definitions.timing_of(definition, old["created"])
    slot = Slot(**old["spare"]) if "spare" in old else definitions.next_slot(old)
    if (ends := old.get("pause", {}).get("ends")) and ends <= now:
        del state["paused"], state["pause"]
        slot = pausing.slot_from(id, timing, old, old["pause"], ends)
        if timing.external:
            state["claimed"] = ends - 1
    if state.get("paused"):
        return state, None, None

    earlier = definitions.timing_of(pruned["timing"], old["created"]).timeline
    if timing.timeline.at not in (None, earlier.at):  # a one-off for another time
        return state, planner.first_slot(id, timing, now, immediately=False), None
    if timing.timeline != earlier:
        return state, planner.slot_after(id, timing, now), None
    if slot is None or slot.at > now:
        return state, slot and planner.with_jitter(id, timing, slot.at), None
    if timing.timeline.at is not None:
        return state, planner.first_slot(id, timing, now, immediately=False), None
    if now - pruned["at"] < BRIEFLY:
        return state, slot if slot.due > slot.at else planner.with_jitter(id, timing, slot.at), None
    gap = planner.gap_between(timing.timeline, slot.at, now, why)
    return state, planner.slot_after(id, timing, now), None if "spare" in old else gap
