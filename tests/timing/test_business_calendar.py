"""Recurrence rules and days off, against a search of every day that shares no code with them."""

import random
import re
import sys
from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import holidays
import pytest

from jobtick import Schedule, ScheduleError, next_runs
from jobtick.reports.json_views import in_words
from jobtick.timing.rrule import recurrence as rrule
from jobtick.timing.zones import zone

ZONES = [
    "UTC",
    "Europe/Berlin",
    "America/Santiago",
    "Australia/Lord_Howe",
    "America/New_York",
    "Asia/Kathmandu",
]
CODES = ["MO", "TU", "WE", "TH", "FR", "SA", "SU"]
DAY = timedelta(days=1)


def instant(wall, tz: ZoneInfo):
    """The first minute at which the clock shows this time or a later one."""
    moment = wall.replace(tzinfo=tz).astimezone(UTC)
    while (moment - timedelta(minutes=1)).astimezone(tz).replace(tzinfo=None) >= wall:
        moment -= timedelta(minutes=1)
    return moment


def random_rule(dice, start):
    """Its text, and its wall times in the six years from its start."""
    freq, interval = (
        dice.choice(["YEARLY", "MONTHLY", "MONTHLY", "WEEKLY", "DAILY", "HOURLY"]),
        dice.choice([1, 1, 2, 5]),
    )
    weekdays = dice.sample(range(7), dice.choice([0, 1, 2, 5]))
    nth = dice.choice([0, 0, 1, 2, -1]) if freq == "MONTHLY" else 0
    month_days = (
        [] if freq == "WEEKLY" or nth else dice.sample([1, 13, 29, 31, -1, -3], dice.choice([0, 0, 2]))
    )
    months, hours = (
        dice.sample(range(1, 13), dice.choice([0, 0, 4])),
        dice.sample([0, 2, 3, 23], dice.choice([0, 2])),
    )
    position, week_start = dice.choice([0, 0, 1, -1, 2]), dice.randrange(7)
    parts = {
        "FREQ": [freq], "INTERVAL": [interval], "WKST": [CODES[week_start]], "BYMONTH": months, "BYHOUR": hours,
        "BYDAY": [f"{nth or ''}{CODES[day]}" for day in weekdays], "BYMONTHDAY": month_days,
        "BYSETPOS": [position] * bool(position),
    }  # fmt: skip
    text = ";".join(f"{name}={','.join(map(str, values))}" for name, values in parts.items() if values)
    if not (weekdays or month_days):
        weekdays = [start.weekday()] * (freq == "WEEKLY")
        month_days = [start.day] * (freq in ("MONTHLY", "YEARLY"))
        months = months or [start.month] * (freq == "YEARLY")

    def period(wall):
        hour, week = wall.toordinal() * 24 + wall.hour, (wall.toordinal() - 1 - week_start) // 7
        by_freq = {
            "YEARLY": wall.year,
            "MONTHLY": wall.year * 12 + wall.month,
            "WEEKLY": week,
            "HOURLY": hour,
        }
        return by_freq.get(freq, wall.toordinal())

    periods = {}
    for day in (date(start.year - 1, 12, 20) + DAY * count for count in range(8 * 366)):
        left = monthrange(day.year, day.month)[1] - day.day
        fits = (
            (not months or day.month in months)
            and (not month_days or day.day in month_days or -left - 1 in month_days)
            and (not weekdays or day.weekday() in weekdays)
            and (not (nth and parts["BYDAY"]) or nth in ((day.day + 6) // 7, -(left // 7) - 1))
        )
        for hour in sorted(hours or (range(24) if freq == "HOURLY" else [start.hour])) if fits else ():
            wall = datetime.combine(day, time(hour, start.minute))
            if (period(wall) - period(start)) % interval == 0:
                periods.setdefault(period(wall), []).append(wall)
    picked = [each[position - (position > 0) :][:1] if position else each for each in periods.values()]
    return text, [wall for each in picked for wall in each if start <= wall and wall.year < start.year + 6]


@pytest.mark.sampled(1)
@pytest.mark.parametrize("seed", range(4))
def test_rules_agree_with_a_search_of_every_day(seed):
    dice, compared = random.Random(seed), 0
    for _ in range(30):
        start = datetime.combine(
            date(2024, 1, 1) + DAY * dice.randrange(700), time(dice.choice([0, 2, 9]), 30)
        )
        tz, (text, walls) = zone(dice.choice(ZONES)), random_rule(dice, start)
        if walls:
            count = dice.choice([None, None, dice.randint(1, len(walls))])
            text, walls = (
                (f"{text};COUNT={min(count, 10_000)}", walls[: min(count, 10_000)])
                if count
                else (text, walls)
            )
            first = dice.randrange(len(walls))
            expected = sorted({instant(wall, tz) for wall in walls[first : first + 60]})
            after = expected[0] - timedelta(seconds=1)
            ends = bool(count) and len(walls) - first <= 60
            assert (
                next_runs(rrule=text, start=start, tz=tz.key, after=after, count=len(expected) + ends)
                == expected
            ), (text, start, tz)
            compared += 1
    assert compared > 15


@pytest.mark.sampled(1)
@pytest.mark.parametrize("seed", range(4))
def test_days_off_agree_with_a_search_of_every_day(seed):
    dice = random.Random(seed)
    timings = [
        ({"cron": "30 2 * * *"}, lambda day: [time(2, 30)]),
        ({"cron": "0 0,18 L * *"}, lambda day: [time(0), time(18)] * ((day + DAY).day == 1)),
        (
            {"calendar": ["Sun 02:15", "Sat 23:30"]},
            lambda day: {6: [time(2, 15)], 5: [time(23, 30)]}.get(day.weekday(), []),
        ),
        (
            {"rrule": "DTSTART:20200101T001500 FREQ=MONTHLY;BYMONTHDAY=1,25"},
            lambda day: [time(0, 15)] * (day.day in (1, 25)),
        ),
    ]
    days = [date(2027, 1, 1) + DAY * count for count in range(3 * 365)]
    for timing, times_on in timings * 6:
        tz, how = zone(dice.choice(ZONES)), dice.choice(["skip", "next", "previous"])
        weekdays, dates = dice.choice([[5, 6], [4, 5], [6], [0, 1, 2, 3]]), dice.sample(days, 30)
        place, public = dice.choice(
            [("US", holidays.US()), ("DE-BY", holidays.DE(subdiv="BY")), ("NYSE", holidays.NYSE())]
        )
        if how == "skip" and "calendar" in timing:
            weekdays = [5]
        found = set()
        for day in days:
            times, step = times_on(day), {"next": DAY, "previous": -DAY}.get(how)
            while times and (day.weekday() in weekdays or day in dates or day in public):
                times, day = (times, day + step) if step else ([], day)
            found.update(instant(datetime.combine(day, each), tz) for each in times)
        after = datetime(2027, 2, 1, tzinfo=UTC) + timedelta(minutes=dice.randrange(400_000))
        expected = sorted(each for each in found if after < each < datetime(2029, 12, 1, tzinfo=UTC))
        off = [*(["mon", "tue", "wed", "thu", "fri", "sat", "sun"][each] for each in weekdays), *dates, place]
        slots = next_runs(**timing, days_off=off, on_day_off=how, tz=tz.key, after=after, count=len(expected))
        assert slots == expected, (timing, how, tz, weekdays, place)


def test_an_old_rule_looks_at_no_more_days_than_a_new_one(monkeypatch):
    looked = []
    times_on = rrule.Recurrence._times_on
    monkeypatch.setattr(
        rrule.Recurrence, "_times_on", lambda self, day: looked.append(day) or times_on(self, day)
    )
    found = {}
    for start in ("2017-01-04T00:20", "2027-01-04T00:20"):
        next_runs(rrule="FREQ=HOURLY;INTERVAL=3", start=start, count=1)
        looked.clear()
        found[start] = (
            next_runs(rrule="FREQ=HOURLY;INTERVAL=3", start=start, after="2027-06-01", count=1),
            len(looked),
        )
    assert list(found.values()) == [([datetime(2027, 6, 1, 0, 20, tzinfo=UTC)], 1)] * 2


def test_a_rules_own_lines_as_a_calendar_program_writes_them():
    text = (
        "dtstart;TZID=europe/berlin:20270305T090000\r\nRRULE:FREQ=WEEKLY;INTERVAL=2;\r\n UNTIL=20270416\r\n"
        "  EXDATE:20270319T080000Z\r\nRDATE;VALUE=DATE:20270320\r\n"
    )
    slots = [f"{each:%m-%d %H}" for each in next_runs(rrule=text, after="2027-01-01", count=9)]
    assert slots == ["03-05 08", "03-20 08", "04-02 07", "04-16 07"]
    schedule = Schedule("a", rrule=text)
    assert (schedule.tz, Schedule("a", **schedule.to_dict())) == ("Europe/Berlin", schedule)


def test_a_start_that_clocks_skip_keeps_its_time_of_day():
    slots = next_runs(
        rrule="FREQ=DAILY", start="2027-03-28T02:30", tz="Europe/Berlin", after="2027-03-01", count=2
    )
    assert [f"{each:%d %H:%M}" for each in slots] == ["28 01:00", "29 00:30"]


def test_count_is_taken_before_days_off_and_the_bounds_after_them():
    weekends = {"days_off": ["sat", "sun"], "after": "2027-01-01", "count": 9}
    assert [each.day for each in next_runs(rrule="FREQ=DAILY;COUNT=4", start="2027-01-08", **weekends)] == [
        8,
        11,
    ]
    moved = next_runs(cron="0 9 9 * *", on_day_off="next", start="2027-01-10", end="2027-02-08", **weekends)
    assert moved == [datetime(2027, 1, 11, 9, tzinfo=UTC)]
    assert [each.day for each in next_runs(every="2d", start="2027-01-07", end="2027-01-14", **weekends)] == [
        7,
        11,
        13,
    ]


START = {"start": "2027-01-04T09:00"}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"rrule": "FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30", **START}, "never fire.*BYMONTHDAY=-1"),
        ({"rrule": "FREQ=DAILY;INTERVAL=7;BYDAY=TU", **START}, "never fire"),
        ({"rrule": "FREQ=HOURLY;INTERVAL=2;BYHOUR=10", **START}, "never fire"),
        ({"rrule": "FREQ=MONTHLY;BYDAY=6MO", **START}, "never fire"),
        ({"rrule": "FREQ=DAILY;UNTIL=20200101", **START}, "UNTIL is before"),
        ({"rrule": "FREQ=WEEKLY"}, "needs a start"),
        ({"rrule": "FREQ=MINUTELY", **START}, "hourly or slower"),
        ({"rrule": "FREQ=WEEKLEY", **START}, 'mean "WEEKLY"'),
        ({"rrule": "FREQ=WEEKLY;BYDAYS=FR", **START}, 'mean "BYDAY"'),
        ({"rrule": "FREQ=WEEKLY;BYDAY=2FR", **START}, "INTERVAL=2"),
        ({"rrule": "FREQ=DAILY;COUNT=10001", **START}, "10,000"),
        ({"rrule": "FREQ=DAILY;INTERVAL=0", **START}, "INTERVAL"),
        ({"rrule": "DTSTART;TZID=Asia/Tokyo:20270101T090000 FREQ=DAILY", "tz": "Europe/Berlin"}, "Keep one"),
        (
            {"cron": "@daily", "days_off": ["mon", "tue", "wed", "thu", "fri", "Saturday", "sun"]},
            "no working day",
        ),
        ({"cron": "0 9 * * 6", "days_off": ["sat"]}, "never fire"),
        ({"cron": "0 9 25 12 *", "days_off": ["US"]}, "never fire"),
        ({"cron": "@daily", "days_off": ["Germny"]}, 'mean "DE"'),
        ({"cron": "@daily", "days_off": ["NYSEE"]}, 'mean "NYSE"'),
        ({"cron": "@daily", "days_off": ["DE-BZ"]}, "DE-BY"),
        ({"cron": "@daily", "days_off": ["sa"]}, '"sat" for the weekday'),
        ({"cron": "@daily", "days_off": ["2027-02-30"]}, "no date"),
        ({"cron": "@daily", "days_off": "sat"}, "a list"),
        ({"cron": "@daily", "on_day_off": "next"}, "no days_off"),
        ({"every": "1d", "days_off": ["sat"], "on_day_off": "next"}, "only skip"),
        ({"at": "2027-01-01", "days_off": ["sat"]}, "Both days_off and at"),
    ],
)
def test_what_cannot_work_is_refused_with_the_near_miss(fields, words):
    with pytest.raises(ScheduleError, match=words):
        Schedule("a", **fields)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            {"rrule": "FREQ=WEEKLY;INTERVAL=2;BYDAY=FR", **START},
            "Every 2 weeks on Friday at 09:00 (UTC), from",
        ),
        (
            {"rrule": "FREQ=MONTHLY;BYDAY=-1FR;COUNT=3", **START},
            "Every month on the last Friday at 09:00, 3 times",
        ),
        (
            {"cron": "0 18 L * *", "days_off": ["sat", "US"], "on_day_off": "previous"},
            "Saturdays and US holidays to the previous",
        ),
        ({"follows": ["a", "b"]}, 'When "a" and "b" have each succeeded'),
        ({"cron": "0 9 31 * *"}, "fewer than 31 days are left out; to run on their last day, use L"),
        ({"calendar": "*-*-30 09:00"}, "BYMONTHDAY=30,-1;BYSETPOS=1"),
        ({"rrule": "FREQ=MONTHLY", "start": "2027-01-29"}, "fewer than 29 days"),
    ],
)
def test_in_plain_english(fields, words):
    assert words in in_words(Schedule("s", **fields))


@pytest.mark.parametrize("cron", ["0 9 1,31 * *", "0 9 31 1,3 *", "0 9 29 2 *", "0 9 L * *", "0 9 31 * 1"])
def test_a_timing_that_leaves_no_month_out_by_surprise_gets_no_warning(cron):
    assert "left out" not in in_words(Schedule("s", cron=cron))


def test_a_preview_says_what_was_moved_or_left_out_and_why(cli):
    preview = ("next", "--cron", "0 9 25 * *", "--days-off", "sun,US", "--after", "2028-11-30", "-n", "1")
    assert re.search(r"Mon 2028-12-25 .* left out: Christmas Day, US\n.* 2029-01-25", cli(*preview).stdout)
    moved = cli(*preview, "--on-day-off", "previous").stdout
    assert re.search(r"Sat 2028-12-23 .* moved from 2028-12-25 \(Christmas Day, US\)", moved)


def test_the_recipes_give_the_slots_that_the_page_says():
    page = (Path(__file__).parents[2] / "docs/reference/timing.md").read_text()
    recipes = re.findall(r"^\| [^|]+ \| `(.+)` \| ((?:\d\d-\d\d,? ?)+) \|$", page, re.MULTILINE)
    assert len(recipes) == 6
    for fields, slots in recipes:
        found = eval(f"next_runs({fields}, after='2026-12-31T23:00', count=4)")
        assert ", ".join(f"{each:%m-%d}" for each in found) == slots


def test_the_holidays_package_is_imported_only_when_it_is_used(processes):
    program = (
        "import sys, jobtick; jobtick.Scheduler; jobtick.next_runs(cron='@daily', days_off=['sat']);"
        "sys.exit('holidays' in sys.modules)"
    )
    assert processes.start(sys.executable, "-c", program).wait(30) == 0
