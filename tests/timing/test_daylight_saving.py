import random
from datetime import UTC, datetime, timedelta

import pytest

from jobtick.timing.timeline import Timeline
from jobtick.timing.zones import zone

MINUTE = timedelta(minutes=1)


def slots(timeline, start, end):
    """From `start` inclusive to `end` exclusive."""
    found, ms = [], int(start.timestamp()) * 1000 - 1
    while (ms := timeline.after(ms)) is not None and ms < end.timestamp() * 1000:
        found.append(datetime.fromtimestamp(ms / 1000, UTC))
    return found


def local_slots(cron, tz, first, days=1):
    start = datetime.fromisoformat(first).replace(tzinfo=zone(tz))
    found = slots(Timeline(cron=cron, tz=tz), start, start + timedelta(days))
    return [slot.astimezone(zone(tz)).isoformat(timespec="minutes")[11:] for slot in found]


def test_a_skipped_time_runs_once_at_the_jump():
    assert local_slots("30 3 * * *", "Europe/Helsinki", "2027-03-28") == ["04:00+03:00"]


def test_a_repeated_time_runs_once_the_first_time():
    assert local_slots("30 3 * * *", "Europe/Helsinki", "2027-10-31") == ["03:30+03:00"]


def test_a_daily_job_has_365_runs_where_midnight_is_skipped():
    found = local_slots("0 0 * * *", "America/Santiago", "2027-01-01", days=365)
    assert len(found) == 365
    assert found.count("01:00-03:00") == 1


def test_an_hourly_job_follows_elapsed_time_and_a_fixed_one_does_not():
    assert len(local_slots("0 * * * *", "America/Los_Angeles", "2027-11-07")) == 25
    assert local_slots("30 1 * * *", "America/Los_Angeles", "2027-11-07") == ["01:30-07:00"]


def test_an_elapsed_time_job_months_away_lands_on_the_new_offset():
    assert local_slots("*/30 9 1 7 *", "Europe/Berlin", "2027-01-01", 300) == ["09:00+02:00", "09:30+02:00"]


def clock_readings(tz, year, month, day):
    """Each minute of five days, with what the zone's clock shows."""
    start = datetime(year, month, day, tzinfo=UTC) - timedelta(days=2)
    instants = [start + MINUTE * count for count in range(5 * 1440)]
    return [(instant, instant.astimezone(zone(tz)).replace(tzinfo=None)) for instant in instants]


def watch_the_clock(readings, minutes, hours, weekdays, elapsed):
    """Debian's rule, by looking at the clock once a minute."""

    def matches(wall):
        return wall.minute in minutes and wall.hour in hours and wall.isoweekday() % 7 in weekdays

    due, latest = [], readings[0][1] - MINUTE
    for instant, wall in readings:
        passed = False
        while latest < wall:
            latest += MINUTE
            passed = passed or matches(latest)
        if matches(wall) if elapsed else passed:
            due.append(instant)
    return due


def random_field(rng, size, likely):
    step, first = rng.randint(2, size // 2), rng.choice(likely)
    last = rng.randint(first, size - 1)
    some = set(rng.sample(likely, 2))
    return rng.choice(
        [
            ("*", set(range(size))),
            (f"*/{step}", set(range(0, size, step))),
            (str(first), {first}),
            (f"{first}-{last}", set(range(first, last + 1))),
            (f"{first}-{last}/{step}", set(range(first, last + 1, step))),
            (",".join(map(str, some)), some),
        ]
    )


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    "change",
    [
        ("America/New_York", 2027, 3, 14),
        ("America/New_York", 2027, 11, 7),
        ("Europe/Dublin", 2027, 10, 31),
        ("America/Santiago", 2027, 4, 4),
        ("America/Santiago", 2027, 9, 5),
        ("Australia/Lord_Howe", 2027, 4, 3),
        ("Australia/Lord_Howe", 2027, 10, 2),
        ("Antarctica/Troll", 2027, 3, 28),
        ("Antarctica/Troll", 2027, 10, 31),
        ("Pacific/Chatham", 2027, 9, 25),
        ("Pacific/Apia", 2011, 12, 30),
    ],
    ids=str,
)
def test_slots_agree_with_watching_the_clock_minute_by_minute(change):
    rng, tz, readings = random.Random(str(change)), change[0], clock_readings(*change)
    assert len({instant.replace(tzinfo=None) - wall for instant, wall in readings}) == 2
    for _ in range(15):
        minute, minutes = random_field(rng, 60, [0, 15, 29, 30, 45, 59])
        hour, hours = random_field(rng, 24, [0, 1, 2, 3, 23])
        weekday, weekdays = random_field(rng, 7, [0, 5, 6]) if rng.random() < 0.3 else ("*", set(range(7)))
        expected = watch_the_clock(readings, minutes, hours, weekdays, "*" in (minute[0], hour[0]))
        timelines = [Timeline(cron=f"{minute} {hour} * * {weekday}", tz=tz)]
        if weekday == "*" and "*/" not in minute + hour:
            timelines.append(Timeline(calendar=(f"{hour}:{minute}".replace("-", ".."),), tz=tz))

        for timeline in timelines:
            assert slots(timeline, readings[0][0], readings[-1][0] + MINUTE) == expected, timeline
            for start, _ in rng.sample(readings[1440:4320], 40):
                if following := next((slot for slot in expected if slot > start), None):
                    found = timeline.after(int(start.timestamp()) * 1000 + rng.randrange(60_000))
                    assert found == following.timestamp() * 1000, (timeline, start)
