"""The wall times of a recurrence rule.

dateutil walks from a rule's start, and searches for ever when nothing matches. So it is asked only for the days of one
year that match, and the periods are counted here. That costs the same however old the rule is.
"""

from bisect import bisect_left, bisect_right
from calendar import isleap
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from functools import cached_property, lru_cache
from typing import NamedTuple

from jobtick.timing.rrule.text import WALL_EPOCH, Rule, invalid, read_rule
from jobtick.timing.wallclock import DAY, HORIZON, date_of, day_of, offset_at
from jobtick.timing.zones import zone

# A rule that gives nothing for so many years is taken to have ended.
YEARS_AHEAD = 120
_EVERY_WEEKDAY = tuple((0, day) for day in range(7))


class _DayFilter(NamedTuple):
    months: tuple[int, ...] | None
    month_days: tuple[int, ...] | None
    year_days: tuple[int, ...] | None
    weeks: tuple[int, ...] | None
    weekdays: tuple[tuple[int, int], ...]
    week_start: int


class Recurrence:
    """Days count from 1970-01-01, and times are seconds on the wall clock."""

    def __init__(self, rule: Rule, start: int, tz: str) -> None:
        self.rule, self.start = rule, start
        numbers, self._first = rule.numbers, date_of(start // DAY)
        hour, rest = divmod(start % DAY, 3600)
        self.hours = numbers.get("BYHOUR", tuple(range(24)) if rule.freq == "HOURLY" else (hour,))
        minutes, seconds = numbers.get("BYMINUTE", (rest // 60,)), numbers.get("BYSECOND", (rest % 60,))
        self._positions = numbers.get("BYSETPOS", ())
        # For HOURLY these are within each hour, and otherwise within each day.
        hours = (0,) if rule.freq == "HOURLY" else self.hours
        self.times = [
            3600 * each + 60 * minute + second for each in hours for minute in minutes for second in seconds
        ]
        if self._positions and rule.freq in ("DAILY", "HOURLY"):
            self.times, self._positions = [self.times[place] for place in self._places(len(self.times))], ()
        self.days = self._day_filter()
        self._by_phase: dict[int, list[int]] = {}
        self.until = HORIZON + DAY
        if rule.until:
            self.until = rule.until.wall_in(tz) + (DAY - 1) * rule.until.whole_day
        self.excluded = {each.wall_in(tz) for each in rule.excluded if not each.whole_day}
        self.excluded_days = {each.wall // DAY for each in rule.excluded if each.whole_day}
        self.added = sorted(each.wall_in(tz) + start % DAY * each.whole_day for each in rule.added)

    def search(self, wall: int) -> int | None:
        """The first wall time at or after this one."""
        while True:
            ruled = self._ruled(max(wall, self.start), self._last)
            added = self.added[bisect_left(self.added, wall) :][:1]
            found = min(added if ruled is None else [ruled, *added], default=None)
            if found is None or not (found in self.excluded or found // DAY in self.excluded_days):
                return found
            wall = found + 1 if found in self.excluded else (found // DAY + 1) * DAY

    def check(self) -> None:
        if self.search(min([self.start, *self.added])) is not None:
            return
        if self.until < self.start:
            raise invalid(self.rule.text, "It can never fire: UNTIL is before its start.")
        late = any(day > 28 for day in self.days.month_days or ())
        near = (
            " For a month's last day, use BYMONTHDAY=-1."
            if late
            else " Check that the BY parts fit its start."
        )
        raise invalid(
            self.rule.text,
            f"It can never fire: no time matches in the {YEARS_AHEAD} years from its start.{near}",
        )

    @cached_property
    def _last(self) -> int:
        """The wall time at which it ends, by UNTIL or by COUNT."""
        if "COUNT" not in self.rule.numbers:
            return self.until
        left = self.rule.numbers["COUNT"][0]
        for day, times in self._days_from(self.start // DAY, self.until):
            first = bisect_left(times, self.start - day * DAY)
            if len(times) - first >= left:
                return day * DAY + times[first + left - 1]
            left -= len(times) - first
        return self.until

    def _ruled(self, wall: int, last: int) -> int | None:
        for day, times in self._days_from(wall // DAY, last):
            if (place := bisect_left(times, wall - day * DAY)) < len(times):
                return found if (found := day * DAY + times[place]) <= last else None
        return None

    def _days_from(self, first: int, last_wall: int) -> Iterator[tuple[int, Sequence[int]]]:
        """Each day that has times, with them."""
        year = latest = date_of(min(first, HORIZON // DAY)).year
        while year <= min(latest + YEARS_AHEAD, date_of(min(last_wall, HORIZON) // DAY).year):
            days = _days_of(self.days, year)
            for place in range(bisect_left(days, first), len(days)):
                if times := self._times_on(days[place]):
                    latest = year
                    yield days[place], times
            year += 1

    def _times_on(self, day: int) -> Sequence[int]:
        freq, interval = self.rule.freq, self.rule.interval
        if freq == "HOURLY":
            phase = (self.start // 3600 - day * 24) % interval
            if phase < 24 and phase not in self._by_phase:
                hours = (hour for hour in range(phase, 24, interval) if hour in self.hours)
                self._by_phase[phase] = [3600 * hour + time for hour in hours for time in self.times]
            return self._by_phase.get(phase, ())
        if interval > 1 and (self._period(day) - self._period(self.start // DAY)) % interval:
            return ()
        if not self._positions:
            return self.times
        year, period = date_of(day).year, self._period(day)
        near = _days_of(self.days, year)
        if freq == "WEEKLY":  # a week can reach into another year
            near = _days_of(self.days, year - 1)[-6:] + near + _days_of(self.days, year + 1)[:6]
        first, end = (search(near, period, key=self._period) for search in (bisect_left, bisect_right))
        rank, count = bisect_left(near, day) - first, len(self.times)
        return [
            self.times[place % count]
            for place in self._places((end - first) * count)
            if place // count == rank
        ]

    def _period(self, day: int) -> int:
        if self.rule.freq in ("DAILY", "WEEKLY"):
            return (
                day if self.rule.freq == "DAILY" else (day + 3 - self.rule.week_start) // 7
            )  # day 0 was a Thursday
        when = date_of(day)
        return when.year if self.rule.freq == "YEARLY" else when.year * 12 + when.month

    def _places(self, count: int) -> list[int]:
        """What BYSETPOS picks of so many, from 0."""
        return sorted(
            {each - 1 if each > 0 else count + each for each in self._positions if abs(each) <= count}
        )

    def _day_filter(self) -> _DayFilter:
        """What a rule leaves unsaid is as at its start."""
        rule, first = self.rule, self._first
        months, month_days, year_days, weeks = map(
            rule.numbers.get, ("BYMONTH", "BYMONTHDAY", "BYYEARDAY", "BYWEEKNO")
        )
        weekdays = rule.weekdays
        if not (month_days or year_days or weeks or weekdays):
            if rule.freq == "WEEKLY":
                weekdays = ((0, first.weekday()),)
            elif rule.freq in ("MONTHLY", "YEARLY"):
                months, month_days = (
                    months or ((first.month,) if rule.freq == "YEARLY" else None),
                    (first.day,),
                )
        if rule.freq == "MONTHLY":
            months = months or tuple(range(1, 13))  # so that a weekday's number counts within its month
        return _DayFilter(months, month_days, year_days, weeks, weekdays, rule.week_start)


@lru_cache(maxsize=4096)
def recurrence(text: str, start_ms: int | None, tz: str) -> Recurrence:
    rule = read_rule(text)
    if rule.start:
        return Recurrence(rule, rule.start.wall_in(tz), tz)
    if start_ms is None:
        raise invalid(
            text,
            "It needs a start, which also gives its time of day.",
            'Set start, such as "2027-01-08T09:00".',
        )
    return Recurrence(rule, start_ms // 1000 + offset_at(zone(tz), start_ms // 1000), tz)


@lru_cache(maxsize=1024)
def _days_of(wanted: _DayFilter, year: int) -> tuple[int, ...]:
    first = day_of(date(year, 1, 1))
    return tuple(first + each for each in _days_into_year(wanted, _first_year_like(year)))


@lru_cache(maxsize=2048)
def _first_year_like(year: int) -> int:
    """Week numbers depend on the year before too. There are 21 kinds of year."""

    def kind(each: int) -> tuple[int, bool, bool]:
        return date(each, 1, 1).weekday(), isleap(each), isleap(each - 1)

    return next(each for each in range(2001, 2029) if kind(each) == kind(year))


@lru_cache(maxsize=4096)
def _days_into_year(wanted: _DayFilter, year: int) -> tuple[int, ...]:
    from dateutil.rrule import YEARLY, rrule, weekday

    first = WALL_EPOCH.replace(year=year)
    days: set[int] = set()
    # Asked for both at once, dateutil would give only the days that are of both kinds.
    for numbered in {bool(nth) for nth, _ in wanted.weekdays or _EVERY_WEEKDAY}:
        longest = 5 if wanted.months else 53
        weekdays = [
            weekday(day, nth or None)
            for nth, day in wanted.weekdays or _EVERY_WEEKDAY
            if bool(nth) == numbered and abs(nth) <= longest
        ]
        found = rrule(
            YEARLY,
            first,
            interval=10_000,  # which ends the search with this year
            wkst=wanted.week_start,
            bymonth=wanted.months,
            bymonthday=wanted.month_days,
            byyearday=wanted.year_days,
            byweekno=wanted.weeks,
            byweekday=weekdays,
        )
        days.update((each - first) // timedelta(days=1) for each in (found if weekdays else ()))
    return tuple(sorted(days))
