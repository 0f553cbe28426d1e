"""Deadlines that keep a schedule from replaying the slots that fell due while its workers were away."""

from collections.abc import Mapping
from datetime import timedelta
from functools import lru_cache
from itertools import pairwise
from typing import Any

from jobtick.timing.timeline import Timeline

_MOST_UNDER_CRON = timedelta(minutes=5)
# Slots are sampled from a fixed day in UTC, so that importing again gives the same file.
_FROM = 1_704_067_200_000  # 2024-01-01
_UNTIL = _FROM + 4 * 365 * 86_400_000


def as_under_cron(fields: Mapping[str, Any]) -> timedelta:
    """Enough to wait for a busy worker, and well short of the next slot."""
    return min([_MOST_UNDER_CRON, *(gap / 2 for gap in gaps(fields, most=20))])


def just_short_of(gap: timedelta) -> timedelta:
    """A deadline by which a run has given way when the next slot comes."""
    return gap - min(timedelta(seconds=1), gap / 2)


def gaps(fields: Mapping[str, Any], most: int = 200) -> tuple[timedelta, ...]:
    """A sample of the times between one slot and the next. It is empty if there are not two slots."""
    if "every" in fields:
        return (fields["every"],)
    calendar = fields.get("calendar")
    expressions = (calendar,) if isinstance(calendar, str) else calendar and tuple(calendar)
    return _gaps(Timeline(cron=fields.get("cron"), calendar=expressions), most)


@lru_cache(maxsize=1024)
def _gaps(timeline: Timeline, most: int) -> tuple[timedelta, ...]:
    slots = [_FROM - 1]
    while len(slots) <= most and (len(slots) < 3 or slots[-1] < _UNTIL):
        if (slot := timeline.after(slots[-1])) is None:
            break
        slots.append(slot)
    return tuple(timedelta(milliseconds=later - earlier) for earlier, later in pairwise(slots[1:]))
