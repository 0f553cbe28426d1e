import pytest

from jobtick import NotFoundError, ScheduleError, StateError, StoreError
from support.rig import after

# What a prefix keeps for good, none of it about any one schedule.
FIXTURES = {
    b"jobs:meta",
    b"jobs:audit",
    b"jobs:stats",
    b"jobs:alerts",
    b"jobs:processes",
    b"jobs:alive",
    b"jobs:marks",
    b"jobs:changes",
    b"rq:queues",
}


def lasting_keys(redis):
    return {key for key in redis.scan_iter() if redis.ttl(key) == -1} - FIXTURES


def test_history_is_bounded_and_skips_push_out_no_failure(rig, jobs, redis):
    jobs.upsert_schedule("a", every="1s", attempts=1, keep_succeeded=2, keep_failed=3)
    for result in ["failed"] * 5 + ["succeeded"] * 40:
        rig.tick("1s")
        hand = rig.take()
        rig.tick("1s")
        hand.finish(result, output="text")
    states = rig.states("a")
    assert [states.count(state) for state in ("failed", "succeeded", "skipped")] == [3, 2, 20]
    assert (redis.hlen("jobs:runs"), redis.hlen("jobs:logs")) == (
        len(states) - 2,
        3 + 1,
    )  # successes are packed
    assert jobs.get_schedule("a").totals == {"failed": 5, "succeeded": 40, "skipped": 45, "missed": 1}


@pytest.mark.long
def test_a_removed_schedule_leaves_no_key_for_good(rig, jobs, redis):
    for version, result in enumerate(["succeeded", "failed"] * 300):
        jobs.upsert_schedule(
            "a", every="1s", args=[version], attempts=1, keep_succeeded=999, keep_failed=999, lock="x"
        )
        rig.tick("1s")
        rig.take().finish(result, output="text")
    rig.tick("1s")
    hand = rig.take()
    jobs.trigger("a", force=True)
    assert rig.take() is None
    assert jobs.remove_schedule("a")
    hand.finish("failed", output="text")
    rig.tick("1s")
    assert {"cancelled", "failed"} <= set(rig.states("a")[-2:])
    rig.tick("1d")
    assert lasting_keys(redis) == set()


def test_a_forgotten_schedule_leaves_no_key_at_all(rig, jobs, redis):
    jobs.upsert_schedule("a", at=after("1s"), forget_after="0s")
    rig.tick("1s")
    rig.work()
    rig.tick("1s")
    rig.tick("1d")
    assert set(redis.keys()) <= FIXTURES


def test_enqueued_runs_have_a_history_under_the_tasks_name(rig, jobs, redis):
    made = [jobs.enqueue("send", kwargs={"user": user}) for user in range(30)]
    assert [run.id for run in rig.work()] == [run.id for run in made]
    assert len({run.id for run in made}) == 30
    assert [(run.schedule_id, run.origin) for run in jobs.runs("send")] == [("send", "enqueue")] * 30
    assert list(jobs.get_schedules()) == []
    assert jobs.remove_schedule("send")
    rig.tick("1d")
    assert lasting_keys(redis) == set()


def test_an_enqueued_run_does_not_block_the_schedule_of_the_same_name(rig, jobs):
    jobs.enqueue("a")
    jobs.upsert_schedule("a", every="1h")
    rig.tick()
    assert len(rig.work()) == 2


def test_enqueue_refuses_what_only_a_schedule_has(jobs):
    with pytest.raises(ScheduleError, match='takes no "cron"'):
        jobs.enqueue("a", cron="* * * * *")


def test_retry_gives_a_failed_run_fresh_attempts_under_its_own_id(rig, jobs):
    jobs.upsert_schedule("a", every="1h", attempts=2, backoff="0s")
    rig.tick()
    [first, _] = rig.work("failed")
    assert jobs.get_schedule("a").failing
    assert jobs.retry("a").id == first.id
    assert [run.attempt for run in rig.work("failed")] == [3, 4]
    jobs.retry(first.id)
    rig.work()
    assert rig.states("a") == ["succeeded"]
    assert not jobs.get_schedule("a").failing
    with pytest.raises(StateError, match="it is succeeded"):
        jobs.retry(first.id)
    with pytest.raises(StateError, match="no failed run"):
        jobs.retry("a")


def test_a_retried_run_waits_for_the_active_one(rig, jobs):
    jobs.upsert_schedule("a", every="1s", attempts=1)
    rig.tick()
    rig.work("failed")
    rig.tick("1s")
    hand = rig.take()
    jobs.retry("a")
    assert rig.take() is None
    hand.finish()
    assert len(rig.work()) == 1


def test_retry_ends_a_backoff_early(rig, jobs):
    run = jobs.enqueue("a", backoff="1h")
    rig.work("failed")
    jobs.retry(run.id)
    assert len(rig.work()) == 1
    rig.tick("2h")
    assert rig.take() is None


def test_logs_are_kept_for_each_attempt(rig, jobs):
    run = jobs.enqueue("a", backoff="0s")
    rig.take().finish("failed", output="first")
    rig.take().finish(output="second")
    assert [jobs.logs(run.id, 1), jobs.logs(run.id, 2), jobs.logs(run.id)] == ["first", "second", "second"]
    with pytest.raises(NotFoundError, match="no attempt 3"):
        jobs.logs(run.id, 3)


@pytest.mark.parametrize(
    ("key", "damage"),
    [
        ("jobs:definitions", b"\xff\x00garbage"),
        ("jobs:definitions", '{"cron":"61 * * * *"}\n{}'),
        ("jobs:definitions", '{"every":"1s"}\n{"args":['),
        ("jobs:definitions", "[]\n[]"),
        ("jobs:definitions", None),
        ("jobs:states", "{"),
        ("jobs:states", '{"rev":1,"created":1,"next":"soon"}'),
        ("jobs:states", '{"rev":1,"created":1,"next":1,"policy":7}'),
        ("jobs:states", None),
    ],
)
def test_a_damaged_schedule_stops_no_other_and_an_upsert_mends_it(rig, jobs, redis, key, damage):
    for id in "abc":
        jobs.upsert_schedule(id, every="1s")
    redis.hset(key, "b", damage) if damage else redis.hdel(key, "b")
    rig.tick()
    assert [run.schedule_id for run in rig.work()] == ["a", "c"]
    assert [each.schedule for each in jobs.check() if each.kind == "broken"] == ["b"]
    with pytest.raises(StoreError, match="cannot be read"):
        jobs.get_schedule("b")
    with pytest.warns(RuntimeWarning, match='"b" cannot be read'):
        assert [each.id for each in jobs.get_schedules()] == ["a", "c"]

    jobs.upsert_schedule("b", every="1s")
    rig.tick("1s")
    assert sorted(run.schedule_id for run in rig.work()) == ["a", "b", "c"]
    assert [each for each in jobs.check() if each.kind == "broken"] == []


def test_a_schedule_that_an_upsert_brings_to_its_end_is_forgotten(rig, jobs):
    jobs.upsert_schedule("a", every="1h")
    rig.tick()
    rig.work()
    rig.sleep("1h")
    jobs.upsert_schedule("a", every="1h", end=rig.now.replace(hour=0), forget_after="1m")
    rig.tick()
    assert jobs.get_schedule("a") is None
