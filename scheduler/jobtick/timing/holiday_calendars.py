"""The holidays of countries, regions and markets, from the `holidays` package. Days count from 1970-01-01."""

import re
from collections import Counter
from datetime import date
from functools import lru_cache
from typing import Any, NamedTuple

from jobtick.errors import ScheduleError, shown, suggestion
from jobtick.timing.wallclock import day_of

# After a country's code: only the days that all its regions have.
NATIONAL = "-national"
# Regions are compared in one fixed year, so that a name does not become invalid on New Year's Day.
_YEAR_COMPARED = 2026


class UnknownPlaceError(ScheduleError):
    """No country or market has the code."""


class AmbiguousPlaceError(ScheduleError):
    """A bare country that lacks days which most of its people have off."""

    national: str


class Year(NamedTuple):
    holidays: dict[int, str]
    working_weekends: frozenset[int]  # the days that make up for a long holiday, as in China


def check_place(text: str) -> str:
    """Answers it in its usual spelling."""
    place = text.upper()
    if place.endswith(NATIONAL.upper()) and "-" not in (country := place[: -len(NATIONAL)]):
        return unambiguous(country)
    if lacking := _held_in_most_regions(place):
        regions = ", ".join(f"{place}-{each}" for each in _calendar(place)[0].subdivisions)
        error = AmbiguousPlaceError(
            f'days_off "{place}" has only the days that are holidays everywhere, and lacks these that most regions '
            f'have: {"; ".join(lacking)}. Name a region ({regions}), or write "{place}{NATIONAL}" for the short list.'
        )
        error.national = place + NATIONAL
        raise error
    return place


def unambiguous(place: str) -> str:
    """The name that `check_place` takes for exactly this place's own days."""
    return place + NATIONAL if _held_in_most_regions(place) else place


@lru_cache(maxsize=2048)
def year_of(place: str, year: int) -> Year:
    from holidays.registry import COUNTRIES

    kind, region = _calendar(place)
    # A holiday on a year's first day can be observed on the last of the year before.
    found = kind(years=range(year - 1, year + 2), subdiv=region, language="en_US", expand=False)
    # A market stays closed on its country's working weekends.
    is_country = any(place.partition("-")[0] in codes for _, *codes in COUNTRIES.values())
    return Year(
        {day_of(day): name for day, name in found.items() if day.year == year},
        frozenset(map(day_of, found.weekend_workdays if is_country else ())),
    )


def has_working_weekends(place: str) -> bool:
    """Whether it has had one lately. Each is announced only a year or so ahead."""
    return any(year_of(place, year).working_weekends for year in (_YEAR_COMPARED, date.today().year))  # noqa: DTZ011


def last_year(place: str) -> int:
    """After it, the place has no holidays."""
    return int(_calendar(place)[0].end_year)


@lru_cache(maxsize=256)
def _held_in_most_regions(place: str) -> tuple[str, ...]:
    """The holidays that a bare country lacks, and two thirds of its regions have."""
    kind, _ = _calendar(place)
    if "-" in place:
        return ()
    national, regions, names = kind(years=_YEAR_COMPARED), len(kind.subdivisions), {}
    counts: Counter[Any] = Counter()
    for region in kind.subdivisions:
        own = kind(years=_YEAR_COMPARED, subdiv=region, language="en_US")
        counts.update(own.keys() - national.keys())
        names.update(own)
    return tuple(dict.fromkeys(names[day] for day in sorted(counts) if 3 * counts[day] >= 2 * regions))


@lru_cache(maxsize=256)
def _calendar(place: str) -> tuple[Any, str | None]:
    import holidays

    code, dash, region = place.removesuffix(NATIONAL).partition("-")
    if code not in spellings().values():
        raise UnknownPlaceError(f"No country or market has the code {shown(code)}.")
    kind = getattr(holidays, code)
    if not dash:
        return kind, None
    regions = {each.upper(): each for each in (*kind.subdivisions, *kind.subdivisions_aliases)}
    if region not in regions:
        known = [f"{code}-{each}" for each in kind.subdivisions]
        near = suggestion(place, [f"{code}-{each}" for each in regions])
        listed = f"Its regions are {', '.join(known[:60])}." if known else "It has no regions."
        raise invalid(place, f"{code} has no such region. {listed}{near}")
    return kind, regions[region]


def spellings() -> dict[str, str]:
    """The code of each country and market, by that code and by its name, in capitals."""
    from holidays.registry import COUNTRIES, FINANCIAL

    entities = [*COUNTRIES.values(), *FINANCIAL.values()]
    by_name = {re.sub(r"[^A-Z]", "", name.upper()): codes[0] for name, *codes in entities}
    return by_name | {code: code for _, *codes in entities for code in codes}


def invalid(value: object, fix: str) -> ScheduleError:
    return ScheduleError(f"Invalid value for days_off: {shown(value)}. {fix}")
