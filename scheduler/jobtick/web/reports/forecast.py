"""The report on the next 24 hours: how many schedules start a run in each minute."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import zip_longest
from operator import itemgetter
from typing import NamedTuple, TypedDict
from zlib import crc32

from jobtick.client.admin import SCAN_STEP, AdminClient
from jobtick.model import planner, preview
from jobtick.model.stored import StoredSchedule
from jobtick.model.values import invalid
from jobtick.reports.json_views import in_words
from jobtick.timing.durations import to_millis
from jobtick.timing.instants import format_time, from_ms, parse_time, to_ms
from jobtick.timing.timeline import Timeline

MINUTE = 60_000
MINUTES = 24 * 60
MOST_SCHEDULES = 1000
# The sample also ends after this much work, which takes about a second. A slot of `every` is one unit.
MOST_WORK = 600_000
_SEARCH_WORK, _JITTER_WORK = 8, 2
# One page of a minute's schedules looks at about this many at most.
MOST_EXAMINED = 2000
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


class Starter(TypedDict):
    id: str
    timing: str  # in words


class Minute(TypedDict):
    now: str
    at: str
    schedules: list[Starter]
    cursor: str | None  # to ask again with, when there may be more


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
    # With too many schedules to be exact, a smaller sample serves as well.
    allowed = MOST_WORK if sample.total <= MOST_SCHEDULES else MOST_WORK // 4
    while seen < len(ids) and calculator.work < allowed:
        for each in jobs.look_up(ids[seen : seen + _CHUNK]):
            if calculator.work >= allowed:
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


def starting_in(jobs: AdminClient, at: str, timing: str | None, cursor: str | None) -> Minute:
    """The schedules that start a run in the minute of `at`. With `timing`, only those that have it."""
    now = jobs.server_time()
    start = to_ms(parse_time(at, "at")) // MINUTE * MINUTE
    if not -5 * MINUTE < start - now <= MINUTES * MINUTE:  # the page that led here may be a little old
        raise invalid("at", at, "give a minute of the next 24 hours; one that has passed is among the runs")
    calculator, found, cursor, examined = _Calculator(now, start, 1), [], cursor or "0", 0
    while not examined or (cursor != "0" and examined < MOST_EXAMINED):
        ids, cursor = jobs.scan_due(start + MINUTE - 1, cursor)
        examined += SCAN_STEP
        for each in jobs.look_up(ids):
            if isinstance(stored := each.schedule, StoredSchedule) and calculator.minutes(stored):
                found.append(Starter(id=each.id, timing=in_words(stored)))
    return {
        "now": format_time(from_ms(now)),
        "at": format_time(from_ms(start)),
        "schedules": sorted(
            (each for each in found if timing in (None, each["timing"])), key=itemgetter("id")
        ),
        "cursor": None if cursor == "0" else cursor,
    }


class _Calculator:
    """Finds the minutes in which a schedule starts runs, once for each timing, and counts its own work."""

    def __init__(self, now: int, start: int, minutes: int = MINUTES) -> None:
        self.work = 0
        self._now, self._start, self._end = now, start, start + minutes * MINUTE
        self._known: dict[tuple[Timeline, int], list[int]] = {}

    def minutes(self, schedule: StoredSchedule) -> tuple[int, ...]:
        if schedule.next is None:
            return ()
        timeline = preview.timeline_of(schedule, to_ms(schedule.created_at))
        jitter, first = to_millis(schedule.jitter) if schedule.jitter else 0, to_ms(schedule.next)
        # A slot that is overdue runs as soon as it can.
        soonest = self._now // MINUTE * MINUTE
        if self._start > soonest and first < (earliest := (self._start - jitter) // MINUTE * MINUTE):
            first = timeline.after(earliest - 1) or self._end
        if (timeline, first) not in self._known:
            self._known[timeline, first] = found = list(self._one_a_minute(timeline, first))
            self.work += len(found) * (1 if timeline.every else _SEARCH_WORK)
        slots = self._known[timeline, first]
        if schedule.limit is not None:
            left = preview.upcoming(schedule, MINUTES)
            self.work += len(left) * _SEARCH_WORK
            if len(left) < MINUTES:
                slots = [slot for slot in slots if left and slot <= to_ms(left[-1])]
        if jitter:
            slots = list(
                self._with_jitter(schedule.id, planner.Timing(timeline, jitter, schedule.missed, 0), slots)
            )
        starts = (max(slot, soonest) for slot in slots)
        return tuple(
            sorted({(start - self._start) // MINUTE for start in starts if self._start <= start < self._end})
        )

    def _with_jitter(self, id: str, timing: planner.Timing, slots: list[int]) -> Iterator[int]:
        """A delay stops short of the following slot, so it often cannot leave its minute."""
        for slot, following in zip_longest(slots, slots[1:], fillvalue=self._end + timing.jitter):
            if min(slot + timing.jitter, following - 1) // MINUTE == slot // MINUTE:
                yield slot
            else:
                self.work += _JITTER_WORK
                yield planner.with_jitter(id, timing, slot).due

    def _one_a_minute(self, timeline: Timeline, first: int) -> Iterator[int]:
        slot: int | None = first
        while slot is not None and slot < self._end:
            yield slot
            slot = timeline.after(max(slot, self._now) // MINUTE * MINUTE + MINUTE - 1)
