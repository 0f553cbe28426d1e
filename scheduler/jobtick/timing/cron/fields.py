"""One field of a cron expression: checked here, for exact messages, and expanded by croniter.

A call to croniter costs tens of microseconds, so results are kept by field and by term. Thousands of
different expressions are made of a few hundred different terms.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from jobtick.errors import Fault, ScheduleError, printable, suggestion


@dataclass(frozen=True, eq=False)
class Field:
    """A column of a cron expression."""

    name: str
    low: int
    high: int
    allowed: str
    column: int  # In croniter's order, which has seconds last.
    names: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return self.high - self.low + 1


_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "sunday monday tuesday wednesday thursday friday saturday"

SECOND = Field("second", 0, 59, "0-59", 5)
MINUTE = Field("minute", 0, 59, "0-59", 0)
HOUR = Field("hour", 0, 23, "0-23", 1)
DAY = Field("day-of-month", 1, 31, "1-31 or L", 2)
MONTH = Field("month", 1, 12, "1-12 or jan-dec", 3, tuple(_MONTHS.split()))
WEEKDAY = Field("day-of-week", 0, 6, "0-7 or sun-sat, 5L, 1#2", 4, tuple(_WEEKDAYS.split()))

UNRESTRICTED = frozenset({"*", "*/1", "?"})

_RANGE = re.compile(r"(?:\*|([0-9a-z]+)(?:-([0-9a-z]+))?)(?:/([0-9]+))?")
_NTH_WEEKDAY = re.compile(r"([0-9]+|[a-z]{3}|[a-z]+day)(?:l|#([0-9]+))")
_FOREIGN = re.compile(r"[rh]([(/].*)?|[0-9l]*w[0-9]*|.*~.*")


class Expansion(NamedTuple):
    """What a field matches."""

    values: tuple[int, ...]
    """In order. Sunday is 0."""
    relative: tuple[str, ...] = ()
    """Days that depend on the month, as croniter spells them: `l`, `l5`, `1#2`."""


@lru_cache(maxsize=16_384)
def expand(field: Field, text: str) -> Expansion:
    """Check the text of one field and list what it matches."""
    if text == "?" and field in (DAY, WEEKDAY):
        text = "*"
    values: set[int] = set()
    relative: set[str] = set()
    for term in text.split(","):
        if not term:
            raise _invalid(field, text, " Remove the extra comma.")
        expansion = _expand_term(field, term)
        values.update(expansion.values)
        relative.update(expansion.relative)
    return Expansion(tuple(sorted(values)), tuple(sorted(relative)))


def number(field: Field, word: str) -> int:
    """The value of one number or name. Sunday stays 7 if it is written so."""
    if word.isdigit() and field.low <= int(word) <= field.high + (field is WEEKDAY):
        return int(word)
    for value, name in enumerate(field.names, field.low):
        if word.lower() in (name, name[:3]):
            return value
    raise _invalid(field, word, suggestion(word, [name[:3] for name in field.names]))


def alone(field: Field, term: str) -> str:
    """An expression for croniter that restricts this field only, and otherwise matches at midnight."""
    columns = ["0", "0", "*", "*", "*", "0"]
    columns[field.column] = term
    return " ".join(columns if field is SECOND else columns[:5])


@lru_cache(maxsize=16_384)
def _expand_term(field: Field, written: str) -> Expansion:
    term = written.lower() if written.isascii() else written
    if field is DAY and term == "l":
        return Expansion((), ("l",))
    if field is WEEKDAY and (nth := _NTH_WEEKDAY.fullmatch(term)):
        weekday = number(field, nth[1]) % 7
        if nth[2] and not 1 <= int(nth[2]) <= 5:
            raise _invalid(field, written, " After # comes the week of the month, from 1 to 5.")
        return Expansion((), (f"{weekday}#{int(nth[2])}" if nth[2] else f"l{weekday}",))
    if _FOREIGN.fullmatch(term):
        raise _invalid(field, written, " R, H, W and ~ are not supported.", "To spread the load, use jitter.")
    parts = _RANGE.fullmatch(term)
    if not parts:
        raise _invalid(field, written)
    step = int(parts[3] or 1)
    if not 1 <= step <= field.size:
        advice = "For a longer interval, use every." if step else ""
        raise _invalid(field, written, f" Its step must be from 1 to {field.size}.", advice)
    if not parts[1]:
        return Expansion(_expand_range(field, field.low, field.high, step))
    first = last = number(field, written[: parts.end(1)])
    if parts[2]:
        last = number(field, written[parts.start(2) : parts.end(2)])
    elif parts[3]:
        last = max(first, field.high)
    return Expansion(_expand_range(field, first, last, step))


def _expand_range(field: Field, first: int, last: int, step: int) -> tuple[int, ...]:
    if field is WEEKDAY:
        if (first, last) == (0, 7):
            last = 6
        first, last = first % 7, last % 7
    if first == last:  # croniter reads 9-9 as the whole field.
        return (first,)
    if (first, last, step) == (field.low, field.high, 1):
        return tuple(range(first, last + 1))

    from croniter import croniter

    values = croniter.expand(alone(field, f"{first}-{last}/{step}"))[0][field.column]
    return tuple(range(field.low, field.high + 1)) if "*" in values else tuple(map(int, values))


def _invalid(field: Field, text: str, more: str = "", advice: str = "") -> ScheduleError:
    message = f"Invalid value for {field.name}: {printable(text[:80])} (allowed: {field.allowed})"
    return ScheduleError(Fault(f"{message}.{more}" if more else message, "cron", advice))
