import random
from datetime import datetime, timedelta

import pytest

from jobtick.model import planner
from jobtick.timing.timeline import Timeline
from support.rig import MONDAY, after


def slots_run(rig, step, times):
    rig.tick()
    done = rig.work()
    for _ in range(times):
        rig.tick(step)
        done += rig.work()
    return [run.scheduled_for for run in done]


def test_an_interval_starts_at_once_and_never_drifts(rig, jobs):
    jobs.upsert_schedule("a", every="10s")
    assert slots_run(rig, "7s", 5) == [MONDAY, after("10s"), after("20s"), after("30s")]


def test_start_and_end_are_inclusive(rig, jobs):
    jobs.upsert_schedule("a", cron="0 * * * *", start=after("2h"), end=after("4h"))
    assert slots_run(rig, "1h", 6) == [after("2h"), after("3h"), after("4h")]
    assert jobs.get_schedule("a").next is None


def test_a_past_start_sets_the_grid_but_makes_no_past_slot(rig, jobs):
    assert jobs.upsert_schedule("a", every="1h", start=MONDAY - timedelta(minutes=130)).next == after("50m")


def test_a_past_at_is_due_at_once_and_only_once(rig, jobs):
    for _ in range(2):
        jobs.upsert_schedule("a", at="2020-01-01T00:00Z", missed="skip")
        rig.tick("1s")
        rig.work()
    assert rig.states("a") == ["succeeded"]
    assert [each.kind for each in jobs.check() if each.severity == "problem"] == []


@pytest.mark.parametrize(
    ("timing", "expected"),
    [
        ({"cron": "30 * * * *"}, [MONDAY, after("30m")]),
        ({"cron": "0 * * * *"}, [MONDAY]),
        ({"every": "1h"}, [MONDAY]),
    ],
)
def test_immediately_adds_a_run_unless_a_slot_is_due_then(rig, jobs, timing, expected):
    jobs.upsert_schedule("a", immediately=True, **timing)
    assert slots_run(rig, "10m", 5) == expected
    jobs.upsert_schedule("a", immediately=True, args=[1], **timing)
    assert slots_run(rig, "1m", 1) == []


def test_limit_counts_runs_but_not_skips_misses_or_triggers(rig, jobs):
    jobs.upsert_schedule("a", every="1m", limit=3)
    rig.tick()
    rig.tick("1m")
    rig.work()
    jobs.trigger("a")
    rig.work()
    rig.sleep("10m")
    assert len(slots_run(rig, "1m", 5)) == 2
    assert jobs.upsert_schedule("a", every="1m", limit=3).next is None
    assert jobs.upsert_schedule("a", every="1m", limit=4).next == after("17m")
    assert len(slots_run(rig, "1m", 5)) == 1


def test_a_last_run_that_misses_its_deadline_does_not_use_up_the_limit(rig, jobs):
    jobs.upsert_schedule("a", every="1m", limit=1, deadline="10s")
    rig.tick()
    rig.tick("30s")
    assert slots_run(rig, "30s", 6) == [after("1m")]


def test_jitter_delays_a_run_but_not_its_slot_and_never_past_the_next(rig, jobs):
    ids = [f"s{number}" for number in range(40)]
    for id in ids:
        jobs.upsert_schedule(id, cron="*/10 * * * * *", start=after("10s"), jitter="1h")
    delays = []
    for _ in range(60):
        rig.tick("500ms")
        delays += [(run.scheduled_for, run.lateness) for run in rig.work()]
    assert sum(slot == after("10s") for slot, _ in delays) == 40
    assert all(timedelta(0) <= late <= timedelta(seconds=10) for _, late in delays)
    assert len({late for _, late in delays}) > 10


def test_schedules_that_are_due_together_each_keep_their_own_jitter(rig, jobs, redis):
    ids = [f"s{number}" for number in range(20)]
    for id in ids:
        jobs.upsert_schedule(id, cron="0 3 * * *", jitter="1h", immediately=True)
    rig.tick()
    assert len(set(redis.zmscore("jobs:due", ids))) == 20


def test_a_retry_after_midnight_still_sees_the_slot_before_it(rig, jobs):
    jobs.upsert_schedule("a", cron="59 23 * * *", backoff="4m")
    rig.tick("23h59m")
    rig.take().finish("failed")
    rig.tick("5m")
    run = rig.take().run
    assert (run.scheduled_for, run.attempt) == (datetime.fromisoformat("2027-01-04T23:59Z"), 2)
    assert run.lateness == timedelta(minutes=5)


def test_backoff_doubles_up_to_its_cap_plus_a_tenth_at_most(rig, jobs):
    jobs.enqueue("a", attempts=7, backoff_max="1m")
    for expected in (10, 20, 40, 60, 60, 60):
        wait = rig.take().finish("failed").retry_in
        assert expected <= wait.total_seconds() <= expected * 1.1
        rig.tick(wait - timedelta(milliseconds=1))
        assert rig.take() is None
        rig.tick("1ms")
    assert rig.take().finish("failed").ended == "failed"


def test_forget_after_removes_a_finished_schedule_only_after_a_success(rig, jobs):
    jobs.upsert_schedule("good", at=MONDAY, forget_after="1h")
    rig.tick()
    rig.work()
    jobs.upsert_schedule("bad", at=MONDAY, forget_after="1h", attempts=1)
    rig.tick()
    rig.work("failed")
    rig.tick("59m")
    assert len(list(jobs.get_schedules())) == 2
    rig.tick("1m")
    assert [each.id for each in jobs.get_schedules()] == ["bad"]


def test_a_task_is_told_the_slot_of_the_last_success(rig, jobs):
    jobs.upsert_schedule("a", every="1h", attempts=1)
    seen = []
    for result in ("succeeded", "failed", "succeeded", "succeeded"):
        rig.tick()
        seen += [run.last_success for run in rig.work(result)]
        rig.sleep("1h")
    assert seen == [None, MONDAY, MONDAY, after("2h")]


@pytest.mark.parametrize("seed", range(40))
def test_a_plan_accounts_for_each_due_slot_once(seed):
    dice = random.Random(seed)
    cron = dice.choice(["* * * * *", "*/7 9-10 * * 1-5", "0 0 1 * *", "* 3 * * *", None])
    timeline = Timeline(
        cron=cron, every=None if cron else dice.choice([60_000, 3_600_000]), tz="Europe/Berlin"
    )
    timing = planner.Timing(
        timeline, dice.choice([0, 50_000]), dice.choice(["once", "skip", "all"]), dice.choice([0, 600_000])
    )
    slot = planner.slot_after("a", timing, 1_800_000_000_000)
    now = slot.due + dice.choice([0, 70_000, 3_600_000, 15 * 3_600_000])
    expected, each = [], slot
    while each.due <= now:
        expected.append(each.at)
        each = planner.slot_after("a", timing, each.at)

    accounted = []
    while slot.due <= now:
        plan = planner.plan("a", timing, slot, now)
        if plan.gap:
            missed = [at for at in expected if plan.gap.first <= at <= plan.gap.last]
            assert (len(missed), plan.gap.at_least) == (plan.gap.slots, False)
            accounted += missed
        accounted += [run.at for run in plan.runs]
        slot = plan.next
    assert (accounted, slot) == (expected, each)
