"""The rules between a schedule's fields that come with `rrule`, `days_off` and `follows`."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from jobtick.errors import Fault, ScheduleError, faults_of, shown
from jobtick.timing import instants
from jobtick.timing.calendar import own_zone
from jobtick.timing.durations import to_millis
from jobtick.timing.instants import as_written, to_ms
from jobtick.timing.rrule.recurrence import recurrence
from jobtick.timing.rrule.text import WEEKDAYS, check_rrule, read_rule, with_part
from jobtick.timing.timeline import Timeline
from jobtick.timing.wallclock import DAY, date_of
from jobtick.timing.zones import name_of_zone, zone

FIELDS = frozenset(("rrule", "days_off", "on_day_off", "follows"))
_A_RECENT_YEAR = to_ms(datetime(2025, 1, 1, tzinfo=UTC))
# The holidays package knows no later year, so a slot that is always on a holiday would come then.
_END_OF_HOLIDAYS = to_ms(datetime(2101, 1, 1, tzinfo=UTC))


def timeline_from(given: Mapping[str, Any], created: int = 0) -> Timeline:
    def several(name: str) -> tuple[str, ...] | None:
        value = given.get(name)
        return None if value is None else (value,) if isinstance(value, str) else tuple(value)

    def instant(name: str) -> int | None:
        return to_ms(given[name]) if name in given else None

    every: timedelta | None = given.get("every")
    return Timeline(
        cron=given.get("cron"),
        calendar=several("calendar"),
        every=None if every is None else to_millis(every),
        at=instant("at"),
        tz=given.get("tz", "UTC"),
        start=instant("start"),
        end=instant("end"),
        origin=created if every else 0,
        rrule=given.get("rrule"),
        follows=several("follows"),
        days_off=several("days_off") or (),
        on_day_off=given.get("on_day_off", "skip"),
    )


def zone_of(fields: Mapping[str, object]) -> str | None:
    """`tz`, or else the zone in which the timing is anchored: that of a rule's DTSTART, or of its start."""
    if fields.get("tz") is not None:
        return zone(fields["tz"]).key
    if fields.get("rrule") is not None and (rule := read_rule(check_rrule(fields["rrule"]))).start:
        return rule.start_zone
    if not (_is_anchored(fields) and isinstance(start := fields.get("start"), datetime)):
        return None
    name = name_of_zone(start.tzinfo) if start.tzinfo else instants.project_zone()
    return name and zone(name).key


def _is_anchored(fields: Mapping[str, object]) -> bool:
    """Whether it has days, which it counts from its start."""
    return bool(fields.get("rrule") or (fields.get("every") and fields.get("days_off")))


def settle(id: object, fields: Mapping[str, object], given: dict[str, Any]) -> list[str]:
    """Answers the faults. It completes `given` with what a rule or its start implies."""
    try:
        if (tz := zone_of(fields)) and tz != "UTC":
            given["tz"] = tz
        if "rrule" in given:
            _settle_rule(fields, given)
        timeline = timeline_from(given)
        faults = [
            *(Fault(each, "days_off") for each in _of_days_off(timeline)),
            *_of_follows(id, fields, given, timeline),
        ]
        if not faults and timeline.days_off and timeline.on_day_off == "skip" and _always_off(timeline):
            fix = 'Take a day out, or set on_day_off to "next" or "previous".'
            problem = f"Every slot falls on one of days_off {shown(given['days_off'])}, so it can never fire."
            faults.append(Fault(problem, "days_off", fix))
    except ScheduleError as error:
        return [*faults_of(error)]
    return faults


def _settle_rule(fields: Mapping[str, object], given: dict[str, Any]) -> None:
    rule, tz = read_rule(given["rrule"]), given.get("tz", "UTC")
    if rule.start_zone not in (None, tz):
        raise ScheduleError(
            f"tz is {shown(tz)} and the rrule's DTSTART is in {shown(rule.start_zone)}. Keep one."
        )
    if "start" in given and not rule.start:
        given["start"] = given["start"].replace(microsecond=0)  # or its own slot would come before it
        written = as_written(fields["start"], "start").replace(microsecond=0)
        local = given["start"].astimezone(zone(tz))
        if written.utcoffset() is None and written != local.replace(tzinfo=None):
            # A start that clocks skip is stored as the moment of the jump, so the rule has to keep its time of day.
            given["rrule"] = f"DTSTART:{written:%Y%m%dT%H%M%S}\n{rule.text}"
        elif written.utcoffset() and written.date() != local.date():
            # A time in UTC is only an instant, and is how `export` writes every start.
            raise ScheduleError(
                f"start is {written.isoformat()}, a {written:%A}, but the rrule's days are those of {shown(tz)}, "
                f"where it is {local:%A}. Set tz to the start's zone, or give the start with no zone or offset."
            )
    start = to_ms(given["start"]) if "start" in given else None
    if rule.has_weeks_alone:
        weekday = date_of(recurrence(given["rrule"], start, tz).start // DAY).weekday()
        given["rrule"] = with_part(given["rrule"], f"BYDAY={WEEKDAYS[weekday]}")
    _check_rule(given["rrule"], start, tz)


@lru_cache(maxsize=4096)
def _check_rule(text: str, start: int | None, tz: str) -> None:
    recurrence(text, start, tz).check()


def _of_days_off(timeline: Timeline) -> Iterator[str]:
    moves = timeline.on_day_off != "skip"
    if moves and not timeline.days_off:
        yield "on_day_off is given with no days_off. Remove it, or set days_off."
    elif timeline.days_off and (timeline.at is not None or timeline.follows):
        other = "follows" if timeline.follows else "at"
        yield f"Both days_off and {other} given. Days off go with cron, calendar, rrule and every, so remove them."
    elif moves and timeline.every:
        yield f'on_day_off is "{timeline.on_day_off}", but every can only skip. Use cron, calendar or rrule.'
    elif moves and any(own_zone(each) not in (None, timeline.tz) for each in timeline.calendar or ()):
        yield f'on_day_off is "{timeline.on_day_off}", and the calendar names its own zone. Give that zone as tz.'


def _of_follows(
    id: object, fields: Mapping[str, object], given: Mapping[str, Any], timeline: Timeline
) -> Iterator[str]:
    if not timeline.follows:
        return
    if id in timeline.follows:
        yield f"Invalid value for follows: {shown(id)} (a schedule cannot follow itself, which would be a cycle)"
    if fields.get("missed") is not None:
        yield "Both follows and missed given. A follower has no slots, so set missed on the one that it follows."
    if "immediately" in given:
        yield "Both follows and immediately given. A follower waits for a success, so remove immediately."


@lru_cache(maxsize=1024)
def _always_off(timeline: Timeline) -> bool:
    """A grid with no `start` begins at a creation that has yet to come."""
    if timeline.every and timeline.start is None:
        return False
    since = (timeline.start or _A_RECENT_YEAR) - 1
    first, working = timeline.unmoved(since), timeline.working_days().after(since)
    return first is not None and (working is None or first < _END_OF_HOLIDAYS <= working)
