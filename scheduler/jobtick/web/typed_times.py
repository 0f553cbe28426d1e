"""Reads a time that a person has typed into a form, perhaps copied from the page."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from jobtick.errors import ScheduleError
from jobtick.model.values import invalid
from jobtick.timing.durations import parse_duration
from jobtick.timing.instants import format_time, parse_time
from jobtick.timing.zones import zone

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# As the pages write it: Mon 04 Jan 2027, 09:00:00. The short form has no year, and a repeated hour has its offset.
_AS_SHOWN = re.compile(
    rf"(?:[a-z]{{3}} )?(\d\d?) ({'|'.join(_MONTHS)})(?: (\d{{4}}))?,? (\d\d:\d\d(?::\d\d)?)(?: ([+-]\d\d:\d\d))?",
    re.ASCII,
)


def in_zone(text: str, field: str, tz: str | None) -> str:
    """A duration as it is, or a time as ISO 8601 in UTC."""
    with suppress(ScheduleError):
        parse_duration(text, field)
        return text
    name = zone(tz or "UTC").key
    with suppress(ScheduleError):
        return format_time(parse_time(_as_iso(text), field, name))
    raise invalid(field, text, f'give a duration such as "12h", or a time in {name} such as 2027-01-04 09:00')


def _as_iso(text: str) -> str:
    if not (found := _AS_SHOWN.fullmatch(" ".join(text.lower().split()))):
        return text
    day, name, year, clock, offset = found.groups("")
    month, today = _MONTHS.index(name) + 1, datetime.now(UTC)
    nearest = today.year + round((today.month - month) / 12)
    return f"{year or nearest}-{month:02}-{int(day):02}T{clock}{offset}"
