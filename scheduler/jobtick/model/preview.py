"""The slots that a timing would give, with no Redis."""

from collections.abc import Sequence
from datetime import UTC, datetime

from jobtick.model.keywords import Duration, Time
from jobtick.model.planner import slots_between
from jobtick.model.schedule import Schedule
from jobtick.model.stored import StoredSchedule
from jobtick.model.values import check_count
from jobtick.timing.durations import to_millis
from jobtick.timing.instants import HORIZON_MS, from_ms, parse_time, to_ms
from jobtick.timing.timeline import Timeline


def next_runs(
    *,
    cron: str | None = None,
    every: Duration | None = None,
    at: Time | None = None,
    calendar: str | Sequence[str] | None = None,
    tz: str = "UTC",
    start: Time | None = None,
    end: Time | None = None,
    after: Time | None = None,
    count: int = 5,
) -> list[datetime]:
    """The first `count` slots strictly later than `after` (by default now), as UTC datetimes.

    With no `start`, an `every` grid begins at `after`.
    """
    schedule = Schedule(
        "preview", cron=cron, every=every, at=at, calendar=calendar, tz=tz, start=start, end=end
    )
    moment = to_ms(datetime.now(UTC) if after is None else parse_time(after, "after", schedule.tz))
    slots = slots_between(
        timeline_of(schedule, moment), moment, HORIZON_MS, check_count(count, "count", 1, 10_000)
    )
    return [from_ms(slot) for slot in slots]


def upcoming(schedule: StoredSchedule, count: int) -> list[datetime]:
    """A stored schedule's next slots, an overdue one included."""
    if schedule.next is None:
        return []
    if schedule.limit is not None:
        count = min(count, schedule.limit - schedule._counted)
    timeline = timeline_of(schedule, to_ms(schedule.created_at))
    return [
        schedule.next,
        *map(from_ms, slots_between(timeline, to_ms(schedule.next), HORIZON_MS, count - 1)),
    ]


def timeline_of(schedule: Schedule, created: int = 0) -> Timeline:
    calendar = schedule.calendar
    return Timeline(
        cron=schedule.cron,
        calendar=None if calendar is None else (calendar,) if isinstance(calendar, str) else tuple(calendar),
        every=None if schedule.every is None else to_millis(schedule.every),
        at=None if schedule.at is None else to_ms(schedule.at),
        tz=schedule.tz,
        start=None if schedule.start is None else to_ms(schedule.start),
        end=None if schedule.end is None else to_ms(schedule.end),
        origin=created if schedule.every else 0,
    )
