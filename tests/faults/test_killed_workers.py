import os
import signal

import pytest

from faults.observing import wait_until_dead
from support.kinds import slow_when_shared
from support.processes import alive
from support.waiting import wait_for, wait_for_state

HANGS = "faults.tasks:hangs_once"
HANGS_IN_A_SHELL = '[ "$JOBS_ATTEMPT" -gt 1 ] || { sleep 600 & echo $PPID $$ $! > pids; wait; }'
VICTIMS = ["supervisor and child", "supervisor", "child"]


def kill(victim, supervisor, child):
    supervisor.descendants()
    if "supervisor" in victim:
        supervisor.signal(signal.SIGSTOP)  # so that it cannot react to the child's death
    if "child" in victim:
        os.kill(child, signal.SIGKILL)
    if "supervisor" in victim:
        supervisor.signal(signal.SIGKILL)


def pids_in(file):
    return [int(pid) for pid in wait_for(lambda: file.exists() and file.read_text().split())]


@pytest.mark.parametrize("victim", VICTIMS)
@slow_when_shared
def test_a_task_and_its_subprocess_die_with_the_worker_and_are_retried(jobs, ticker, worker, ledger, victim):
    ticker()
    first = worker("--lease", "2s")
    run = jobs.enqueue(HANGS, timeout="6h", backoff="1h")
    [entry] = ledger.wait()
    kill(victim, first, entry["pid"])
    wait_until_dead(entry["pid"], entry["subprocess"])
    worker()
    assert [bool(attempt.error) for attempt in wait_for_state(jobs, run, "succeeded").attempts] == [
        True,
        False,
    ]


@pytest.mark.parametrize("victim", VICTIMS)
@slow_when_shared
def test_a_command_and_its_children_die_with_the_worker(jobs, worker, tmp_path, victim):
    first = worker()
    jobs.upsert_schedule("a", every="1h", command=HANGS_IN_A_SHELL)
    jobs.trigger("a")
    pids = pids_in(tmp_path / "pids")
    assert all(map(alive, pids))
    kill(victim, first, pids[0])
    wait_until_dead(*pids)


@slow_when_shared
def test_a_command_dies_with_a_child_that_is_killed_as_it_starts(jobs, worker, tmp_path):
    worker(concurrency=2)
    command = "echo $$ >> pids; kill -9 $PPID; exec sleep 60"
    jobs.upsert_schedule("a", every="1h", command=command, attempts=25)
    wait_for_state(jobs, jobs.trigger("a"), "failed")
    wait_until_dead(*pids_in(tmp_path / "pids"))


def test_a_killed_guard_is_replaced(jobs, worker, ledger):
    first = worker()
    jobs.enqueue(HANGS)
    [entry] = ledger.wait()

    def guards():
        return set(first.descendants()) - {entry["pid"], entry["subprocess"]}

    [guard] = wait_for(guards)
    os.kill(guard, signal.SIGKILL)
    wait_for(lambda: guards() - {guard}, "a new guard", 10)
    first.signal(signal.SIGTERM)
    first.wait_for_output("draining")  # a later turn of its loop, so the new guard has its orders
    first.signal(signal.SIGKILL)
    wait_until_dead(entry["subprocess"])


@pytest.mark.slow
def test_at_the_default_lease_the_retry_starts_within_30_seconds(jobs, ticker, worker, ledger):
    ticker()
    first = worker()
    run = jobs.enqueue(HANGS, timeout="6h")
    [entry] = ledger.wait()
    worker()
    kill("supervisor and child", first, entry["pid"])
    lost, retry = wait_for_state(jobs, run, "succeeded", 60).attempts
    print(f"retried after {retry.started_at - lost.started_at}")
    assert (retry.started_at - lost.started_at).total_seconds() < 30


def test_with_no_attempt_left_the_run_fails_loudly(jobs, ticker, worker, spawn, cli, ledger, webhook):
    clock, first = ticker(), worker("--lease", "2s")
    spawn("watch", "--interval", "1s", "--notify", webhook.url).wait_for_output("started")
    jobs.upsert_schedule("a", every="1h", task=HANGS, attempts=1)
    [entry] = ledger.wait()
    kill("supervisor and child", first, entry["pid"])
    assert "lease" in webhook.wait("failed")["message"]
    assert [run.state for run in jobs.runs("a")] == ["failed"]
    clock.wait_for_output(" lost ")
    check = cli("check")
    assert check.returncode == 1
    assert "lease" in check.stdout
