"""Where a schedule's slots outrun the holidays that are known."""

from datetime import UTC, date, datetime
from functools import lru_cache
from typing import NamedTuple

from jobtick.timing import holiday_calendars
from jobtick.timing.days_off import is_place
from jobtick.timing.instants import to_ms
from jobtick.timing.timeline import Timeline
from jobtick.timing.zones import zone

# In ms: how long before such a slot it is a problem.
NOTICE = 90 * 86_400_000
# Most calendars go on to 2100, and are not worth following.
_FAR = date(2090, 1, 1)


class CalendarEnd(NamedTuple):
    place: str
    last_year: int
    slot: int  # the first after that year


@lru_cache(maxsize=1024)
def calendar_end(timeline: Timeline) -> CalendarEnd | None:
    years = [(holiday_calendars.last_year(each), each) for each in timeline.days_off if is_place(each)]
    year, place = min(years, default=(_FAR.year, ""))
    if year >= _FAR.year:
        return None
    slot = timeline.after(to_ms(datetime(year + 1, 1, 1, tzinfo=zone(timeline.tz)).astimezone(UTC)) - 1)
    return None if slot is None else CalendarEnd(place, year, slot)
