import pytest

from support.kinds import at_both, slow_when_shared
from support.processes import alive
from support.waiting import wait_for, wait_for_state

FAMILY = "(sleep 600 & echo $! > grandchild; wait) & wait"


def grandchild(tmp_path):
    file = tmp_path / "grandchild"
    return int(wait_for(lambda: file.exists() and file.read_text().strip()))


@at_both
def test_a_timed_out_command_leaves_no_grandchild_and_is_retried(jobs, worker, tmp_path):
    worker()
    jobs.upsert_schedule(
        "a", every="1h", command=f"echo started; {FAMILY}", timeout="1s", attempts=2, backoff="0s"
    )
    run = jobs.trigger("a")
    first = grandchild(tmp_path)
    run = wait_for_state(jobs, run, "failed")
    assert [attempt.error for attempt in run.attempts] == ["Timed out after 1s."] * 2
    assert jobs.logs(run.id, 1) == "started\n"
    assert not alive(first)
    assert not alive(grandchild(tmp_path))


@at_both
def test_a_stopped_command_has_time_to_clean_up(jobs, worker, tmp_path):
    worker()
    script = "trap 'sleep 0.5; echo cleaned; exit' TERM; echo $$ > grandchild; sleep 600 & wait"
    jobs.upsert_schedule("a", every="1h", command=["sh", "-c", 'sh -c "$0"; true', script])
    run = jobs.trigger("a")
    grandchild(tmp_path)
    assert jobs.cancel("a") == [run.id]
    assert wait_for_state(jobs, run, "cancelled").reason == "cancelled on request"
    assert jobs.logs(run.id) == "cleaned\n"


@at_both
def test_cancel_stops_a_task_with_its_subprocess_and_the_worker_goes_on(jobs, worker, ledger):
    worker()
    run = jobs.enqueue("starts_a_subprocess")
    [entry] = ledger.wait()
    jobs.cancel(run.id)
    assert len(wait_for_state(jobs, run, "cancelled").attempts) == 1
    assert not alive(entry["subprocess"])
    wait_for_state(jobs, jobs.enqueue("record"), "succeeded")


@slow_when_shared
def test_a_task_that_returns_when_stopped_has_still_timed_out(jobs, worker):
    worker()
    run = wait_for_state(jobs, jobs.enqueue("returns_when_stopped", timeout="300ms", attempts=1), "failed")
    assert run.attempts[0].error == "Timed out after 300ms."


def test_what_will_not_stop_is_killed_when_its_grace_ends(jobs, worker, ledger, tmp_path):
    worker("--import", "faults.short_grace", concurrency=4)
    jobs.upsert_schedule("deaf", every="1h", command=f"trap '' TERM; {FAMILY}", timeout="1s", attempts=1)
    timed = [
        jobs.trigger("deaf"),
        jobs.enqueue("swallows_everything", timeout="1s", attempts=1),
        jobs.enqueue("holds_the_gil", args=[600], timeout="1s", attempts=1),
    ]
    cancelled = jobs.enqueue("holds_the_gil", args=[600])
    pids = [grandchild(tmp_path), *(entry["pid"] for entry in ledger.wait(3))]
    jobs.cancel(cancelled.id)
    wait_for_state(jobs, cancelled, "cancelled")
    for run in timed:
        [attempt] = wait_for_state(jobs, run, "failed").attempts
        assert attempt.error == "Timed out after 1s."
        assert (attempt.finished_at - attempt.started_at).total_seconds() >= 2.5
    assert ledger.entries("swallowed")
    wait_for(lambda: not any(map(alive, pids)))


@pytest.mark.long
@at_both
def test_a_timeout_that_races_with_the_end_never_hits_the_next_run(jobs, worker):
    worker()
    pairs = [
        (
            jobs.enqueue("time:sleep", args=[0.02 + n / 200], timeout="20ms", attempts=1),
            jobs.enqueue("slow", args=[0.02], attempts=1, keep_succeeded=99),
        )
        for n in range(25)
    ]
    for _, innocent in pairs:
        assert len(wait_for_state(jobs, innocent, "succeeded").attempts) == 1


@slow_when_shared
def test_a_slow_job_skips_slots_on_any_worker_and_the_skips_name_it(jobs, ticker, worker, ledger, tmp_path):
    ticker(), worker(), worker(), worker()
    jobs.upsert_schedule("gated", every="500ms")
    [start] = ledger.wait()
    wait_for(
        lambda: sum(run.reason == f"run {start['run']} was still running" for run in jobs.runs("gated")) >= 2
    )
    assert len(ledger.entries()) == 1
    (tmp_path / "gate").touch()
    ledger.wait(2)


@slow_when_shared
def test_queue_runs_back_to_back_never_together_with_one_waiting_at_most(jobs, ticker, worker, ledger):
    ticker(), worker(concurrency=3)
    jobs.upsert_schedule("slow", every="200ms", args=[0.5], overlap="queue")
    waiting = set()

    def watch():
        waiting.add(sum(run.reason == "waiting for an earlier run to end" for run in jobs.runs("slow")))
        return len(ledger.entries("end")) >= 4

    wait_for(watch)
    assert ledger.never_together()
    assert max(waiting) == 1


@at_both
def test_replace_ends_the_old_attempt_before_the_new_begins(jobs, ticker, worker, ledger):
    ticker(), worker(concurrency=3)
    jobs.upsert_schedule("gated", every="700ms", overlap="replace")
    ledger.wait(3)
    assert ledger.never_together()
    assert jobs.runs("gated")[-1].reason.startswith("replaced by run")


@at_both
def test_schedules_that_share_a_lock_never_run_together_on_two_workers(jobs, ticker, worker, ledger):
    ticker(), worker(concurrency=2), worker(concurrency=2)
    for id in "abc":
        jobs.upsert_schedule(id, every="100ms", task="slow", args=[0.05], lock="db")
    entries = ledger.wait(15)
    assert ledger.never_together()
    assert {entry["schedule"] for entry in entries} == set("abc")


@at_both
def test_an_async_task_is_cancelled_and_its_traceback_shows_where_it_waited(jobs, worker, ledger):
    worker()
    timed = jobs.enqueue("running.tasks:waits", args=[600], timeout="1s", attempts=1)
    [attempt] = wait_for_state(jobs, timed, "failed").attempts
    assert attempt.error == "Timed out after 1s."
    assert "await asyncio.sleep(seconds)" in attempt.traceback
    cancelled = jobs.enqueue("running.tasks:waits", args=[600])
    ledger.wait(2)
    jobs.cancel(cancelled.id)
    wait_for_state(jobs, cancelled, "cancelled")
    assert [entry["event"] for entry in ledger.entries()] == ["start", "end"] * 2


@at_both
def test_a_stopped_run_keeps_its_lock_until_its_code_has_ended(jobs, worker, ledger):
    worker(concurrency=2)
    first = jobs.enqueue("running.tasks:waits", args=[600, 0.7], lock="db")
    ledger.wait()
    second = jobs.enqueue("running.tasks:waits", args=[0], lock="db")
    jobs.cancel(first.id)
    wait_for_state(jobs, second, "succeeded")
    assert ledger.never_together()


@at_both
def test_an_async_task_that_blocks_its_loop_still_times_out(jobs, worker, ledger):
    worker("--import", "running.tasks")
    run = wait_for_state(jobs, jobs.enqueue("blocks", args=[600], timeout="300ms", attempts=1), "failed")
    assert run.attempts[0].error == "Timed out after 300ms."
    assert "time.sleep(seconds)" in run.attempts[0].traceback
    assert ledger.entries("end")
