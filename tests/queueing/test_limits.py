"""Rates and locks of several permits."""

import random
from datetime import timedelta

import pytest

from support import invariants
from support.rig import after


def test_a_rate_holds_in_every_span_and_each_run_starts_as_soon_as_it_may(jobs, rig):
    runs = jobs.enqueue_many(["call"] * 7, rate="3/10s")
    rig.take().finish()
    rig.sleep("4s")
    started = {4: len(rig.work())}
    for second in range(5, 25):
        rig.tick("1s")
        started[second] = len(rig.work())
    assert {second: count for second, count in started.items() if count} == {4: 2, 10: 1, 14: 2, 20: 1}
    assert sorted(runs, key=lambda run: jobs.get_run(run.id).attempts[0].started_at) == runs


def test_a_backlog_that_meets_its_first_worker_does_not_start_at_once(jobs, rig):
    jobs.enqueue_many(["call"] * 10, rate="2/s")
    rig.tick("1s", times=10)
    assert len(rig.work()) == 2


def test_a_rate_key_is_shared_by_tasks_and_schedules_and_delays_no_other(jobs, rig):
    jobs.upsert_schedule("a", every="1h", command="true", rate="1/m", rate_key="api")
    rig.tick()
    waiting = jobs.enqueue("call", rate="1/m", rate_key="api")
    jobs.enqueue("call", rate="1/m")
    assert [run.schedule_id for run in rig.work()] == ["a", "call"]
    assert jobs.get_run(waiting.id).reason == "waiting for its rate to allow it"


def test_runs_under_one_key_each_apply_their_own_rate_and_size(jobs, rig):
    jobs.enqueue_many(["call"] * 2, rate="5/m")
    assert len(rig.work()) == 2
    jobs.enqueue("call", rate="2/m")
    jobs.enqueue_many(["other"] * 2, lock="db", lock_size=3)
    jobs.enqueue("other", lock="db", lock_size=2)
    assert len(rig.take_many(5)) == 2


def test_a_wait_for_a_rate_counts_towards_a_deadline_and_is_not_late(jobs, rig):
    for id, deadline in (("a", None), ("b", None), ("c", "30m")):
        jobs.upsert_schedule(id, every="1d", task="call", rate="1/h", deadline=deadline)
        rig.tick()
    rig.work()
    rig.tick("1h")
    assert [run.schedule_id for run in rig.work()] == ["b"]
    assert rig.states("c") == ["missed"]
    assert "late" not in {problem.kind for problem in jobs.check()}


def test_a_run_that_waits_for_its_rate_holds_no_lock(jobs, rig):
    jobs.enqueue_many(["call"] * 3, rate="1/h", lock="db")
    free = jobs.enqueue("other", lock="db")
    assert len(rig.work()) == 2
    assert jobs.get_run(free.id).state == "succeeded"


def test_retry_after_costs_no_attempt_and_holds_the_others_back(jobs, rig):
    first, *_ = jobs.enqueue_many(["call"] * 4, rate="10/s", attempts=1)
    assert rig.take().finish("later", wait=30_000).retry_in == timedelta(seconds=30)
    assert rig.take() is None
    rig.tick("29s")
    assert rig.take() is None
    rig.tick("1s")
    assert len(rig.work()) == 4
    assert jobs.get_run(first.id).state == "succeeded"


@pytest.mark.parametrize(("span", "stretched"), [(1000, 1031), (60_000, 60_050)])
def test_a_rate_that_was_refused_keeps_a_margin_until_it_is_idle(jobs, rig, span, stretched):
    def starts_again_after(wait):
        jobs.enqueue("call", rate=f"1/{span}ms")
        rig.tick(f"{wait - 1}ms")
        early = rig.work()
        rig.tick("1ms")
        return not early and len(rig.work()) == 1

    jobs.enqueue("call", rate=f"1/{span}ms")
    rig.take().finish("later", wait=2 * span)
    rig.tick(f"{2 * span}ms")
    assert len(rig.work()) == 1
    assert starts_again_after(stretched)
    assert starts_again_after(stretched)

    rig.tick(f"{2 * stretched}ms")
    jobs.enqueue("call", rate=f"1/{span}ms")
    assert len(rig.work()) == 1
    assert starts_again_after(span)


def test_retry_after_is_free_a_hundred_times(jobs, rig):
    run = jobs.enqueue("call", attempts=1)
    endings = [rig.take().finish("later", wait=0).ended for _ in range(101)]
    assert endings == ["queued"] * 100 + ["failed"]
    assert "over 100 times" in jobs.get_run(run.id).attempts[-1].error


def test_a_tenants_backlog_takes_four_workers_and_no_place_in_the_queue(jobs, rig, redis):
    runs = jobs.enqueue_many(["export"] * 5000, lock="tenant:1", lock_size=4)
    jobs.enqueue("export", lock="tenant:2", lock_size=4)
    hands = rig.take_many(50)
    assert [hand.schedule.lock for hand in hands] == ["tenant:1"] * 4 + ["tenant:2"]
    assert (rig.depth(), redis.llen("rq:queue:jobs")) == (0, 0)
    hands[1].finish()
    assert [hand.run.id for hand in rig.take_many(50)] == [runs[4].id]


def test_a_dead_workers_permits_pass_on(jobs, rig):
    jobs.enqueue_many(["export"] * 4, lock="db", lock_size=2, attempts=1)
    assert len(rig.take_many(4)) == 2
    rig.tick("1s", times=77)
    assert len(rig.take_many(4)) == 2


def test_a_skip_is_neither_a_failure_nor_a_success(jobs, rig, failures):
    jobs.upsert_schedule("a", every="1h", attempts=1, limit=3)
    for result in ("succeeded", "failed", "skipped"):
        rig.tick()
        rig.take().finish(result, reason="nothing new" if result == "skipped" else None)
        rig.sleep("1h")
    schedule, run = jobs.get_schedule("a"), jobs.runs("a")[0]
    assert (run.state, run.reason) == ("skipped", "nothing new")
    assert (schedule.last_success, schedule.next, list(failures())) == (after("0s"), None, ["a"])


def test_a_skip_resets_the_default_overdue_but_not_alert_after_and_starts_forget_after(jobs, rig):
    jobs.upsert_schedule("plain", every="1h")
    jobs.upsert_schedule("strict", every="1h", alert_after="3h")
    jobs.upsert_schedule("once", at=rig.now, forget_after="1h")
    for _ in range(5):
        rig.tick()
        rig.work("skipped")
        rig.sleep("1h")
    assert [problem.schedule for problem in jobs.check() if problem.kind == "overdue"] == ["strict"]
    assert jobs.get_schedule("once") is None


def test_idle_keys_cost_no_command_and_leave_nothing(jobs, rig, redis):
    def commands_of_a_sweep():
        redis.config_resetstat()
        rig.tick("1s")
        return sum(each["calls"] for each in redis.info("commandstats").values())

    def use(keys):
        for key in keys:
            jobs.enqueue("call", lock=key, lock_size=4, rate="5/m", rate_key=key, keep_succeeded=0)
        rig.work()
        rig.tick("1s", times=2)

    use(["one"])
    few = commands_of_a_sweep()
    use(f"tenant:{number}" for number in range(300))
    assert commands_of_a_sweep() <= few + 2
    rig.tick("1m")
    assert redis.keys("*tenant*") == []
    assert not redis.exists(
        "jobs:locks", "jobs:rates", "jobs:expiring", "jobs:lines", "jobs:timers", "jobs:waits"
    )


@pytest.mark.sampled(1)
@pytest.mark.parametrize("seed", range(6))
def test_runs_under_both_limits_keep_to_each_and_all_end(jobs, rig, redis, seed):
    dice, sizes, counts = random.Random(seed), {"a": 1, "b": 3}, {"x": 2, "y": 5}
    hands, starts, runs = [], {key: [] for key in counts}, []

    def take():
        for hand in rig.take_many(dice.randint(1, 4)):
            hands.append(hand)
            if lock := hand.schedule.lock:
                assert sum(each.schedule.lock == lock for each in hands) <= sizes[lock]
            if key := hand.schedule.rate_key:
                starts[key].append(rig.now)
                assert sum(rig.now - each < timedelta(seconds=2) for each in starts[key]) <= counts[key]

    for step in range(400):
        lock, key, roll = dice.choice([None, *sizes]), dice.choice([None, *counts]), dice.random()
        if roll < 0.25:
            limits = {
                "lock": lock,
                "lock_size": sizes.get(lock),
                "rate": key and f"{counts[key]}/2s",
                "rate_key": key,
            }
            runs.append(jobs.enqueue("t", backoff="100ms", **limits))
        elif roll < 0.5:
            take()
        elif roll < 0.8 and hands:
            result = dice.choice(["succeeded"] * 4 + ["failed", "later"])
            hands.pop(dice.randrange(len(hands))).finish(result, wait=300 if result == "later" else None)
        elif roll < 0.83 and runs:
            jobs.cancel(dice.choice(runs).id)
        else:
            for hand in hands:
                hand.renew()
            rig.tick("300ms")
        if step % 40 == 0:
            assert invariants.faults(redis) == []
    for _ in range(400):
        while hands:
            hands.pop().finish()
        rig.tick("500ms")
        take()
        if not redis.exists("jobs:task:active:t"):
            break
    assert [run.id for run in jobs.runs("t") if run.state.active] == []
    assert not redis.exists("jobs:locks", "jobs:waits", "jobs:lines")
