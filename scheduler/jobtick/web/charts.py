"""The geometry of the charts, in percent of their width and height, so that they fit any screen."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import Literal, NamedTuple

from jobtick.timing.instants import format_time
from jobtick.web.reports.forecast import MINUTES
from jobtick.web.reports.run_reports import RunReport

_FEWEST_PLACES = 14
_COLUMN = 10  # minutes


class Bar(NamedTuple):
    x: float
    width: float
    height: float
    value: float
    subject: RunReport | str  # the run or the time that it stands for


def run_bars(runs: Sequence[RunReport], measure: Literal["duration", "lateness"]) -> list[Bar]:
    """A bar for each run that has the measure, oldest first."""
    measured = [(run, value) for run in reversed(runs) if (value := run[measure]) is not None]
    top = max((value for _, value in measured), default=0)
    step = 100 / max(len(measured), _FEWEST_PLACES)
    return [
        Bar(round((place + 0.14) * step, 2), round(step * 0.72, 2), _height(value, top), value, run)
        for place, (run, value) in enumerate(measured)
    ]


def day_bars(minutes: Sequence[int], start: str) -> list[Bar]:
    """For each ten minutes, a bar as high as the busiest of them."""
    top, step, bars = max(minutes), 100 * _COLUMN / MINUTES, []
    for first in range(0, MINUTES, _COLUMN):
        busiest = max(range(first, first + _COLUMN), key=minutes.__getitem__)
        if value := minutes[busiest]:
            time = later(start, busiest)
            bars.append(Bar(_across(first), round(step * 0.8, 3), _height(value, top), value, time))
    return bars


def hour_bars(counts: Sequence[int], start: str) -> list[Bar]:
    """A bar for each hour that has a count."""
    top, step = max(counts), 100 / len(counts)
    return [
        Bar(
            round((hour + 0.08) * step, 2),
            round(step * 0.84, 2),
            max(_height(count, top), 7),
            count,
            later(start, 60 * hour),
        )
        for hour, count in enumerate(counts)
        if count
    ]


def lane_marks(minutes: Iterable[int]) -> list[tuple[float, float]]:
    """The left edge and the width of each stretch of columns in which there is a start."""
    columns = sorted({minute // _COLUMN for minute in minutes})
    stretches = (
        [each for _, each in run] for _, run in groupby(enumerate(columns), lambda at: at[1] - at[0])
    )
    return [(_across(each[0] * _COLUMN), _across((len(each) - 0.2) * _COLUMN)) for each in stretches]


def hour_ticks(start: str) -> list[tuple[float, str]]:
    """Every third full hour, clear of both edges."""
    first = 120 - datetime.fromisoformat(start).minute
    return [(_across(minute), later(start, minute)) for minute in range(first, MINUTES - 50, 180)]


def _height(value: float, top: float) -> float:
    return round(max(100 * value / top if top > 0 else 0, 2), 2)


def _across(minutes: float) -> float:
    return round(100 * minutes / MINUTES, 3)


def later(start: str, minutes: int) -> str:
    return format_time(datetime.fromisoformat(start) + timedelta(minutes=minutes))
