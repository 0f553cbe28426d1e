"""The operations of `jobtick exec`: it finds its slot, claims it, and attends its run until that has ended."""

from datetime import timedelta
from typing import Any, Literal, NamedTuple

from jobtick.errors import StateError, shown
from jobtick.model import external, planner
from jobtick.model.overrides import Override
from jobtick.model.run import CurrentRun, Run
from jobtick.store import definitions
from jobtick.store.connection.session import Session
from jobtick.store.runs.attempts import Holder, Report, encode_report
from jobtick.store.schedules import changes, overrides
from jobtick.store.schedules.catalog import Stored, require_stored
from jobtick.store.schedules.slots import move_to
from jobtick.store.scripts import Call, Operation, present
from jobtick.timing.durations import format_duration
from jobtick.timing.instants import format_time, from_ms

_LONGEST_LOOK_BACK = 400 * planner.DAY


class Passed(NamedTuple):
    """There is nothing for this call to run, and nothing wrong with that."""

    why: Literal["paused", "finished", "left out", "taken"]
    slot: int | None = None
    taker: str | None = None


class Early(NamedTuple):
    slot: int
    wait: int  # ms


class Lapsed(NamedTuple):
    """Some caller's lease has run out. Give it time to renew that, and claim again with `reap`."""

    slot: int


class Attendance(NamedTuple):
    run: Run | None  # it may have left the history as it ended
    attempt: CurrentRun | None = None  # that the caller is to make now
    retry_in: int | None = None  # ms
    refused: bool = False  # the report came after the lease had run out
    override: Override | None = None  # that its schedule had as it was claimed


def claim(
    session: Session, id: str, holder: Holder, slot: int | None = None, reap: bool = False
) -> Operation[Attendance | Passed | Early | Lapsed]:
    """With no `slot`, the one that a call at this moment stands for."""
    for _ in range(changes.TRIES):
        found = yield from require_stored(session, id)
        schedule, definition, state, now = found
        if not schedule.external:
            raise StateError(
                f"{shown(id)} has just been changed so that workers run it. Remove one of the two."
            )
        if schedule.override and schedule.override.until and schedule.override.until <= from_ms(now):
            yield from overrides.end_expired(session, [id])  # it needs no ticker
            continue
        if schedule.paused or (schedule.limit and state.get("count", 0) >= schedule.limit):
            return Passed("paused" if schedule.paused else "finished")
        timing = definitions.timing_of(definition, state["created"])
        if slot is None or timing.timeline.after(slot - 1) != slot:
            if external.is_left_out(timing.timeline, now, timing.deadline):
                return Passed("left out")
            slot = external.nearer_slot(timing.timeline, now, timing.deadline)
        if slot is None or now > slot + timing.deadline:
            raise _out_of_time(found, timing)
        if slot > now:
            return Early(slot, slot - now)
        request = {**_plan(found, timing, slot), "holder": holder.name, "lease": holder.lease}
        answer = yield Call("runs/claim", request | present(reap=reap or None))
        if answer["status"] == "claimed":
            return _attendance(answer)._replace(override=schedule.override)
        if answer["status"] == "lapsed":
            return Lapsed(slot)
        if answer["status"] == "taken":
            run = answer.get("run", {})
            return Passed("taken", slot, run["tries"][0]["worker"] if "tries" in run else run.get("caller"))
    raise changes.contended(id)


def _plan(found: Stored, timing: planner.Timing, slot: int) -> dict[str, Any]:
    id, state = found.schedule.id, found.state
    if spent := state.get("spent"):
        timing = timing._replace(timeline=timing.timeline._replace(spent=(spent[0], spent[1])))
    following, first = planner.slot_after(id, timing, slot), definitions.next_slot(state)
    first = first and planner.by_present_rules(id, timing, first, found.now, state["created"])
    unclaimed = (
        first
        and first.at < slot
        and planner.gap_between(timing.timeline, first.at, slot - 1, planner.UNCLAIMED)
    )
    return present(
        id=id,
        rev=state["rev"],
        seen=state.get("next"),
        slot=slot,
        gap=unclaimed._asdict() if unclaimed else None,
        following=move_to(following) or None,
        overdue_at=str(planner.overdue_at(planner.Slot(slot, slot), following and following.at)),
    )


def _out_of_time(found: Stored, timing: planner.Timing) -> StateError:
    schedule, now = found.schedule, found.now
    past = planner.latest_slot(timing.timeline, now - _LONGEST_LOOK_BACK, now)
    coming = timing.timeline.after(now)
    facts = [f"It is {format_time(from_ms(now))} by Redis's clock."]
    if past is not None:
        deadline = format_duration(timedelta(milliseconds=timing.deadline))
        facts.append(f"The slot at {format_time(from_ms(past))} is past its deadline of {deadline}.")
    if coming is not None:
        facts.append(f"The next is at {format_time(from_ms(coming))}.")
    return StateError(
        f"No slot of {shown(schedule.id)} is due, so nothing was run. {' '.join(facts)} "
        f"Check that the timing and --tz ({schedule.tz}) match whatever calls this, or raise --deadline."
    )


def attend(
    holder: Holder, run: str, report: Report | None = None, leaving: str | None = None
) -> Operation[Attendance]:
    texts: list[str] = []
    request = present(
        run=run,
        holder=holder.name,
        lease=holder.lease,
        report=report and encode_report(report, texts),
        leaving=leaving,
    )
    return _attendance((yield Call("runs/attend", request, tuple(texts))))


def _attendance(answer: dict[str, Any]) -> Attendance:
    if "run" not in answer:
        return Attendance(None)
    record, now = answer["run"], answer["now"]
    run = definitions.decode_run(record, wait=answer.get("wait"))
    if record["state"] != "running":
        return Attendance(
            run, None, record["retry_at"] - now if "retry_at" in record else None, "refused" in answer
        )
    attempt = CurrentRun(
        id=run.id,
        schedule_id=run.schedule_id,
        scheduled_for=run.scheduled_for,
        attempt=len(run.attempts),
        lateness=timedelta(milliseconds=now - record["slot"]),
        last_success=definitions.time_or_none(answer.get("last_success")),
        nominal=run.scheduled_for,
    )
    return Attendance(run, attempt)
