"""Which success makes a schedule's failure good, and which error its problem shows."""

import pytest

from jobtick.store.monitoring.snapshot import take_snapshot
from jobtick.store.runs import attempts
from support import invariants


@pytest.fixture
def rig(rig, redis):
    yield rig
    assert invariants.faults(redis) == []


def bill(jobs, **fields):
    jobs.upsert_schedule("bill", **{"cron": "0 6 * * *", "missed": "all", "attempts": 1, **fields})


def end(rig, error=None):
    hand = rig.take()
    report = hand.report()._replace(outcome=attempts.Outcome("failed" if error else "succeeded", error))
    rig.link.run(attempts.exchange(hand.holder, [report], attempts.Wanted()))
    return hand.run.id


def day(rig, error=None):
    rig.tick("1d")
    return end(rig, error)


def problem(jobs):
    found = (each.message for each in jobs.check() if each.kind == "failed")
    return next((each.partition(" It is also overdue")[0] for each in found), None)


def incident(rig):
    [found] = (each for each in rig.link.run(take_snapshot()).incidents if each.kind == "failed")
    return found


@pytest.mark.parametrize("remedy", ["retry", "retry all", "dismiss", "dismiss all"])
def test_a_failed_slot_stays_a_problem_until_it_is_dealt_with(jobs, rig, remedy):
    bill(jobs, keep_failed=0)
    failed = day(rig, "no bank")
    for _ in range(3):
        day(rig)
    assert failed in problem(jobs)
    assert [run.id for run in jobs.runs("bill", state="failed")] == [failed]
    if remedy.startswith("dismiss"):
        assert jobs.dismiss("bill" if "all" in remedy else failed) == 1
    else:
        jobs.retry_failed("bill") if "all" in remedy else jobs.retry(failed)
        assert problem(jobs)
        end(rig)
    assert problem(jobs) is None
    assert jobs.runs("bill", state="failed") == []


def test_each_failed_slot_counts_and_the_latest_is_shown(jobs, rig):
    bill(jobs)
    runs = [day(rig, f"error {number}") for number in range(25)]
    began = incident(rig).id
    assert "25 failed runs" in problem(jobs) and problem(jobs).endswith("error 24")
    jobs.dismiss(runs[-1])
    assert "24 failed runs" in problem(jobs) and problem(jobs).endswith("error 23")
    assert jobs.retry_failed("bill") == 24
    end(rig, "another error")
    jobs.cancel("bill")
    assert "24 failed runs" in problem(jobs) and problem(jobs).endswith("another error")
    assert len(jobs.runs("bill", state="failed")) == 25
    assert incident(rig).id == began


def test_a_later_success_makes_a_trigger_good_and_no_slot(jobs, rig):
    bill(jobs)
    slot = day(rig, "of the slot")
    jobs.trigger("bill")
    end(rig, "of the trigger")
    assert problem(jobs).endswith("of the trigger")
    day(rig)
    assert problem(jobs).endswith("of the slot")
    jobs.trigger("bill")
    triggered = end(rig, "of the trigger")
    assert jobs.dismiss(slot) == 1
    assert problem(jobs).endswith("of the trigger")
    assert jobs.dismiss(triggered) == 1
    assert problem(jobs) is None


def test_a_slot_that_no_success_makes_good_is_not_kept_quiet(jobs, rig):
    bill(jobs, alert_failures=3)
    day(rig, "no bank")
    assert incident(rig).quiet
    day(rig)
    assert not incident(rig).quiet


def test_a_failed_slot_outlasts_a_change_of_policy_and_not_its_schedule(jobs, rig, redis):
    bill(jobs)
    failed = day(rig, "no bank")
    bill(jobs, missed="once")
    day(rig)
    assert failed in problem(jobs)
    jobs.remove_schedule("bill")
    assert problem(jobs) is None
    assert not redis.exists("jobs:failures:bill", "jobs:runs")


def test_a_retried_slot_that_a_backlog_pushes_out_is_still_a_failure(jobs, rig):
    bill(jobs, cron="* * * * *")
    rig.tick()
    failed = end(rig, "no bank")
    rig.tick("1m")
    assert rig.take()
    jobs.retry(failed)
    rig.tick("1001m")
    assert jobs.get_run(failed).state == "failed"
    assert problem(jobs)
    jobs.remove_schedule("bill")


def test_a_failed_slot_and_an_overdue_schedule_are_one_line(jobs, rig):
    bill(jobs)
    day(rig, "no bank")
    rig.tick("1d")
    assert any("no bank It is also overdue" in each.message for each in jobs.check())
    assert "overdue" not in {each.kind for each in jobs.check()}


def test_a_change_of_timing_does_not_hide_a_hung_run(jobs, rig):
    bill(jobs, cron="0 * * * *")
    rig.tick()
    hand = rig.take()
    for minute in range(1, 4):
        rig.sleep("45m")
        hand.renew()
        rig.tick()
        bill(jobs, cron=f"{minute} * * * *")
    assert "overdue" in {each.kind for each in jobs.check()}


def test_any_schedule_shows_its_latest_error_in_one_incident(jobs, rig):
    bill(jobs, missed="once")
    day(rig, "first")
    began = incident(rig)
    latest = day(rig, "second")
    assert f"in run {latest}: second" in problem(jobs)
    assert (incident(rig).id, incident(rig).since) == (began.id, began.since)
    day(rig)
    assert problem(jobs) is None
