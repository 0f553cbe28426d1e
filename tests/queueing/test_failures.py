"""No failure is forgotten."""

import pytest

from jobtick import NotFoundError, ScheduleError, StateError
from jobtick.store.monitoring import alerts
from support.rig import after


def fail(rig, count, task="mail", **fields):
    runs = [rig.jobs.enqueue(task, kwargs={"user": user}, attempts=1, **fields) for user in range(count)]
    rig.work("failed")
    return runs


def announced(rig):
    news, _ = rig.link.run(alerts.read_news("0-0", 1000))
    return [(each.state, each.incident.kind) for each in news]


def test_every_failure_is_kept_with_its_arguments_and_later_successes_resolve_none(jobs, rig, failures):
    fail(rig, 100)
    jobs.enqueue_many(["mail"] * 101)
    rig.work()
    assert sorted(run.kwargs["user"] for run in jobs.runs("mail", state="failed")) == list(range(100))
    assert len(jobs.runs("mail", state="succeeded")) == 101
    assert '"mail" has 100 failed runs' in failures()["mail"]
    assert announced(rig) == [("firing", "failed")]


def test_retrying_one_of_five_leaves_four_and_the_last_resolves_the_incident(jobs, rig, failures):
    runs = fail(rig, 5)
    jobs.retry(runs[2].id)
    assert "5 failed runs" in failures()["mail"]
    rig.work()
    assert "4 failed runs" in failures()["mail"]
    assert jobs.retry_failed("mail") == 4
    assert [run.id for run in rig.work()] == [run.id for run in runs if run is not runs[2]]
    assert failures() == {}
    assert announced(rig) == [("firing", "failed"), ("resolved", "failed")]


def test_a_retry_that_fails_again_or_is_cancelled_still_counts_once(jobs, rig, failures):
    fail(rig, 3)
    jobs.retry_failed("mail")
    rig.take().finish("failed")
    assert len(jobs.cancel("mail")) == 2
    assert "3 failed runs" in failures()["mail"]
    assert jobs.retry_failed("mail") == 3


@pytest.mark.parametrize("since", ["90m", after("30m"), "2027-01-04T00:30"])
def test_since_takes_only_the_later_failures(jobs, rig, since):
    fail(rig, 2)
    rig.sleep("1h")
    later = fail(rig, 3)
    rig.sleep("1h")
    assert jobs.retry_failed("mail", since=since) == 3
    assert [run.id for run in rig.work()] == [run.id for run in later]


def test_a_dismissed_failure_stays_in_the_history_and_is_no_problem(jobs, rig, failures):
    runs = fail(rig, 250)
    assert (jobs.dismiss(runs[0].id), jobs.dismiss(runs[0].id)) == (1, 0)
    assert jobs.get_run(runs[0].id).reason == "its only attempt failed; dismissed"
    assert jobs.dismiss("mail") == 249
    assert (failures(), jobs.retry_failed("mail"), len(jobs.runs("mail", state="failed"))) == ({}, 0, 250)
    jobs.retry(runs[7].id)
    rig.work("failed")
    assert runs[7].id in failures()["mail"]


def test_a_schedules_failure_can_be_dismissed(jobs, rig, failures):
    jobs.upsert_schedule("a", every="1h", attempts=1)
    rig.tick()
    rig.work("failed")
    assert jobs.dismiss("a") == 1
    assert (failures(), jobs.get_schedule("a").failing) == ({}, False)


def test_an_older_runs_success_leaves_a_schedules_newer_failure(jobs, rig, failures):
    jobs.upsert_schedule("a", every="1h", attempts=1)
    for wait in ("0s", "1h"):
        rig.tick(wait)
        rig.work("failed")
    newer, older = jobs.runs("a")
    jobs.retry(older.id)
    rig.work()
    assert "a" in failures()
    jobs.retry(newer.id)
    rig.work()
    assert failures() == {}


def test_latest_gives_a_retry_the_present_definition(jobs, rig):
    jobs.upsert_schedule("a", every="1h", command="false", attempts=1)
    rig.tick()
    rig.work("failed")
    jobs.upsert_schedule("a", every="1h", command="true", queue="other")
    jobs.retry("a", original=True)
    hand = rig.take()
    assert hand.schedule.command == "false"
    hand.finish("failed")
    jobs.retry("a", latest=True)
    assert rig.take(["other"]).schedule.command == "true"


def test_cancel_by_name_takes_the_schedules_runs_and_the_enqueued_ones(jobs, rig):
    jobs.upsert_schedule("mail", every="1h")
    rig.tick()
    jobs.enqueue_many(["mail"] * 270)
    assert len(jobs.cancel("mail")) == 271
    assert rig.take() is None


def test_requests_that_make_no_sense_are_refused(jobs, rig):
    [run] = fail(rig, 1)
    with pytest.raises(StateError, match="has no schedule"):
        jobs.retry(run.id, latest=True)
    with pytest.raises(ScheduleError, match=r'since: "soon".*duration'):
        jobs.retry_failed("mail", since="soon")
    with pytest.raises(ScheduleError, match=r'state: "faild".*Did you mean "failed"'):
        jobs.runs("mail", state="faild")
    for method in (jobs.dismiss, jobs.retry_failed):
        with pytest.raises(NotFoundError, match='"male"'):
            method("male")
