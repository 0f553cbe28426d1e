"""A worker's operations."""

import random
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Literal, NamedTuple

from jobtick.model.run import CurrentRun, Run
from jobtick.store import definitions
from jobtick.store.records import Process, public_id
from jobtick.store.scripts import Call, Operation, present
from jobtick.timing.instants import from_ms

# The application's own code may seed the shared generator, and forked children would then all agree.
_chance = random.SystemRandom().random


class Outcome(NamedTuple):
    """How an attempt ended.

    `permanent` is a failure with no retry. `lost` is the death of its process, so there is no backoff. `interrupted` is
    a stop on request, which costs no attempt.
    """

    result: Literal["succeeded", "failed", "permanent", "lost", "interrupted"]
    error: str | None = None
    traceback: str | None = None
    exit_code: int | None = None


class Assignment(NamedTuple):
    run: CurrentRun
    definition: str


class Report(NamedTuple):
    run: CurrentRun
    outcome: Outcome
    output: str = ""


class PlainJob(NamedTuple):
    """An RQ job that is not one of our runs."""

    queue: str
    id: str
    set_aside: str | None = None  # why it was not run


class Notice(NamedTuple):
    """A run has failed for good, and its hooks have yet to be called."""

    run: Run
    definition: str


class Exchange(NamedTuple):
    ended: str | None  # the reported run's state, or "stale" if the report was refused
    retry_in: timedelta | None
    work: Assignment | PlainJob | Notice | None
    more: bool  # the search for work was cut short


class Holder(NamedTuple):
    name: str
    pid: int
    attempt: tuple[str, int] | None = None
    output: str | None = None  # of that attempt, if there is more than at the last renewal


class Holding(NamedTuple):
    attempt: tuple[str, int]
    stop: str | None


def exchange(
    holder: str,
    lease: int,
    done: Report | PlainJob | None,
    queues: Sequence[str],
    *,
    claim: str | None = None,
    notices: bool = False,
) -> Operation[Exchange]:
    request: dict[str, Any] = {"holder": holder, "lease": lease, "queues": queues, "notices": notices}
    texts: tuple[str, ...] = ()
    if isinstance(done, Report):
        request["outcome"] = {"run": done.run.id, "attempt": done.run.attempt, **_outcome(done.outcome)}
        texts = (done.output,)
    elif done is not None:
        request |= present(job_done=done.id, set_aside=done.set_aside)
    if claim:
        request["claim"] = claim
    answer = yield Call("attempts/report_and_take", request, texts)

    work: Assignment | PlainJob | Notice | None = None
    if attempt := answer.get("attempt"):
        run = CurrentRun(
            id=attempt["run"],
            schedule_id=public_id(attempt["schedule"]),
            scheduled_for=from_ms(attempt["slot"]),
            attempt=attempt["number"],
            lateness=timedelta(0, 0, 0, answer["now"] - attempt["slot"]),
            last_success=definitions.time_or_none(attempt.get("last_success")),
        )
        work = Assignment(run, attempt["definition"])
    elif job := answer.get("job"):
        work = PlainJob(job["queue"], job["id"])
    elif notice := answer.get("notice"):
        work = Notice(definitions.decode_run(notice["run"]), notice["definition"])
    retry_in = timedelta(milliseconds=answer["retry_at"] - answer["now"]) if "retry_at" in answer else None
    return Exchange(answer.get("ended"), retry_in, work, "more" in answer)


def renew(process: Process | None, lease: int, holders: Sequence[Holder]) -> Operation[dict[str, Holding]]:
    """What Redis takes each holder to have."""
    entries, texts = [], []
    for holder in holders:
        entry: dict[str, Any] = {"name": holder.name, "pid": holder.pid}
        if holder.attempt and holder.output:
            texts.append(holder.output)
            entry |= {"run": holder.attempt[0], "attempt": holder.attempt[1], "output": len(texts)}
        entries.append(entry)
    request = present(process=process and vars(process), lease=lease, holders=entries)
    answer = yield Call("attempts/renew", request, tuple(texts))
    return {
        name: Holding((has["run"], has["attempt"]), has.get("stop"))
        for name, has in answer["holding"].items()
    }


def abandon(holder: str, queues: Sequence[str], outcome: Outcome, output: str) -> Operation[Run | None]:
    answer = yield Call(
        "attempts/abandon", {"holder": holder, "queues": queues, "outcome": _outcome(outcome)}, (output,)
    )
    return definitions.decode_run(answer["run"]) if "run" in answer else None


def _outcome(outcome: Outcome) -> dict[str, Any]:
    fields: dict[str, Any] = {"result": outcome.result}
    for name, text in (("error", outcome.error), ("traceback", outcome.traceback)):
        if text:
            fields[name] = text.encode(errors="backslashreplace").decode()  # Lua refuses lone surrogates
    # Lua holds numbers as floats, and cannot write back one that is too large.
    if outcome.exit_code is not None and abs(outcome.exit_code) < 10**14:
        fields["exit_code"] = outcome.exit_code
    if outcome.result == "failed":
        fields["chance"] = _chance()
    return fields
