"""The days that a cron expression matches. croniter finds them, one term and one month at a time.

A day is a count from 1970-01-01. Asking term by term lets expressions share the answers, and lets
`1#1,5` or a day of month beside `5L` be OR-ed, which croniter will not do in one expression.
"""

from datetime import date, datetime, time, timedelta
from functools import cache, lru_cache

from jobtick.timing.cron.fields import DAY, MONTH, UNRESTRICTED, WEEKDAY, Field, alone, expand
from jobtick.timing.wallclock import HORIZON

_EPOCH = date(1970, 1, 1).toordinal()
_LAST_DAY = HORIZON // 86_400 + 1


@lru_cache(maxsize=16_384)
def next_day(days: str, months: str, weekdays: str, earliest: int) -> int | None:
    """The first day, from `earliest` on, that these three fields match."""
    wanted = expand(MONTH, months).values
    day = earliest
    while day <= _LAST_DAY:
        month, first, length = _month_of(day)
        if month in wanted:
            if days in UNRESTRICTED and weekdays in UNRESTRICTED:
                return day
            ahead = (_field_days(DAY, days, first) | _field_days(WEEKDAY, weekdays, first)) >> (day - first)
            if ahead:
                return day + (ahead & -ahead).bit_length() - 1
        day = first + length
    return None


@lru_cache(maxsize=1024)
def _month_of(day: int) -> tuple[int, int, int]:
    """The number, first day and length of the month that holds a day."""
    first = date.fromordinal(day + _EPOCH).replace(day=1)
    following = (first + timedelta(days=31)).replace(day=1)
    return first.month, first.toordinal() - _EPOCH, (following - first).days


@lru_cache(maxsize=16_384)
def _field_days(field: Field, text: str, first: int) -> int:
    """A bit for each day of the month that the field selects, the lowest for the 1st."""
    if text in UNRESTRICTED:
        return 0
    values, relative = expand(field, text)
    twin = _twin(_month_of(first)[2], first % 7 if field is WEEKDAY else 0)
    bits = 0
    for term in (*values, *relative):
        bits |= _term_days(field, term, twin)
    return bits


@cache
def _twin(length: int, phase: int) -> int:
    """The first day of one month that stands for all of this length that begin on this day of the week."""
    first = 31
    while first % 7 != phase or _month_of(first)[2] != length:
        first += _month_of(first)[2]
    return first


@lru_cache(maxsize=8192)
def _term_days(field: Field, term: int | str, first: int) -> int:
    from croniter import croniter

    length = _month_of(first)[2]
    weekly = field is WEEKDAY and isinstance(term, int)
    eve = datetime.combine(date.fromordinal(first + _EPOCH - 1), time(12))
    found = croniter(alone(field, str(term)), eve).get_next(datetime).toordinal() - _EPOCH - first
    return sum(1 << day for day in range(found, length, 7 if weekly else length))
