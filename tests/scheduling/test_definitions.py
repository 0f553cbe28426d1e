import pickle
import re
from datetime import UTC, datetime, timedelta

import pytest

from jobtick import Schedule, ScheduleError, next_runs
from jobtick.model.keywords import ScheduleKeywords
from jobtick.model.schedule import FIELDS

EVERYTHING = {
    "cron": "30 3 * * *",
    "tz": "Asia/Tashkent",
    "command": ["report", "--día", "a b"],
    "env": {"TOKEN": "s3cret"},
    "cwd": "/srv",
    "stdin": "line\n",
    "queue": "slow",
    "attempts": 2,
    "backoff": "1m30s",
    "backoff_max": "2h",
    "timeout": "500ms",
    "overlap": "queue",
    "lock": "db",
    "missed": "all",
    "deadline": "10m",
    "jitter": "1m",
    "start": "2027-01-01T00:00:00Z",
    "end": "2999-01-01T00:00:00Z",
    "limit": 3,
    "immediately": True,
    "forget_after": "1d",
    "alert_after": "2d",
    "ping_url": "https://monitor.example/abc",
    "keep_succeeded": 0,
    "keep_failed": 5,
    "paused": True,
    "description": "Two\nlines",
}


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def test_every_field_is_a_typed_keyword():
    assert set(ScheduleKeywords.__annotations__) == set(FIELDS)


def test_defaults():
    schedule = Schedule("report", every="5m")
    assert (schedule.task, schedule.tz, schedule.attempts) == ("report", "UTC", 5)
    assert (schedule.backoff, schedule.backoff_max) == (timedelta(seconds=10), timedelta(hours=1))
    assert (schedule.overlap, schedule.missed) == ("skip", "once")
    assert (schedule.keep_succeeded, schedule.keep_failed) == (10, 20)


def test_every_field_comes_back_from_redis_as_it_went_in(jobs):
    jobs.upsert_schedule("all", **EVERYTHING)
    stored = jobs.get_schedule("all")
    assert stored.to_dict() == EVERYTHING
    assert stored == Schedule("all", **EVERYTHING)
    assert jobs.upsert_schedules([stored])[0].status == "unchanged"


def test_two_spellings_of_one_definition_are_equal():
    plain = Schedule("a", every="90s", tz="asia/tashkent", kwargs={"x": 1, "y": [2]})
    spelled = Schedule(
        "a", every=timedelta(seconds=90), tz="Asia/Tashkent", kwargs={"y": [2], "x": 1}, attempts=5, task="a"
    )
    assert plain == spelled


def test_a_time_with_no_offset_is_read_in_the_schedules_zone():
    expected = datetime(2027, 1, 4, 4, 0, tzinfo=UTC)
    assert Schedule("a", at="2027-01-04T09:00", tz="Asia/Tashkent").at == expected


def test_a_schedule_is_immutable_and_keeps_its_own_copy_of_arguments():
    arguments = {"users": [1]}
    schedule = Schedule("a", every="1h", kwargs=arguments)
    arguments["users"].append(2)
    assert schedule.kwargs == {"users": [1]}
    with pytest.raises(AttributeError):
        schedule.attempts = 1
    assert pickle.dumps(schedule)  # so that it can cross to another process of the application


def test_repr_hides_secrets():
    assert not re.search("s3cret|abc", repr(Schedule("all", **EVERYTHING)))


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"every": None}, "No timing"),
        ({"cron": "* * * * *"}, 'cron "* * * * *" and every "1h"'),
        ({"every": 300}, "every: 300"),
        ({"every": "50ms"}, 'every: "50ms" (use 100ms or more)'),
        ({"tz": "Asia/Toshkent", "start": "2027-01-01"}, 'Did you mean "Asia/Tashkent"?'),
        ({"start": "2027-02-01", "end": "2027-01-01"}, 'end: "2027-01-01" (it is before start'),
        ({"start": "3000-01-01"}, "before the year 3000"),
        ({"atempts": 3}, 'Did you mean "attempts"?'),
        ({"attempts": 0}, "attempts: 0 (allowed: whole numbers 1-100)"),
        ({"attempts": True}, "attempts: True"),
        ({"overlap": "replce"}, 'Did you mean "replace"?'),
        ({"missed": "all", "overlap": "replace"}, "Change one of them"),
        ({"queue": "default"}, "pickles"),
        ({"queue": "a b"}, 'queue: "a b"'),
        ({"command": "ls", "task": "x"}, "Both command and task"),
        ({"command": " "}, "command"),
        ({"command": ["ls", 1]}, "command: 1"),
        ({"command": "a\0b"}, "NUL"),
        ({"env": {"A": "b"}}, "env is given with no command"),
        ({"command": "ls", "env": {"A": 1}}, 'the value of "A"'),
        ({"args": "abc"}, "give a list"),
        ({"args": ["\udcff"]}, "not valid Unicode"),
        ({"kwargs": {"when": object()}}, "cannot be stored"),
        ({"kwargs": {1: 2}}, "name is text"),
        ({"args": [1], "types": "uuid"}, "writes this field itself"),
        ({"args": nested(100_000)}, "nested more than 64 deep"),
        ({"args": ["x" * 300_000]}, "more than 256 KiB"),
        ({"args": ["é" * 100_000], "kwargs": {"more": "x" * 100_000}}, "more than 256 KiB"),
        ({"args": ["\x01" * 50_000]}, "more than 256 KiB"),
        ({"args": [-1.2345678901234567e-300] * 11_000}, "more than 256 KiB"),
        ({"args": [[[0] * 1000] * 1000] * 1000}, "more than 256 KiB"),
        ({"args": ["x" * 200_000], "kwargs": {"x": "x" * 200_000}}, "more than 256 KiB"),
        ({"immediately": "yes"}, "true or false"),
        ({"ping_url": "ftp://user:hunter2@host/"}, "not shown"),
    ],
)
def test_a_bad_definition_is_refused_by_name(fields, message):
    with pytest.raises(ScheduleError) as refusal:
        Schedule("a", **{"every": "1h", **fields})
    assert message in str(refusal.value)
    assert "hunter2" not in str(refusal.value)
    assert isinstance(refusal.value, ValueError)


@pytest.mark.parametrize("id", ["", " ", "x" * 201, "a\nb", "\ta", 7, None])
def test_a_bad_id_is_refused(id):
    with pytest.raises(ScheduleError, match="Invalid value for id"):
        Schedule(id, every="1h")


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 3 * * *", "2026-10-27T20:00:00Z", ["10-27 22:30", "10-28 22:30", "10-29 22:30"]),
        (
            "*/15 9-17 * * 1-5",
            "2026-10-30T12:50Z",
            ["11-02 04:00", "11-02 04:15", "11-02 04:30", "11-02 04:45"],
        ),
    ],
)
def test_next_runs_previews_slots(cron, after, expected):
    slots = next_runs(cron=cron, tz="Asia/Tashkent", after=datetime.fromisoformat(after), count=len(expected))
    assert [f"{slot.astimezone(UTC):%m-%d %H:%M}" for slot in slots] == expected
