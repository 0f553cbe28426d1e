"""What a task raises to ask for an ending other than success or failure."""

from datetime import timedelta
from math import ceil

from jobtick.model.keywords import Duration
from jobtick.model.values import invalid
from jobtick.timing.durations import LONGEST, format_duration, parse_duration

_LONGEST_WAIT = timedelta(days=366)


def as_duration(value: object, field: str) -> timedelta:
    """A number is seconds. A span that is worked out from a clock has microseconds, and may have just passed."""
    if isinstance(value, int | float | timedelta):
        seconds = value.total_seconds() if isinstance(value, timedelta) else value
        millis = round(min(max(0, seconds), LONGEST.total_seconds()) * 1000, 3)
        value = timedelta(milliseconds=ceil(millis))
    return parse_duration(value, field)


class RetryAfter(Exception):
    """Raise this in a task to run it again after a time, at no cost in attempts, up to 100 times.

    A number is seconds, as in HTTP's Retry-After. If the run has a `rate`, the others under its key wait too.
    """

    def __init__(self, duration: Duration | float) -> None:
        super().__init__(duration)
        if isinstance(duration, str) and duration.strip().isdecimal():
            duration = f"{duration.strip()}s"
        self.duration = as_duration(duration, "RetryAfter")
        if self.duration > _LONGEST_WAIT:
            fix = "give how long to wait, which may be up to a year, and not the time at which to go on"
            raise invalid("RetryAfter", format_duration(self.duration), fix)

    def __str__(self) -> str:
        return format_duration(self.duration)


class Skip(Exception):
    """Raise this in a task to end its run as skipped, which is neither a failure nor a success."""

    def __init__(self, reason: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
