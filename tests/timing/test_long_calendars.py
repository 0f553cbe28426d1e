"""A calendar of many expressions gives the slots of each, at a cost that its idle ones do not multiply."""

import random
from datetime import datetime, timedelta

import pytest
from oncalendar import BaseIterator

from jobtick import next_runs
from jobtick.model import planner
from jobtick.timing import calendar
from jobtick.timing.calendar import Calendar
from jobtick.timing.timeline import Timeline
from jobtick.timing.times_of_day import TimesOfDay
from jobtick.timing.wallclock import elapsed_slot, fixed_slot
from jobtick.timing.zones import zone

EPOCH = datetime.fromisoformat("1970-01-01")
SECOND = timedelta(seconds=1)
MINUTE, DAY = 60_000, 86_400_000
# Each with its own zone, and whether it follows elapsed time.
MIXED = [
    ("*:0/20", None, True),
    ("*-*-* 02:*:10,50", None, True),
    ("02:30", None, False),
    ("01,02,03:00,15:07", None, False),
    ("Sun 01:30", "America/New_York", False),
    ("*:45", "Australia/Lord_Howe", True),
    ("02:15", "Australia/Lord_Howe", False),
    ("Sun 2027..2030-03-25..31 02:*", None, True),  # always skipped in Berlin
    ("*-02-29 12:00", None, False),
    ("*-*~01 23:59:59", "Asia/Tokyo", False),
    ("2001-01-01 *:00", None, True),
    ("2027-10-31 02:30", None, False),
    ("2150-06-01 *:*:*", None, True),
]
IDLE = {
    "past": [f"{1980 + n % 40}-01-{1 + n // 40} 09:00" for n in range(99)],
    "far off": [f"{2100 + n}-01-01 *:00" for n in range(99)],
    "rare": [f"*-02-29 {n % 24}:{n // 24} Asia/Tokyo" for n in range(99)],
}


def ms(text):
    return int(datetime.fromisoformat(text).timestamp()) * 1000


def searched_afresh(expression, tz, elapsed, moment):
    def search(wall):
        found = next(BaseIterator(expression, EPOCH + SECOND * (wall - 1)), None)
        return found and (found - EPOCH) // SECOND

    slot = (elapsed_slot if elapsed else fixed_slot)(search, zone(tz), moment // 1000)
    return slot and slot * 1000


@pytest.fixture
def searches(monkeypatch):
    """Has an entry for each search of one expression."""
    made, search = [], TimesOfDay.search
    monkeypatch.setattr(TimesOfDay, "search", lambda *args: made.append(args) or search(*args))
    caches = calendar._parse, calendar.shared_calendar
    caches += planner._after, planner._latest, planner._plan, planner.slots_between
    for cache in caches:
        cache.cache_clear()
    yield made
    for cache in caches:
        cache.cache_clear()


@pytest.mark.parametrize(
    "around",
    [
        "2027-03-14T07:00Z",
        "2027-03-28T01:00Z",
        "2027-04-03T15:00Z",
        "2027-10-02T15:30Z",
        "2027-10-31T01:00Z",
        "2027-11-07T06:00Z",
        "2028-02-29T11:00Z",
    ],
)
def test_earlier_questions_change_no_answer(around):
    chance = random.Random(around)
    for _ in range(12):
        chosen = chance.sample(MIXED, chance.randint(1, 5))
        walked = Calendar(tuple(f"{text} {tz or ''}" for text, tz, _ in chosen), "Europe/Berlin")
        moment = ms(around) - 60 * MINUTE
        for _ in range(25):
            each = [searched_afresh(text, tz or "Europe/Berlin", rule, moment) for text, tz, rule in chosen]
            slot = walked.after(moment)
            assert slot == min(filter(None, each), default=None), (chosen, moment)
            nearby = ms(around) + chance.randint(-120 * MINUTE, 120 * MINUTE)
            moment = chance.choice([slot, slot, slot - 1, moment - 1000, nearby]) if slot else nearby


@pytest.mark.parametrize("missed", ["once", "all"])
@pytest.mark.parametrize("busy", ["*:*:00", "*:*:*"])
@pytest.mark.parametrize("idle", IDLE)
def test_idle_expressions_add_little_to_the_plan_after_an_outage(searches, idle, busy, missed):
    def plan(*expressions):
        searches.clear()
        timing = planner.Timing(Timeline(calendar=expressions, tz="Europe/Berlin"), 500, missed)
        first = ms("2027-03-27T12:00Z")
        return planner.plan("report", timing, planner.Slot(first, first), first + DAY), len(searches)

    (alone, few), (together, more) = plan(busy), plan(busy, *IDLE[idle])
    assert together == alone
    assert few >= 1000
    assert more < few + 20 * 99


def test_a_preview_searches_once_for_each_slot(searches):
    times = [f"{n // 5}:{n % 5}" for n in range(100)]
    slots = next_runs(calendar=times, after="2027-01-01T23:00Z", count=1000)
    assert slots[-1] == datetime.fromisoformat("2027-01-11T19:04Z")
    assert len(searches) <= 1000 + 2 * 100
