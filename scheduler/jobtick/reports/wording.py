"""Rounded lengths of time and counts, as the terminal and the dashboard word them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from jobtick.model.steps import Standing

_HOUR, _DAY = 3600, 86400


@dataclass(frozen=True, kw_only=True)
class Style:
    gap: str  # between a number and its unit
    minute: str  # the name of that unit
    whole: str  # the format of a whole number
    fraction: str  # the format of 1 to 10 seconds
    # Whether a relative time has one whole unit, or two from an hour to a week, so that it seldom changes.
    steady: bool


TERMINAL = Style(gap="", minute="m", whole="d", fraction=".1f", steady=False)
PAGE = Style(gap=" ", minute="min", whole=",d", fraction=".2g", steady=True)


def span(seconds: float, style: Style) -> str:
    """The two largest units: `3h 20m` in a terminal, `3 h 20 min` on a page."""
    if seconds < 1:
        return f"{seconds * 1000:.0f}{style.gap}ms"
    if seconds < 10:
        return f"{seconds:{style.fraction}}{style.gap}s"
    return _whole_units(int(seconds), 2, style)


def relative(seconds_ahead: float, style: Style) -> str:
    """Such as `in 5 min`, `2 h 10 min ago` or `now`."""
    seconds = abs(seconds_ahead)
    if seconds < 1:
        return "now"
    if style.steady:
        words = _whole_units(int(seconds), 2 if _HOUR <= seconds < 7 * _DAY else 1, style)
    else:
        words = span(seconds, style)
    return f"in {words}" if seconds_ahead > 0 else f"{words} ago"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Sequence[str], most: int) -> str:
    """The first of them, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def _whole_units(seconds: int, most: int, style: Style) -> str:
    units = [unit for unit in ((_DAY, "d"), (_HOUR, "h"), (60, style.minute), (1, "s")) if unit[0] <= seconds]
    words = []
    for size, name in units[:most]:
        number, seconds = divmod(seconds, size)
        if number:
            words.append(f"{number:{style.whole}}{style.gap}{name}")
    return " ".join(words)


def arguments(args: Sequence[object], kwargs: Mapping[str, object]) -> str:
    """As they would stand in a call, with JSON values."""
    dump = partial(json.dumps, ensure_ascii=False)
    return ", ".join([*map(dump, args), *(f"{name}={dump(value)}" for name, value in kwargs.items())])


def children(counts: Mapping[Standing, int]) -> str:
    return ", ".join(f"{number:,} {standing}" for standing, number in counts.items())


def progress(done: float, total: float | None, message: str | None) -> str:
    return f"{done:,}" + (f" of {total:,}" if total is not None else "") + (f": {message}" if message else "")
