import random
from datetime import timedelta

import pytest

from jobtick.errors import ScheduleError
from jobtick.timing.durations import format_duration, parse_duration, to_millis


@pytest.mark.parametrize(
    ("value", "millis", "canonical"),
    [
        ("500ms", 500, "500ms"),
        ("90s", 90_000, "1m30s"),
        (" 1H 30M ", 5_400_000, "1h30m"),
        ("5 min", 300_000, "5m"),
        ("1.1s", 1100, "1s100ms"),
        ("5M30S", 330_000, "5m30s"),
        ("5MIN", 300_000, "5m"),
        ("500MS", 500, "500ms"),
        ("0.333333333333s", 333, "333ms"),
        (timedelta(seconds=2, microseconds=1600), 2002, "2s2ms"),
        ("2w", 1_209_600_000, "14d"),
        ("0s", 0, "0s"),
        (timedelta(days=2), 172_800_000, "2d"),
    ],
)
def test_a_duration_has_many_spellings_and_one_canonical_form(value, millis, canonical):
    duration = parse_duration(value, "every")
    assert (to_millis(duration), format_duration(duration)) == (millis, canonical)


def test_the_canonical_form_reads_back():
    rng = random.Random(3)
    for _ in range(500):
        duration = timedelta(milliseconds=rng.randrange(10 ** rng.randint(1, 12)))
        assert parse_duration(format_duration(duration), "every") == duration


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        (30, '"30s"'),
        ("30", '"30s"'),
        ("1h30", "Write it like"),
        ("", "Write it like"),
        (True, "Write it like"),
        ("-5m", "negative"),
        (timedelta(seconds=-1), "negative"),
        ("1M", "minutes or months"),
        ("3 M", "minutes or months"),
        ("1M15d", "minutes or months"),
        ("40000d", "100 years"),
        ("9" * 90 + "d", "100 years"),
        ("1 month", "vary in length"),
        ("5 minuts", "Did you mean"),
    ],
)
def test_a_bad_duration_is_refused_with_the_fix(value, advice):
    with pytest.raises(ScheduleError, match="Invalid duration for every") as refusal:
        parse_duration(value, "every")
    assert advice in str(refusal.value)
