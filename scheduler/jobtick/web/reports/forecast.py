"""The report on the next 24 hours: how many schedules start a run in each minute."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, zip_longest
from math import inf
from operator import itemgetter
from typing import NamedTuple, TypedDict
from zlib import crc32

from jobtick.client.admin import SCAN_STEP, AdminClient
from jobtick.model import planner, preview
from jobtick.model.stored import StoredSchedule
from jobtick.model.values import invalid
from jobtick.reports.json_views import in_words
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
    """The schedules that share a timing."""

    timing: str  # in words
    count: int
    ids: list[str]  # a few of them
    minutes: tuple[int, ...]  # counted from the forecast's `start`


class Forecast(TypedDict):
    """When it is `estimated`, the counts are scaled up from a sample."""

    now: str
    start: str  # the beginning of the present minute
    schedules: int  # that start a run in the 24 hours
    sampled: int  # of those
    estimated: bool
    minutes: list[int]  # how many start in each
    crowds: list[Crowd]  # the largest
    lane_count: int
    lanes: list[Lane]  # the `MOST_LANES` commonest


class Starter(TypedDict):
    id: str
    timing: str  # in words


class Minute(TypedDict):
    now: str
    at: str | None  # or all of the 24 hours
    passed: bool
    schedules: list[Starter]
    cursor: str | None  # to ask again with, when there may be more


class _Starts(NamedTuple):
    id: str
    timing: str
    minutes: tuple[int, ...]
    weight: float


def forecast(jobs: AdminClient) -> Forecast:
    now, samples = jobs.sample_due(MINUTES * MINUTE, MOST_SCHEDULES)
    start = now // MINUTE * MINUTE
    found, estimated = list[_Starts](), False
    for ids, weight in samples:
        starts, seen = _work_out(jobs, ids, weight, _Calculator(now, start))
        found += (each._replace(weight=weight * len(ids) / seen) for each in starts)
        estimated = estimated or weight > 1 or seen < len(ids)

    lanes: dict[str, list[_Starts]] = defaultdict(list)
    alike: dict[tuple[int, ...], float] = defaultdict(float)
    for each in sorted(found):
        lanes[each.timing].append(each)
        alike[each.minutes] += each.weight
    counts = [0.0] * MINUTES
    for minutes, weight in alike.items():
        for minute in minutes:
            counts[minute] += weight
    # The rarer a timing, the more it says about one particular minute.
    by_rarity = sorted(found, key=lambda each: (len(each.minutes), each.id))
    crowded = sorted(
        (each for each in range(MINUTES) if counts[each] > 1), key=lambda each: -round(counts[each])
    )
    return {
        "now": format_time(from_ms(now)),
        "start": format_time(from_ms(start)),
        "schedules": round(sum(alike.values())),
        "sampled": len(found),
        "estimated": estimated,
        "minutes": [*map(round, counts)],
        "crowds": [
            {
                "at": format_time(from_ms(start + minute * MINUTE)),
                "count": round(counts[minute]),
                "ids": [*islice((each.id for each in by_rarity if minute in each.minutes), _NAMED)],
            }
            for minute in crowded[:_CROWDS]
        ],
        "lane_count": len(lanes),
        "lanes": [
            {
                "timing": timing,
                "count": round(sum(each.weight for each in members)),
                "ids": [each.id for each in members[:_NAMED]],
                "minutes": tuple(sorted(set[int]().union(*{each.minutes for each in members}))),
            }
            for timing, members in sorted(
                lanes.items(), key=lambda lane: (-len(lane[1]), len(lane[1][0].minutes))
            )[:MOST_LANES]
        ],
    }


def _work_out(
    jobs: AdminClient, ids: list[str], weight: float, calculator: "_Calculator"
) -> tuple[list[_Starts], int]:
    """Answers the starts, and how many of the ids it had time for."""
    # In an order that has nothing to do with time, so that a sample which ends early is still fair.
    ids = sorted(ids, key=lambda id: crc32(id.encode()))
    # With too many schedules to be exact, a smaller sample serves as well.
    allowed, found, seen = MOST_WORK if weight == 1 else MOST_WORK // 4, [], 0
    while seen < len(ids) and calculator.work < allowed:
        for each in jobs.look_up(ids[seen : seen + _CHUNK]):
            if calculator.work >= allowed:
                break
            seen += 1
            if isinstance(stored := each.schedule, StoredSchedule) and (
                minutes := calculator.minutes(stored)
            ):
                found.append(_Starts(each.id, in_words(stored), minutes, weight))
    return found, seen


def starting_in(jobs: AdminClient, at: str | None, timing: str | None, cursor: str | None) -> Minute:
    """The schedules that start a run in the minute of `at`, or in the 24 hours. With `timing`, those that have it."""
    now = jobs.server_time()
    start = (now if at is None else to_ms(parse_time(at, "at"))) // MINUTE * MINUTE
    if start - now > MINUTES * MINUTE:
        raise invalid("at", at, "give a minute of the next 24 hours")
    minutes, passed = MINUTES if at is None else 1, start + MINUTE <= now
    calculator, found, cursor, examined = _Calculator(now, start, minutes), [], cursor or "0", 0
    while not (passed or (examined and (cursor == "0" or examined >= MOST_EXAMINED))):
        ids, cursor = jobs.scan_due(start + minutes * MINUTE - 1, cursor)
        examined += SCAN_STEP
        for each in jobs.look_up(ids):
            stored = each.schedule
            if (
                isinstance(stored, StoredSchedule)
                and timing in (None, words := in_words(stored))
                and calculator.minutes(stored)
            ):
                found.append(Starter(id=each.id, timing=words))
    return {
        "now": format_time(from_ms(now)),
        "at": at and format_time(from_ms(start)),
        "passed": passed,
        "schedules": sorted(found, key=itemgetter("id")),
        "cursor": None if passed or cursor == "0" else cursor,
    }


class _Calculator:
    """Finds the minutes in which a schedule starts runs, once for each timing, and counts its own work."""

    def __init__(self, now: int, start: int, minutes: int = MINUTES) -> None:
        self.work = 0
        self._now, self._start, self._end = now, start, start + minutes * MINUTE
        self._known: dict[tuple[Timeline, int], list[int]] = {}

    def minutes(self, schedule: StoredSchedule) -> tuple[int, ...]:
        last = inf
        if schedule.limit is not None:
            left = preview.slots_ahead(schedule, MINUTES)
            self.work += len(left) * _SEARCH_WORK
            last = max(left, default=0) if len(left) < MINUTES else inf
        starts = (
            start for each in preview.courses(schedule) for start in self._starts(schedule.id, each, last)
        )
        return tuple(
            sorted({(start - self._start) // MINUTE for start in starts if self._start <= start < self._end})
        )

    def _starts(self, id: str, course: preview.Course, last: float) -> Iterator[int]:
        (timing, first, before), timeline = course, course.timing.timeline
        # A slot that is overdue runs as soon as it can.
        soonest = self._now // MINUTE * MINUTE
        at, due = first.at, first.at if timing.external else first.due
        earliest = (self._start - timing.jitter) // MINUTE * MINUTE
        if self._start > soonest and at < earliest and due < self._start:
            at = timeline.after(earliest - 1) or self._end
        if (timeline, at) not in self._known:
            self._known[timeline, at] = found = list(self._one_a_minute(timeline, at))
            self.work += len(found) * (1 if timeline.every else _SEARCH_WORK)
        slots = self._known[timeline, at]
        starts = list(self._with_jitter(id, timing, slots)) if timing.jitter else slots
        for slot, start in zip(slots, starts, strict=True):
            if slot > last or slot >= before:
                break
            yield max(min(due if slot == first.at else start, before), soonest)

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
