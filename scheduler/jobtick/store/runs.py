"""Operations that make and stop runs."""

import secrets
from typing import Unpack

from jobtick.errors import ScheduleError, StateError, shown, suggestion
from jobtick.model import planner
from jobtick.model.keywords import RunKeywords, Time
from jobtick.model.run import Run, RunState
from jobtick.model.schedule import Schedule
from jobtick.model.values import check_name, invalid
from jobtick.store import definitions
from jobtick.store.catalog import not_found, require_stored
from jobtick.store.connection.session import Session
from jobtick.store.history import MOST_RUNS, runs_of
from jobtick.store.scripts import Call, Operation, present
from jobtick.timing.instants import parse_time, to_ms

_PAGE = 100


def trigger(id: str, force: bool) -> Operation[Run]:
    answer = yield Call(
        "runs/trigger", {"id": check_name(id, "id"), "force": force, "token": secrets.token_hex(3)}
    )
    if "run" not in answer:
        raise (yield from not_found(id))
    return definitions.decode_run(answer["run"])


def enqueue(task: str, **fields: Unpack[RunKeywords]) -> Operation[Run]:
    known = RunKeywords.__annotations__
    for name in fields.keys() - known:
        raise ScheduleError(
            f"enqueue takes no {shown(name)}.{suggestion(name, known) or ' Use a schedule for that.'}"
        )
    # The timing only satisfies the check; nothing reads it.
    definition, policy = definitions.encode(Schedule(check_name(task, "task"), every="1d", **fields))
    answer = yield Call("runs/enqueue", present(task=task, definition=definition, policy=policy))
    return definitions.decode_run(answer["run"])


def backfill(session: Session, id: str, start: Time, end: Time) -> Operation[list[Run]]:
    schedule, definition, state, now = yield from require_stored(session, id)
    first, last = to_ms(parse_time(start, "from", schedule.tz)), to_ms(parse_time(end, "to", schedule.tz))
    if last < first:
        raise invalid("to", str(end), f"it is before from, {start}; swap them")
    timeline = definitions.timing_of(definition, state["created"]).timeline
    if timeline.every and timeline.start is None:
        timeline = timeline._replace(origin=timeline.origin % timeline.every)  # the same grid, back in time
    # The next slot and those after it are the tickers'.
    last = min(last, now, state.get("next", last + 1) - 1)
    slots = planner.slots_between(timeline, first - 1, last, planner.MAX_BACKLOG + 1)
    if len(slots) > planner.MAX_BACKLOG:
        raise invalid(
            "from", str(start), f"more than {planner.MAX_BACKLOG:,} slots follow; take a shorter range"
        )
    made: list[Run] = []
    for offset in range(0, len(slots), _PAGE):
        # The first call is given every slot, so that it makes no run unless all will fit.
        request = {
            "id": id,
            "rev": state["rev"],
            "slots": slots[offset : offset + _PAGE] if offset else slots,
        }
        answer = yield Call("runs/backfill", {**request, "most": _PAGE})
        if "room" in answer:
            raise StateError(
                f"Schedule {shown(id)} has room for {answer['room']:,} more waiting runs, of {planner.MAX_BACKLOG:,}, "
                f"and the range needs {answer['wanted']:,}. {len(made):,} were made. Take a shorter range, or wait."
            )
        if "runs" not in answer:
            raise StateError(
                f"Schedule {shown(id)} changed after {len(made)} runs were made. Backfill the rest again."
            )
        made += map(definitions.decode_run, answer["runs"])
    return made


def cancel(id: str) -> Operation[list[str]]:
    cancelled: set[str] = set()
    while True:
        answer = yield Call("runs/cancel", {"id": check_name(id, "id")})
        if not answer.get("found") and not cancelled:
            raise (yield from not_found(id, "run or schedule"))
        cancelled.update(answer.get("ids", ()))
        if not answer.get("more"):
            return sorted(cancelled)


def retry(id: str) -> Operation[Run]:
    """`id` names a run, or a schedule, whose latest run that can be retried is then meant."""
    answer = yield Call("runs/retry", {"run": check_name(id, "id")})
    if "run" not in answer:
        runs = yield from runs_of(id, MOST_RUNS)
        if runs is None:
            raise (yield from not_found(id, "run or schedule"))
        latest = next((run for run in runs if run.state in (RunState.FAILED, RunState.RETRYING)), None)
        if latest is not None:
            answer = yield Call("runs/retry", {"run": latest.id})
        if "run" not in answer:
            raise StateError(f"Schedule {shown(id)} has no failed run. Use trigger to run it now.")
    run = definitions.decode_run(answer["run"])
    if answer.get("crowded"):
        raise StateError(
            f"Run {run.id} cannot be retried now: {planner.MAX_BACKLOG:,} runs of its schedule wait already. "
            "Cancel some, or wait."
        )
    if not answer.get("retried"):
        fix = "wait for it" if run.state.active else "use trigger" if run.attempts else "use backfill"
        raise StateError(f"Run {run.id} cannot be retried: it is {run.state}. Instead, {fix}.")
    return run
