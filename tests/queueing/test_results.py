"""Results, waiting, progress, and what a task raises to ask for an ending."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from jobtick import AsyncScheduler, JobtickError, NotFoundError, Progress, UnavailableError, call
from queueing import tasks
from support.kinds import at_both
from support.waiting import wait_for


def blocked(redis):
    return sum(each["cmd"] == "blmove" for each in redis.client_list())


@at_both
def test_a_result_is_kept_and_the_next_run_sees_it(jobs, worker):
    worker()
    jobs.upsert_schedule("a", at="2090-01-01T00:00", task=tasks.count_on)
    assert [jobs.wait(jobs.trigger("a").id, "30s").result for _ in range(3)] == [1, 2, 3]
    assert [run.result for run in jobs.runs("a")] == [3, 2, 1]


def test_a_result_that_cannot_be_kept_leaves_a_success_that_says_why(jobs, worker):
    worker()
    runs = jobs.enqueue_many(call(tasks.returns, what) for what in ("large", "object", "nothing", "time"))
    large, odd, nothing, time = ended = [jobs.wait(run.id, "30s") for run in runs]
    assert [(run.state, run.result) for run in ended] == [("succeeded", None)] * 3 + [
        ("succeeded", date(2027, 1, 4))
    ]
    assert "more than 64 KiB" in large.reason
    assert "type object cannot be stored" in odd.reason
    assert nothing.reason is time.reason is None


@at_both
def test_progress_is_seen_while_it_runs_and_the_last_is_kept(jobs, worker, tmp_path):
    worker()
    run = jobs.enqueue(tasks.in_steps)
    assert wait_for(lambda: jobs.get_run(run.id).progress) == Progress(1, 2, "card accepted")
    (tmp_path / "gate").touch()
    assert jobs.wait(run.id, "30s").progress == Progress(2, 2)


@at_both
def test_retry_after_and_skip_are_no_failures_and_a_skip_pings_success(
    jobs, ticker, worker, webhook, failures
):
    ticker()
    worker()
    later = jobs.wait(jobs.enqueue(call(tasks.asks, "later"), attempts=1).id, "30s")
    assert (later.state, len(later.attempts)) == ("succeeded", 3)
    assert (later.attempts[1].started_at - later.attempts[0].finished_at).total_seconds() >= 0.2
    jobs.upsert_schedule(
        "a", at="2090-01-01T00:00", task=call(tasks.asks, "skip"), ping_url=f"{webhook.url}/ping"
    )
    skipped = jobs.wait(jobs.trigger("a").id, "30s")
    assert (skipped.state, skipped.reason, failures()) == ("skipped", "already paid", {})
    wait_for(lambda: len(webhook.paths()) == 2)
    assert sorted(webhook.paths()) == ["/ping", "/ping/start"]


def test_waiters_block_on_redis_and_are_all_woken_even_if_the_history_keeps_nothing(jobs, rig, redis):
    run = jobs.enqueue("t", keep_succeeded=0)
    with ThreadPoolExecutor(3) as threads:
        waits = [threads.submit(jobs.wait, run.id, "60s") for _ in range(3)]
        wait_for(lambda: blocked(redis) == 3)
        rig.take().finish(value="7")
        assert [each.result().result for each in waits] == [7, 7, 7]


@pytest.mark.parametrize("kept", [0, 1])
def test_wait_finds_a_run_that_the_history_has_just_dropped(jobs, rig, kept):
    jobs.upsert_schedule("a", at="2090-01-01T00:00", keep_succeeded=kept)
    for make in (lambda: jobs.enqueue("t", keep_succeeded=kept), lambda: jobs.trigger("a")):
        runs = []
        for result in "789":
            runs.append(make())
            rig.take().finish(value=result)
        assert jobs.get_run(runs[0].id) is None
        assert [jobs.wait(run.id, 0).result for run in runs] == [7, 8, 9]


def test_wait_goes_on_while_redis_is_full(jobs, rig, redis):
    run = jobs.enqueue("t")
    hand = rig.take()
    redis.config_set("maxmemory", 1)
    with pytest.raises(TimeoutError, match="still running"):
        jobs.wait(run.id, "50ms")
    with ThreadPoolExecutor() as threads:
        refusals = redis.info("errorstats")["errorstat_OOM"]["count"]
        waiting = threads.submit(jobs.wait, run.id, "60s")
        wait_for(lambda: redis.info("errorstats")["errorstat_OOM"]["count"] > refusals)
        redis.config_set("maxmemory", 0)
        hand.finish(value="7")
        assert waiting.result().result == 7


def test_wait_outlasts_a_restart_and_says_so_if_redis_is_away_at_its_timeout(server, jobs, redis):
    run = jobs.enqueue("t")
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(jobs.wait, run.id, "60s")
        wait_for(lambda: blocked(redis))
        server.stop()
        with pytest.raises(UnavailableError):
            jobs.wait(run.id, "50ms")
        server.start()
        jobs.cancel(run.id)
        assert waiting.result().state == "cancelled"


def test_wait_goes_on_through_a_backoff_and_a_retry(jobs, rig):
    run = jobs.enqueue("t", attempts=2)
    rig.work("failed")
    with pytest.raises(TimeoutError, match="still retrying") as raised:
        jobs.wait(run.id, timeout="50ms")
    assert isinstance(raised.value, JobtickError)
    rig.tick("1m")
    rig.work("failed")
    assert jobs.wait(run.id, timeout=0).state == "failed"
    jobs.retry(run.id)
    with pytest.raises(TimeoutError, match="still queued"):
        jobs.wait(run.id, timeout=0.05)
    with pytest.raises(NotFoundError):
        jobs.wait("nothing")


def test_hundreds_of_coroutines_can_wait_at_once(url, worker):
    async def main():
        async with AsyncScheduler(url) as jobs:
            runs = await jobs.enqueue_many([tasks.count_on] * 300)
            waits = asyncio.gather(*(jobs.wait(run.id, "60s") for run in runs))
            await asyncio.to_thread(worker)
            return [run.result for run in await waits]

    assert asyncio.run(main()) == list(range(1, 301))


def test_a_run_with_arguments_and_a_result_is_hashable(jobs, rig):
    run = jobs.enqueue("t", args=[[1]], kwargs={"a": {}})
    rig.take().finish(value="[1]")
    assert len({run, jobs.get_run(run.id)}) == 2
