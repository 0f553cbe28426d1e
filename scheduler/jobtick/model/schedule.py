"""A schedule's definition: the fields that it adds to its work, and the rules between them."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, Unpack

from jobtick.errors import Fault, ScheduleError, faults_of, shown
from jobtick.model import calendar_rules, external, values, work
from jobtick.model.calls import Call, Function, spell_out
from jobtick.model.field import (
    SPAN,
    SWITCH,
    TIME,
    Container,
    Field,
    Kind,
    Reader,
    choice,
    count,
    duration,
    fields_of,
    read_fields,
    text,
)
from jobtick.model.keywords import Missed, OnDayOff, Overlap, RunKeywords, ScheduleKeywords, spelled_out
from jobtick.timing.calendar import check_calendar
from jobtick.timing.cron.expression import check_cron
from jobtick.timing.days_off import check_days_off
from jobtick.timing.durations import format_duration
from jobtick.timing.instants import HORIZON_MS, format_time, parse_end, parse_time, to_ms
from jobtick.timing.rrule.text import check_rrule
from jobtick.timing.zones import zone

TIMINGS = ("cron", "every", "at", "calendar", "rrule", "follows")


def _calendar(value: object, field: str) -> str | list[str]:
    expressions = check_calendar(value)
    return expressions[0] if len(expressions) == 1 else list(expressions)


_TICKERS, _SCRIPTS = Reader.TICKERS, Reader.SCRIPTS


class Schedule(work.Work):
    """What runs and when. Making one checks it and raises `ScheduleError`; it needs no Redis.

    A field that is left out or `None` takes its default. Schedules are immutable, and equal when they
    define the same thing.
    """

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
        Kind("RULE", lambda value, field: check_rrule(value)),
        None,
        "An RFC 5545 rule, which begins at start.",
        _TICKERS,
    )
    follows = Container[str | list[str] | None](
        Kind("ID", values.check_follows), None, "Run when this schedule has succeeded.", _TICKERS
    )
    days_off = Container[list[str]](
        Kind("DAYS", lambda value, field: check_days_off(value)),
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
    external = Field(SWITCH, False, "No worker runs it: `jobtick exec` does.", _TICKERS | _SCRIPTS)
    overlap = Field[Overlap](
        choice("skip", "allow", "replace", "queue"),
        "skip",
        "What a slot does while a run is active.",
        _SCRIPTS,
    )
    missed = Field[Missed](
        choice("once", "skip", "all"), "once", "Which slots run after an outage.", _TICKERS | _SCRIPTS
    )
    deadline = Field[timedelta | None](
        SPAN, None, "A run that has not started this late is missed.", _TICKERS | _SCRIPTS
    )
    jitter = Field[timedelta | None](duration(), None, "Delay each run by up to this much.", _TICKERS)
    start = Field[datetime | None](TIME, None, "No slot before this time.", _TICKERS)
    end = Field[datetime | None](TIME, None, "No slot after this time. A date counts whole.", _TICKERS)
    limit = Field[int | None](count(1, 10**12), None, "Finish after this many runs.", _SCRIPTS)
    immediately = Field(SWITCH, False, "Also run once when first created.")
    forget_after = Field[timedelta | None](
        duration(), None, "Remove it this long after its last run succeeds.", _SCRIPTS
    )
    alert_after = Field[timedelta | None](SPAN, None, "Overdue after this long with no success.", _SCRIPTS)
    alert_failures = Field(count(1, 1000), 1, "Alert only after this many failed runs in a row.", _SCRIPTS)
    min_duration = Field[timedelta | None](SPAN, None, "Alert when a success takes less.", _SCRIPTS)
    paused = Field(SWITCH, False, "Pause it, as it is created or when this is added.")
    tags = Container[list[str]](
        Kind("NAMES", values.check_tags), [], "Up to 20 names, to select and route by."
    )
    description = Field[str | None](text(10_000), None, "Free text.")

    @spelled_out(ScheduleKeywords)
    def __init__(self, id: str, **fields: Unpack[ScheduleKeywords]) -> None:
        given, faults = _read(id, fields)
        if faults:
            raise ScheduleError(*faults)
        self._fill(id, given)


# In the order in which people see them: when it runs, what it runs, and the rest.
_OWN = fields_of(Schedule)
_WHEN = {name: _OWN[name] for name in (*TIMINGS, "days_off", "on_day_off", "tz")}
FIELDS = Schedule._fields = _WHEN | work.WORK_FIELDS | _OWN
_TIMINGS = frozenset(TIMINGS)
# `_conflicts` finds nothing in a definition that has none of these.
_MAY_CONFLICT = frozenset(("start", "end", "overlap", "min_duration"))


def problems(id: object, fields: Mapping[str, object]) -> list[str]:
    """Every fault of a definition, one sentence each."""
    return _read(id, fields)[1]


def _read(id: object, fields: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The rules look only at the fields that differ from their defaults."""
    task, dumped = fields.get("task"), None
    if type(task) is not str and (isinstance(task, Call) or callable(task)):
        fields, dumped = _with_task_named(task, fields)
    changed, defaults, faults = read_fields(FIELDS, fields, _read_in_zone)
    try:
        values.check_name(id, "id")
    except ScheduleError as error:
        faults[:0] = faults_of(error)
    if len(_TIMINGS.intersection(changed)) != 1 or faults:
        faults += _timing_faults(fields)
    if not _MAY_CONFLICT.isdisjoint(fields):
        faults += _conflicts(fields, changed)
    unfit = external.settle(fields, changed) if "external" in changed else ()
    faults += work.settle(id, fields, changed, dumped)
    if not faults and not calendar_rules.FIELDS.isdisjoint(changed):
        faults += calendar_rules.settle(id, fields, changed)
    faults += unfit
    # A bad zone is met again by each time that is read in it.
    return defaults | changed if defaults else changed, faults and list(dict.fromkeys(faults))


def _with_task_named(
    task: Call | Function, fields: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    if isinstance(task, Call) and (own := sorted(task._options.keys() - RunKeywords.__annotations__)):
        raise ScheduleError(f"A schedule's call takes no option {shown(own[0])}. That is for enqueue.")
    name, spelled, dumped = spell_out(task, fields)
    return {**spelled, "task": name}, dumped


def _read_in_zone(fields: Mapping[str, object], name: str) -> datetime:
    return read_time(fields[name], name, calendar_rules.zone_of(fields))


def read_time(value: object, name: str, tz: str | None) -> datetime:
    moment = (parse_end if name == "end" else parse_time)(value, name, tz)
    if name != "end" and to_ms(moment) >= HORIZON_MS:
        raise values.invalid(name, format_time(moment), "use a time before the year 3000")
    return moment


def _timing_faults(fields: Mapping[str, object]) -> Iterator[str]:
    timings = [f"{name} {shown(fields[name])}" for name in TIMINGS if fields.get(name) is not None]
    if not timings:
        yield Fault("No timing given.", advice="Set one of cron, every, at, calendar, rrule and follows.")
    elif len(timings) > 1:
        yield f"More than one timing given: {' and '.join(timings)}. Keep only one."


def _conflicts(fields: Mapping[str, object], changed: Mapping[str, Any]) -> Iterator[str]:
    """Each rule here needs one of `_MAY_CONFLICT`."""
    if "start" in changed or "end" in changed:
        for first, last in (("start", "end"), ("start", "at"), ("at", "end")):
            if first in changed and last in changed and changed[last] < changed[first]:
                fix = f"it is before {first}, {format_time(changed[first])}; move one of them"
                yield from faults_of(values.invalid(last, str(fields[last]), fix))
                break

    for name in ("max_duration", "timeout"):
        if name in changed and "min_duration" in changed and changed["min_duration"] >= changed[name]:
            fix = f"no run could be in time; make it less than {name}, {format_duration(changed[name])}"
            yield from faults_of(
                values.invalid("min_duration", format_duration(changed["min_duration"]), fix)
            )

    if changed.get("missed") == "all" and changed.get("overlap") == "replace":
        yield 'missed "all" drops no run and overlap "replace" drops the older one. Change one of them.'
