"""Operations that make a schedule's runs by hand, and that stop or wait for any run."""

import json
import secrets
import time
from collections.abc import Sequence
from math import inf
from typing import Any, Literal

from jobtick.errors import NotFoundError, ScheduleError, StateError, UnavailableError, WaitTimeoutError, shown
from jobtick.model import planner
from jobtick.model.keywords import Duration, Time
from jobtick.model.run import Run
from jobtick.model.values import check_name, invalid
from jobtick.store import definitions
from jobtick.store.connection.session import Session
from jobtick.store.monitoring.audit import By, new_call
from jobtick.store.schedules import pausing
from jobtick.store.schedules.catalog import external_refusal, not_found, require_stored
from jobtick.store.scripts import Block, Call, Confirm, Operation, Sleep, present, reporting_stored
from jobtick.timing.durations import parse_time_left
from jobtick.timing.instants import format_time, from_ms, parse_end, parse_time, to_ms

_PAGE = 100
# `wait` outlasts so many seconds without Redis, which is enough for a failover or a restart.
_LONGEST_OUTAGE = 60.0
_OUTAGE_PAUSE = 0.25


def trigger(id: str, force: bool, by: By | None = None) -> Operation[Run]:
    request = {
        "id": check_name(id, "id"),
        "force": force,
        "token": secrets.token_hex(3),
        "by": by or new_call(),
    }
    answer = yield Call("runs/trigger", request)
    if "external" in answer:
        raise external_refusal(id, "trigger")
    if "run" not in answer:
        raise (yield from not_found(id))
    return definitions.decode_described(answer)


def backfill(session: Session, id: str, start: Time, end: Time, force: bool) -> Operation[list[Run]]:
    schedule, definition, state, now = yield from require_stored(session, id)
    if schedule.external:
        raise external_refusal(id, "backfill")
    tz = None if schedule.tz == "UTC" else schedule.tz
    first, last = to_ms(parse_time(start, "from", tz)), to_ms(parse_end(end, "to", tz))
    if last < first:
        raise invalid("to", str(end), f"it is before from, {start}; swap them")
    timing = definitions.timing_of(definition, state["created"])
    timeline = timing.timeline
    if timeline.follows:
        raise ScheduleError(
            f"Schedule {shown(id)} has no slots to backfill, since it follows. Backfill {shown(timeline.follows[0])}."
        )
    if timeline.every and timeline.start is None:
        timeline = timeline._replace(origin=timeline.origin % timeline.every)  # the same grid, back in time
    # The next slot and those after it are the tickers'.
    last = min(last, now, state.get("next", last + 1) - 1)
    if state.get("paused") and (
        owed := pausing.slot_from(id, timing, state, state.get("pause", {}), now + 1)
    ):
        last = min(last, owed.at - 1)  # a one-off, which runs as the pause ends
    slots = planner.slots_between(timeline, first - 1, last, planner.MAX_BACKLOG + 1)
    if len(slots) > planner.MAX_BACKLOG:
        raise invalid(
            "from", str(start), f"more than {planner.MAX_BACKLOG:,} slots follow; take a shorter range"
        )
    made: list[Run] = []
    span = {"from": [None, format_time(from_ms(first))], "to": [None, format_time(from_ms(last))]}
    for_the_audit = {"by": new_call(), "diff": json.dumps(span)}
    for offset in range(0, len(slots), _PAGE):
        # The first call is given every slot, so that it makes no run unless all will fit.
        request = {
            "id": id,
            "rev": state["rev"],
            "force": force,
            "slots": [
                present(at=at, nominal=timeline.nominal(at))
                for at in (slots[offset : offset + _PAGE] if offset else slots)
            ],
        }
        with reporting_stored(made.copy, len(slots), "runs"):
            answer = yield Call("runs/backfill", {**request, **for_the_audit, "most": _PAGE})
        if "unknown" in answer:
            raise StateError(
                f"Nothing is on record for {answer['unknown']:,} of these slots of {shown(id)}, the last of them at "
                f"{format_time(from_ms(answer['last']))}, so they may have run already. {len(made):,} runs were made. "
                "Start the range after that, or add --force (in Python, force=True) to run them too."
            )
        if "room" in answer:
            raise StateError(
                f"Schedule {shown(id)} has room for {answer['room']:,} more waiting runs, of {planner.MAX_BACKLOG:,}, "
                f"and the range needs {answer['wanted']:,}. {len(made):,} were made. Take a shorter range, or wait."
            )
        if "runs" not in answer:
            raise StateError(
                f"Schedule {shown(id)} changed after {len(made)} runs were made. Backfill the rest again."
            )
        made += (definitions.decode_run(run, definition, None, schedule.queue) for run in answer["runs"])
    return made


def cancel(
    id: str, key: str | None = None, by: By | None = None, only: Literal["schedule", "task"] | None = None
) -> Operation[list[str]]:
    request = present(id=check_name(id, "id"), key=None if key is None else check_name(key, "key"))
    request |= present(by=by or new_call(), only=only)
    cancelled: set[str] = set()
    while True:
        answer = yield Call("runs/cancel", request)
        if not answer.get("found") and not cancelled:
            raise (yield from not_found(id, "run or schedule"))
        cancelled.update(answer["ids"])
        if not answer.get("more"):
            return sorted(cancelled)


def cancel_runs(ids: Sequence[str]) -> Operation[list[str]]:
    """Answers those that were still active."""
    cancelled, by, done = set[str](), new_call(), 0
    while done < len(ids):
        answer = yield Call("runs/cancel", {"ids": ids[done : done + _PAGE], "by": by})
        cancelled.update(answer["ids"])
        done += answer["done"]
    return sorted(cancelled)


def wait(id: str, timeout: Duration | float | None) -> Operation[Run]:
    check_name(id, "run")
    if isinstance(timeout, int | float) and timeout < inf:
        seconds = max(float(timeout), 0)
    else:
        seconds = inf if timeout is None else parse_time_left(timeout, "timeout").total_seconds()
    deadline = time.monotonic() + seconds
    while True:
        answer = yield from _through_outage(Call("runs/await", {"id": id}, confirm=Confirm.NEVER), deadline)
        if "ended" in answer:
            return definitions.decode_described(answer["ended"])
        if "state" not in answer:
            raise NotFoundError(f"No run {shown(id)}. It may have left the history.")
        if (left := deadline - time.monotonic()) <= 0:
            raise WaitTimeoutError(f"Run {id} is still {answer['state']} after {seconds:g} s. It goes on.")
        try:
            yield Block(f"ended:{id}", left)
        except UnavailableError:  # a server that is full refuses this, and still answers the script
            yield Sleep(min(left, _OUTAGE_PAUSE))


def _through_outage(call: Call, deadline: float) -> Operation[Any]:
    deadline = min(deadline, time.monotonic() + _LONGEST_OUTAGE)
    while True:
        try:
            return (yield call)
        except UnavailableError:
            if (left := deadline - time.monotonic()) <= 0:
                raise
        yield Sleep(min(left, _OUTAGE_PAUSE))
