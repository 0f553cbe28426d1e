"""What is stored in bulk is what would be stored one at a time, and is refused for the same reasons."""

import asyncio
import dataclasses
import json
from enum import IntEnum, StrEnum

import pytest

from jobtick import AsyncScheduler, Run, Schedule, ScheduleError, Scheduler, UnavailableError, call
from jobtick.model.enqueue_request import make_request, make_requests
from jobtick.store import definitions
from jobtick.store.runs.tasks import BATCH

Colour = StrEnum("Colour", ["red"])
Size = IntEnum("Size", ["small"])
AWKWARD = {"z": [1e16, 1e-5, -0.0, 2**70], "é": '\x7f\n"\U0001f600', "a": {"b": Colour.red, "a": Size.small}}


def send(user=None, *more, **named):
    pass


def test_a_definition_is_spelled_as_the_standard_library_spells_it():
    schedule = Schedule("a", every="90s", task="send", kwargs=AWKWARD, timeout="1m")
    rest = {"kwargs": AWKWARD, "task": "send", "timeout": "1m", "types": schedule.types}
    spelled = json.dumps(rest, separators=(",", ":"))
    assert definitions.encode(schedule)[0] == '{"every":"1m30s"}\n' + spelled


def test_a_schedule_keeps_its_own_copy_of_plain_arguments():
    args, kwargs = [1], {"user": 7}
    schedule = Schedule("a", every="1h", args=args, kwargs=kwargs)
    args.clear()
    kwargs.clear()
    assert (schedule.args, schedule.kwargs) == ([1], {"user": 7})


def test_schedules_that_share_a_timing_keep_their_own_first_slots(rig):
    options = [{"immediately": True}, {}, {"immediately": True}, {"paused": True}, {}]
    results = rig.jobs.upsert_schedules(
        Schedule(f"s{n}", cron="0 0 29 2 *", **each) for n, each in enumerate(options)
    )
    at_once, usual, at_once_too, paused, usual_too = (result.next for result in results)
    assert at_once == at_once_too < usual == usual_too
    assert paused is None


def test_calls_that_are_alike_make_the_orders_that_each_would_alone():
    calls = [call(send), call(send, 1), call(send, user=2), call(send, 3, more=4), call(send), call(send, 5)]
    options = [{}, {"key": "a"}, {"key": "b"}, {"attempts": 2}, {"attempts": 3}, {"delay": "2s"}, {}]
    calls = [each.options(**more) for more in options for each in calls]
    shared = {"queue": "mail", "keep_failed": 20}
    assert make_requests(calls, shared) == [make_request(each, shared) for each in calls]


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        (call(send, 1).options(attempts=1), call(send, 2).options(attempts=True)),
        (call(send, 1).options(key="a"), call(send, 2).options(key="")),
    ],
    ids=["option", "key"],
)
def test_a_bad_call_is_refused_after_a_good_one_that_is_like_it(jobs, good, bad):
    with pytest.raises(ScheduleError) as alone:
        jobs.enqueue(bad)
    with pytest.raises(ScheduleError) as together:
        jobs.enqueue_many([good, bad])
    assert str(together.value) == f"Call 2: {alone.value}\nNone was enqueued."
    assert jobs.runs(send) == []


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"delay": "1h"},
        {"at": "2020-01-01"},
        {"lock": "db"},
        {"lock": "db", "lock_size": 2},
        {"rate": "1/h"},
    ],
    ids=str,
)
def test_an_enqueued_run_is_answered_as_it_is_stored(jobs, fields):
    runs = jobs.enqueue_many([call(send, user) for user in range(3)], **fields)
    assert runs == [jobs.get_run(run.id) for run in runs]


@pytest.mark.parametrize("blocking", [True, False])
def test_each_call_of_several_batches_is_answered_with_its_run(jobs, url, blocking):
    users = list(range(3 * BATCH + 1))
    calls = [call(send, user).options(key=str(user)) for user in users]
    calls[BATCH + 5], users[BATCH + 5] = call(send, -1).options(key="7"), 7

    async def enqueue():
        async with AsyncScheduler(url) as client:
            return await client.enqueue_many(calls)

    runs = jobs.enqueue_many(calls) if blocking else asyncio.run(enqueue())
    assert [(run.key, run.args) for run in runs] == [(str(user), [user]) for user in users]
    assert runs[-1] == jobs.get_run(runs[-1].id)
    assert list(vars(runs[-1])) == [field.name for field in dataclasses.fields(Run)]


def leave_room(redis, size):
    redis.config_set("maxmemory", redis.info("memory")["used_memory"] + size)


@pytest.mark.parametrize("blocking", [True, False])
def test_when_redis_fills_up_the_error_has_the_runs_that_were_stored(jobs, url, redis, blocking):
    calls = [call(send, user, "x" * 2000) for user in range(3000)]
    leave_room(redis, 2_000_000)
    with pytest.raises(UnavailableError) as raised:
        jobs.enqueue_many(calls) if blocking else asyncio.run(AsyncScheduler(url).enqueue_many(calls))
    redis.config_set("maxmemory", 0)
    stored = raised.value.stored
    assert f"The first {len(stored):,} of 3,000 runs were stored" in str(raised.value)
    assert [run.args[0] for run in stored] == list(range(len(stored)))
    assert {run.id for run in stored} == {run.id for run in jobs.runs(send)}
    jobs.enqueue_many(calls[len(stored) :])
    assert sorted(run.args[0] for run in jobs.runs(send)) == list(range(3000))


def test_when_redis_fills_up_the_error_has_the_schedules_that_were_stored(jobs, redis):
    schedules = [Schedule(f"s{number:04}", every="1h", args=["x" * 1000]) for number in range(3000)]
    with pytest.raises(UnavailableError, match="of 3,000 schedules were stored") as raised:
        jobs.upsert_schedules(schedules, on_progress=lambda count: leave_room(redis, -500_000))
    redis.config_set("maxmemory", 0)
    assert [each.schedule.id for each in raised.value.stored] == [each.id for each in jobs.get_schedules()]


def test_a_backfill_that_loses_redis_says_which_runs_it_made(jobs, proxy):
    jobs.upsert_schedule("a", cron="@daily")
    replies = []

    def refuse_after_the_first_batch(data):
        replies.append(b'"runs"' in data)
        return b"-LOADING Redis is loading the dataset in memory\r\n" if sum(replies) > 1 else data

    proxy.edit_reply = refuse_after_the_first_batch
    with pytest.raises(UnavailableError, match="The first 100 of 150 runs") as raised:
        Scheduler(proxy.url).backfill("a", "2024-01-01", "2024-05-29", force=True)
    assert {run.id for run in raised.value.stored} < {run.id for run in jobs.runs("a")}
