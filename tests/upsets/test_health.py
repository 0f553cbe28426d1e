"""What `check` says of a worker is true."""

import signal

import pytest

from support.waiting import wait_for
from upsets.observing import CLEAN, record


def kinds(jobs):
    return {problem.kind for problem in jobs.check()}


@pytest.mark.slow
def test_a_worker_that_redis_refuses_says_why_and_fails_the_check_until_that_is_mended(
    jobs, redis, url, start, cli
):
    redis.execute_command("ACL", "SETUSER", "limited", "on", ">secret", "~*", "&*", "+@all", "-lpop")
    run = jobs.enqueue("record")
    process = start("--url", url.replace("unix://", "unix://limited:secret@"))
    process.wait_for_output("redis-unavailable")
    wait_for(lambda: "worker-refused" in kinds(jobs))
    result = cli("check", "--role", "worker")
    assert result.returncode == 1
    assert "refused the request" in result.stdout
    assert "refused the request" in process.output
    redis.execute_command("ACL", "SETUSER", "limited", "+lpop")
    assert record(jobs, run) == CLEAN
    wait_for(lambda: not kinds(jobs) & {"worker-refused", "no-worker"})


@pytest.mark.slow
def test_a_busy_worker_that_replaces_its_only_process_after_each_run_stays_alive(jobs, start, ledger):
    jobs.upsert_schedule("record", every="1h")
    for _ in range(12):
        jobs.enqueue("slow", args=[0.05])
    start("--max-runs", 1)
    wait_for(lambda: "no-worker" not in kinds(jobs))
    seen = set()
    wait_for(lambda: seen.update(kinds(jobs)) or len(ledger.entries("end")) == 12)
    assert "no-worker" not in seen


@pytest.mark.slow
def test_a_worker_that_drains_behind_a_long_run_is_alive_but_is_not_capacity(
    jobs, start, cli, ledger, tmp_path
):
    process = start(concurrency=2)
    jobs.upsert_schedule("gated", every="1h")
    run = jobs.trigger("gated")
    ledger.wait()
    wait_for(lambda: "no-worker" not in kinds(jobs))
    process.signal(signal.SIGTERM)
    wait_for(lambda: "no-worker" in kinds(jobs), timeout=10)
    assert cli("check", "--role", "worker").returncode == 0
    (tmp_path / "gate").touch()
    assert record(jobs, run) == CLEAN
