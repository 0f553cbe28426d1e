"""Durations such as `500ms` and `1h30m`: reading them and writing them."""

import re
from datetime import timedelta
from functools import lru_cache

from jobtick.errors import Fault, ScheduleError, shown, suggestion

LONGEST = timedelta(days=36_525)

_MILLISECOND = timedelta(milliseconds=1)
_JUST_PASSED = timedelta(minutes=1)
_UNITS = (
    (86_400_000, ("d", "day", "days")),
    (3_600_000, ("h", "hour", "hours", "hr", "hrs")),
    (60_000, ("m", "minute", "minutes", "min", "mins")),
    (1_000, ("s", "second", "seconds", "sec", "secs")),
    (1, ("ms", "millisecond", "milliseconds", "msec")),
)
_MILLIS_IN = {name: size for size, names in _UNITS for name in names} | dict.fromkeys(
    ("w", "week", "weeks"), 7 * 86_400_000
)
_UNEVEN_UNITS = frozenset({"mo", "month", "months", "y", "yr", "year", "years"})
_MAX_LENGTH = 100
_PART = re.compile(r"([0-9]+)(?:\.([0-9]+))?\s*([a-z]+)\s*")
_NUMBER = re.compile(r"[0-9]+(\.[0-9]+)?")
_EXAMPLES = 'Write it like "500ms", "90s", "5m", "1h30m" or "2d".'


def parse_duration(value: object, field: str) -> timedelta:
    """Read text or a timedelta rounded to the millisecond, from zero to 100 years."""
    if isinstance(value, str) and len(value) <= _MAX_LENGTH:
        return _parse_text(value, field)
    if isinstance(value, timedelta):
        if value < timedelta(0):
            raise _invalid(field, value, "A duration cannot be negative.")
        if value > LONGEST:
            raise _invalid(field, value, "The longest is 100 years.")
        return round(value / _MILLISECOND) * _MILLISECOND
    if isinstance(value, int | float) and not isinstance(value, bool):
        raise _bare_number(field, value)
    raise _invalid(field, value, _EXAMPLES)


def parse_time_left(value: object, field: str) -> timedelta:
    """A duration that may be a time less the present one. If that time has only just passed, none is left."""
    just_passed = isinstance(value, timedelta) and -_JUST_PASSED <= value < timedelta(0)
    return timedelta(0) if just_passed else parse_duration(value, field)


def format_duration(value: timedelta) -> str:
    """The one spelling of a duration, largest unit first: 90 seconds is `1m30s`."""
    return "".join(f"{count}{names[0]}" for count, names in _split(to_millis(value))) or "0s"


def spell_duration(value: timedelta) -> str:
    """A duration in words, such as `1 hour 30 minutes`."""
    words = (f"{count} {names[1 if count == 1 else 2]}" for count, names in _split(to_millis(value)))
    return " ".join(words) or "0 seconds"


def to_millis(value: timedelta) -> int:
    """The whole milliseconds in a duration, with no floating-point error."""
    return value // _MILLISECOND


def _split(millis: int) -> list[tuple[int, tuple[str, ...]]]:
    if millis < 0:
        raise ValueError(f"A duration cannot be negative: {millis} ms")
    parts: list[tuple[int, tuple[str, ...]]] = []
    for size, names in _UNITS:
        count, millis = divmod(millis, size)
        if count:
            parts.append((count, names))
    return parts


@lru_cache(maxsize=4096)
def _parse_text(value: str, field: str) -> timedelta:
    text = value.strip().lower()
    if _NUMBER.fullmatch(text):
        raise _bare_number(field, value)
    if text.startswith("-"):
        raise _invalid(field, value, "A duration cannot be negative.")
    # systemd and ISO 8601 write months so. Beside hours or seconds it can only be minutes.
    if re.search(r"(?<![A-Za-z])M(?![A-Za-z])", value) and not re.search(r"[0-9]\s*[hs]", text):
        fix = 'A capital M could be minutes or months. For minutes write m; for months use days, as in "30d", or cron.'
        raise _invalid(field, value, fix)
    total, position, parts = 0, 0, 10**_MAX_LENGTH  # of a millisecond, so that every sum is exact
    while position < len(text) or not position:
        part = _PART.match(text, position)
        if not part:
            raise _invalid(field, value, _EXAMPLES)
        whole, decimals, unit = part.groups("")
        if unit in _UNEVEN_UNITS:
            raise _invalid(field, value, 'Months and years vary in length: use days, as in "30d", or cron.')
        if unit not in _MILLIS_IN:
            near = suggestion(unit, _MILLIS_IN)
            raise _invalid(field, value, f"{shown(unit)} is not a unit (allowed: ms, s, m, h, d, w).{near}")
        total += int(whole + decimals) * _MILLIS_IN[unit] * parts // 10 ** len(decimals)
        position = part.end()
    if total > to_millis(LONGEST) * parts:
        raise _invalid(field, value, "The longest is 100 years.")
    return timedelta(milliseconds=round(total, -_MAX_LENGTH) // parts)


def _bare_number(field: str, value: str | float) -> ScheduleError:
    text = value.strip() if isinstance(value, str) else shown(value)
    number = text if _NUMBER.fullmatch(text) else "5"
    return _invalid(field, value, f'A number needs a unit: "{number}s", "{number}m" or "{number}ms".')


def _invalid(field: str, value: object, fix: str) -> ScheduleError:
    return ScheduleError(Fault(f"Invalid duration for {field}: {shown(value)}. {fix}", field))
