"""An unresolved failure can always be found and retried, and costs little."""

import json

import pytest

from jobtick import StateError, call, task
from queueing.batches import work_off

pytestmark = pytest.mark.usefixtures("no_tasks")
TRACEBACK = "Traceback (most recent call last):\n" + "  File app.py, line 1\n" * 228


def fail_many(jobs, rig, count):
    @task("newsletter")
    def newsletter(user): ...

    runs = []
    while users := range(len(runs), count)[:500]:  # runs that are still active shed nothing
        calls = (call(newsletter, user).options(key=f"user:{user}") for user in users)
        runs += jobs.enqueue_many(calls, attempts=5, backoff="0s")
        work_off(rig, "failed", traceback=TRACEBACK)
    return runs


def list_and_retry(jobs, rig, runs):
    listed = jobs.runs("newsletter", state="failed", limit=len(runs) + 1)
    assert {run.id: (run.args, run.key) for run in listed} == {run.id: (run.args, run.key) for run in runs}
    assert {(run.attempts[-1].number, run.attempts[-1].error) for run in listed} == {(5, "boom")}
    assert jobs.enqueue("newsletter", key="user:0").id == runs[0].id
    assert jobs.retry_failed("newsletter") == len(runs)
    assert sorted(work_off(rig, "succeeded")) == sorted(run.id for run in runs)


@pytest.mark.long
def test_old_failures_shed_their_detail_and_can_all_be_retried(jobs, rig, failures):
    runs = fail_many(jobs, rig, 800)
    success = jobs.enqueue("newsletter")
    rig.work()
    assert jobs.get_run(success.id).state == "succeeded"
    rig.tick("60d")
    [only] = jobs.get_run(runs[0].id).attempts
    assert (only.number, only.error, only.traceback) == (5, "boom", None)
    assert [each.traceback for each in jobs.get_run(runs[-1].id).attempts] == [TRACEBACK] * 5
    assert "800 failed runs." in failures()["newsletter"]
    list_and_retry(jobs, rig, runs)
    assert [each.number for each in jobs.get_run(runs[0].id).attempts] == [5, 6]
    assert failures() == {}


def test_a_failure_that_has_shed_its_detail_says_so_where_it_is_shown(jobs, rig, cli):
    runs = jobs.enqueue_many(["newsletter"] * 150, attempts=2, backoff="0s")
    work_off(rig, "failed", "x" * 60_000)
    rig.tick()
    assert len(jobs.logs(runs[-1].id, 1)) == 60_000
    assert "dropped" in jobs.logs(runs[0].id, 1)
    done = cli("logs", runs[0].id)
    shown = done.stdout + done.stderr
    assert "attempt 2 failed: boom" in shown and "dropped" in shown and "attempt 1" not in shown
    assert jobs.remove_schedule("newsletter")


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_a_hundred_thousand_failures_take_about_a_kilobyte_each(jobs, rig, redis, failures):
    before = redis.info("memory")["used_memory"]
    runs = fail_many(jobs, rig, 100_000)
    rig.tick("60d")
    used = redis.info("memory")["used_memory"] - before
    own = sum(redis.memory_usage(f"jobs:{key}", samples=0) for key in ("retired", "keys"))
    print(f"bytes for each failure: {used // len(runs)}, with {own // len(runs)} for its arguments and key")
    assert (used - own) / len(runs) < 1400
    list_and_retry(jobs, rig, runs)
    assert failures() == {}


@pytest.mark.slow
def test_beyond_a_million_the_oldest_is_only_counted(jobs, rig, redis, failures):
    oldest = jobs.enqueue("newsletter", attempts=1, key="oldest")
    rig.work("failed")
    later = redis.zscore("jobs:task:failures:newsletter", oldest.id) + 1
    others = [dict.fromkeys(range(first, 999_999, 100), later) for first in range(100)]
    for some in others:  # they stand in for failures, which would take half an hour to make
        redis.zadd("jobs:task:failures:newsletter", some)
    rig.sleep("1s")
    latest = jobs.enqueue("newsletter", attempts=1)
    rig.work("failed")
    assert "1,000,001 failed runs, 1 of them no longer on record" in failures()["newsletter"]
    assert [run.id for run in jobs.runs("newsletter")] == [latest.id]
    assert jobs.enqueue("newsletter", key="oldest").id == oldest.id
    for some in others:
        redis.zrem("jobs:task:failures:newsletter", *some)
    assert jobs.dismiss("newsletter") == 2


def test_failures_whose_retries_are_cancelled_are_listed_and_hold_their_keys(jobs, rig, redis, failures):
    runs = fail_many(jobs, rig, 5)
    assert jobs.retry_failed("newsletter") == 5
    running = rig.take()
    assert len(jobs.cancel("newsletter")) == 5
    running.abandon(running.report("interrupted").outcome)
    listed = jobs.runs("newsletter", state="failed")
    assert {run.id for run in listed} == {run.id for run in runs}
    assert {run.reason for run in listed} == {"its retry was called off: cancelled on request"}
    assert [jobs.enqueue("newsletter", key=run.key).id for run in runs] == [run.id for run in runs]
    assert "5 failed runs." in failures()["newsletter"]
    assert not redis.exists("jobs:notices:jobs")  # no failure hook is called again


def test_a_cancelled_successor_gives_the_key_back_to_the_failure(jobs, rig):
    [failed] = fail_many(jobs, rig, 1)
    jobs.cancel(jobs.enqueue("newsletter", key=failed.key, replace=True).id)
    assert jobs.enqueue("newsletter", key=failed.key).id == failed.id


@pytest.mark.parametrize("state", ["failed", "retried", "running", "replaced"])
def test_cancelling_by_key_frees_the_key_and_leaves_the_failure(jobs, rig, state):
    [failed] = fail_many(jobs, rig, 1)
    if state == "replaced":
        jobs.enqueue("newsletter", key=failed.key, replace=True)
    elif state != "failed":
        jobs.retry(failed.id)
    hand = state == "running" and rig.take()
    jobs.cancel("newsletter", key=failed.key)
    if hand:
        hand.finish("interrupted")
    assert jobs.enqueue("newsletter", key=failed.key).state == "queued"
    assert [run.id for run in jobs.runs("newsletter", state="failed")] == [failed.id]


def test_the_result_of_a_dropped_run_is_an_error_and_not_none(jobs, rig, cli):
    for key, value in (("with", "7"), ("without", None)):
        jobs.enqueue("sum", key=key, keep_result=bool(value), keep_succeeded=0)
        rig.take().finish(value=value)
    run = jobs.enqueue("sum", key="with")
    assert run.state == "succeeded" and run.id in repr(run) and {run} == {jobs.enqueue("sum", key="with")}
    with pytest.raises(StateError, match="has left the history"):
        _ = run.result
    assert jobs.enqueue("sum", key="without").result is None
    assert (
        "result is not known" in json.loads(cli("enqueue", "sum", "--key", "with", "--json").stdout)["reason"]
    )
