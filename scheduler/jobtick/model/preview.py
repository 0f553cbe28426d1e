"""The slots that a timing would give, with no Redis."""

from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from itertools import islice
from math import inf
from typing import Any, NamedTuple

from jobtick.model.calendar_rules import timeline_from
from jobtick.model.keywords import Duration, OnDayOff, Time, Zone
from jobtick.model.planner import Slot, Timing, slot_after, slots_between
from jobtick.model.schedule import Schedule
from jobtick.model.stored import StoredSchedule
from jobtick.model.values import check_count
from jobtick.timing.describe import describe as timeline_in_words
from jobtick.timing.durations import to_millis
from jobtick.timing.instants import HORIZON_MS, from_ms, parse_time, to_ms
from jobtick.timing.rrule.words import listed
from jobtick.timing.timeline import Timeline
from jobtick.timing.wallclock import date_of

MOST_LEFT_OUT = 100


def next_runs(
    *,
    cron: str | None = None,
    every: Duration | None = None,
    at: Time | None = None,
    calendar: str | Sequence[str] | None = None,
    rrule: str | None = None,
    days_off: Sequence[str | date] | None = None,
    on_day_off: OnDayOff | None = None,
    tz: Zone | None = None,
    start: Time | None = None,
    end: Time | None = None,
    after: Time | None = None,
    count: int = 5,
) -> list[datetime]:
    """The first `count` slots strictly later than `after` (by default now), as UTC datetimes.

    With no `start`, an `every` grid begins at `after`.
    """
    schedule = Schedule(
        "preview",
        cron=cron,
        every=every,
        at=at,
        calendar=calendar,
        rrule=rrule,
        days_off=days_off,
        on_day_off=on_day_off,
        tz=tz,
        start=start,
        end=end,
    )
    zone = None if tz is None and schedule.tz == "UTC" else schedule.tz
    moment = to_ms(datetime.now(UTC) if after is None else parse_time(after, "after", zone))
    timeline = timeline_of(schedule, moment)
    if after is None and rrule:
        moment = timeline.opening(moment)
    slots = slots_between(timeline, moment, HORIZON_MS, check_count(count, "count", 1, 10_000))
    return [from_ms(slot) for slot in slots]


def describe(
    *,
    cron: str | None = None,
    every: Duration | None = None,
    at: Time | None = None,
    calendar: str | Sequence[str] | None = None,
    rrule: str | None = None,
    follows: str | Sequence[str] | None = None,
    days_off: Sequence[str | date] | None = None,
    on_day_off: OnDayOff | None = None,
    tz: Zone | None = None,
    start: Time | None = None,
    end: Time | None = None,
) -> str:
    """A timing in plain English, such as "At 03:30 every day (Asia/Tashkent)". It needs no Redis."""
    return timeline_in_words(timeline_of(Schedule("preview", **locals())))


class Course(NamedTuple):
    """The slots of one timing, from `first` on."""

    timing: Timing
    first: Slot
    before: int = HORIZON_MS


def courses(schedule: StoredSchedule) -> list[Course]:
    """What a ticker will go through if nobody steps in: after any pause, and on beyond the end of any override."""
    if schedule._counted >= (schedule.limit or inf) or (schedule.paused and not schedule.paused_until):
        return []
    timing, first = _timing(schedule, schedule._in_force), schedule._slot
    until = schedule.override.until if schedule.override else None
    under = _timing(schedule, schedule._given) if until else timing
    if until is None or under == timing:
        return [Course(timing, first)] if first else []
    found = [Course(timing, first, to_ms(until))] if first and first.at < to_ms(until) else []
    if timing.timeline.at and under.timeline.at and (found or not first):
        return found  # a one-off that was moved has its one run
    slot = slot_after(schedule.id, under, to_ms(max(until, schedule.paused_until or until)) - 1)
    return [*found, Course(under, slot)] if slot else found


def _timing(schedule: StoredSchedule, given: Mapping[str, Any]) -> Timing:
    jitter = to_millis(given["jitter"]) if "jitter" in given else 0
    return Timing(timeline_from(given, to_ms(schedule.created_at)), jitter, external=schedule.external)


def upcoming(schedule: StoredSchedule, count: int) -> list[datetime]:
    """A stored schedule's next slots, an overdue one included."""
    return [] if schedule.paused else [*map(from_ms, slots_ahead(schedule, count))]


def slots_ahead(schedule: StoredSchedule, count: int) -> list[int]:
    if schedule.limit is not None:
        count = min(count, schedule.limit - schedule._counted)
    slots: list[int] = []
    for timing, first, before in courses(schedule):
        slots += (first.at, *slots_between(timing.timeline, first.at, before - 1, count - 1))
    return slots[:count]


def is_following(schedule: StoredSchedule) -> bool:
    """Whether it has no slots, and yet will run again."""
    return bool(schedule.follows) and not schedule.paused and schedule._counted < (schedule.limit or inf)


def is_finished(schedule: StoredSchedule) -> bool:
    """Whether it has had its last slot, or has reached its limit."""
    return not (schedule.next or schedule.paused or is_following(schedule))


def timeline_of(schedule: Schedule, created: int = 0) -> Timeline:
    return timeline_from(schedule._in_force, created)


class PreviewRow(NamedTuple):
    """A slot in a preview, or the first that a day off leaves out."""

    at: datetime
    note: str = ""
    runs: bool = True


def explained(schedule: Schedule, slots: Sequence[datetime], after: datetime) -> list[PreviewRow]:
    """The slots, and what days off have done from `after` to the last of them."""
    created = to_ms(schedule.created_at if isinstance(schedule, StoredSchedule) else after)
    timeline = timeline_of(schedule, created)
    if not (timeline.days_off and slots):
        return list(map(PreviewRow, slots))
    days, until = timeline.working_days(), _end_of_days_off(schedule)

    def why(ms: int) -> str:
        return days.off.why(days.day_of(ms)) or ""

    def row(slot: datetime) -> PreviewRow:
        if until and slot >= until:
            return PreviewRow(slot)
        ms, day, notes = to_ms(slot), days.day_of(to_ms(slot)), []
        if sources := [f"{date_of(days.day_of(each))} ({why(each)})" for each in days.sources(ms)]:
            notes.append(f"{'moved from' if timeline.nominal(ms) else 'also stands for'} {listed(sources)}")
        if days.off.is_worked_anyway(day):
            notes.append("an official working day")
        if places := days.off.run_out(day):
            notes.append(f"no {listed(places, 'or')} holidays are known for {date_of(day).year}")
        return PreviewRow(slot, "; ".join(notes))

    if days.step:
        return list(map(row, slots))
    last = min(slots[-1], until) if until else slots[-1]
    left_out = islice(days.left_out(max(to_ms(after), (timeline.start or 0) - 1), to_ms(last)), MOST_LEFT_OUT)
    return sorted(
        [*map(row, slots), *(PreviewRow(from_ms(each), f"left out: {why(each)}", False) for each in left_out)]
    )


def _end_of_days_off(schedule: Schedule) -> datetime | None:
    """When the timing that they act on gives way to another."""
    if not (isinstance(schedule, StoredSchedule) and schedule.override):
        return None
    return schedule.override.until if timeline_from(schedule._given) != timeline_of(schedule) else None
