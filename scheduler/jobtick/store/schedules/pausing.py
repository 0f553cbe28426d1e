"""Plans what a pause or a resume changes in one schedule, for schedules/scripts/apply.lua."""

from typing import Any, NamedTuple, cast

from jobtick.model import planner
from jobtick.model.planner import Slot, Timing
from jobtick.store.records import EarlierPause, PauseRecord, StateRecord
from jobtick.store.schedules.slots import encode_plan, move_to
from jobtick.store.scripts import present


class Pause(NamedTuple):
    ends: int | None
    reason: str | None
    selection: str | None = None  # the flags that chose the schedule, unless it was named


def begin(
    id: str, timing: Timing, state: StateRecord, slot: Slot | None, now: int, new: Pause
) -> dict[str, Any]:
    """A second pause can extend the first, but never shorten it. `slot` is the schedule's next."""
    change: dict[str, Any] = {}
    old = state.get("pause", {})
    record = cast(PauseRecord, present(since=old.get("since"), **new._asdict()))
    if not state.get("paused"):
        record["since"] = now
        change = {"paused": True, "move": {}, "afresh": True}
        if slot and slot.at <= now:
            change |= overdue(id, timing, slot, now, state["created"], "the schedule was paused")
    else:
        record.pop("ends", None)
        if new.ends and "ends" in old:
            record["ends"] = max(new.ends, old["ends"])
        if not new.reason and "reason" in old:
            record["reason"] = old["reason"]
        if new.selection != old.get("selection"):
            record["under"] = cast(EarlierPause, present(ends=old.get("ends"), reason=old.get("reason")))
        else:
            record = cast(
                PauseRecord, present(under=old.get("under"), outlasted=old.get("outlasted")) | {**record}
            )
    return change | {"pause": with_slot_after(id, timing, state, record)}


def overdue(id: str, timing: Timing, slot: Slot, now: int, created: int, why: str) -> dict[str, Any]:
    """Slots that were due become runs, as a ticker would have made them."""
    if timing.external:
        return {"gap": planner.gap_between(timing.timeline, slot.at, now, why)._asdict()}
    plan = planner.plan(id, timing._replace(jitter=0), slot._replace(due=min(slot.due, now)), now, created)
    change: dict[str, Any] = {"plan": encode_plan(plan._replace(next=None))}
    if plan.next and plan.next.at <= now:
        reason = f"too many slots were due as {why}"
        change |= {
            "gap": planner.gap_between(timing.timeline, plan.next.at, now, reason)._asdict(),
            "alarm": reason,
        }
    return change


def end(id: str, timing: Timing, state: StateRecord, now: int) -> dict[str, Any]:
    slot = slot_from(id, timing, state, state.get("pause", {}), now + 1)
    if slot and slot.at <= now and not timing.external:
        slot = slot._replace(due=now)
    return {"paused": False, "action": "resumed", "move": move_to(slot), "afresh": True, "pause": {}}


def with_slot_after(id: str, timing: Timing, state: StateRecord, pause: PauseRecord) -> dict[str, Any]:
    """A pause that has an end holds the first slot from then on, so that a script can resume it unaided."""
    record = {name: value for name, value in pause.items() if name not in Slot._fields}
    return record | move_to(slot_from(id, timing, state, pause, pause["ends"]) if "ends" in pause else None)


def slot_from(id: str, timing: Timing, state: StateRecord, pause: PauseRecord, time: int) -> Slot | None:
    """A one-off whose time fell in the pause is due as it ends."""
    timeline = timing.timeline
    if slot := planner.slot_after(id, timing, time - 1):
        return slot
    first = timeline.at or timeline.after(timeline.opening(state["created"]))
    if first is None or timeline.after(first) is not None:
        return None
    is_owed = (
        first > pause["since"] if "since" in pause else not state.get("totals") and not state.get("count")
    )
    slot = planner.with_jitter(id, timing, first)
    return (slot if timing.external else slot._replace(due=time)) if is_owed else None


def what_remains(state: StateRecord, selection: str, latest: int, now: int) -> PauseRecord | None:
    """The pause that goes on when a selection is resumed, if any does.

    `latest` is when the last began of the pauses that selections have put on these schedules.
    """
    pause = state.get("pause", {})
    under, kept = pause.get("under"), cast(PauseRecord, present(since=pause.get("since"), outlasted=True))
    if under is not None and "selection" in pause:
        return {**kept, **under} if under.get("ends", now + 1) > now else None
    is_earlier = pause.get("since", 0) < latest and pause.get("selection") != selection
    return {**pause, **kept} if under is not None or pause.get("outlasted") or is_earlier else None
