"""Arguments such as `since` and `until`, which are a time or else a duration from now."""

from datetime import date, timedelta

from jobtick.errors import ScheduleError
from jobtick.model.values import invalid
from jobtick.timing.durations import parse_duration, to_millis
from jobtick.timing.instants import parse_time, to_ms

Moment = timedelta | int


def read_moment(value: object, field: str) -> Moment:
    """A duration, or a time in ms. A time with no offset is in UTC."""
    if isinstance(value, date):
        return to_ms(parse_time(value, field))
    try:
        return parse_duration(value, field)
    except ScheduleError:
        try:
            return to_ms(parse_time(value, field))
        except ScheduleError:
            fix = 'give a duration such as "12h", or a time such as 2027-01-04T09:00'
            raise invalid(field, value, fix) from None


def back_from(now: int, moment: Moment) -> int:
    return max(now - to_millis(moment) if isinstance(moment, timedelta) else moment, 0)


def on_from(now: int, moment: Moment) -> int:
    return now + to_millis(moment) if isinstance(moment, timedelta) else moment
