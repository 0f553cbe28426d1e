"""From the released code to the present code, as docs/upgrading.md says, under the ACL of the released docs.

The `jobs` fixture would migrate the data, so it is used only once the present code has.
"""

import json
import signal
from pathlib import Path

import pytest

from faults.observing import contents
from releases.view import narrowed
from support import invariants
from support.waiting import wait_for

JOBS_TOML = Path(__file__).with_name("jobs.toml")
PULSE = "every='200ms', task='job', missed='all', keep_succeeded=1000"
WAITERS = 1200
# The real command, which dies as its fourth request leaves for Redis.
KILLED_HALFWAY = """
import itertools, os, redis, jobtick.cli
send, steps = redis.connection.AbstractConnection.send_packed_command, itertools.count(1)
def send_and_die(connection, command, *args, **kwargs):
    send(connection, command, *args, **kwargs)
    if b"EVALSHA" in bytes(command[0]) and next(steps) == 4:
        os.kill(os.getpid(), 9)
redis.connection.AbstractConnection.send_packed_command = send_and_die
jobtick.cli.main(["migrate"])
"""


def wait_for_latest(redis, **states):
    def latest():
        found = redis.hmget("jobs:states", list(states))
        return {id: text and json.loads(text).get("last") for id, text in zip(states, found, strict=True)}

    wait_for(lambda: latest() == states, f"the latest runs to be {states}")


def starts(ledger, id):
    return [entry for entry in ledger.entries() if entry["schedule"] == id]


def wait_until_idle(redis, task):
    wait_for(lambda: not redis.exists(f"jobs:active:\t{task}"), f"the runs of {task} to end")


def wait_until_gone(redis):
    def now():
        return redis.time()[0] * 1000

    wait_for(lambda: not any(redis.zcount(key, now(), "+inf") for key in ("jobs:alive", "jobs:leases")))


def leave_runs_in_every_state(release, redis, ledger):
    ticker, worker = release.ticker(), release.worker()
    release.cli("sync", JOBS_TOML)
    release.api(
        "now = dict(every='1d', immediately=True, task='job')",
        "jobs.upsert_schedule('report', kwargs={'says': 'Größe 7'}, **now)",
        "jobs.upsert_schedule('broken', kwargs={'says': 'oh no', 'failures': 1}, attempts=1, **now)",
        "jobs.upsert_schedule('holder', kwargs={'hangs_once': True}, lock='db', **now)",
        f"jobs.upsert_schedule('pulse', {PULSE})",
    )
    wait_for_latest(redis, report="succeeded", broken="failed", holder="running")
    wait_for(lambda: starts(ledger, "holder") and len(starts(ledger, "pulse")) > 2, "the runs to start")
    # The success resolves the first failure, and the last two are the open incident.
    for says, failures in (("resolved", 1), ("fine", 0), ("open", 1), ("also open", 1)):
        release.api(f"jobs.enqueue('job', kwargs=dict(says={says!r}, failures={failures}), attempts=1)")
        wait_until_idle(redis, "job")
    assert ticker.stop() == 0

    # With no ticker, even a short backoff lasts.
    release.api(
        "later = dict(at='2090-01-01T00:00', task='job')",
        "jobs.upsert_schedule('flaky', kwargs={'failures': 1}, backoff='100ms', **later)",
        "jobs.upsert_schedule('waiter', lock='db', **later)",
        "jobs.trigger('flaky'), jobs.trigger('waiter')",
        f"for n in range({WAITERS}): jobs.enqueue('builtins:abs', args=[n], lock='db')",
    )
    wait_for_latest(redis, flaky="retrying", pulse="succeeded")
    wait_for(lambda: redis.llen("jobs:lock:db") == WAITERS + 1, "the runs to wait for their lock")
    worker.kill()
    release.api("jobs.enqueue('job', kwargs={'says': 'from the queue'})")


@pytest.mark.long
def test_all_that_was_stored_is_whole_after_a_migration_that_is_killed_halfway(
    released, present, jobs, redis, ledger
):
    leave_runs_in_every_state(released, redis, ledger)
    view = released.view("job")
    wait_until_gone(redis)
    before = contents(redis)
    assert "would migrate" in present.cli("migrate", "--dry-run")
    assert contents(redis) == before

    killed = present.start("-c", KILLED_HALFWAY)
    assert killed.wait(60) == -signal.SIGKILL
    assert 0 < redis.llen("jobs:lock:db") < WAITERS
    assert redis.hget("jobs:meta", "format") == b"1-to-2"
    assert "Upgrade jobtick" in released.cli("list", status=1)

    assert "migrated" in present.cli("migrate")
    assert invariants.faults(redis) == []
    assert narrowed(present.view("job"), like=view) == view
    assert [run.kwargs["says"] for run in jobs.runs("job", state="failed")] == [
        "also open",
        "open",
        "resolved",
    ]
    assert "Upgrade jobtick" in released.cli("list", status=1)

    present.ticker()
    present.worker()
    present.cli("retry", "broken")
    assert present.cli("retry", "job", "--all") == "retried 2 failures of job\n"
    wait_for_latest(redis, **dict.fromkeys(["broken", "waiter", "flaky"], "succeeded"))
    wait_for(lambda: jobs.runs("holder")[0].state == "succeeded", "the line to end", 90)
    wait_until_idle(redis, "job")
    waiters = jobs.runs("builtins:abs", limit=2 * WAITERS, state="succeeded")
    in_order = sorted(waiters, key=lambda run: (run.attempts[0].started_at, run.args))
    assert [run.args for run in in_order] == [[number] for number in range(WAITERS)]
    slots = [round(entry["slot"] * 1000) for entry in starts(ledger, "pulse") if entry["attempt"] == 1]
    assert slots == list(range(slots[0], slots[-1] + 1, 200))
    assert {
        id: [entry["attempt"] for entry in starts(ledger, id)] for id in ("report", "broken", "flaky")
    } == {
        "report": [1],
        "broken": [1, 2],
        "flaky": [1, 2],
    }
    assert "from the queue" in [entry["says"] for entry in starts(ledger, "job")]
    assert [problem.message for problem in jobs.check() if problem.kind == "failed"] == []
    assert [entry for entry in redis.acl_log() if entry["object"].split("|")[0] != "client"] == []


def test_nothing_is_migrated_while_an_older_process_is_alive(released, present, redis):
    released.cli("sync", JOBS_TOML)
    ticker = released.ticker()
    wait_for(lambda: redis.zcard("jobs:alive"))
    for command in (["migrate"], ["migrate", "--dry-run"], ["ticker"], ["worker"], ["enqueue", "job"]):
        assert f"Stop the ticker with pid {ticker.pid}" in present.cli(*command, status=1)
    assert redis.hget("jobs:meta", "format") == b"1"
    assert ticker.stop() == 0
    present.worker().wait_for_output("started")
    assert redis.hget("jobs:meta", "format") == b"2"
    assert present.cli("migrate") == "Nothing to migrate.\n"


def test_jobs_toml_and_exports_go_both_ways(released, present, redis, tmp_path):
    """An export that uses no new field can be synced by the older release, on the way back."""
    released.cli("sync", JOBS_TOML)
    (tmp_path / "old.toml").write_text(released.cli("export", "--group", "shop"), encoding="utf-8")
    for file in ("old.toml", JOBS_TOML):
        assert "5 unchanged" in present.cli("sync", file, "--group", "shop", "--prune")
    (tmp_path / "new.toml").write_text(present.cli("export", "--group", "shop"), encoding="utf-8")
    redis.flushall()
    assert "5 created" in released.cli("sync", "new.toml")
