"""Many attempts in one process."""

import os
import signal
import sys
from collections import Counter, defaultdict
from itertools import pairwise

import pytest

from faults.observing import outlast
from support.kinds import shared
from support.processes import alive
from support.waiting import attempts_spent, wait_for, wait_for_state

TASKS = ("--import", "running.tasks")


def own_lines(jobs, run):
    """Each attempt's output, with the run's id taken out of it."""
    return [jobs.logs(run.id, each.number).replace(f" {run.id}", "") for each in run.attempts]


@shared
def test_tasks_of_both_kinds_and_commands_run_together_each_with_its_own_output(
    jobs, worker, ledger, tmp_path
):
    process = worker(*TASKS)
    line = 'echo "began $JOBS_RUN_ID"; until [ -e gate ]; do sleep 0.05; done; echo "ended $JOBS_RUN_ID" >&2'
    jobs.upsert_schedule("command", every="1h", command=line, overlap="allow")
    commands = [jobs.trigger("command") for _ in range(4)]
    tasks = [jobs.enqueue(name, keep_succeeded=99) for name in ("bystander", "plain_bystander") * 9]
    assert len({entry["pid"] for entry in ledger.wait(16)}) == 1
    wait_for(lambda: all(jobs.logs(run.id).startswith(f"began {run.id}\n") for run in commands + tasks[:16]))
    assert [jobs.get_run(run.id).state for run in tasks[16:]] == ["queued"] * 2
    (tmp_path / "gate").touch()
    logged = "INFO app: logged\n"
    for runs, expected in ((commands, "began\nended\n"), (tasks, f"began\n{logged}ended\n{logged}")):
        assert {text for run in runs for text in own_lines(jobs, wait_for_state(jobs, run, "succeeded"))} == {
            expected
        }
    assert " output " not in process.output


def test_connections_do_not_grow_with_the_attempts(jobs, redis, worker, ledger):
    runs = [jobs.enqueue("waits", args=[600]) for _ in range(1000)]
    before = redis.info("clients")["connected_clients"]
    worker(*TASKS, "--per-process", 2000)
    assert {entry["task"] for entry in ledger.wait(1000)} == {"waits"}
    assert redis.info("clients")["connected_clients"] - before <= 3
    assert len(jobs.cancel("waits")) == len(runs)
    wait_for(lambda: not redis.exists("jobs:held"), "all to be cancelled")
    assert len(ledger.entries("end")) == 1000


@pytest.mark.skipif(sys.platform != "linux", reason="only there can a thread have a folder of its own")
@shared
def test_a_plain_task_that_changes_folder_moves_no_other(jobs, worker, ledger, tmp_path):
    worker(*TASKS)
    others = [jobs.enqueue("bystander"), jobs.enqueue("plain_bystander")]
    ledger.wait(2)
    (tmp_path / "elsewhere").mkdir()
    wait_for_state(jobs, jobs.enqueue("os:chdir", args=["elsewhere"]), "succeeded")
    (tmp_path / "gate").touch()
    for run in others:
        wait_for_state(jobs, run, "succeeded")


@shared
def test_a_command_whose_exit_status_a_task_has_lost_is_no_success(jobs, worker, ledger, tmp_path):
    worker(*TASKS)
    jobs.enqueue("ignores_children")
    ledger.wait()
    jobs.upsert_schedule(
        "a", every="1h", command="until [ -e gate ]; do sleep 0.05; done; exit 3", attempts=1
    )
    run = wait_for_state(jobs, jobs.trigger("a"), "running")
    (tmp_path / "gate").touch()
    assert "exit status is unknown" in wait_for_state(jobs, run, "failed").attempts[0].error


@shared
def test_a_stop_leaves_the_process_and_its_other_attempts_alone(jobs, worker, ledger, tmp_path):
    worker(*TASKS)
    others = [jobs.enqueue("bystander"), jobs.enqueue("plain_bystander")]
    for _ in range(2):  # more than there are lanes, so each must come free again
        stopped = [
            jobs.enqueue(name, timeout="300ms", attempts=1, keep_failed=99)
            for name in ("bystander", "gated") * 9
        ]
        assert {wait_for_state(jobs, run, "failed").attempts[0].error for run in stopped} == {
            "Timed out after 300ms."
        }
    (tmp_path / "gate").touch()
    assert [len(wait_for_state(jobs, run, "succeeded").attempts) for run in others] == [1, 1]
    assert len({entry["pid"] for entry in ledger.entries()}) == 1


@shared
def test_a_run_that_times_out_behind_a_blocked_loop_loses_no_attempt(jobs, redis, worker, ledger):
    process = worker(*TASKS)
    names = ("waits", "running.tasks:waits", "running.tasks:wrapped")
    victims = [jobs.enqueue(name, args=[1], timeout="2s") for name in names]
    ledger.wait(3)
    blocker = jobs.enqueue("blocks", args=[3], attempts=1)
    for victim in victims:
        first, _ = wait_for_state(jobs, victim, "succeeded").attempts
        assert first.error == f"Timed out behind run {blocker.id}, which blocked the event loop."
        assert attempts_spent(redis, victim) == 0
    assert len(wait_for_state(jobs, blocker, "succeeded").attempts) == 1
    [line] = [line for line in process.output.splitlines() if "loop-blocked" in line]
    assert blocker.id in line
    assert "running/tasks.py:" in line


@shared
def test_a_process_whose_loop_is_blocked_takes_no_runs(jobs, worker, ledger):
    blocked = worker(*TASKS)
    jobs.enqueue("blocks", args=[600])
    blocked.wait_for_output("loop-blocked")
    runs = [jobs.enqueue("waits", args=[0]) for _ in range(3)]
    worker(*TASKS)
    assert [len(wait_for_state(jobs, run, "succeeded").attempts) for run in runs] == [1] * 3


@shared
def test_after_a_crash_only_the_run_that_dies_alone_loses_an_attempt(jobs, redis, worker, ledger, tmp_path):
    process = worker(*TASKS)
    others = [jobs.enqueue("bystander", keep_succeeded=99) for _ in range(15)]
    ledger.wait(15)
    culprit = jobs.enqueue("segfaults", attempts=2)
    wait_for(lambda: any(entry["attempt"] == 2 for entry in ledger.entries()))
    ordinary = jobs.enqueue("record")  # it does not wait behind them
    wait_for_state(jobs, ordinary, "succeeded")
    (tmp_path / "gate").touch()
    attempts = wait_for_state(jobs, culprit, "failed").attempts
    assert "It had 16 attempts" in attempts[0].error
    assert attempts[-1].error == "The worker process was killed by SIGSEGV."
    assert "in segfaults" in process.output
    for run in others:
        wait_for_state(jobs, run, "succeeded")
        assert attempts_spent(redis, run) == 0


@shared
def test_a_run_that_ended_before_a_crash_is_not_run_again(jobs, worker, proxy, ledger, tmp_path, webhook):
    worker(*TASKS, "--url", proxy.url)
    jobs.upsert_schedule("bystander", every="1h", ping_url=f"{webhook.url}/id")
    finished = [jobs.trigger("bystander"), *(jobs.enqueue("plain_bystander") for _ in range(3))]
    crashing = jobs.enqueue("exits_once", args=["crash"])
    ledger.wait(4)
    wait_for_state(jobs, crashing, "running")
    proxy.refuse()
    (tmp_path / "gate").touch()
    [pid] = {entry["pid"] for entry in ledger.wait(4, "end")}
    outlast(0.5)  # their outcomes wait for Redis meanwhile
    (tmp_path / "crash").touch()
    wait_for(lambda: not alive(pid))
    proxy.mend()
    assert [len(wait_for_state(jobs, run, "succeeded").attempts) for run in finished] == [1] * 4
    assert all(f"ended {run.id}" in jobs.logs(run.id) for run in finished)
    wait_for(lambda: webhook.paths() == ["/id/start", "/id"])
    assert len(wait_for_state(jobs, crashing, "succeeded").attempts) == 2


@shared
def test_a_lock_holder_that_is_cut_off_and_will_not_stop_takes_its_process_with_it_in_time(
    jobs, ticker, worker, proxy, ledger
):
    ticker()
    worker(*TASKS, "--lease", "3s", "--url", proxy.url)
    locked = jobs.enqueue("will_not_stop", lock="db", attempts=1)
    jobs.enqueue("bystander")
    [pid] = {entry["pid"] for entry in ledger.wait(2)}
    proxy.refuse()
    wait_for_state(jobs, locked, "failed")
    assert ledger.entries("swallowed")
    assert not alive(pid)


@shared
def test_a_process_that_is_due_for_recycling_is_replaced_while_its_last_attempt_goes_on(
    jobs, worker, ledger, tmp_path
):
    worker(*TASKS, "--max-memory", "160MB")
    long = jobs.enqueue("bystander")
    wait_for_state(jobs, jobs.enqueue("faults.tasks:grows", args=[170]), "succeeded")
    wait_for(
        lambda: (
            wait_for_state(jobs, jobs.enqueue("record"), "succeeded")
            and len({each["pid"] for each in ledger.entries()}) == 2
        )
    )
    (tmp_path / "gate").touch()
    assert len(wait_for_state(jobs, long, "succeeded").attempts) == 1
    wait_for(lambda: not alive(ledger.entries()[0]["pid"]))


@pytest.mark.slow
@shared
def test_a_run_that_is_evicted_twice_then_runs_alone(jobs, worker, ledger, tmp_path):
    worker(*TASKS)
    long = jobs.enqueue("bystander", attempts=2)
    for number in (1, 2):
        wait_for(lambda number=number: len(jobs.get_run(long.id).attempts) == number)
        stuck = jobs.enqueue("will_not_stop", timeout="100ms", attempts=1)
        [attempt] = wait_for_state(jobs, stuck, "failed", 60).attempts
        assert attempt.error == "Timed out after 100ms."
        assert (attempt.finished_at - attempt.started_at).total_seconds() >= 30
    alone = wait_for(lambda: [each["pid"] for each in ledger.entries("start") if each["attempt"] == 3])
    wait_for_state(jobs, jobs.enqueue("record"), "succeeded")
    assert ledger.entries()[-1]["pid"] not in alone
    (tmp_path / "gate").touch()
    assert stuck.id in wait_for_state(jobs, long, "succeeded").attempts[1].error


@pytest.mark.slow
@shared
def test_what_will_not_stop_in_a_shared_process_is_killed(jobs, worker, ledger, tmp_path):
    process = worker(*TASKS)
    jobs.upsert_schedule("deaf", every="1h", command="trap '' TERM; sleep 600", timeout="1s", attempts=1)
    other, deaf = jobs.enqueue("bystander", attempts=2), jobs.trigger("deaf")
    [attempt] = wait_for_state(jobs, deaf, "failed").attempts
    assert (attempt.finished_at - attempt.started_at).total_seconds() >= 11
    assert "will-not-stop" not in process.output  # a command is killed by itself

    held = jobs.enqueue("holds_the_gil", args=[600], timeout="1s", attempts=1)
    assert held.id in process.wait_for_output("process-stalled")
    (tmp_path / "gate").touch()
    [attempt] = wait_for_state(jobs, held, "failed", 120).attempts
    assert attempt.error == "Timed out behind code that kept the interpreter's lock."
    wait_for_state(jobs, other, "succeeded")


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_among_200_in_flight_each_is_recorded_for_what_it_did(jobs, redis, ticker, worker, ledger, tmp_path):
    fields = {"attempts": 2, "backoff": "0s", "keep_succeeded": 1000}
    others = [
        jobs.enqueue(("bystander", "plain_bystander")[number % 4 == 0], **fields) for number in range(196)
    ]
    timed = jobs.enqueue("bystander", args=["never"], timeout="3s", **fields)
    deaf = jobs.enqueue("will_not_stop", timeout="3s", **fields | {"attempts": 1})
    blocker = jobs.enqueue("blocks", args=[60, "block"], **fields)
    crasher = jobs.enqueue("segfaults", args=["crash"], **fields)
    ticker()
    process = worker(*TASKS, "--per-process", 200)
    assert len({entry["pid"] for entry in ledger.wait(200)}) == 1
    ledger.wait(event="swallowed")
    (tmp_path / "block").touch()
    process.wait_for_output(f"loop-blocked schedule=blocks run={blocker.id}")
    (tmp_path / "block").unlink()  # or its next attempt could keep the crash from happening
    wait_for_state(jobs, deaf, "failed", 60)
    (tmp_path / "crash").touch()
    process.wait_for_output("child-died", 90)
    (tmp_path / "block").touch()
    (tmp_path / "gate").touch()

    ended = {run.id: wait_for_state(jobs, run, "failed", 200) for run in (timed, deaf, crasher)}
    ended |= {run.id: wait_for_state(jobs, run, "succeeded", 200) for run in (blocker, *others)}
    assert [ended[run.id].attempts[-1].error for run in (timed, deaf, crasher)] == [
        *["Timed out after 3s."] * 2,
        "The worker process was killed by SIGSEGV.",
    ]
    assert {attempts_spent(redis, run) for run in (blocker, *others)} == {0}
    assert Counter(run.state for run in ended.values()) == {"succeeded": 197, "failed": 3}
    signs = defaultdict(list)
    for entry in ledger.entries():
        signs[entry["run"]].append(entry["attempt"])
    for run in ended.values():
        assert signs[run.id] == sorted(signs[run.id])
        assert all(earlier.finished_at <= later.started_at for earlier, later in pairwise(run.attempts))
        lines = {line for text in own_lines(jobs, run) for line in text.splitlines()}
        assert {"began", "INFO app: logged"} <= lines
        assert run.state == "failed" or lines <= {"began", "ended", "INFO app: logged"}
        assert not any(id in line for line in lines for id in ended)
    os.kill(process.pid, signal.SIGTERM)
    assert process.wait() == 0
