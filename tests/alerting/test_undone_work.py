"""Work that is undone or stuck is a problem in `check`."""

import pytest

from support import invariants
from support.processes import BIN
from support.rig import after


def kinds(jobs):
    return sorted({each.kind for each in jobs.check() if each.severity == "problem"} - {"no-worker", "no-ticker"})


def take_longer_than_the_interval(rig, slots):
    for _ in range(slots // 2):
        hand = rig.take()
        rig.sleep("90m")
        hand.renew()
        rig.tick()
        hand.finish()
        rig.tick("30m")


def test_a_job_that_has_outgrown_its_interval_is_skipping_until_it_fits_again(jobs, rig):
    jobs.upsert_schedule("a", every="1h")
    rig.tick()
    take_longer_than_the_interval(rig, 6)
    assert kinds(jobs) == []
    take_longer_than_the_interval(rig, 2)
    [problem] = [each for each in jobs.check() if each.kind == "skipping"]
    assert '"a" skipped 4 of its last 10 slots' in problem.message
    for _ in range(3):
        rig.work()
        rig.tick("1h")
    assert kinds(jobs) == []


def test_a_schedule_that_chooses_to_skip_is_not_skipping(jobs, rig):
    jobs.upsert_schedule("a", every="1h")
    rig.tick()
    take_longer_than_the_interval(rig, 10)
    assert kinds(jobs) == ["skipping"]
    jobs.upsert_schedule("a", every="1h", overlap="skip")
    assert kinds(jobs) == []
    take_longer_than_the_interval(rig, 10)
    assert kinds(jobs) == []


@pytest.mark.parametrize("limits", [{}, {"lock": "db"}, {"lock": "db", "lock_size": 2}, {"rate": "1/s"}])
def test_after_workers_were_away_the_latest_slot_runs_and_the_others_are_missed(jobs, rig, redis, limits):
    jobs.upsert_schedule("a", every="1h", limit=2, **limits)
    jobs.upsert_schedule("follower", follows="a", queue="other")
    rig.tick()
    rig.tick("1h", times=5)
    assert (invariants.faults(redis), "missed" in kinds(jobs)) == ([], True)
    assert [run.scheduled_for for run in rig.work()] == [after("5h")]
    assert jobs.get_schedule("a").totals == {"missed": 5, "succeeded": 1}
    assert (jobs.get_schedule("a").next, jobs.get_schedule("follower").totals) == (after("6h"), {"skipped": 5})


def test_the_latest_slot_has_the_place_in_the_queue_that_the_first_had(jobs, rig):
    jobs.upsert_schedule("a", every="1m")
    jobs.enqueue("before")
    rig.tick()
    jobs.enqueue("behind")
    rig.tick("1m", times=3)
    assert [run.schedule_id for run in rig.work()] == ["before", "a", "behind"]


def test_a_triggered_run_gives_its_place_to_no_slot(jobs, rig):
    jobs.upsert_schedule("a", cron="1 * * * *")
    triggered = jobs.trigger("a")
    rig.tick("1m")
    assert [run.id for run in rig.work()] == [triggered.id]


@pytest.mark.single_server("RQ's own commands follow no redirection")
def test_a_stock_worker_runs_the_slot_that_has_taken_the_place(jobs, rig, url, processes, program_env, tmp_path):
    jobs.upsert_schedule("a", every="1m", command="true")
    rig.tick()
    rig.tick("1m")
    processes.run(BIN / "rq", "worker", "jobs", "--url", url, "--serializer", "json", "--burst", env=program_env, cwd=tmp_path)
    assert sorted(rig.states("a")) == ["missed", "succeeded"]
