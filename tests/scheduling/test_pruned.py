"""A schedule that one release prunes and another brings back."""

import pytest

from jobtick import Schedule
from jobtick.store.schedules import sync_turns
from support import invariants
from support.rig import MONDAY, after

pytestmark = pytest.mark.single_server("the invariants read keys by their plain names")


def deploy(jobs, *schedules):
    return jobs.sync(schedules, group="app", prune=True, force=True)


def ran(rig):
    assert invariants.faults(rig.link.client) == []
    return sorted((run.schedule_id, run.scheduled_for) for run in rig.work())


def test_an_old_replica_that_restarts_loses_no_pause_and_repeats_no_run(jobs, rig):
    new = [
        Schedule("monthly", every="30d"),
        Schedule("eager", cron="@yearly", immediately=True),
        Schedule("once", at=MONDAY),
        Schedule("twice", every="1h", limit=2),
        Schedule("paused", every="1h"),
    ]
    deploy(jobs, *new)
    jobs.pause("paused", until="150m", reason="CHG-1")
    jobs.silence("monthly", "1d")
    rig.tick()
    assert len(ran(rig)) == 4
    rig.sleep("10m")
    deploy(jobs)
    rig.tick("1m")
    assert len(deploy(jobs, *new).created) == 5
    rig.tick()
    assert ran(rig) == []
    monthly = jobs.get_schedule("monthly")
    assert (monthly.next, monthly.last_success, bool(monthly.silenced_until)) == (after("30d"), MONDAY, True)
    assert jobs.get_schedule("paused").pause_reason == "CHG-1"
    rig.tick("49m")
    assert ran(rig) == [("twice", after("1h"))]
    rig.tick("1h", times=2)
    assert ran(rig) == [("paused", after("3h"))]


def test_a_slot_that_falls_in_a_deploy_or_whose_run_it_cancelled_still_runs(jobs, rig):
    new = [Schedule("noon", cron="5 0 * * *"), Schedule("queued", every="1d", limit=1)]
    deploy(jobs, *new)
    rig.tick()
    deploy(jobs)
    rig.tick("10m")
    deploy(jobs, *new)
    rig.tick()
    assert ran(rig) == [("noon", after("5m")), ("queued", MONDAY)]


def test_the_slots_of_a_long_absence_are_skipped_but_a_one_off_runs(jobs, rig):
    new = [Schedule("a", every="1d", missed="all"), Schedule("once", at=after("1d"))]
    deploy(jobs, *new)
    rig.tick()
    rig.work()
    deploy(jobs)
    rig.tick("84h")
    assert [each.next for each in jobs.upsert_schedules(new)] == [after("4d"), after("1d")]
    rig.tick()
    assert (ran(rig), rig.history("a")) == ([("once", after("1d"))], [("skipped", 3)])


def test_a_new_timing_goes_on_from_now_on_the_old_grid(jobs, rig):
    deploy(jobs, Schedule("a", every="1h"))
    deploy(jobs)
    rig.sleep("25m")
    assert jobs.upsert_schedule("a", every="10m", immediately=True).next == after("30m")


def test_a_resume_outlasts_paused_in_the_definition(jobs, rig):
    new = [Schedule(id, every="1h", paused=True) for id in ("left", "resumed")]
    deploy(jobs, *new)
    jobs.resume("resumed")
    deploy(jobs)
    deploy(jobs, *new)
    assert [each.paused for each in jobs.get_schedules()] == [True, False]


@pytest.mark.parametrize("how", ["7 days pass", "it is removed", "what was kept is damaged"])
def test_it_starts_afresh_after(jobs, rig, redis, how):
    deploy(jobs, Schedule("a", every="1h"))
    jobs.pause("a")
    deploy(jobs)
    if how == "7 days pass":
        rig.tick("7d")
    elif how == "it is removed":
        jobs.remove_schedule("a")
    else:
        redis.hset("jobs:pruned", "a", f'{{"at":{rig.link.clock()},"state":7}}')
    assert redis.exists("jobs:pruned") == (how == "what was kept is damaged")
    assert jobs.upsert_schedule("a", every="1h").next == rig.now
    assert not redis.exists("jobs:pruned", "jobs:pruned_at")


def test_a_syncs_turn_cannot_be_evicted_and_is_cleared_away_if_the_sync_dies(rig, redis):
    rig.link.run(sync_turns.take("app", []))
    assert redis.ttl("jobs:syncing:app") == -1
    rig.tick("10s")
    assert not redis.exists("jobs:syncing:app", "jobs:expiring")
