"""Between a definition or a record, as Redis holds it, and the model's values.

A definition is two lines of JSON. The first holds what a ticker needs, so that schedules with the same
timing share one parse and a large payload never reaches a ticker. It holds the fields that were given,
so the defaults of the others are part of the format.
"""

import json
from collections.abc import Mapping
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import Any, NotRequired, TypedDict

import msgspec

from jobtick.errors import printable
from jobtick.model.alert_kinds import KINDS
from jobtick.model.field import Field, Reader
from jobtick.model.keywords import TaskKeywords
from jobtick.model.overrides import Override
from jobtick.model.planner import Slot, Timing
from jobtick.model.preview import courses, timeline_of
from jobtick.model.rate import Rate, parse_rate
from jobtick.model.registry import registry
from jobtick.model.results import load_result, masked_result
from jobtick.model.run import Attempt, DroppedRun, Progress, Run, RunState
from jobtick.model.schedule import FIELDS, TIMINGS, Schedule
from jobtick.model.stored import Broken, StoredSchedule
from jobtick.model.values import same_json
from jobtick.model.work import WORK_FIELDS, Work, without_defaults
from jobtick.store.records import AttemptRecord, Block, OverrideRecord, Policy, RunRecord, StateRecord, Wait
from jobtick.store.steps import decoding as steps
from jobtick.timing.calendar_ends import NOTICE, calendar_end
from jobtick.timing.durations import to_millis
from jobtick.timing.instants import from_ms

# What reading a damaged record can raise.
DAMAGE = (
    ValueError,
    msgspec.DecodeError,
    TypeError,
    LookupError,
    AttributeError,
    OverflowError,
    RecursionError,
)

_FOR_TICKERS = frozenset(name for name, field in FIELDS.items() if Reader.TICKERS in field.readers)
_FOR_SCRIPTS = frozenset(name for name, field in FIELDS.items() if Reader.SCRIPTS in field.readers)
_DECLARABLE = frozenset(TaskKeywords.__annotations__)
_CONVERTED = frozenset(name for name, field in FIELDS.items() if not field.is_json)
# The fields that go to the second line as they are, and nowhere else.
_PLAIN = frozenset(FIELDS.keys() - _FOR_TICKERS - _FOR_SCRIPTS - _CONVERTED - {"paused"})
_parse = msgspec.json.Decoder().decode
_run_state = cache(RunState)
# msgspec is faster, but spells floats and escapes differently, and an upsert compares the text.
# Fields are sorted by name, but the arguments keep their own order.
_dump = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def encode(schedule: Schedule) -> tuple[str, Policy | None]:
    """The definition, and the policy: a copy of the few fields that scripts decide by."""
    timing, rest, policy = _sort_fields(schedule)
    line = _timing_line(timing)
    if "days_off" in schedule._given and (time := calendar_notice(_timing(line))):
        policy["calendar_ends"] = time
    return f"{line}\n{_dump(rest)}", policy or None


def calendar_notice(timing: Timing) -> int | None:
    """When it becomes a problem that its slots outrun a holiday calendar."""
    end = calendar_end(timing.timeline)
    return end and end.slot - NOTICE


def encode_enqueued(work: Work) -> tuple[str, Policy | None]:
    """The definition's first line is empty. An enqueued run has no default for `keep_succeeded` or `keep_failed`."""
    _, rest, policy = _sort_fields(work)
    for name in ("keep_succeeded", "keep_failed"):
        if name in rest:
            policy[name] = rest[name]
    return f"\n{_dump(rest)}", policy or None


def _sort_fields(work: Work) -> tuple[tuple[tuple[str, Any], ...], dict[str, Any], Policy]:
    timing: tuple[tuple[str, Any], ...] = ()
    rest, policy, fixed = {}, {}, []
    for name in sorted(given := work._given):
        value: Any = given[name]
        if name in _PLAIN:
            rest[name] = dict(sorted(value.items())) if name == "env" else value
            continue
        # Scripts must know of an `overlap` that was chosen, even if it is the default.
        if name in _FOR_SCRIPTS and (value != FIELDS[name].default or name == "overlap"):
            policy[name] = to_millis(value) if isinstance(value, timedelta) else value
        elif name in _DECLARABLE and name in _FOR_SCRIPTS:
            fixed.append(name)
        if name in _FOR_TICKERS:
            timing += ((name, tuple(value) if type(value) is list else value),)
        elif name != "paused":
            rest[name] = FIELDS[name].kind.dump(value)
    if "task" in rest and rest["task"] != work.id:
        policy["task"] = rest["task"]
    if "rate" in rest:
        starts, span = parse_rate(given["rate"])
        key = work.rate_key or work.task or work.id
        policy |= {"rate": starts, "rate_span": to_millis(span), "rate_key": key}
        fixed += ["rate_key"] * (work.rate_key == work.task)
    elif "rate_key" in rest:
        policy["unused_key"] = rest["rate_key"]
    if fixed and work.task:
        policy["fixed"] = " ".join(fixed)
    return timing, rest, policy


def declared_policy(options: Mapping[str, Any]) -> Policy:
    """The options of a `@task`."""
    policy: Policy = {}
    for name, given in options.items():
        value = FIELDS[name].kind.parse(given, name)
        if name == "rate":
            starts, span = parse_rate(value)
            policy |= {"rate": starts, "rate_span": to_millis(span)}
        elif value is not False and (name, value) != ("lock_size", 1):
            policy[name] = to_millis(value) if isinstance(value, timedelta) else value
    return policy


def declared_fields(work: Work, policy: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that were not given, and that the task's declaration has filled."""
    fields = {name: policy[name] for name in policy.get("filled", "").split() if name in _DECLARABLE}
    for name in fields.keys() & _CONVERTED:
        fields[name] = timedelta(milliseconds=fields[name])
    if "rate" in fields:
        fields["rate"] = str(Rate(fields["rate"], timedelta(milliseconds=policy["rate_span"])))
    if fields.get("rate_key") == work.task:
        del fields["rate_key"]
    return {name: value for name, value in fields.items() if name not in work._given}


@lru_cache(maxsize=4096)
def _timing_line(fields: tuple[tuple[str, Any], ...]) -> str:
    return _dump({name: FIELDS[name].kind.dump(value) for name, value in fields})


def _load(line: str, declared: Mapping[str, Field[Any]] = FIELDS) -> dict[str, Any]:
    stored: dict[str, Any] = _parse(line)
    if stored.keys() <= _PLAIN:
        return stored
    # A field from a later release is passed over; one that older code must not ignore needs a new format.
    return {name: FIELDS[name].kind.load(value) for name, value in stored.items() if name in declared}


def _load_both(definition: str) -> dict[str, Any]:
    timing, rest = definition.split("\n")
    return _load(timing) | _load(rest)


def decode_work(id: str, definition: str) -> Work:
    """The part of a definition that a worker needs. It was checked when it was stored."""
    return Work._unchecked(id, _load(definition.partition("\n")[2], WORK_FIELDS))


def timing_of(definition: str, created: int) -> Timing:
    """The timing in a definition, or in its first line alone."""
    timing = _timing(definition.partition("\n")[0])
    if timing.timeline.every and timing.timeline.start is None:
        return timing._replace(timeline=timing.timeline._replace(origin=created))
    return timing


@lru_cache(maxsize=4096)
def _timing(line: str) -> Timing:
    schedule = Schedule._unchecked("", _load(line))
    if all(getattr(schedule, name) is None for name in TIMINGS):
        raise ValueError("it has no timing")
    timeline = timeline_of(schedule)
    if not (timeline.cron or timeline.calendar or timeline.rrule or timeline.days_off):
        timeline = timeline._replace(tz="UTC")  # no slot depends on the zone, so changing it moves none
    jitter, deadline = (to_millis(span) if span else 0 for span in (schedule.jitter, schedule.deadline))
    return Timing(timeline, jitter, schedule.missed, deadline, schedule.external)


def follow_record(definition: str) -> dict[str, Any] | None:
    if '"follows":' not in (line := definition.partition("\n")[0]):
        return None
    timeline, jitter, *_ = _timing(line)
    facts = {"ids": timeline.follows, "jitter": jitter or None, "first": timeline.start, "last": timeline.end}
    return {name: value for name, value in facts.items() if value is not None}


def next_slot(state: StateRecord) -> Slot | None:
    return (
        Slot(state["next"], state.get("due", state["next"]), state.get("nominal"))
        if "next" in state
        else None
    )


def damage(id: str, error: Exception) -> Broken:
    return Broken(id, printable(f"{type(error).__name__}: {error}"[:300]))


def version_of(state: StateRecord) -> int:
    """It changes with the definition and the override. Unlike `rev`, it does not start again after a loss."""
    return state.get("edited", state["created"])


def decode_schedule(
    id: str, definition: str | None, state_text: str | None, prefix: str, now: int
) -> StoredSchedule | Broken:
    if not definition or not state_text:
        return Broken(id, f"its {'state' if definition else 'definition'} is missing")
    try:
        timing, rest = definition.split("\n")
        state: StateRecord = json.loads(state_text)
        given = _load(timing) | _load(rest)
        _timing(timing).timeline.after(state["created"])  # meets an expression or zone that cannot be used
        if not isinstance(state.get("policy", {}), dict):
            raise ValueError("its state is damaged")
        if state.get("paused"):
            given["paused"] = True
        schedule = StoredSchedule._unchecked(id, given)
        declared = declared_fields(schedule, state["policy"]) if "declared" in state.get("policy", ()) else {}
        vars(schedule).update(declared)
        vars(schedule).update(
            queue=None if schedule.external else schedule.queue or prefix,
            declared=tuple(declared),
            created_at=from_ms(state["created"]),
            next=time_or_none(state.get("next")),
            last_state=RunState(state["last"]) if "last" in state else None,
            last_run=time_or_none(state.get("last_at")),
            last_success=time_or_none(state.get("success")),
            failing=any(kind in KINDS and KINDS[kind].fails for kind in state.get("open", ())),
            group=state.get("group"),
            totals={RunState(name): slots for name, slots in state.get("totals", {}).items() if slots},
            _declared_paused=state.get("declared_paused"),
            _counted=state.get("count", 0),
            _version=version_of(state),
            _slot=next_slot(state),
        )
        if "took" in state:
            vars(schedule)["last_duration"] = timedelta(milliseconds=state["took"])
        if "claimed" in state:
            vars(schedule)["_claimed"] = from_ms(state["claimed"])
        if pause := state.get("pause"):
            vars(schedule).update(
                paused_until=time_or_none(pause.get("ends")),
                pause_reason=pause.get("reason"),
                _paused_since=time_or_none(pause.get("since")),
                _slot=Slot(pause["at"], pause["due"], pause.get("nominal")) if "at" in pause else None,
            )
        if "override" in state:
            _add_override(schedule, state["override"])
        if ends := silence_end(state, now):
            vars(schedule).update(silenced_until=ends, silence_reason=state["silence"].get("reason"))
    except DAMAGE as error:
        return damage(id, error)
    return schedule


def _add_override(schedule: StoredSchedule, record: OverrideRecord) -> None:
    override = Override(
        fields=_parse(record["fields"]),
        until=time_or_none(record.get("ends")),
        actor=record["actor"],
        reason=record.get("reason"),
    )
    vars(schedule).update(
        override=override, _overridden=schedule._given, _given=_under(schedule._given, record)
    )
    if override.until and not schedule.paused:
        vars(schedule)["next"] = next((from_ms(each.first.at) for each in courses(schedule)), None)


def _under(in_force: Mapping[str, Any], record: OverrideRecord) -> dict[str, Any]:
    own = _parse(record["under"])
    return {name: value for name, value in in_force.items() if name not in own} | {
        name: FIELDS[name].kind.load(value) for name, value in own.items() if value is not None
    }


def own_definition(id: str, definition: str, state: StateRecord) -> Schedule:
    """What was upserted, with no override."""
    given = _load_both(definition)
    return Schedule._unchecked(id, _under(given, state["override"]) if "override" in state else given)


def decode_definition(id: str, definition: str, paused: bool) -> Schedule:
    """The reverse of `encode`, which leaves `paused` out."""
    return Schedule._unchecked(id, _load_both(definition) | ({"paused": True} if paused else {}))


def silence_end(state: StateRecord, now: int) -> datetime | None:
    return (
        from_ms(state["silence"]["ends"]) if "silence" in state and state["silence"]["ends"] > now else None
    )


def given_fields(definition: str) -> dict[str, Any]:
    """The JSON values of the fields that were given. A damaged definition has none."""
    try:
        timing, _, rest = definition.partition("\n")
        fields: dict[str, Any] = _parse(timing or "{}") | _parse(rest)
        fields.pop("typed", None)  # earlier formats had it
    except DAMAGE:
        return {}
    return fields


@lru_cache(maxsize=4)  # a change is looked at several times
def stored_fields(definition: str) -> Mapping[str, Any]:
    """Those that differ from their defaults."""
    return without_defaults(given_fields(definition), FIELDS)


def differ(old: str, new: str) -> bool:
    """In more than the order of arguments, or which defaults are given."""
    return not same_json(stored_fields(old), stored_fields(new))


class Described(TypedDict):
    """A run as a script shows it to a client."""

    run: RunRecord
    definition: NotRequired[str]
    result: NotRequired[str]
    queue: NotRequired[str]
    wait: NotRequired[Wait | Block]


_WAITS_FOR: dict[Wait | Block | None, str] = {
    "turn": "waiting for an earlier run to end",
    "pause": "held by its schedule's pause",
    "lock": "waiting for its lock",
    "rate": "waiting for its rate to allow it",
    "hold": "held by the pause of its task or its queue",
    "time": "waiting for its time",
    "key": "waiting for the run that it replaces to end",
    "parent": "held by the pause of its parent's schedule",
}


def decode_described(found: Described) -> Run:
    return decode_run(
        found["run"], found.get("definition"), found.get("result"), found.get("queue"), found.get("wait")
    )


def _call_of(id: str, definition: str | None) -> tuple[str | None, list[Any], dict[str, Any], str | None]:
    """Its task, its arguments, and any queue that it was given."""
    try:
        work = _parse(definition.partition("\n")[2]) if definition else {}
        task = work.get("task", id) if definition and "command" not in work else None
        return task, work.get("args", []), work.get("kwargs", {}), work.get("queue")
    except DAMAGE:
        return None, [], {}, None


def _reason(record: RunRecord, wait: Wait | Block | None) -> str | None:
    if "lacking" in record and record["state"] == RunState.QUEUED:
        return "waiting for a worker that has its task"
    if record["state"] == RunState.WAITING:
        return steps.reason_for_waiting(record)
    reason = record.get("reason") or record.get("stop") or _WAITS_FOR.get(wait or record.get("wait"))
    if how := record.get("resolved"):
        return f"{reason}; {how if how == 'dismissed' else f'resolved by run {how}'}"
    return reason


def owner_name(record: RunRecord) -> str:
    return record.get("task") or record["schedule"]


def decode_run(
    record: RunRecord,
    definition: str | None = None,
    result: str | None = None,
    queue: str | None = None,
    wait: Wait | Block | None = None,
) -> Run:
    """`queue` is for one that was given none, and `wait` may say what holds its line back."""
    id, slot, progress = owner_name(record), from_ms(record["slot"]), record.get("progress")
    # A frozen dataclass's `__init__` would take longer than all the rest.
    run = Run.__new__(Run)
    own = run.__dict__
    own["id"], own["schedule_id"], own["scheduled_for"] = record["id"], id, slot
    own["state"], own["reason"] = _run_state(record["state"]), _reason(record, wait)
    own["origin"] = "enqueue" if "task" in record else record.get("origin", "slot")
    own["slots"], own["at_least"] = record.get("slots", 1), record.get("at_least", False)
    own["last_slot"] = from_ms(record["last"]) if "last" in record else slot
    own["attempts"] = _attempts(record["tries"]) if "tries" in record else ()
    own["retry_at"] = time_or_none(record.get("retry_at"))
    own["task"], own["args"], own["kwargs"], given = _call_of(id, definition)
    own["key"], own["queue"] = record.get("key"), given or queue
    own["result"] = load_result(result, registry.tasks.get(own["task"])) if result else None
    own["nominal"], own["released_at"] = (
        time_or_none(record.get("nominal")),
        time_or_none(record.get("released")),
    )
    own["progress"] = (
        Progress(progress["done"], progress.get("total"), progress.get("message")) if progress else None
    )
    own["steps"], own["parent"] = steps.decode(record) if "steps" in record else (), record.get("parent")
    if own["steps"] and not progress:
        own["progress"] = steps.progress_of(own["steps"])
    own["_masked_result"] = masked_result(result) if result else None
    own["_lateness"] = record.get("lateness")
    return run


def decode_outline(record: RunRecord) -> Run:
    """For a run that holds a key, and may have left the history."""
    run = decode_run(record)
    return DroppedRun.of(run) if "result" in record else run


def _attempts(records: list[AttemptRecord]) -> tuple[Attempt, ...]:
    return tuple(
        Attempt(
            number=number,
            worker=attempt["worker"],
            started_at=from_ms(attempt["started"]),
            finished_at=time_or_none(attempt.get("finished")),
            error=attempt.get("error"),
            traceback=attempt.get("traceback"),
            exit_code=attempt.get("exit_code"),
            suspended="suspended" in attempt,
        )
        for number, attempt in enumerate(records, 1)
        if "worker" in attempt
    )


def time_or_none(ms: int | None) -> datetime | None:
    return None if ms is None else from_ms(ms)
