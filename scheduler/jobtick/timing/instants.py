"""Instants: milliseconds since the epoch inside, ISO 8601 and datetimes outside."""

import re
import time
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache

from jobtick.errors import Fault, ScheduleError, shown
from jobtick.timing.wallclock import DAY, HORIZON, day_of, first_instant, offset_at
from jobtick.timing.zones import zone

HORIZON_MS = HORIZON * 1000
"""The start of year 3000. No timing gives a slot at or past it."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_END_OF_9999_MS = 253_402_300_800_000
# `fromisoformat` takes any character between date and time, and would read "2027-01-01+05:00" as 05:00.
_ISO = re.compile(r"([0-9]{4}-?[0-9W][0-9-]{3,5})(?:(?:T|\s+)([0-9][0-9:.,]*)\s*(Z|UTC|[+-][0-9:]+)?)?")
_EXAMPLES = 'Use ISO 8601, such as "2027-03-28T09:00" or "2027-03-28T09:00:00Z".'

# The zone of a framework's naive datetimes. `jobtick.django` puts its own function here.
project_zone: Callable[[], str | None] = lambda: None  # noqa: E731


def to_ms(value: datetime) -> int:
    """Milliseconds since the epoch of an aware datetime, rounded down."""
    return (value - _EPOCH) // _MILLISECOND


@lru_cache(maxsize=256)  # the runs of a batch share their times
def from_ms(ms: int) -> datetime:
    """The datetime of an instant, in UTC."""
    return _EPOCH + _MILLISECOND * ms


def parse_time(value: object, field: str, tz: str | None = None) -> datetime:
    """Read ISO 8601 text, a datetime or a date as an instant in UTC, cut to the millisecond.

    With no offset it is a time in `tz`: if clocks skip it, the jump; if they repeat it, the first.
    """
    moment = as_written(value, field)
    tz = tz or _unstated_zone(value, field)
    if moment.year < 1969:
        ms = -1
    elif moment.utcoffset() is None:
        wall, millis = divmod(to_ms(moment.replace(tzinfo=UTC)), 1000)
        instant = first_instant(zone(tz), wall)
        skipped = instant + offset_at(zone(tz), instant) != wall
        ms = instant * 1000 + (0 if skipped else millis)
    else:
        ms = to_ms(moment)
    if not 0 <= ms < _END_OF_9999_MS:
        raise _invalid(field, value, "Use a time in the years 1970 to 9999.")
    return from_ms(ms)


def parse_end(value: object, field: str, tz: str | None = None) -> datetime:
    """The last instant of a range. A date alone counts whole."""
    first = parse_time(value, field, tz)
    if isinstance(value, datetime) or (isinstance(value, str) and _parts(value, field)[1]):
        return first
    following = first_instant(zone(tz or "UTC"), (day_of(as_written(value, field)) + 1) * DAY)
    return from_ms(min(following * 1000, _END_OF_9999_MS) - 1)


def _unstated_zone(value: object, field: str) -> str:
    """Text means the same on every host. A naive datetime most likely came from this host's clock."""
    if not isinstance(value, datetime) or value.utcoffset() is not None:
        return "UTC"
    if (name := project_zone()) or host_is_on_utc():
        return name or "UTC"
    raise _invalid(
        field,
        value,
        "It has no zone, and this host is not on UTC. Give it one, as datetime.now(UTC) does, "
        "or add .astimezone() if it is this host's time.",
    )


def host_is_on_utc() -> bool:
    """All year round, unlike London."""
    return not (time.timezone or time.altzone)


def format_time(value: datetime) -> str:
    """An aware datetime as ISO 8601 in UTC, with milliseconds only where it has some."""
    utc = value.astimezone(UTC)
    text = utc.isoformat(timespec="milliseconds" if utc.microsecond >= 1000 else "seconds")
    return text.removesuffix("+00:00") + "Z"


def as_written(value: object, field: str) -> datetime:
    """With the zone or offset that it has, or none."""
    if isinstance(value, datetime):
        return value
    if isinstance(value, date):
        return datetime.combine(value, datetime.min.time())
    day, clock, offset = _parts(value, field)
    try:
        return datetime.fromisoformat(f"{day}T{clock or '00:00'}{offset.replace('UTC', 'Z')}")
    except ValueError as error:
        reason = "" if "isoformat" in str(error) else f"The {error}. "
        raise _invalid(field, value, reason + _EXAMPLES) from None


def _parts(value: object, field: str) -> tuple[str, ...]:
    parts = _ISO.fullmatch(value.strip().upper()) if isinstance(value, str) and len(value) <= 100 else None
    if not parts:
        raise _invalid(field, value, _EXAMPLES)
    return parts.groups("")


def _invalid(field: str, value: object, fix: str) -> ScheduleError:
    text = value.isoformat() if isinstance(value, date) else value
    return ScheduleError(Fault(f"Invalid time for {field}: {shown(text)}. {fix}", field))
