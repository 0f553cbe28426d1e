import itertools
import os
import signal
from datetime import UTC, datetime

import pytest

from faults.observing import wait_until_dead
from support.kinds import slow_when_shared
from support.processes import BIN, alive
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


@pytest.mark.parametrize("kind", ["worker", "exec", "stock rq worker"])
def test_a_killed_supervisor_is_reported_at_once(
    jobs, worker, spawn, processes, program_env, url, tmp_path, kind
):
    """No ticker or other worker is alive, so nothing else could end the attempt."""
    if kind == "exec":
        victim = spawn(
            "exec", "a", "--cron", "* * * * * *", "--deadline", "2m", "--", "sh", "-c", HANGS_IN_A_SHELL
        )
    else:
        jobs.upsert_schedule("a", cron="@yearly", command=HANGS_IN_A_SHELL, lock="db")
        jobs.trigger("a")
        if kind == "worker":
            victim = worker()
        else:
            options = ("--url", url, "--serializer", "json", "--worker-class", "rq.SimpleWorker")
            victim = processes.start(BIN / "rq", "worker", "jobs", *options, env=program_env, cwd=tmp_path)
    pids = pids_in(tmp_path / "pids")
    victim.signal(signal.SIGKILL)
    [run] = wait_for(lambda: [run for run in jobs.runs("a") if run.attempts and run.attempts[0].finished_at])
    assert run.state == ("failed" if kind == "exec" else "queued")
    assert not any(map(alive, pids))
    assert jobs.workers() == []


def test_a_worker_that_was_killed_with_all_its_processes_is_reported_by_the_next_on_its_machine(
    jobs, worker, ledger
):
    first, neighbour = worker("--lease", "1h"), worker("elsewhere")
    run = jobs.enqueue(HANGS, lock="db")
    ledger.wait()
    wait_for(lambda: any(each.running and each.queues for each in jobs.workers()))
    first.signal(signal.SIGSTOP)
    for number, pid in itertools.product((signal.SIGSTOP, signal.SIGKILL), first.descendants()):
        os.kill(pid, number)
    first.signal(signal.SIGKILL)  # while it is stopped, or it would report its children's deaths itself
    first.wait()
    assert worker().wait_for_output("started").count("found-dead") == 1
    assert wait_for_state(jobs, run, "succeeded").attempts[0].error == "The worker was killed."
    assert neighbour.pid in [each.pid for each in jobs.workers()]


def test_a_worker_that_is_killed_while_it_drains_costs_its_run_no_attempt(jobs, worker, ledger):
    first = worker()
    run = jobs.enqueue("gated", attempts=2)
    for count in (1, 2, 3):
        ledger.wait(count)
        first.signal(signal.SIGTERM)
        wait_for(lambda: any(each.draining for each in jobs.workers()))
        first.signal(signal.SIGKILL)
        wait_for_state(jobs, run, "queued")
        first = worker()
    assert jobs.get_run(run.id).attempts[0].error == "Its worker was killed while it was shutting down."


def test_when_the_grace_is_over_attempts_are_stopped_at_no_cost(jobs, worker, ledger):
    process = worker("--grace", "300ms")
    run = jobs.enqueue("gated", attempts=2)
    ledger.wait()
    assert process.stop() == 0
    stopped = jobs.get_run(run.id)
    assert (stopped.state, stopped.attempts[0].error) == (
        "queued",
        "Stopped because its worker was shutting down.",
    )


@pytest.mark.slow
def test_at_the_default_lease_the_retry_starts_within_5_seconds(jobs, ticker, worker, ledger):
    ticker()
    first = worker()
    run = jobs.enqueue(HANGS, timeout="6h", lock="db")
    [entry] = ledger.wait()
    worker()
    killed_at = datetime.now(UTC)
    kill("supervisor", first, entry["pid"])
    wait = wait_for_state(jobs, run, "succeeded").attempts[1].started_at - killed_at
    print(f"retried after {wait}")
    assert wait.total_seconds() < 5


def test_with_no_attempt_left_the_run_fails_loudly(jobs, ticker, worker, spawn, cli, ledger, webhook):
    ticker()
    first = worker()
    spawn("watch", "--interval", "1s", "--notify", webhook.url).wait_for_output("started")
    jobs.upsert_schedule("a", every="1h", task=HANGS, attempts=1)
    [entry] = ledger.wait()
    kill("supervisor and child", first, entry["pid"])
    assert "was killed" in webhook.wait("failed")["message"]
    assert [run.state for run in jobs.runs("a")] == ["failed"]
    check = cli("check")
    assert check.returncode == 1
    assert "was killed" in check.stdout
