"""A worker process's one operation: it reports the attempts that have ended, and takes more."""

import json
import random
from collections.abc import Callable, Collection, Sequence
from datetime import timedelta
from functools import partial
from typing import Any, Literal, NamedTuple

from jobtick.errors import StateError, shown, valid_text
from jobtick.model.registry import registry
from jobtick.model.results import load_result_for_task
from jobtick.model.run import CurrentRun, Progress, Run
from jobtick.model.tracing import Trace
from jobtick.model.work import Work
from jobtick.store import definitions
from jobtick.store.constants import MOST_PREFETCHED
from jobtick.store.records import StepRecord
from jobtick.store.scripts import Call, Operation, present
from jobtick.timing.instants import from_ms

# In place of a state, for a report that was refused because its lease had passed on.
STALE = "stale"

# The application's own code may seed the shared generator, and forked children would then all agree.
_chance = random.SystemRandom().random


class Cursors(NamedTuple):
    """Those that an attempt has moved, by step. The run's own has an empty name."""

    checkpoints: int  # how many it has made, which tells the later of two
    texts: dict[str, str]


class Past(NamedTuple):
    """What a run's earlier attempts have recorded, by step."""

    steps: dict[str, StepRecord]
    results: dict[str, str]
    cursors: dict[str, str]

    @classmethod
    def empty(cls) -> "Past":
        return cls({}, {}, {})


class Outcome(NamedTuple):
    """How an attempt ended.

    `permanent` is a failure with no retry. `lost` is the death of its process, so there is no backoff. `interrupted` is
    a stop for which it was not to blame, so it costs no attempt. Under `attempts=1` it is the last,
    unless it is `unbegun`. `later` and `skipped` are `RetryAfter` and `Skip`.
    After `suspended` the run goes on from where it has got to, at no cost.

    Three results hand the run back, as if it had not been taken. `undeclared` is for a run that lacks what its task
    declares, `unknown` for a task that the worker lacks, and `unstarted` for a prefetched run.
    """

    result: Literal[
        "succeeded",
        "failed",
        "permanent",
        "lost",
        "interrupted",
        "later",
        "skipped",
        "suspended",
        "undeclared",
        "unknown",
        "unstarted",
    ]
    error: str | None = None
    traceback: str | None = None
    exit_code: int | None = None
    # From a shared process, because of another run. After the second time the run gets a process to itself.
    evicted: bool = False
    crowd: int | None = None  # from now on, the most attempts that the run's process may have
    reason: str | None = None  # why it skipped, or why its result is not kept
    value: str | None = None  # its result, as JSON
    wait: int | None = None  # the ms that `RetryAfter` asked for
    progress: Progress | None = None
    unbegun: bool = False  # its task or command is known not to have started
    task: str | None = None  # of a run that is handed back
    declarations: dict[str, Any] | None = None  # the entries that it lacks
    step: dict[str, Any] | None = None  # the sleep or gather that it waits in. See steps/suspension.lua
    cursors: Cursors | None = None
    unkept: bool = False  # its `value` is only for its parent

    @property
    def done(self) -> bool:
        """Whether the task has left nothing undone."""
        return self.result in ("succeeded", "skipped")


class Holder(NamedTuple):
    """A process that takes work. It has a lane for each piece that it can have at once, numbered from 0."""

    name: str
    lease: int  # ms
    lanes: int = 1


class Report(NamedTuple):
    lane: int
    run: str
    attempt: int
    outcome: Outcome
    output: str = ""
    notice: bool = False  # leave one even for a success
    batch: int = 0  # it counts only for an attempt that was prefetched in this one

    @classmethod
    def unstarted(cls, lane: int, run: str, batch: int) -> "Report":
        return cls(lane, run, 1, Outcome("unstarted"), batch=batch)

    @property
    def size(self) -> int:
        return len(self.output) + len(self.outcome.value or "")


class PlainJob(NamedTuple):
    """An RQ job that is not one of our runs."""

    lane: int
    queue: str
    id: str
    rejected: str | None = None  # why it was not run


class DeadJob(NamedTuple):
    """A plain RQ job has lost its process and been rejected, and RQ has yet to be told."""

    lane: int
    queue: str
    id: str
    reason: str


class HooksCalled(NamedTuple):
    """A process has done with a run's failure hooks."""

    lane: int
    run: str
    undone: bool = False  # they were stopped through no fault of theirs, so another process is to call them


class Wanted(NamedTuple):
    lanes: Sequence[int] = ()
    queues: Sequence[str] = ()
    weights: Sequence[int] = ()
    turn: int = 0  # goes up by one for each piece of work taken
    stock: bool = False  # for a stock RQ worker, which sees to plain jobs itself
    notices: bool = False
    count_backlog: bool = False
    # Only runs that are isolated, as far as they fit beside `company` attempts whose smallest `crowd` is this.
    isolated: bool = False
    company: int = 0
    crowd: int | None = None
    hooks: bool = False  # it will call the failure hooks of a notice that it gets, and report that
    again: bool = False  # an earlier request may have been answered unheard
    tasks: Sequence[str] = ()  # it has these, whose runs other workers have left
    # From a process that starts one attempt at a time: its number for this batch, and the tasks whose runs may join it.
    batch: int = 0
    brief: Collection[str] = ()


class Assignment(NamedTuple):
    lane: int
    run: CurrentRun
    definition: Work
    damage: str | None  # why its definition cannot be read
    crowd: int | None
    trace: Trace | None = None
    fenced: bool = False  # it must never overlap another attempt
    version: str | None = None  # of the declaration that the run has
    past: Past | None = None  # if it has steps or a cursor
    level: int = 0  # how many ancestors it has


class Notice(NamedTuple):
    """A run has ended, and its hooks or its ping have yet to be called."""

    lane: int
    run: Run
    ping_url: str | None
    cut_short: bool = False  # it was cancelled, or ended between attempts, so there is only the ping


class Ended(NamedTuple):
    state: str  # the run's, or `STALE`
    retry_in: int | None  # ms
    notice: Notice | None = None


class Exchange(NamedTuple):
    ended: list[Ended]  # one for each report
    taken: list[Assignment | PlainJob | Notice | DeadJob]
    more: bool  # the search for work was cut short
    backlog: int
    lacking: Sequence[str] = ()  # the tasks on its queues whose runs workers have left


def exchange(
    holder: Holder,
    reports: Sequence[Report | PlainJob | HooksCalled],
    wanted: Wanted,
    meanwhile: Callable[[], object] | None = None,
) -> Operation[Exchange]:
    texts: list[str] = []
    request: dict[str, Any] = {
        "holder": holder.name,
        "lease": holder.lease,
        "reports": [encode_report(report, texts) for report in reports],
        "free": wanted.lanes,
        "queues": wanted.queues,
    }
    if holder.lanes > 1:
        request["lanes"] = holder.lanes
    if wanted.batch:
        request["lanes"], request["batch"] = MOST_PREFETCHED + 1, wanted.batch
        if wanted.brief:
            request["brief"] = dict.fromkeys(wanted.brief, True)
    if wanted.weights:
        request |= {"weights": wanted.weights, "turn": wanted.turn}
    if wanted.stock or wanted.notices or wanted.count_backlog or wanted.isolated:
        options = {**wanted._asdict(), "count": wanted.count_backlog}
        request |= {
            name: options[name]
            for name in ("stock", "notices", "count", "isolated", "company", "crowd")
            if options[name]
        }
    if wanted.hooks:
        request["hooks"] = True
    if wanted.again:
        request["again"] = True
    if wanted.tasks:
        request["tasks"] = wanted.tasks
    answer = yield Call("runs/report_and_take", request, tuple(texts), meanwhile)
    now = answer["now"]
    ended = [
        decode_ended(each, report.lane, now) for each, report in zip(answer["ended"], reports, strict=False)
    ]
    if len(ended) < len(reports):
        hooked = {each.notice.lane for each in ended if each.notice}
        lanes = [] if hooked and wanted.batch else [lane for lane in wanted.lanes if lane not in hooked]
        wanted = wanted._replace(lanes=lanes)
        rest = yield from exchange(holder, reports[len(ended) :], wanted)
        return rest._replace(ended=ended + rest.ended)
    return Exchange(
        ended,
        [_work(each, now) for each in answer["taken"]],
        answer.get("more", False),
        answer.get("backlog", 0),
        sorted({each["task"] for each in answer["lacking"] if each["queue"] in wanted.queues})
        if "lacking" in answer
        else (),
    )


def encode_report(report: Report | PlainJob | HooksCalled, texts: list[str]) -> dict[str, Any]:
    """Its output and result are added to `texts`."""
    if isinstance(report, HooksCalled):
        return present(lane=report.lane, called=report.run, undone=report.undone or None)
    if isinstance(report, PlainJob):
        return {
            "lane": report.lane,
            "job": report.id,
            **({"error": valid_text(report.rejected)} if report.rejected else {}),
        }
    fields = encode_outcome(report.outcome)
    fields["lane"], fields["run"], fields["attempt"] = report.lane, report.run, report.attempt
    if report.output:
        texts.append(report.output)
        fields["output"] = len(texts)
    if report.outcome.value:
        texts.append(report.outcome.value)
        fields["value"] = len(texts)
    if report.notice:
        fields["notice"] = True
    if report.batch:
        fields["batch"] = report.batch
    return fields


def encode_outcome(outcome: Outcome) -> dict[str, Any]:
    fields: dict[str, Any] = {"result": outcome.result}
    if outcome.exit_code is not None:
        fields["exit_code"] = outcome.exit_code
    if outcome.progress:
        fields["progress"] = present(**vars(outcome.progress))
    if outcome.reason:
        fields["reason"] = valid_text(outcome.reason)
    if outcome.wait is not None:
        fields["wait"] = outcome.wait
    if outcome.unkept:
        fields["unkept"] = True
    if not outcome.done:
        if outcome.cursors:
            fields["cursors"] = outcome.cursors._asdict()
        fields["chance"] = _chance()
        for name in ("error", "traceback", "evicted", "crowd", "unbegun", "task", "declarations", "step"):
            if value := getattr(outcome, name):
                fields[name] = valid_text(value) if isinstance(value, str) else value
    return fields


def decode_ended(ended: dict[str, Any], lane: int, now: int) -> Ended:
    notice = _notice(lane, ended["notice"]) if "notice" in ended else None
    return Ended(ended["state"], ended["retry_at"] - now if "retry_at" in ended else None, notice)


def _work(work: dict[str, Any], now: int) -> Assignment | PlainJob | Notice | DeadJob:
    if "died" in work:
        return DeadJob(work["lane"], work["queue"], work["job"], work["died"])
    if "job" in work:
        return PlainJob(work["lane"], work["queue"], work["job"])
    if "notice" in work:
        return _notice(work["lane"], work["notice"])
    definition, damage = _definition(work["name"], work["definition"])
    version = None
    if policy := work.get("declared"):
        version = policy["declared"]
        vars(definition).update(definitions.declared_fields(definition, policy))
    slot = from_ms(work["slot"])
    run = CurrentRun.__new__(CurrentRun)  # a frozen class's `__init__` takes four times as long
    vars(run).update(
        id=work["run"],
        schedule_id=definition.id,
        scheduled_for=slot,
        attempt=work["attempt"],
        lateness=timedelta(0, 0, 0, now - work.get("released", work["slot"])),
        last_success=definitions.time_or_none(work.get("last_success")),
        task=definition.task,
        nominal=from_ms(work["nominal"]) if "nominal" in work else slot,
        _last_result=partial(_last_result, definition, work.get("last_result")),
        _upstream=partial(_upstream, work["upstream"]) if "upstream" in work else dict,
    )
    return Assignment(
        work["lane"],
        run,
        definition,
        damage,
        work.get("crowd"),
        work.get("trace"),
        work.get("fenced", False),
        version,
        _past(work["past"]) if "past" in work else None,
        work.get("level", 0),
    )


def _past(found: dict[str, Any]) -> Past:
    steps, results = {step["name"]: step for step in found.get("steps", ())}, found.get("results", ())
    cursors = {name: each["cursor"] for name, each in {**steps, "": found}.items() if "cursor" in each}
    return Past(steps, dict(zip(results[::2], results[1::2], strict=True)), cursors)


def _last_result(definition: Work, text: str | None) -> Any:
    if not definition.keep_result:
        raise StateError(
            f"last_result is read, but {shown(definition.id)} keeps no result. Set keep_result=True."
        )
    return load_result_for_task(text, registry.tasks.get(definition.task or ""), "last_result")


def _upstream(text: str) -> dict[str, Any]:
    return {
        id: load_result_for_task(result, registry.tasks.get(id), f"upstream[{shown(id)}]")
        for id, result in sorted(json.loads(text).items())
    }


def _notice(lane: int, notice: definitions.Described) -> Notice:
    run = definitions.decode_described(notice)
    if url := notice["run"].get("ping_url"):
        return Notice(lane, run, url, cut_short=True)
    return Notice(lane, run, _definition(run.schedule_id, notice["definition"])[0].ping_url)


def _definition(id: str, definition: str) -> tuple[Work, str | None]:
    try:
        return definitions.decode_work(id, definition), None
    except definitions.DAMAGE as error:
        return definitions.decode_work(id, "\n{}"), definitions.damage(id, error).reason
