"""A burst on one queue delays no other, and a queue with nothing in it costs nothing."""

import pytest
from rq import Queue, Worker
from rq.serializers import JSONSerializer

from jobtick import Schedule
from jobtick.services.ticker import plan_batch
from jobtick.store.monitoring import snapshot
from jobtick.store.schedules import slots
from support import invariants
from support.rig import after
from support.waiting import wait_for, wait_for_state


def commands_for(redis, action):
    before = redis.info("stats")["total_commands_processed"]
    action()
    return redis.info("stats")["total_commands_processed"] - before


@pytest.mark.sampled(2)
@pytest.mark.parametrize("first", ["burst", "other"])
@pytest.mark.parametrize(("busy", "quiet"), [(None, "own"), ("bulk", None), ("bulk", "own")])
def test_a_burst_delays_no_slot_on_another_queue(jobs, rig, redis, first, busy, quiet):
    parts = {
        "burst": [Schedule(f"digest:{n}", at=after("1s"), queue=busy) for n in range(2600)],
        "other": [Schedule("pulse", every="1s", start=after("1s"), queue=quiet, overlap="allow")],
    }
    for name in sorted(parts, key=lambda name: name != first):
        jobs.upsert_schedules(parts[name])
    for count in range(1, 5):
        rig.sleep("1s")
        assert len(rig.ticker.tick().schedules) == 500
        assert rig.history("pulse") == [("queued", 1)] * count
    rig.tick()
    assert rig.depth(busy or "jobs") == 2600


@pytest.mark.long
@pytest.mark.parametrize(("count", "stored", "enqueued"), [(1000, 250, 100), (50_000, 125, 50)])
def test_among_many_schedules_each_script_does_half_as_much(jobs, rig, count, stored, enqueued):
    progress = []
    jobs.upsert_schedules((Schedule(f"s{n}", every="1h") for n in range(count)), on_progress=progress.append)
    assert progress == list(range(stored, count + 1, stored))
    plans, _ = plan_batch(rig.link.run(slots.read_due("ticker", 500)))
    assert len(rig.link.run(slots.apply_plans(plans))) == enqueued


def test_a_schedule_that_is_out_of_place_in_its_queues_due_set_does_not_run_early(jobs, rig, redis):
    jobs.upsert_schedules(Schedule(f"digest:{n}", every="1h") for n in range(20))
    jobs.upsert_schedule("later", at=after("1h"), queue="own")
    redis.zadd("jobs:due:own", {"later": 0, "gone": 0})
    redis.zadd("jobs:due_queues", {"own": 0})
    assert {due.id[:6] for due in rig.link.run(slots.read_due("ticker", 20)).schedules} == {"digest"}
    rig.tick("1h")
    assert rig.states("later") == ["queued"]


def test_queues_due_sets_follow_their_schedules_and_leave_nothing_behind(jobs, rig, redis):
    def members():
        return {key.decode()[9:]: redis.zrange(key, 0, -1) for key in redis.keys("jobs:due:*")}

    jobs.upsert_schedule("a", every="1h", queue="one")
    jobs.upsert_schedule("a", every="1h", queue="two")
    assert members() == {"two": [b"a"]}
    jobs.pause("a")
    assert members() == {}
    jobs.resume("a")
    assert redis.zscore("jobs:due_queues", "two") == after("1h").timestamp() * 1000
    jobs.remove_schedule("a")
    rig.tick()
    assert not members()
    assert not redis.exists("jobs:due_queues", "jobs:busy_queues", "jobs:queues")


def test_idle_queues_add_no_command_to_a_sweep_or_a_check(jobs, rig, redis):
    def costs(count):
        jobs.upsert_schedules(Schedule(f"s{n}", at=after("1d"), queue=f"q{n}") for n in range(count))
        rig.tick("1s", times=6)
        return commands_for(redis, lambda: rig.tick("1s")), commands_for(redis, jobs.check)

    jobs.check()
    assert costs(101) == costs(2000)


def test_among_many_queues_a_survey_still_sees_runs_and_stock_workers(jobs, rig, redis):
    jobs.upsert_schedules(Schedule(f"s{n}", at=after("1d"), queue=f"q{n}") for n in range(150))
    queues = [Queue(name, connection=redis, serializer=JSONSerializer) for name in ("q1", "q2")]
    Worker(queues, connection=redis, serializer=JSONSerializer).register_birth()
    jobs.enqueue("t", queue="q2")
    rig.tick("1s", times=3)
    found = {
        each.name: (each.depth, each.oldest_wait, each.workers)
        for each in rig.link.run(snapshot.take_snapshot()).queues
    }
    assert len(found) == 150
    assert [found[name] for name in ("q0", "q1", "q2")] == [(0, None, 0), (0, None, 1), (1, 3000, 1)]


def test_tickets_that_vanish_from_many_queues_are_all_replaced(jobs, rig, redis):
    for n in range(120):
        jobs.enqueue("t", queue=f"q{n}")
    redis.delete(*redis.keys("rq:queue:*"))
    rig.tick("1s", times=6)
    assert len(redis.keys("rq:queue:*")) == 120
    assert invariants.faults(redis) == []


def test_a_batch_takes_a_few_commands_for_each_run(jobs, rig, redis):
    jobs.upsert_schedules(Schedule(f"s{n}", every="1h", task="t") for n in range(100))
    assert commands_for(redis, rig.ticker.tick) < 300
    assert commands_for(redis, lambda: rig.take_many(100)) < 50


@pytest.mark.single_server("it counts one server's connections")
def test_an_idle_worker_on_many_queues_opens_no_connections_and_serves_them_all(jobs, worker, redis):
    def looks():
        return redis.info("commandstats")["cmdstat_evalsha"]["calls"]

    def after_some_looks():
        wanted = looks() + 10
        wait_for(lambda: looks() >= wanted)
        return redis.info()["total_connections_received"]

    worker(*(f"q{number}" for number in range(150)))
    wait_for(lambda: redis.info()["blocked_clients"] >= 90)
    assert after_some_looks() == after_some_looks()
    for queue in ("q0", "q149"):
        wait_for_state(jobs, jobs.enqueue("record", queue=queue), "succeeded")
