"""Rates such as `50/s` and `5/10m`."""

import re
from datetime import timedelta
from functools import lru_cache
from typing import NamedTuple

from jobtick.errors import ScheduleError
from jobtick.model.values import invalid
from jobtick.timing.durations import format_duration, parse_duration

# Redis keeps the time of each start in the span.
MOST_STARTS = 1_000_000
_RATE = re.compile(r"\s*([0-9]{1,20})\s*/\s*(\S.*)")


class Rate(NamedTuple):
    starts: int
    span: timedelta

    def __str__(self) -> str:
        span = format_duration(self.span)
        return f"{self.starts}/{re.sub('^1([a-z]+)$', lambda one: one[1], span)}"


def check_rate(value: object, field: str) -> str:
    if not isinstance(value, str) or len(value) > 100:
        raise _malformed(field, value)
    return str(parse_rate(value, field))


@lru_cache(maxsize=256)
def parse_rate(text: str, field: str = "rate") -> Rate:
    if not (parts := _RATE.fullmatch(text)):
        raise _malformed(field, text)
    try:
        rate = Rate(
            int(parts[1]), parse_duration(parts[2] if parts[2][0].isdigit() else f"1{parts[2]}", field)
        )
    except ScheduleError:
        raise _malformed(field, text) from None
    if not 1 <= rate.starts <= MOST_STARTS or not rate.span:
        raise invalid(field, text, f"allow 1 to {MOST_STARTS:,} starts, in a span of 1ms or more")
    return rate


def _malformed(field: str, value: object) -> ScheduleError:
    return invalid(
        field, value, 'write a count and a span, like "50/s", "1000/h" or "5/10m", in small letters'
    )
