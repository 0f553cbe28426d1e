import os
import signal
import sys
from itertools import pairwise

import pytest

from jobtick import ScheduleError, StateError, current_run, task
from support.kinds import at_both, slow_when_shared
from support.processes import alive
from support.waiting import attempts_spent, wait_for, wait_for_state


def test_three_tickers_and_two_workers_run_each_slot_once_with_no_gap(jobs, ticker, worker, ledger):
    tickers = [ticker() for _ in range(3)]
    worker(), worker()
    # `all`, so that a stall of this machine delays slots where the default would record them as missed.
    first = jobs.upsert_schedule("record", cron="* * * * * *", missed="all", limit=6).next
    wait_for(lambda: jobs.get_schedule("record").totals == {"succeeded": 6})
    entries = ledger.entries()
    assert [entry["slot"] for entry in entries] == [first.timestamp() + n for n in range(6)]
    assert all(entry["time"] >= entry["slot"] for entry in entries)
    assert sum(each.output.count("ticker enqueued") for each in tickers) == 6


@slow_when_shared
def test_retries_wait_half_one_and_two_seconds(jobs, ticker, worker):
    ticker()
    process = worker()
    run = wait_for_state(jobs, jobs.enqueue("flaky", args=[3], backoff="500ms"), "succeeded")
    waits = [
        (later.started_at - earlier.finished_at).total_seconds() for earlier, later in pairwise(run.attempts)
    ]
    assert all(wait >= least for wait, least in zip(waits, (0.5, 1, 2), strict=True))
    assert process.output.count("worker retrying") == 3


def test_a_task_that_always_fails_stops_after_five_attempts_and_keeps_its_traceback(jobs, ticker, worker):
    ticker(), worker()
    run = wait_for_state(jobs, jobs.enqueue("flaky", args=[99], backoff="10ms"), "failed")
    assert [attempt.error for attempt in run.attempts] == [
        f"RuntimeError: failure number {n}" for n in range(1, 6)
    ]
    assert "sample_tasks.py" in run.attempts[-1].traceback
    assert "jobtick_workers" not in run.attempts[-1].traceback


@pytest.mark.parametrize(
    ("name", "args", "attempts", "error"),
    [
        ("hopeless", [], 1, "PermanentError: the account is closed"),
        ("recrod", [], 1, 'Did you mean "record"? Known tasks: chatty, exits'),
        ("nowhere.at_all:run", [], 1, 'There is no module "nowhere.at_all"'),
        ("json:nothing", [], 1, 'has no function "nothing"'),
        ("exits", [3], 2, "SystemExit: 3"),
        ("generator", [], 1, "Remove its `yield`"),
        ("builtins:int", ["\x1b" * 9000], 2, "ValueError"),
    ],
)
@slow_when_shared
def test_how_a_task_fails(jobs, worker, name, args, attempts, error):
    worker("--under-dev")
    run = wait_for_state(jobs, jobs.enqueue(name, args=args, attempts=2, backoff="0s"), "failed")
    assert len(run.attempts) == attempts
    assert error in run.attempts[-1].error


def test_tasks_by_name_by_path_and_async_share_one_long_lived_process(jobs, worker, ledger, tmp_path):
    (tmp_path / "local.py").write_text("import sample_tasks\ndef go(): sample_tasks.note('start')\n")
    worker()
    jobs.enqueue("record", args=[1, None], kwargs={"é": {"a": 1.5}})
    jobs.enqueue("exits", args=[0])
    for name in ("local:go", "record_async", "record_async"):
        jobs.enqueue(name)
    plain, _, first, second = entries = ledger.wait(4)
    assert (plain["args"], plain["kwargs"], plain["attempt"]) == ([1, None], {"é": {"a": 1.5}}, 1)
    assert first["loop"] == second["loop"]
    assert len({entry["pid"] for entry in entries}) == 1
    assert jobs.runs("exits")[0].state == "succeeded"


@at_both
def test_a_task_can_use_a_process_pool(jobs, worker, ledger):
    worker()
    wait_for_state(jobs, jobs.enqueue("uses_a_pool", attempts=1), "succeeded")
    assert ledger.entries()[0]["result"] == 3


def test_concurrency_runs_tasks_side_by_side(jobs, worker, ledger):
    worker(concurrency=3)
    for _ in range(3):
        jobs.enqueue("gated")
    assert len({entry["pid"] for entry in ledger.wait(3)}) == 3


def test_earlier_queues_come_first_and_others_are_left_alone(jobs, worker, ledger):
    other, _, _ = [jobs.enqueue("record", args=[queue], queue=queue) for queue in ("other", "low", "high")]
    worker("high", "low")
    ledger.wait(2)
    jobs.enqueue("record", args=["late"], queue="low")
    assert [entry["args"] for entry in ledger.wait(3)] == [["high"], ["low"], ["late"]]
    assert jobs.get_run(other.id).state == "queued"


@at_both
def test_sigterm_lets_a_running_attempt_finish_and_takes_no_other(jobs, worker, ledger, tmp_path):
    process = worker()
    running = jobs.enqueue("gated")
    ledger.wait()
    family = process.descendants()
    process.signal(signal.SIGTERM)
    process.wait_for_output("draining")
    waiting = jobs.enqueue("record")
    (tmp_path / "gate").touch()
    assert process.wait() == 0
    assert [jobs.get_run(run.id).state for run in (running, waiting)] == ["succeeded", "queued"]
    assert not any(map(alive, family))


@at_both
def test_a_second_sigterm_stops_the_attempt_and_costs_it_nothing(jobs, redis, worker, ledger, tmp_path):
    process = worker()
    run = jobs.enqueue("gated")
    ledger.wait()
    process.signal(signal.SIGTERM)
    process.wait_for_output("draining")
    assert process.stop() == 0
    assert len(ledger.entries("end")) == 1
    assert (jobs.get_run(run.id).state, attempts_spent(redis, run)) == ("queued", 0)
    (tmp_path / "gate").touch()
    worker()
    assert "shutting down" in wait_for_state(jobs, run, "succeeded").attempts[0].error


@at_both
def test_a_signal_to_every_process_is_still_a_graceful_stop(jobs, worker, ledger, tmp_path):
    process = worker()
    run = jobs.enqueue("gated", attempts=1)
    os.kill(ledger.wait()[0]["pid"], signal.SIGTERM)
    process.signal(signal.SIGTERM)
    process.wait_for_output("draining")
    (tmp_path / "gate").touch()
    assert process.wait() == 0
    assert jobs.get_run(run.id).state == "succeeded"


@at_both
def test_a_signal_to_one_process_alone_excuses_no_failure(jobs, worker, tmp_path):
    (tmp_path / "app.py").write_text(
        "import os, time\ndef go():\n    os.kill(os.getpid(), 15)\n    time.sleep(0.2)\n    1 / 0\n"
    )
    worker()
    assert len(wait_for_state(jobs, jobs.enqueue("app:go", attempts=2, backoff="0s"), "failed").attempts) == 2


def test_a_task_stays_a_plain_function_and_its_name_is_its_own():
    @task("tests-double")
    def double(number):
        return number * 2

    assert double(2) == 4
    with pytest.raises(ScheduleError, match="already"):
        task("tests-double")(lambda: None)
    with pytest.raises(StateError, match="outside a run"):
        current_run()


def test_a_script_that_imports_itself_may_define_tasks(processes, tmp_path):
    (tmp_path / "app.py").write_text("import jobtick\n@jobtick.task\ndef go(): ...\nimport app\n")
    assert processes.start(sys.executable, "app.py", cwd=tmp_path).wait() == 0
