"""Which days are not working days: weekdays, dates, and the holidays of countries, regions and markets."""

import re
from datetime import date, datetime
from functools import lru_cache

from jobtick.errors import ScheduleError
from jobtick.timing import holiday_calendars as calendars
from jobtick.timing.holiday_calendars import invalid
from jobtick.timing.wallclock import date_of, day_of

MOST = 1000
WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
# Each is both the short form of a weekday and a country's code.
_EITHER = {"mo": "mon", "th": "thu", "fr": "fri", "sa": "sat"}
_KINDS = (
    'Use weekdays ("sat"), dates ("2027-12-24"), and countries, regions or markets ("US", "DE-BY", "NYSE").'
)


def check_days_off(value: object) -> list[str]:
    """Answers each in its usual spelling."""
    if not isinstance(value, list | tuple):
        raise invalid(value, 'Give a list, such as ["sat", "sun", "US"].')
    if len(value) > MOST:
        raise ScheduleError(f"Invalid value for days_off: {len(value):,} entries. The limit is {MOST:,}.")
    entries = list(dict.fromkeys(map(_entry, value)))
    if set(WEEKDAYS) <= set(entries):
        raise ScheduleError(
            "Invalid value for days_off: all seven weekdays. That leaves no working day, so take one out."
        )
    return entries


def _entry(value: object) -> str:
    if isinstance(value, date) and not isinstance(value, datetime):
        return value.isoformat()
    text = value.strip() if isinstance(value, str) else ""
    if not 0 < len(text) < 50:
        raise invalid(value, _KINDS)
    for short, name in zip(WEEKDAYS, DAY_NAMES, strict=True):
        if len(text) >= 3 and name.lower().startswith(text.lower()):
            return short
    if text.lower() in _EITHER and not text.isupper():
        raise invalid(
            text, f'Write "{_EITHER[text.lower()]}" for the weekday, or "{text.upper()}" for the country.'
        )
    if text[0].isdigit():
        try:
            return date.fromisoformat(text).isoformat()
        except ValueError:
            raise invalid(text, 'It is no date. Write one like "2027-12-24".') from None
    try:
        return calendars.check_place(text)
    except calendars.UnknownPlaceError:
        raise invalid(text.upper(), _advice(text.upper().partition("-")[0])) from None


def is_place(entry: str) -> bool:
    return entry not in WEEKDAYS and not entry[0].isdigit()


class DaysOff:
    """Days count from 1970-01-01."""

    def __init__(self, entries: tuple[str, ...]) -> None:
        self._weekdays = {WEEKDAYS.index(each) for each in entries if each in WEEKDAYS}
        self._dates = {day_of(date.fromisoformat(each)) for each in entries if each[0].isdigit()}
        self.places = list(filter(is_place, entries))
        if len(self._weekdays) == len(WEEKDAYS):
            raise ValueError("no working day is left")

    def why(self, day: int) -> str | None:
        """Why it is a day off, or `None` for a working day."""
        if (weekday := (day + 3) % 7) in self._weekdays and not self.is_worked_anyway(day):
            return DAY_NAMES[weekday]
        if day in self._dates:
            return "listed in days_off"
        for place in self.places:
            if name := calendars.year_of(place, date_of(day).year).holidays.get(day):
                return f"{name}, {place}"
        return None

    def is_worked_anyway(self, day: int) -> bool:
        """Whether its weekday is off, and yet it is an official working day in every one of the places."""
        return (
            bool(self.places)
            and (day + 3) % 7 in self._weekdays
            and all(
                day in calendars.year_of(each, date_of(day).year).working_weekends for each in self.places
            )
        )

    def run_out(self, day: int) -> list[str]:
        """The places whose calendars end before this day."""
        return [each for each in self.places if calendars.last_year(each) < date_of(day).year]

    def working_day(self, day: int, step: int) -> int:
        """This day if it is one, or else the nearest in that direction."""
        while self.why(day):
            day += step
        return day


@lru_cache(maxsize=256)
def shared_days_off(entries: tuple[str, ...]) -> DaysOff:
    return DaysOff(entries)


def _advice(code: str) -> str:
    import difflib

    spellings = calendars.spellings() | {name.upper(): name[:3].lower() for name in DAY_NAMES}
    spellings |= {each.upper(): each for each in WEEKDAYS}
    near = difflib.get_close_matches(re.sub(r"[^A-Z]", "", code), spellings, n=3, cutoff=0.6)
    guesses = " or ".join(dict.fromkeys(f'"{spellings[each]}"' for each in near))
    if code.startswith("WEEKEND"):
        guesses = '"sat" and "sun"'
    return f"It is no weekday, date, country or market. Did you mean {guesses}?" if guesses else _KINDS
