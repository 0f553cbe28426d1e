"""How long ended runs are kept, and what bounds them."""

import pytest

from queueing.batches import work_off


def test_a_success_stays_a_day_and_a_failure_until_a_day_after_it_is_resolved(jobs, rig, redis, failures):
    for result in ("succeeded", "failed"):
        run = jobs.enqueue("mail", attempts=1, key=result)
        rig.take().finish(result, output="text")
    rig.tick("23h59m")
    assert rig.states("mail") == ["succeeded", "failed"]
    rig.tick("1m")
    assert rig.states("mail") == ["failed"]
    rig.tick("400d")
    assert jobs.enqueue("mail", key="failed").id == run.id
    assert jobs.logs(run.id) == "text"
    assert jobs.dismiss("mail") == 1
    assert failures() == {}
    rig.tick("23h59m")
    assert rig.states("mail") == ["failed"]
    rig.tick("1m")
    assert not redis.exists("jobs:runs", "jobs:logs", "jobs:retired", "jobs:keys", "jobs:expiring")


def test_a_lower_count_leaves_runs_that_gave_a_higher_one_their_day(jobs, rig):
    jobs.enqueue_many(["mail"] * 50, keep_succeeded=1000)
    plain = jobs.enqueue("mail")
    rig.work()
    assert len(jobs.runs("mail")) == 51
    latest = jobs.enqueue_many(["mail"] * 15, keep_succeeded=10)[-10:]
    rig.work()
    assert len(jobs.runs("mail")) == 61 and jobs.get_run(plain.id)
    rig.tick("1d")
    assert {run.id for run in jobs.runs("mail")} == {run.id for run in latest}


def test_a_batch_drops_the_oldest_but_for_those_kept_by_age(jobs, rig, redis):
    aged = jobs.enqueue_many(["mail"] * 3, keep_succeeded=5, keep_for="1h")
    counted = jobs.enqueue_many(["mail"] * 97, keep_succeeded=5)
    redis.zadd("jobs:task:counted:succeeded:mail", {"lost-its-record": 0})
    work_off(rig, "succeeded")
    assert {run.id for run in jobs.runs("mail")} == {run.id for run in aged + counted[-5:]}
    assert redis.zcard("jobs:task:counted:succeeded:mail") == 5
    assert redis.hlen("jobs:runs") == redis.hlen("jobs:retired") == 8
    rig.tick("1h")
    assert {run.id for run in jobs.runs("mail")} == {run.id for run in counted[-5:]}


def test_a_count_drops_a_failure_only_once_it_is_resolved(jobs, rig, failures):
    jobs.enqueue_many(["mail"] * 25, keep_failed=20, attempts=1)
    rig.work("failed")
    assert len(jobs.runs("mail")) == 25
    assert "25 failed runs" in failures()["mail"] and "no longer" not in failures()["mail"]
    assert jobs.dismiss("mail") == 25
    assert len(jobs.runs("mail")) == 20


def test_keep_for_holds_a_schedules_runs_beyond_its_count(jobs, rig):
    jobs.upsert_schedule("a", every="1h", keep_succeeded=2, keep_for="5h30m", limit=10)
    for _ in range(10):
        rig.tick()
        rig.work()
        rig.sleep("1h")
    rig.tick()
    assert len(jobs.runs("a")) == 5
    rig.tick("1d")
    assert len(jobs.runs("a")) == 2


def test_removing_a_schedule_or_a_task_takes_what_was_kept_by_age(jobs, rig, redis):
    jobs.upsert_schedule("a", every="1h", keep_succeeded=0, keep_for="9d", keep_result=True)
    rig.tick()
    jobs.enqueue("mail", keep_for="9d", key="k", attempts=1)
    rig.take().finish(value="1")
    rig.work("failed")
    assert jobs.remove_schedule("a") and jobs.remove_schedule("mail")
    rig.tick("1m")  # for which `wait` can still find a run that was dropped
    assert not redis.exists(
        "jobs:runs",
        "jobs:results",
        "jobs:states",
        "jobs:task:states",
        "jobs:tasks",
        "jobs:keys",
        "jobs:expiring",
    )


def test_only_ten_thousand_successes_are_kept(jobs, rig):
    runs = jobs.enqueue_many(["mail"] * 10_050)
    work_off(rig, "succeeded")
    assert {run.id for run in jobs.runs("mail", limit=20_000)} == {run.id for run in runs[50:]}


@pytest.mark.slow
def test_beyond_64_mib_output_goes_before_any_run(
    jobs,
    rig,
    redis,
):
    runs = jobs.enqueue_many(["mail"] * 1500)
    work_off(rig, "succeeded", "x" * 60_000)
    rig.tick()
    assert len(jobs.runs("mail")) == 1500
    assert "dropped" in jobs.logs(runs[0].id)
    assert len(jobs.logs(runs[-1].id)) == 60_000
    assert 60 << 20 < sum(map(len, redis.hvals("jobs:logs"))) < 64 << 20
