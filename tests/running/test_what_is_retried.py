"""`retry_on`, and `attempts=1` as a promise that the code starts at most once."""

import os
import signal

import psutil
import pytest

from jobtick.store.runs import leases
from jobtick.store.runs.attempts import Outcome
from support.kinds import at_both, shared
from support.waiting import wait_for, wait_for_state

ONCE = "its only attempt was interrupted, and attempts=1 allows no second start"


@at_both
def test_retry_on_makes_every_other_exception_permanent_but_not_a_timeout(jobs, worker):
    worker()
    expected = {
        ("ConnectionError",): 2,
        ("OSError", "TimeoutError"): 2,
        ("KeyError",): 1,
        ("OSError", "KeyError"): 1,
        (): 2,
    }
    fields = {"attempts": 2, "backoff": "0s", "timeout": "300ms"}
    runs = {errors: jobs.enqueue("picky", args=errors, **fields) for errors in expected}
    ended = {errors: wait_for_state(jobs, run, "failed") for errors, run in runs.items()}
    assert {errors: len(run.attempts) for errors, run in ended.items()} == expected
    assert ended["KeyError",].reason == "the error is permanent"


@at_both
def test_a_command_with_one_attempt_starts_once_though_every_process_gets_sigterm(jobs, worker, tmp_path):
    process = worker()
    jobs.upsert_schedule("pay", every="1h", command="echo started >> starts; sleep 600", attempts=1)
    run = jobs.trigger("pay")
    wait_for((tmp_path / "starts").exists)
    supervisor = psutil.Process(process.pid)
    wait_for(lambda: any(each.name() == "sleep" for each in supervisor.children(recursive=True)))
    for each in [supervisor, *supervisor.children(recursive=True)]:
        each.terminate()
    run = wait_for_state(jobs, run, "failed")
    assert (run.reason, len(run.attempts)) == (ONCE, 1)
    assert "shutting down" in run.attempts[0].error


@at_both
def test_a_second_sigterm_fails_a_run_with_one_attempt_and_queues_any_other(jobs, worker, ledger):
    process = worker(concurrency=2)
    once, other = jobs.enqueue("gated", attempts=1), jobs.enqueue("picky", attempts=2)
    ledger.wait(2)
    os.kill(process.pid, signal.SIGTERM)
    process.wait_for_output("draining")
    os.kill(process.pid, signal.SIGTERM)
    assert wait_for_state(jobs, once, "failed").reason == ONCE
    wait_for_state(jobs, other, "queued")


@shared
def test_the_crash_of_a_shared_process_starts_no_such_run_again(jobs, worker, ledger):
    worker()
    once, other = jobs.enqueue("gated", attempts=1), jobs.enqueue("gated", attempts=2)
    os.kill(ledger.wait(2)[0]["pid"], signal.SIGKILL)
    assert wait_for_state(jobs, once, "failed").reason == ONCE
    assert ledger.wait(3)[2]["run"] == other.id


def test_nor_does_the_death_of_a_worker_that_drains(jobs, rig):
    run = jobs.enqueue("pay", attempts=1)
    rig.take().renew(draining=True)
    rig.tick("1s", times=35)
    assert jobs.get_run(run.id).reason == ONCE


@pytest.mark.parametrize(("outcome", "state"), [({"unbegun": True}, "queued"), ({}, "failed")])
def test_a_run_whose_code_never_began_goes_back(jobs, rig, outcome, state):
    run = jobs.enqueue("pay", attempts=1)
    departure = leases.Departure(rig.take().holder.name, Outcome("interrupted", "It left.", **outcome))
    rig.link.run(leases.report_for_children([], [departure], []))
    assert jobs.get_run(run.id).state == state


def test_retry_after_still_resumes_it(jobs, rig):
    run = jobs.enqueue("pay", attempts=1)
    rig.take().finish("later", wait=1000)
    rig.tick("1s")
    assert [each.id for each in rig.work()] == [run.id]
