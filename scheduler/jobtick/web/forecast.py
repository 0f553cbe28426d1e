"""The report on the next 24 hours: how many schedules start a run in each minute."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypedDict
from zlib import crc32

from jobtick.client.admin import AdminClient
from jobtick.formats.json_views import in_words
from jobtick.model import planner, preview
from jobtick.model.stored import StoredSchedule
from jobtick.timing.durations import to_millis
from jobtick.timing.instants import format_time, from_ms, to_ms
from jobtick.timing.timeline import Timeline

MINUTE = 60_000
MINUTES = 24 * 60
MOST_SCHEDULES = 1000
# The sample also ends once this many slots have been worked out.
MOST_SLOTS = 60_000
MOST_LANES = 30
_CROWDS = 6
_NAMED = 4
_CHUNK = 100


class Crowd(TypedDict):
    """A minute in which several schedules start."""

    at: str
    count: int
    ids: list[str]  # a few of them


class Lane(TypedDict):
    """The schedules that share a timing and start in the same minutes."""

    timing: str  # in words
    count: int
    ids: list[str]  # a few of them
    minutes: tuple[int, ...]  # counted from the forecast's `start`


class Forecast(TypedDict):
    """When `sampled` is less than `schedules`, the counts are scaled up from the sample."""

    now: str
    start: str  # the beginning of the present minute
    schedules: int  # that are due in the 24 hours
    sampled: int
    minutes: list[int]  # how many start in each
    crowds: list[Crowd]  # the largest
    lane_count: int
    lanes: list[Lane]  # the `MOST_LANES` commonest


class _Starts(NamedTuple):
    id: str
    timing: str
    minutes: tuple[int, ...]


def forecast(jobs: AdminClient) -> Forecast:
    sample = jobs.sample_due(MINUTES * MINUTE, MOST_SCHEDULES)
    start = sample.now // MINUTE * MINUTE
    # In an order that has nothing to do with time, so that a sample which ends early is still fair.
    ids = sorted(sample.ids, key=lambda id: crc32(id.encode()))
    calculator, found, seen = _Calculator(sample.now, start), [], 0
    while seen < len(ids) and calculator.slots < MOST_SLOTS:
        for each in jobs.look_up(ids[seen : seen + _CHUNK]):
            if calculator.slots >= MOST_SLOTS:
                break
            seen += 1
            if isinstance(stored := each.schedule, StoredSchedule) and (
                minutes := calculator.minutes(stored)
            ):
                found.append(_Starts(each.id, in_words(stored), minutes))

    scale = sample.total / seen if seen else 1
    lanes: dict[tuple[str, tuple[int, ...]], list[str]] = defaultdict(list)
    for starts in sorted(found):
        lanes[starts.timing, starts.minutes].append(starts.id)
    counts = Counter[int]()
    for (_, minutes), names in lanes.items():
        counts.update(dict.fromkeys(minutes, len(names)))
    # The rarer a timing, the more it says about one particular minute.
    by_rarity = sorted(lanes.items(), key=lambda lane: len(lane[0][1]))
    crowded = sorted((each for each in counts if counts[each] > 1), key=lambda each: (-counts[each], each))
    return {
        "now": format_time(from_ms(sample.now)),
        "start": format_time(from_ms(start)),
        "schedules": sample.total,
        "sampled": seen,
        "minutes": [round(counts[minute] * scale) for minute in range(MINUTES)],
        "crowds": [
            {
                "at": format_time(from_ms(start + minute * MINUTE)),
                "count": round(counts[minute] * scale),
                "ids": [id for (_, minutes), names in by_rarity if minute in minutes for id in names][
                    :_NAMED
                ],
            }
            for minute in crowded[:_CROWDS]
        ],
        "lane_count": len(lanes),
        "lanes": [
            {"timing": timing, "count": round(len(names) * scale), "ids": names[:_NAMED], "minutes": minutes}
            for (timing, minutes), names in sorted(by_rarity, key=lambda lane: -len(lane[1]))[:MOST_LANES]
        ],
    }


class _Calculator:
    """Finds the minutes in which a schedule starts runs, once for each timing, and counts its own work."""

    def __init__(self, now: int, start: int) -> None:
        self.slots = 0
        self._now, self._start, self._end = now, start, start + MINUTES * MINUTE
        self._known: dict[tuple[Timeline, int], list[int]] = {}

    def minutes(self, schedule: StoredSchedule) -> tuple[int, ...]:
        if schedule.next is None:
            return ()
        timeline = preview.timeline_of(schedule, to_ms(schedule.created_at))
        key = timeline, to_ms(schedule.next)
        if key not in self._known:
            self._known[key] = list(self._one_a_minute(*key))
            self.slots += len(self._known[key])
        slots = self._known[key]
        if schedule.limit is not None:
            left = preview.upcoming(schedule, MINUTES)
            self.slots += len(left)
            if len(left) < MINUTES:
                slots = [slot for slot in slots if left and slot <= to_ms(left[-1])]
        if schedule.jitter:
            timing = planner.Timing(timeline, to_millis(schedule.jitter), schedule.missed, 0)
            slots = [planner.with_jitter(schedule.id, timing, slot).due for slot in slots]
            self.slots += len(slots)
        # A slot that is overdue runs as soon as it can.
        return tuple(sorted({max(slot - self._start, 0) // MINUTE for slot in slots if slot < self._end}))

    def _one_a_minute(self, timeline: Timeline, first: int) -> Iterator[int]:
        slot: int | None = first
        while slot is not None and slot < self._end:
            yield slot
            slot = timeline.after(max(slot, self._now) // MINUTE * MINUTE + MINUTE - 1)
