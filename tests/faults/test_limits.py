import pytest

from jobtick import ScheduleError


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


def doubling(times):
    """Small in memory, and 2**times items as JSON."""
    value = []
    for _ in range(times):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    ("id", "fields", "field"),
    [
        ("x" * 201, {"every": "1h"}, "id"),
        ("a", {"cron": "1," * 1_000_000 + "1 * * * *"}, "cron"),
        ("a", {"calendar": "*-*-* " + "1," * 1_000_000 + "1:00"}, "calendar"),
        ("a", {"every": "1s" * 1_000_000}, "every"),
        ("a", {"every": "1h", "args": ["x" * 256 * 1024]}, "args"),
        ("a", {"every": "1h", "args": nested(100_000)}, "args"),
        ("a", {"every": "1h", "args": doubling(30)}, "args"),
    ],
    ids=["id", "cron", "calendar", "duration", "payload", "nesting", "doubling"],
)
def test_what_is_over_a_limit_is_refused_briefly_and_nothing_is_stored(jobs, redis, id, fields, field):
    with pytest.raises(ScheduleError, match=field) as caught:
        jobs.upsert_schedule(id, **fields)
    assert len(str(caught.value)) < 400
    assert redis.dbsize() == 0


def test_what_is_just_under_the_limits_runs(jobs, ticker, worker, ledger):
    ticker()
    worker()
    args = ["x" * 255 * 1024, nested(29)]
    jobs.upsert_schedule("é" * 200, every="1h", task="record", args=args)
    [entry] = ledger.wait()
    assert (entry["schedule"], entry["args"]) == ("é" * 200, args)
