import calendar
import random
from datetime import UTC, date, datetime, timedelta

import pytest

from jobtick.errors import ScheduleError
from jobtick.timing.cron.expression import Cron, check_cron
from jobtick.timing.instants import HORIZON_MS


def following(expression, tz, after, count):
    cron, ms, found = Cron(expression, tz), int(datetime.fromisoformat(after).timestamp() * 1000), []
    for _ in range(count):
        ms = cron.after(ms)
        found.append(f"{datetime.fromtimestamp(ms / 1000, UTC):%Y-%m-%d %H:%M:%S}")
    return found


def test_a_nightly_job_in_tashkent_is_due_the_evening_before_in_utc():
    assert following("30 3 * * *", "Asia/Tashkent", "2026-10-27T20:00:00Z", 3) == [
        f"2026-10-{day} 22:30:00" for day in (27, 28, 29)
    ]


def test_an_office_hours_job_waits_out_the_weekend():
    assert following("*/15 9-17 * * 1-5", "Asia/Tashkent", "2026-10-30T12:50Z", 4) == [
        f"2026-11-02 04:{minute}:00" for minute in ("00", "15", "30", "45")
    ]


def test_seconds_come_first():
    assert following("10,50 5 * * * *", "UTC", "2027-01-01T00:05:10Z", 2) == [
        "2027-01-01 00:05:50",
        "2027-01-01 01:05:10",
    ]


def test_days_agree_with_looking_at_each_date():
    def last(day):
        return calendar.monthrange(day.year, day.month)[1]

    days = {
        "*": None,
        "31": lambda day: day.day == 31,
        "*/10": lambda day: day.day in (1, 11, 21, 31),
        "29-2": lambda day: day.day in (29, 30, 31, 1, 2),
        "15,L": lambda day: day.day in (15, last(day)),
    }
    weekdays = {
        "?": None,
        "fri-Monday": lambda day: day.weekday() in (4, 5, 6, 0),
        "3-7/2": lambda day: day.weekday() in (2, 4, 6),
        "7L": lambda day: day.weekday() == 6 and day.day > last(day) - 7,
        "2#5,sat": lambda day: (day.weekday() == 1 and day.day > 28) or day.weekday() == 5,
    }
    months = {"*": range(1, 13), "nov-feb": (11, 12, 1, 2), "2/5": (2, 7, 12)}
    rng = random.Random(7)
    for day_text, by_date in days.items():
        for weekday_text, by_weekday in weekdays.items():
            for month_text, wanted in months.items():
                start = date(rng.randint(1971, 2400), 1, 1)
                tests = [test for test in (by_date, by_weekday) if test]
                expected = [
                    f"{day} 00:00:00"
                    for day in (start + timedelta(count) for count in range(1, 800))
                    if day.month in wanted and (not tests or any(test(day) for test in tests))
                ]
                expression = f"0 0 {day_text} {month_text} {weekday_text}"
                assert following(expression, "UTC", f"{start}T00:00Z", len(expected)) == expected, expression


def test_spacing_is_normalised():
    assert check_cron(" 0\t9  * * MON\n") == "0 9 * * MON"


def test_no_slot_lies_past_the_horizon():
    assert Cron("* * * * * *", "UTC").after(HORIZON_MS - 2000) == HORIZON_MS - 1000
    assert Cron("* * * * * *", "UTC").after(HORIZON_MS - 1000) is None
    assert Cron("0 0 29 2 *", "Asia/Tokyo").after(HORIZON_MS - 10**9) is None
    assert Cron("@daily", "UTC").after(10**18) is None


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("61 * * * *", "Invalid value for minute: 61 (allowed: 0-59)"),
        ("0 9-24 * * *", "hour: 24 "),
        ("*/90 * * * *", "use every"),
        ("*/0 * * * *", "step must be from 1 to 60"),
        ("H/15 * * * *", "jitter"),
        ("0 0 15W * *", "day-of-month: 15W"),
        ("? * * * *", "minute: ?"),
        ("0 0 * * tues", 'Did you mean "tue"?'),
        ("0 0 0 * * * 2027", "no year field"),
        ("0 0 31 2 ?", "never fire"),
        ("@dayly", 'Did you mean "@daily"?'),
        ("daily", 'Did you mean "@daily"?'),
        ("@every 5m", "use every"),
        ("CRON_TZ=UTC 0 4 * * *", "Give the zone as tz"),
        ("1," * 600 + "1 * * * *", "limit is 1,000"),
        (5, "Use text"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_refusal_names_the_fault_and_the_way_out(value, message):
    with pytest.raises(ScheduleError) as refusal:
        check_cron(value)
    assert message in str(refusal.value)


def test_random_text_is_refused_cleanly_or_has_a_slot():
    rng, accepted = random.Random(11), 0
    pieces = [*"***,,--//#?Ll0123579", "31", "mon", "FEB", "\N{SUPERSCRIPT TWO}", "\x1b"]
    for _ in range(5000):
        fields = ["*"] * rng.choice([5, 6])
        for place in rng.sample(range(5), 2):
            fields[place] = "".join(rng.choices(pieces, k=rng.randint(1, 3)))
        try:
            expression = check_cron(" ".join(fields))
        except ScheduleError as error:
            assert str(error).isprintable()
        else:
            accepted += 1
            assert Cron(expression, "Europe/Berlin").after(10**12) > 10**12
    assert accepted > 50
