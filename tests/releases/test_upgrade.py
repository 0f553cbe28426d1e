"""From the released code to the present code, as docs/how-to/upgrading.md says, under the ACL of the released docs."""

import json
import signal
from pathlib import Path

import pytest

from faults.observing import contents
from releases.release import FIRST, SECOND
from releases.view import narrowed
from support import invariants
from support.waiting import wait_for

pytestmark = pytest.mark.long
each_release = pytest.mark.parametrize("commit", [FIRST, SECOND])

JOBS_TOML = Path(__file__).with_name("jobs.toml")
PULSE = "every='200ms', task='job', missed='all', keep_succeeded=1000"
WAITERS = 600  # more than one step takes
# The real command, which dies as the request with this number leaves for Redis.
KILLED_HALFWAY = """
import itertools, os, redis, jobtick.cli
send, steps = redis.connection.AbstractConnection.send_packed_command, itertools.count(1)
def send_and_die(connection, command, *args, **kwargs):
    send(connection, command, *args, **kwargs)
    if b"EVALSHA" in bytes(command[0]) and next(steps) == {}:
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
    sets = f"jobs:active:\t{task}", f"jobs:task:active:{task}"
    wait_for(lambda: not redis.exists(*sets), f"the runs of {task} to end")


def count_waiters(redis):
    return redis.llen("jobs:lock:db") + redis.zcard("jobs:line:lock:db")


def wait_until_gone(redis):
    def now():
        return redis.time()[0] * 1000

    wait_for(lambda: not any(redis.zcount(key, now(), "+inf") for key in ("jobs:alive", "jobs:leases")))


def watch(release, webhook):
    return release.start("watch", "--notify", webhook.url, "--interval", "200ms")


def told(webhook):
    return sorted((each["schedule"], each["state"]) for each in webhook.alerts("failed"))


def leave_runs_in_every_state(release, redis, ledger, webhook):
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
    # In format 1 the success resolves the first failure.
    for says, failures in (("resolved", 1), ("fine", 0), ("open", 1), ("also open", 1)):
        release.api(f"jobs.enqueue('job', kwargs=dict(says={says!r}, failures={failures}), attempts=1)")
        wait_until_idle(redis, "job")
    watchdog = watch(release, webhook)
    wait_for(lambda: told(webhook) == [("broken", "firing"), ("job", "firing")], "the alerts")
    assert (ticker.stop(), watchdog.stop()) == (0, 0)

    # With no ticker, even a short backoff lasts.
    release.api(
        "later = dict(at='2090-01-01T00:00', task='job')",
        "jobs.upsert_schedule('flaky', kwargs={'failures': 1}, backoff='100ms', **later)",
        "jobs.upsert_schedule('waiter', lock='db', **later)",
        "jobs.trigger('flaky'), jobs.trigger('waiter')",
        f"for n in range({WAITERS}): jobs.enqueue('builtins:abs', args=[n], lock='db')",
    )
    wait_for_latest(redis, flaky="retrying", pulse="succeeded")
    wait_for(lambda: count_waiters(redis) == WAITERS + 1, "the runs to wait for their lock")
    worker.kill()
    release.api("jobs.enqueue('job', kwargs={'says': 'from the queue'})")


@pytest.mark.parametrize("commit", [pytest.param(FIRST, marks=pytest.mark.slow), SECOND])
def test_all_that_was_stored_is_whole_after_a_migration_that_is_killed_halfway(
    commit, released, present, allow_scan, jobs, redis, ledger, webhook
):
    leave_runs_in_every_state(released, redis, ledger, webhook)
    wait_until_gone(redis)
    view = released.view("job")
    before = contents(redis)
    assert "ACL SETUSER NAME +scan" in present.cli("migrate", status=1)
    redis.acl_log_reset()
    allow_scan()
    assert "would migrate" in present.cli("migrate", "--dry-run")
    assert contents(redis) == before

    places = set()
    for request in (4, 10, 4):
        assert present.start("-c", KILLED_HALFWAY.format(request)).wait(60) == -signal.SIGKILL
        assert redis.hget("jobs:meta", "format") == b"to-3"
        places.add(redis.hget("jobs:meta", "migration"))
    assert len(places) == 3
    assert "Upgrade jobtick" in released.cli("list", status=1)

    assert "migrated" in present.cli("migrate")
    assert invariants.faults(redis) == []
    assert narrowed(present.view("job"), like=view) == view
    assert [run.kwargs["says"] for run in jobs.runs("job", state="failed")] == [
        "also open",
        "open",
        "resolved",
    ]

    present.ticker()
    present.worker()
    watch(present, webhook).wait_for_output("started")
    jobs.retry("broken")
    assert jobs.retry_failed("job") == (2 if commit == FIRST else 3)
    wait_for_latest(redis, **dict.fromkeys(["broken", "waiter", "flaky"], "succeeded"))
    wait_for(lambda: jobs.runs("holder")[0].state == "succeeded", "the line to end", 90)
    wait_until_idle(redis, "job")
    wait_until_idle(redis, "builtins:abs")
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
    wait_for(lambda: len(told(webhook)) >= 4, "the recoveries")
    assert told(webhook) == [(id, state) for id in ("broken", "job") for state in ("firing", "resolved")]
    assert [entry for entry in redis.acl_log() if entry["object"].split("|")[0] != "client"] == []


@each_release
def test_nothing_is_migrated_while_an_older_process_is_alive(released, present, allow_scan, cli, redis):
    released.cli("sync", JOBS_TOML)
    allow_scan()
    ticker = released.ticker()
    wait_for(lambda: redis.zcard("jobs:alive"))
    stored = redis.hget("jobs:meta", "format")
    for command in (["migrate"], ["migrate", "--dry-run"], ["ticker"], ["worker"]):
        refused = cli(*command)
        assert refused.returncode == 1 and f"Stop the ticker with pid {ticker.pid}" in refused.stderr
    assert redis.hget("jobs:meta", "format") == stored
    assert ticker.stop() == 0
    for process in (present.worker(), present.ticker()):
        process.wait_for_output("started")
    assert cli("migrate").stdout == "Nothing to migrate.\n"


@each_release
def test_jobs_toml_and_exports_go_both_ways(released, cli, redis, tmp_path):
    """An export with no state and no new field can be synced by the older release, on the way back."""
    released.cli("sync", JOBS_TOML)
    (tmp_path / "old.toml").write_text(released.cli("export", "--group", "shop"), encoding="utf-8")
    assert cli("migrate").returncode == 0
    for file in ("old.toml", JOBS_TOML):
        assert "5 unchanged" in cli("sync", file, "--group", "shop", "--prune").stdout
    (tmp_path / "new.toml").write_text(
        cli("export", "--group", "shop", "--no-state").stdout, encoding="utf-8"
    )
    redis.flushall()
    assert "5 created" in released.cli("sync", "new.toml")
