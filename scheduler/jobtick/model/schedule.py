"""A schedule's definition: its fields, each declared once, and the rules between them."""

import os
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, NoReturn, Self, Unpack

from jobtick.errors import ScheduleError, shown, suggestion
from jobtick.model import arguments, calendar_rules, external, values
from jobtick.model.calls import Call, spell_out
from jobtick.model.field import TIME, Container, Field, Kind, Reader, choice, copied, count, duration, text
from jobtick.model.keywords import Missed, OnDayOff, Overlap, RunKeywords, ScheduleKeywords, spelled_out
from jobtick.model.rate import check_rate
from jobtick.timing import rrule_text
from jobtick.timing.calendar import check_calendar
from jobtick.timing.cron import check_cron
from jobtick.timing.days_off import as_stored, check_days_off, from_stored
from jobtick.timing.durations import format_duration
from jobtick.timing.instants import HORIZON_MS, format_time, parse_end, parse_time, to_ms
from jobtick.timing.rrule_text import check_rrule
from jobtick.timing.zones import zone

TIMINGS = ("cron", "every", "at", "calendar", "rrule", "follows")
FOR_COMMANDS = ("env", "env_file", "cwd", "stdin")


def _calendar(value: object, field: str) -> str | list[str]:
    expressions = check_calendar(value)
    return expressions[0] if len(expressions) == 1 else list(expressions)


def _folder(value: object, field: str) -> str:
    return values.check_argument(os.fspath(value) if isinstance(value, os.PathLike) else value, field)


_NAME = Kind("NAME", values.check_name)
_SWITCH = Kind("", values.check_switch)
_SPAN = duration("1ms")
_TICKERS, _SCRIPTS = Reader.TICKERS, Reader.SCRIPTS


class Schedule:
    """What runs and when. Making one checks it and raises `ScheduleError`; it needs no Redis.

    A field that is left out or `None` takes its default. Schedules are immutable, and equal when they
    define the same thing.
    """

    id: str
    cron = Field[str | None](
        Kind("EXPRESSION", lambda value, field: check_cron(value)),
        None,
        "5 fields, or 6 with seconds first.",
        _TICKERS,
    )
    every = Field[timedelta | None](duration("100ms"), None, "A fixed interval, such as 5m.", _TICKERS)
    at = Field[datetime | None](TIME, None, "One slot. A time already past is due at once.", _TICKERS)
    calendar = Container[str | list[str] | None](
        Kind("EXPRESSION", _calendar), None, "A systemd OnCalendar expression.", _TICKERS
    )
    rrule = Field[str | None](
        Kind("RULE", lambda value, field: check_rrule(value), load=rrule_text.from_stored),
        None,
        "An RFC 5545 rule, which begins at start.",
        _TICKERS,
    )
    follows = Container[str | list[str] | None](
        Kind("ID", values.check_follows), None, "Run when this schedule has succeeded.", _TICKERS
    )
    days_off = Container[list[str]](
        Kind("DAYS", lambda value, field: check_days_off(value), load=from_stored, store=as_stored),
        [],
        "Such as sat,sun,2027-12-24,US,DE-BY,NYSE.",
        _TICKERS,
    )
    on_day_off = Field[OnDayOff](
        choice("skip", "next", "previous"),
        "skip",
        "Leave a slot out, or move it to that working day.",
        _TICKERS,
    )
    tz = Field(Kind("ZONE", lambda value, field: zone(value).key), "UTC", "An IANA time zone.", _TICKERS)
    task = Field[str | None](_NAME, None, "A @task name, or package.module:function. By default the id.")
    args = Container[list[Any]](Kind("JSON", arguments.check_args), [], "The task's positional arguments.")
    kwargs = Container[dict[str, Any]](
        Kind("JSON", arguments.check_kwargs), {}, "The task's keyword arguments."
    )
    typed = Field(_SWITCH, False, "Convert the arguments to the types that the task's annotations name.")
    types = Field[str | None](
        Kind("JSON", arguments.check_types), None, "The arguments' types, as an export gives them."
    )
    command = Container[str | list[str] | None](
        Kind("LINE", values.check_command), None, "A shell line, run with pipefail, in place of a task."
    )
    env = Container[dict[str, str]](Kind("NAME=VALUE", values.check_env), {}, "A variable for the command.")
    env_file = Container[str | list[str] | None](
        Kind("FILE", values.check_env_file),
        None,
        "A file of variables, read at each attempt and never stored.",
    )
    cwd = Field[str | None](Kind("FOLDER", _folder), None, "Where the command runs.")
    stdin = Field[str | None](text(values.MAX_PAYLOAD), None, "The command's standard input.")
    external = Field(_SWITCH, False, "No worker runs it: `jobtick exec` does.", _TICKERS | _SCRIPTS)
    queue = Field[str | None](
        Kind("NAME", values.check_queue), None, "An RQ queue. By default the key prefix.", _SCRIPTS
    )
    attempts = Field(count(1, 100), 5, "Tries in all.", _SCRIPTS)
    backoff = Field(
        duration(), timedelta(seconds=10), "The wait before the first retry; it then doubles.", _SCRIPTS
    )
    backoff_max = Field(duration(), timedelta(hours=1), "The longest wait before a retry.", _SCRIPTS)
    timeout = Field[timedelta | None](_SPAN, None, "Stop an attempt that takes longer.")
    overlap = Field[Overlap](
        choice("skip", "allow", "replace", "queue"),
        "skip",
        "What a slot does while a run is active.",
        _SCRIPTS,
    )
    lock = Field[str | None](_NAME, None, "Runs that share this name take turns.", _SCRIPTS)
    lock_size = Field(count(1, 1000), 1, "How many runs hold the lock at once.", _SCRIPTS)
    rate = Field[str | None](
        Kind("N/SPAN", check_rate), None, "The most attempts that start in any span: 50/s."
    )
    rate_key = Field[str | None](_NAME, None, "Runs that share this name share a rate. By default the task.")
    missed = Field[Missed](
        choice("once", "skip", "all"), "once", "Which slots run after an outage.", _TICKERS | _SCRIPTS
    )
    deadline = Field[timedelta | None](
        _SPAN, None, "A run that has not started this late is missed.", _TICKERS | _SCRIPTS
    )
    jitter = Field[timedelta | None](duration(), None, "Delay each run by up to this much.", _TICKERS)
    start = Field[datetime | None](TIME, None, "No slot before this time.", _TICKERS)
    end = Field[datetime | None](TIME, None, "No slot after this time. A date counts whole.", _TICKERS)
    limit = Field[int | None](count(1, 10**12), None, "Finish after this many runs.", _SCRIPTS)
    immediately = Field(_SWITCH, False, "Also run once when first created.")
    forget_after = Field[timedelta | None](
        duration(), None, "Remove it this long after its last run succeeds.", _SCRIPTS
    )
    alert_after = Field[timedelta | None](_SPAN, None, "Overdue after this long with no success.", _SCRIPTS)
    alert_failures = Field(count(1, 1000), 1, "Alert only after this many failed runs in a row.", _SCRIPTS)
    max_duration = Field[timedelta | None](_SPAN, None, "Alert while an attempt runs for longer.", _SCRIPTS)
    min_duration = Field[timedelta | None](_SPAN, None, "Alert when a success takes less.", _SCRIPTS)
    ping_url = Field[str | None](
        Kind("URL", values.check_web_url), None, "Called on start, success and failure."
    )
    keep_succeeded = Field(count(0, 1000), 10, "Successful runs kept in the history.", _SCRIPTS)
    keep_failed = Field(count(0, 1000), 20, "Failed runs kept in the history.", _SCRIPTS)
    keep_for = Field[timedelta | None](_SPAN, None, "Keep ended runs this long, beyond the counts.", _SCRIPTS)
    keep_result = Field(_SWITCH, False, "Keep what the task returns, as JSON of up to 64 KiB.")
    paused = Field(_SWITCH, False, "Create it paused.")
    tags = Container[list[str]](
        Kind("NAMES", values.check_tags), [], "Up to 20 names, to select and route by."
    )
    description = Field[str | None](text(10_000), None, "Free text.")

    # The fields that differ from their defaults.
    _given: dict[str, Any]

    @spelled_out(ScheduleKeywords)
    def __init__(self, id: str, **fields: Unpack[ScheduleKeywords]) -> None:
        task = fields.get("task")
        given, faults = _read(id, fields if task is None or type(task) is str else _with_task_named(fields))
        if faults:
            raise ScheduleError("\n".join(faults))
        self._fill(id, given)

    @classmethod
    def _unchecked(cls, id: str, given: dict[str, Any]) -> Self:
        schedule = cls.__new__(cls)
        schedule._fill(id, given)
        return schedule

    def _fill(self, id: str, given: dict[str, Any]) -> None:
        own = self.__dict__
        own.update(given)
        own["id"], own["_given"] = id, given
        if "task" not in given and "command" not in given and "external" not in given:
            own["task"] = id

    def to_dict(self) -> dict[str, Any]:
        """The fields that differ from their defaults, as JSON values: `Schedule(id, **those)` is equal."""
        given = self._given
        return {
            name: copied(FIELDS[name].kind.dump(given[name]))
            for name in sorted(given, key=_ORDER.__getitem__)
        }

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"A Schedule cannot be changed. Upsert a new one with the {name} that you want.")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schedule) and self.id == other.id and self._given == other._given

    def __hash__(self) -> int:
        return hash(self.id)

    def __repr__(self) -> str:
        fields = "".join(
            f", {name}={'...' if name in ('env', 'ping_url') else repr(value)}"
            for name, value in self.to_dict().items()
        )
        return f"{type(self).__name__}({self.id!r}{fields})"


FIELDS: dict[str, Field[Any]] = {
    name: field for name, field in vars(Schedule).items() if isinstance(field, Field)
}
_ORDER = {name: place for place, name in enumerate(FIELDS)}
# `_conflicts` finds nothing in a definition that has none of these.
_MAY_CONFLICT = frozenset(
    ("start", "end", "command", *FOR_COMMANDS, "lock_size", "rate_key", "overlap", "min_duration")
)


def problems(id: object, fields: Mapping[str, object]) -> list[str]:
    """Every fault of a definition, one sentence each."""
    return _read(id, fields)[1]


def with_arguments(schedule: Schedule, dumped: Mapping[str, Any]) -> Schedule:
    """A copy of a task's schedule with other arguments, as `dump_arguments` has given them."""
    given = schedule._given.copy()
    for name in arguments.FIELDS:
        given.pop(name, None)
    given.update(dumped)
    return Schedule._unchecked(schedule.id, given)


def with_command(schedule: Schedule, argv: list[str]) -> Schedule:
    """A copy that runs `argv`, which is not checked and so cannot be stored."""
    return Schedule._unchecked(schedule.id, {**schedule._given, "command": argv})


def _with_task_named(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    task = fields.get("task")
    if not (isinstance(task, Call) or callable(task)):
        return fields
    if isinstance(task, Call) and (own := sorted(task._options.keys() - RunKeywords.__annotations__)):
        raise ScheduleError(f"A schedule's call takes no option {shown(own[0])}. That is for enqueue.")
    name, spelled = spell_out(task, fields)
    return {**spelled, "task": name}


def _read(id: object, fields: Mapping[str, object]) -> tuple[dict[str, Any], list[str]]:
    given: dict[str, Any] = {}
    faults, timings = [], 0
    try:
        values.check_name(id, "id")
    except ScheduleError as error:
        faults.append(str(error))
    for name, value in fields.items():
        field = FIELDS.get(name)
        if field is None:
            faults.append(f"Unknown field {shown(name)}.{suggestion(name, FIELDS)}")
        elif value is not None:
            timings += name in TIMINGS
            try:
                if field.kind is TIME:
                    value = read_time(value, name, calendar_rules.zone_of(fields))
                elif type(value) is str and len(value) <= values.MAX_NAME:
                    value = _read_text(name, value)
                else:
                    value = field.kind.parse(value, name)
            except ScheduleError as error:
                faults.append(str(error))
                continue
            if value != field.default:
                given[name] = value
    if timings != 1:
        faults.append(_not_one_timing(fields))
    if not _MAY_CONFLICT.isdisjoint(fields):
        faults += _conflicts(fields, given)
    if not faults and not calendar_rules.FIELDS.isdisjoint(given):
        faults += calendar_rules.settle(id, fields, given)
    if "external" in given:
        faults += external.settle(fields, given)
    if "args" in given or "kwargs" in given:
        faults += _store_arguments(given)
    if given.get("task") == id:
        given.pop("task", None)
    # A bad zone is met again by each time that is read in it.
    return given, list(dict.fromkeys(faults)) if faults else faults


@lru_cache(maxsize=4096)
def _read_text(name: str, text: str) -> object:
    """Many schedules share an expression, a zone or a task. No field reads text as a mutable value."""
    return FIELDS[name].kind.parse(text, name)


def read_time(value: object, name: str, tz: str | None) -> datetime:
    moment = (parse_end if name == "end" else parse_time)(value, name, tz)
    if name != "end" and to_ms(moment) >= HORIZON_MS:
        raise values.invalid(name, format_time(moment), "use a time before the year 3000")
    return moment


def _not_one_timing(fields: Mapping[str, object]) -> str:
    clash = " and ".join(f"{name} {shown(fields[name])}" for name in TIMINGS if fields.get(name) is not None)
    if not clash:
        return "No timing given. Set one of cron, every, at, calendar, rrule and follows."
    return f"More than one timing given: {clash}. Keep only one."


def _store_arguments(given: dict[str, Any]) -> list[str]:
    """Puts them in their stored form, and answers the faults."""
    try:
        dumped = arguments.dump_arguments(given.get("args", ()), given.get("kwargs", {}))
    except ScheduleError as error:
        return [str(error)]
    if "types" in dumped and "types" in given:
        return ["types is given with arguments that are not JSON values. Remove it."]
    given.update(dumped)
    return []


def _conflicts(fields: Mapping[str, object], given: Mapping[str, Any]) -> Iterator[str]:
    """Each rule here needs one of `_MAY_CONFLICT`."""
    if "start" in given or "end" in given:
        for first, last in (("start", "end"), ("start", "at"), ("at", "end")):
            if first in given and last in given and given[last] < given[first]:
                fix = f"it is before {first}, {format_time(given[first])}; move one of them"
                yield str(values.invalid(last, str(fields[last]), fix))
                break

    if fields.get("command") is not None:
        for name in ("task", "args", "kwargs", "typed", "types", "keep_result"):
            if name in given:
                yield f"Both command and {name} given. A command runs in place of a task, so remove one."
    else:
        for name in FOR_COMMANDS:
            if name in given:
                yield f"{name} is given with no command. It applies to commands only: remove it, or set command."

    for name, needed in (("lock_size", "lock"), ("rate_key", "rate")):
        if name in given and fields.get(needed) is None:
            yield f"{name} is given with no {needed}. Remove it, or set {needed}."

    for name in ("max_duration", "timeout"):
        if name in given and "min_duration" in given and given["min_duration"] >= given[name]:
            fix = f"no run could be in time; make it less than {name}, {format_duration(given[name])}"
            yield str(values.invalid("min_duration", format_duration(given["min_duration"]), fix))

    if given.get("missed") == "all" and given.get("overlap") == "replace":
        yield 'missed "all" drops no run and overlap "replace" drops the older one. Change one of them.'
