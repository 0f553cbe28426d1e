"""All the slots of one schedule, whichever timing it uses."""

from functools import lru_cache
from typing import NamedTuple

from jobtick.timing.calendar import shared_calendar
from jobtick.timing.cron.expression import Cron
from jobtick.timing.days_off import shared_days_off
from jobtick.timing.instants import HORIZON_MS
from jobtick.timing.rrule.recurrence import recurrence
from jobtick.timing.wallclock import WallSearch, fixed_slot
from jobtick.timing.working_days import WorkingDays
from jobtick.timing.zones import zone

# How long it may take, in ms, from reading the clock for a rule's start to storing the schedule.
_JUST_STARTED = 10_000


class Timeline(NamedTuple):
    """One timing, already checked, with its bounds and its days off. In milliseconds. A follower has no slots."""

    cron: str | None = None
    calendar: tuple[str, ...] | None = None
    every: int | None = None
    at: int | None = None
    tz: str = "UTC"
    start: int | None = None
    end: int | None = None
    origin: int = 0
    """Where the grid of `every` begins when there is no `start`."""
    rrule: str | None = None
    follows: tuple[str, ...] | None = None
    days_off: tuple[str, ...] = ()
    on_day_off: str = "skip"
    spent: tuple[int, int] | None = None
    """The slots between these two ran ahead of their time, while Redis's clock was fast."""

    def after(self, ms: int) -> int | None:
        """The first slot strictly later than an instant, from `start` to `end` inclusive."""
        if self.start is not None and ms < self.start:
            ms = self.start - 1
        slot = self.working_days().after(ms) if self.days_off and ms < HORIZON_MS else self.unmoved(ms)
        if slot is None or slot >= HORIZON_MS or (self.end is not None and slot > self.end):
            return None
        if self.spent and self.spent[0] < slot < self.spent[1]:
            return self.after(self.spent[1] - 1)
        return slot

    def opening(self, now: int) -> int:
        """A schedule that is created now has the slots after this. A rule's start may be the time as just read."""
        if self.rrule is not None and self.start is not None and 0 < now - self.start <= _JUST_STARTED:
            return self.start - 1
        return now - 1

    def unmoved(self, ms: int) -> int | None:
        """As `after`, but whatever the bounds and the days off."""
        if every := self.every:
            first = self.origin if self.start is None else self.start
            slot = first if ms < first else ms + every - (ms - first) % every
            return slot if slot < HORIZON_MS else None
        if self.cron is not None:
            return Cron(self.cron, self.tz).after(ms)
        if self.calendar is not None:
            return shared_calendar(self.calendar, self.tz).after(ms)
        if self.rrule is not None and ms < HORIZON_MS:
            second = fixed_slot(self.wall_search(), zone(self.tz), ms // 1000)
            return None if second is None else second * 1000
        return self.at if self.at is not None and self.at > ms else None

    def nominal(self, slot: int) -> int | None:
        """The slot of a day off that this one stands for, unless the timing has this one itself."""
        if self.on_day_off == "skip" or self.unmoved(slot - 1) == slot:
            return None
        return next(iter(self.working_days().sources(slot)), None)

    def wall_search(self) -> WallSearch:
        if self.rrule is not None:
            return recurrence(self.rrule, self.start, self.tz).search
        if self.cron is not None:
            return Cron(self.cron, self.tz).search
        return shared_calendar(self.calendar or (), self.tz).search

    def working_days(self) -> WorkingDays:
        return _working_days(self)


@lru_cache(maxsize=1024)
def _working_days(timeline: Timeline) -> WorkingDays:
    days = WorkingDays(shared_days_off(timeline.days_off), zone(timeline.tz), timeline.unmoved)
    if timeline.on_day_off == "skip":
        return days
    return days._replace(step=1 if timeline.on_day_off == "next" else -1, search=timeline.wall_search())
