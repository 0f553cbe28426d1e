"""No run is stuck, and what is over leaves nothing behind."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from faults.observing import finish_together, wait_until_dead
from jobtick import Schedule, Scheduler, StateError, UnavailableError
from jobtick.store.runs import attempts
from jobtick.store.schedules import changes, sync_turns
from support import invariants
from support.dashboard import dashboard_client
from support.rig import MONDAY
from support.waiting import wait_for, wait_for_state


def test_an_exit_status_too_large_to_store_is_an_ordinary_failure(jobs, worker):
    worker()
    run = wait_for_state(jobs, jobs.enqueue("exits", args=[10**400], attempts=1), "failed")
    assert run.attempts[0].error.startswith("SystemExit: 1000")
    assert run.attempts[0].exit_code is None


def test_a_run_ends_while_its_alert_is_refused_and_the_alert_follows(jobs, redis, rig):
    run = jobs.enqueue("t", attempts=1)
    redis.execute_command("ACL", "SETUSER", "default", "-xadd")
    rig.work("failed")
    assert jobs.get_run(run.id).state == "failed"
    assert {"failed", "unannounced"} <= {problem.kind for problem in jobs.check()}
    redis.execute_command("ACL", "SETUSER", "default", "+xadd")
    jobs.retry(run.id)
    rig.work()
    assert [entry[b"state"] for _, entry in redis.xrange("jobs:alerts")] == [b"firing", b"resolved"]
    assert "unannounced" not in {problem.kind for problem in jobs.check()}


@pytest.mark.parametrize(
    "lost",
    [
        "held",
        "leases",
        "retrying",
        "timers",
        "busy",
        "waiters:lock db",
        "active:a",
        "waiting:a",
        "line:other\t1queued\tqueued\t\t",
        "lines:other 1queued",
        "turns:other",
        "open:other",
        "lines",
        "busy_queues",
    ],
)
def test_a_run_that_has_lost_its_place_is_found_with_no_script_to_name_it(jobs, redis, rig, lost):
    jobs.upsert_schedule("a", every="1h", lock="db", overlap="queue")
    jobs.enqueue("backing-off")
    rig.work("failed")
    rig.tick()
    rig.take()
    jobs.trigger("a")
    jobs.enqueue("locked-out", lock="db")
    assert rig.take() is None
    jobs.enqueue("queued", queue="other")
    jobs.enqueue("delayed", delay="1h")
    assert invariants.faults(redis) == []
    assert redis.delete(f"jobs:{lost}")
    assert invariants.faults(redis) != []
    rig.tick("3s", times=2)
    assert invariants.faults(redis) == []


@pytest.mark.parametrize("damage", ["damaged", "[]", "{}"])
def test_damaged_records_of_an_incident_and_a_process_hide_no_failure(jobs, redis, rig, damage):
    jobs.enqueue("t", attempts=1)
    rig.work("failed")
    redis.hset("jobs:incidents", "task:failed:t", damage)
    redis.hset("jobs:processes", "p", damage)
    redis.zadd("jobs:alive", {"p": rig.link.clock() + 60_000})
    assert [each.schedule for each in jobs.check() if each.kind == "failed"] == ["t"]
    assert dashboard_client(redis).get("/api/workers").status_code == 200
    assert jobs.dismiss("t") == 1
    assert "failed" not in {each.kind for each in jobs.check()}


def test_the_search_for_stuck_runs_reaches_every_record(jobs, redis, rig):
    jobs.enqueue_many(["t"] * 1500, backoff="1h")
    while hands := rig.take_many(100):
        finish_together(rig, hands, "failed")
    redis.delete("jobs:retrying")
    rig.tick("1s", times=10)
    assert redis.zcard("jobs:retrying") == 1500


def test_removing_a_schedule_twice_spares_the_enqueued_runs_of_that_name(jobs, rig):
    jobs.upsert_schedule("a", every="1h", paused=True)
    runs = [jobs.enqueue("a") for _ in range(5)]
    assert [jobs.remove_schedule("a") for _ in range(2)] == [True, False]
    assert [run.id for run in rig.work()] == [run.id for run in runs]


def test_removing_a_task_clears_its_history_and_lets_its_active_runs_go_on(jobs, rig):
    for _ in range(450):
        jobs.enqueue("t", attempts=1, keep_failed=1000)
    rig.work("failed")
    waiting = jobs.enqueue("t")
    assert jobs.remove_schedule("t")
    assert jobs.runs("t") == [waiting]
    assert "failed" not in {problem.kind for problem in jobs.check()}
    assert [run.id for run in rig.work()] == [waiting.id]


def test_of_two_prunes_of_one_group_at_once_one_has_the_last_word(url, jobs):
    together = threading.Barrier(2)

    def sync(id):
        with Scheduler(url) as client:
            together.wait()
            client.sync([Schedule(id, every="1h")], group="app", prune=True)

    with ThreadPoolExecutor(2) as pool:
        for _ in range(20):
            list(pool.map(sync, ["backup-v1", "backup-v2"]))
            [left] = jobs.get_schedules()
            jobs.remove_schedule(left.id)


def test_the_same_prune_need_not_wait_and_one_that_stalled_removes_nothing(jobs, rig):
    old, new = [Schedule("old", every="1h")], [Schedule("new", every="1h")]
    stalled = rig.link.run(sync_turns.take("app", old))
    assert jobs.sync(old, group="app", prune=True).created == ["old"]
    rig.sleep("11s")
    assert jobs.sync(new, group="app", prune=True).removed == ["old"]
    with pytest.raises(UnavailableError, match="another went ahead"):
        rig.link.run(changes.remove("new", stalled))
    assert jobs.get_schedule("new")


def test_cancel_names_every_run_that_it_cancelled(jobs):
    made = [jobs.enqueue("t").id for _ in range(1000)]
    assert jobs.cancel("t") == sorted(made)


def test_the_newest_of_many_waiting_runs_are_listed(jobs, rig):
    made = []
    for _ in range(1500):
        rig.sleep("1ms")
        made.append(jobs.enqueue("t").id)
    assert [run.id for run in jobs.runs("t", limit=5)] == made[:-6:-1]
    assert len(jobs.runs("t")) == 1500


def test_backfills_and_retries_keep_to_the_limit_on_waiting_runs(jobs, redis, rig):
    def backfill(first, last):
        return jobs.backfill(
            "a", MONDAY - timedelta(minutes=first), MONDAY - timedelta(minutes=last), force=True
        )

    jobs.upsert_schedule("a", every="1m", attempts=1)
    rig.tick()
    [failed] = rig.work("failed")
    assert len(backfill(900, 1)) == 900
    with pytest.raises(
        StateError, match=r"room for 101 more waiting runs, of 1,000, and the range needs 300\. 0 were"
    ):
        backfill(1200, 601)
    assert len(backfill(1001, 601)) == 101
    with pytest.raises(StateError, match="1,000 runs of its schedule wait"):
        jobs.retry(failed.id)
    assert redis.zcard("jobs:waiting:a") == 1000


def test_a_killed_workers_names_leave_rqs_register(redis, ticker, worker):
    ticker()
    process = worker("--lease", "2s", "jobs", "mail", concurrency=2)
    wait_for(lambda: redis.scard("rq:workers:mail") == 2)
    process.signal(signal.SIGKILL)
    wait_for(lambda: not redis.keys("rq:worker*"), "the register to empty")


@pytest.mark.parametrize("others", [0, 2500])
def test_a_removed_schedules_runs_leave_a_long_queue(jobs, redis, rig, others):
    ahead = [run.id for run in jobs.enqueue_many(["t"] * others)]
    jobs.upsert_schedule("a", every="1s", overlap="allow", missed="all")
    rig.tick("999s")
    rig.tick("1000s", times=2)
    assert rig.depth() == others + 3000
    jobs.remove_schedule("a")
    assert rig.depth() == others
    assert [hand.run.id for hand in rig.take_many(5)] == ahead[:5]


def test_a_lock_passes_over_runs_whose_queue_has_lost_its_worker(jobs, ticker, worker, ledger, tmp_path):
    ticker(), worker(concurrency=2)
    doomed = worker("--lease", "2s", "other")
    jobs.enqueue("gated", lock="db")
    ledger.wait()
    waiting = []
    for queue in ("other", "other", "jobs"):
        waiting.append(jobs.enqueue("record", lock="db", queue=queue))
        wait_for(lambda: jobs.get_run(waiting[-1].id).reason == "waiting for its lock")
    family = doomed.descendants()
    doomed.signal(signal.SIGKILL)
    wait_until_dead(*family)
    (tmp_path / "gate").touch()
    wait_for_state(jobs, waiting[2], "succeeded")
    worker("other")
    assert [entry["run"] for entry in ledger.wait(4)[2:]] == [run.id for run in waiting[:2]]


def test_receipts_are_dropped_after_a_minute(url, redis, rig):
    for _ in range(3):
        with Scheduler(url) as client:
            client.enqueue("t")
    rig.tick("2m")
    assert sum(name.startswith(b"receipt:") for name in redis.hkeys("jobs:meta")) == 1  # the sweep's own


def test_a_run_that_is_evicted_goes_alone_then_pays_and_a_retry_starts_afresh(jobs, rig):
    run = jobs.enqueue("t", attempts=2, backoff="0s")
    rig.take().finish("failed")
    for _ in range(2):
        [hand] = rig.take_many(5)
        assert hand.finish("interrupted", evicted=True).ended == "queued"
    assert rig.take_many(5) == []
    assert rig.take_many(5, isolated=True, company=1) == []
    [hand] = rig.take_many(5, isolated=True)
    assert hand.finish("interrupted", evicted=True).ended == "failed"
    jobs.retry(run.id)
    assert len(rig.take_many(5)) == 1


def test_notices_that_find_no_room_are_counted(jobs, redis, rig):
    redis.rpush("jobs:notices:jobs", *["{}"] * 10_000)
    jobs.enqueue("t", attempts=1)
    rig.take().abandon(attempts.Outcome("lost", "It died."))
    assert redis.llen("jobs:notices:jobs") == 10_000
    assert 'jobs_dropped_total{what="notices"} 1.0' in dashboard_client(redis).get("/metrics").text
