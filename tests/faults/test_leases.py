import os
import signal
from datetime import timedelta

import pytest

from faults.observing import let_pass, outlast
from support.kinds import slow_when_shared
from support.waiting import wait_for, wait_for_state


@pytest.mark.slow
@slow_when_shared
def test_a_task_that_holds_the_gil_keeps_its_lease(jobs, ticker, worker):
    ticker()
    worker("--lease", "2s", concurrency=2)
    assert len(wait_for_state(jobs, jobs.enqueue("holds_the_gil", args=[6]), "succeeded").attempts) == 1


@slow_when_shared
def test_a_late_result_is_refused(jobs, ticker, worker, ledger, tmp_path):
    ticker()
    frozen = worker("--lease", "2s")
    run = jobs.enqueue("gated", attempts=1)
    [entry] = ledger.wait()
    frozen.signal(signal.SIGSTOP)
    os.kill(entry["pid"], signal.SIGSTOP)
    failed = wait_for_state(jobs, run, "failed")
    (tmp_path / "gate").touch()
    os.kill(entry["pid"], signal.SIGCONT)
    ledger.wait(event="end")
    frozen.signal(signal.SIGCONT)
    wait_for_state(jobs, jobs.enqueue("record"), "succeeded")
    assert jobs.get_run(run.id) == failed


def test_a_late_result_does_not_end_the_attempt_that_replaced_it(jobs, rig):
    run = jobs.enqueue("record")
    first = rig.take()
    rig.tick("1s", times=17)
    second = rig.take()
    assert first.finish().ended == "stale"
    assert jobs.get_run(run.id).state == "running"
    assert second.finish().ended == "succeeded"


@slow_when_shared
def test_a_result_from_a_worker_that_was_cut_off_is_refused(jobs, ticker, worker, proxy, ledger, tmp_path):
    ticker()
    process = worker("--lease", "2s", "--url", proxy.url)
    run = jobs.enqueue("gated", attempts=1)
    ledger.wait()
    proxy.refuse()
    (tmp_path / "gate").touch()
    failed = wait_for_state(jobs, run, "failed")
    proxy.mend()
    process.wait_for_output("worker refused")
    assert jobs.get_run(run.id) == failed


@pytest.mark.slow
@pytest.mark.parametrize("outage", [2.5, 4])
@slow_when_shared
def test_a_worker_gets_its_lease_back_after_an_outage(
    server, jobs, ticker, worker, proxy, ledger, tmp_path, outage
):
    """The worker finds its way back only after a ticker has seen its expired lease."""
    ticker()
    worker("--lease", "2s", "--url", proxy.url)
    run = jobs.enqueue("gated")
    ledger.wait()
    proxy.refuse()
    server.stop()
    outlast(outage)
    server.start()
    let_pass(jobs, 0.3)
    proxy.mend()
    (tmp_path / "gate").touch()
    assert len(wait_for_state(jobs, run, "succeeded").attempts) == 1


@pytest.mark.parametrize(("lease", "outage"), [(15_000, "1h"), (15_000, "15s"), (2000, "2500ms")])
def test_the_grace_after_an_outage_is_one_full_lease(jobs, rig, monkeypatch, lease, outage):
    monkeypatch.setattr("support.rig.LEASE", lease)
    run = jobs.enqueue("record")
    rig.tick()
    rig.take()
    rig.tick(outage)
    rig.tick("1s", times=lease // 1000 - 1)
    rig.tick(timedelta(milliseconds=999))
    assert jobs.get_run(run.id).state == "running"
    rig.tick("1ms")
    assert jobs.get_run(run.id).state == "queued"


@slow_when_shared
def test_a_result_is_kept_through_an_outage_and_sent_again(server, jobs, worker, ledger, tmp_path):
    process = worker()
    run = jobs.enqueue("gated")
    ledger.wait()
    server.stop()
    process.wait_for_output("redis-unavailable")
    (tmp_path / "gate").touch()
    ledger.wait(event="end")
    process.signal(signal.SIGTERM)
    process.wait_for_output("draining")
    server.start()
    assert len(wait_for_state(jobs, run, "succeeded").attempts) == 1
    assert jobs.logs(run.id) == "waiting at the gate\nthrough the gate\n"
    assert process.wait() == 0


def test_a_result_whose_reply_is_lost_counts_once_and_the_next_run_is_not_lost(jobs, worker, proxy, ledger):
    runs = [jobs.enqueue("record") for _ in range(3)]
    proxy.drop_reply(b'"result"')
    process = worker("--url", proxy.url)
    wait_for(lambda: process.output.count("worker succeeded") == 3)
    assert proxy.replies_dropped == 1
    assert [entry["run"] for entry in ledger.entries()] == [run.id for run in runs]
    assert [len(jobs.get_run(run.id).attempts) for run in runs] == [1, 1, 1]
