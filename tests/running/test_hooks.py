import os
import signal

import pytest

from jobtick.store.runs import attempts
from support.kinds import at_both
from support.rig import LEASE
from support.waiting import wait_for, wait_for_state

HOOKS = """
import os
from jobtick import around_attempt
from jobtick import on_final_failure
from jobtick import on_worker_start

def tell(text):
    with open("told", "a") as file:
        print(text, file=file)

@on_worker_start
async def connect():
    tell(f"start {os.getpid()}")

@around_attempt
def trace(run):
    tell(f"before {run.attempt}")
    try:
        yield
    except Exception as error:
        tell(f"saw {error}")

@on_final_failure
def broken(run, error):
    raise OSError("the tracker is down")

@on_final_failure
def report(run, error):
    tell(f"final {run.schedule_id} {len(run.attempts)} {error!r}")
"""


@pytest.fixture
def told(tmp_path):
    (tmp_path / "hooks.py").write_text(HOOKS)
    (tmp_path / "told").touch()
    return lambda: (tmp_path / "told").read_text().splitlines()


@at_both
def test_hooks_run_after_the_fork_around_each_attempt_and_once_on_final_failure(jobs, worker, ledger, told):
    process = worker("--import", "hooks")
    wait_for_state(jobs, jobs.enqueue("flaky", args=[9], attempts=2, backoff="0s"), "failed")
    wait_for(lambda: len(told()) == 6)
    assert told() == [
        f"start {ledger.entries()[0]['pid']}",
        *("before 1", "saw failure number 1", "before 2", "saw failure number 2"),
        "final flaky 2 RuntimeError('failure number 2')",
    ]
    process.wait_for_output("hook-failed")


@at_both
def test_the_failure_hook_runs_even_when_the_process_died(jobs, worker, told):
    worker("--import", "hooks")
    jobs.enqueue("os:_exit", args=[1], attempts=1)
    wait_for(lambda: "final os:_exit 1 None" in told())


def test_a_worker_whose_start_hook_fails_says_why_and_does_not_look_alive(worker, cli, tmp_path):
    (tmp_path / "bad.py").write_text("import jobtick\njobtick.on_worker_start(lambda: 1 / 0)\n")
    process = worker("--import", "bad")
    wait_for(lambda: process.output.count("child-failed") >= 2)
    assert "ZeroDivisionError" in process.output
    assert cli("check", "--role", "worker").returncode == 1


@pytest.mark.parametrize(
    ("fields", "last"),
    [
        ({"command": "true"}, "/id?key=1"),
        ({"command": "false"}, "/id/fail?key=1"),
        ({"command": "sleep 60", "timeout": "200ms"}, "/id/fail?key=1"),
    ],
)
@at_both
def test_ping_url_hears_of_the_start_and_the_end(jobs, worker, webhook, fields, last):
    worker()
    jobs.upsert_schedule(
        "a", every="1h", ping_url=f"{webhook.url}/id?key=1", attempts=2, backoff="0s", **fields
    )
    jobs.trigger("a")
    wait_for(lambda: len(webhook.received) == 2)
    assert webhook.paths() == ["/id/start?key=1", last]


def test_a_ping_that_fails_fails_no_run_and_shows_no_url(jobs, worker, webhook):
    process = worker()
    webhook.refusals = [500] * 4
    jobs.upsert_schedule("record", every="1h", ping_url=f"{webhook.url}/s3cret")
    wait_for_state(jobs, jobs.trigger("record"), "succeeded")
    assert "s3cret" not in process.wait_for_output("ping-failed")


SLOW_HOOK = """
import os, time
from pathlib import Path
from jobtick import on_final_failure

@on_final_failure
def report(run, error):
    with open("told", "a") as file:
        print(os.getpid(), run.args, file=file)
    while not Path("gate").exists():
        time.sleep(0.01)
"""


@at_both
@pytest.mark.parametrize("how", ["its process is killed", "its worker is stopped"])
def test_a_failure_hook_that_is_cut_short_is_called_by_another_process(
    jobs, redis, worker, told, tmp_path, how
):
    (tmp_path / "hooks.py").write_text(SLOW_HOOK)
    process = worker("--import", "hooks")
    jobs.enqueue("flaky", args=[9], attempts=1)
    [first] = wait_for(told)
    if how == "its process is killed":
        os.kill(int(first.split()[0]), signal.SIGKILL)
    else:
        os.kill(process.pid, signal.SIGTERM)
        process.wait_for_output("draining")
        os.kill(process.pid, signal.SIGTERM)
        worker("--import", "hooks")
    wait_for(lambda: len(told()) == 2)
    assert told()[1] != first and told()[1].endswith("[9]")
    (tmp_path / "gate").touch()
    wait_for(lambda: not redis.keys("jobs:hooks:*"))
    assert not redis.exists("jobs:notices:jobs")


def test_a_hook_is_passed_on_when_a_lease_ends_and_is_begun_three_times_at_most(jobs, rig):
    def ask(holder, reports=()):
        wanted = attempts.Wanted([0], ["jobs"], notices=True, hooks=True)
        return rig.link.run(attempts.exchange(holder, reports, wanted))

    run = jobs.enqueue("flaky", attempts=1)
    hand = rig.take()
    assert ask(hand.holder, [hand.report("failed")]).ended[0].notice
    given = []
    for number in range(3):
        assert ask(attempts.Holder("idle", LEASE)).taken == []
        rig.tick("1s", times=32)
        given.append([each.run.id for each in ask(attempts.Holder(f"next-{number}", LEASE)).taken])
    assert given == [[run.id], [run.id], []]


def test_a_server_that_evicts_volatile_keys_cannot_lose_a_hook_or_an_ending(jobs, rig, redis):
    run = jobs.enqueue("flaky", attempts=1, keep_failed=0)
    rig.take().abandon(attempts.Outcome("lost", "It died."))
    keys = ["jobs:notices:jobs", f"jobs:ended:{run.id}"]
    assert [redis.ttl(key) for key in keys] == [-1, -1]
    rig.tick("1m")
    assert [redis.exists(key) for key in keys] == [1, 0]
    rig.tick("7d")
    assert not redis.exists(keys[0])
