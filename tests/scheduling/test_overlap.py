import pytest

from support.rig import MONDAY, after


def occupy(rig, how):
    """Leave the schedule's first run queued, running or waiting to retry."""
    rig.tick()
    hand = None if how == "queued" else rig.take()
    if how == "retrying":
        hand.finish("failed")
    return hand


@pytest.mark.parametrize("how", ["running", "retrying"])
def test_skip_names_the_run_in_the_way(rig, jobs, how):
    jobs.upsert_schedule("a", every="1s")
    occupy(rig, how)
    rig.tick("1s")
    skip, first = jobs.runs("a")
    assert (skip.state, skip.reason) == ("skipped", f"run {first.id} was still {how}")


def test_with_no_worker_for_100_slots_one_job_waits_and_all_are_on_record(rig, jobs, redis):
    jobs.upsert_schedule("a", every="1s")
    rig.tick()
    rig.tick("1s", times=99)
    assert rig.depth() == 1
    assert sum(slots for _, slots in rig.history("a")) == 100
    assert jobs.get_schedule("a").totals == {"missed": 99}
    assert [run.scheduled_for for run in rig.work()] == [after("99s")]


def test_allow_runs_together(rig, jobs):
    jobs.upsert_schedule("a", every="1s", overlap="allow")
    occupy(rig, "running")
    rig.tick("1s")
    assert rig.take().run.scheduled_for == after("1s")


def test_queue_keeps_one_run_waiting(rig, jobs):
    jobs.upsert_schedule("a", every="1s", overlap="queue")
    hand = occupy(rig, "running")
    rig.tick("1s", times=3)
    assert rig.take() is None
    assert rig.states("a") == ["running", "queued", "skipped", "skipped"]
    hand.finish()
    assert [run.scheduled_for for run in rig.work()] == [after("1s")]


def test_replace_stops_the_old_run_before_it_starts_the_newest(rig, jobs):
    jobs.upsert_schedule("a", every="1s", overlap="replace")
    hand = occupy(rig, "running")
    rig.tick("1s", times=2)
    assert hand.renew().stop == f"replaced by run {jobs.runs('a')[0].id}"
    assert rig.take() is None
    hand.finish("interrupted")
    assert [run.scheduled_for for run in rig.work()] == [after("2s")]
    assert rig.states("a") == ["cancelled", "cancelled", "succeeded"]


@pytest.mark.parametrize("how", ["queued", "retrying"])
def test_replace_cancels_a_run_that_waits(rig, jobs, how):
    jobs.upsert_schedule("a", every="1s", overlap="replace")
    occupy(rig, how)
    rig.tick("1s")
    assert [run.scheduled_for for run in rig.work()] == [after("1s")]


def test_a_trigger_obeys_overlap_unless_forced_and_moves_no_slot(rig, jobs):
    jobs.upsert_schedule("a", cron="0 12 * * *")
    first, second, forced = jobs.trigger("a"), jobs.trigger("a"), jobs.trigger("a", force=True)
    assert [run.state for run in (first, second, forced)] == ["queued", "skipped", "queued"]
    assert first.manual
    assert second.manual
    assert jobs.get_schedule("a").next == after("12h")


def test_a_paused_schedule_can_be_triggered_with_its_retries(rig, jobs):
    jobs.upsert_schedule("a", every="1h", paused=True, backoff="0s")
    jobs.trigger("a")
    jobs.pause("a")
    assert len(rig.work("failed")) == 5


def test_runs_wait_for_a_lock_in_order_and_hold_no_worker(rig, jobs):
    for id in "abc":
        jobs.upsert_schedule(id, at=MONDAY, lock="db")
    jobs.upsert_schedule("d", at=MONDAY)
    rig.tick()
    holder = rig.take()
    assert [run.schedule_id for run in rig.work()] == ["d"]
    assert jobs.runs("b")[0].reason == "waiting for its lock"
    holder.finish()
    jobs.enqueue("newcomer", lock="db")
    assert [run.schedule_id for run in rig.work()] == ["b", "c", "newcomer"]


def test_a_backoff_does_not_hold_the_lock(rig, jobs):
    jobs.enqueue("a", lock="db")
    jobs.enqueue("b", lock="db")
    rig.take().finish("failed")
    assert rig.take().run.schedule_id == "b"


def test_a_lock_is_freed_when_its_holder_dies(rig, jobs):
    jobs.enqueue("a", lock="db", attempts=1)
    jobs.enqueue("b", lock="db")
    rig.take()
    rig.tick("1s", times=74)
    assert rig.take() is None
    rig.tick("1s", times=3)
    assert rig.take().run.schedule_id == "b"


def test_cancelling_the_run_that_a_lock_was_passed_to_passes_it_on(rig, jobs):
    for task in "abc":
        jobs.enqueue(task, lock="db")
    holder = rig.take()
    assert rig.take() is None
    holder.finish()
    jobs.cancel("b")
    assert [run.schedule_id for run in rig.work()] == ["c"]
