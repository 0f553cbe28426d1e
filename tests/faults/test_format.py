"""Data that an earlier release wrote stays usable, and data from a later one is left alone."""

import json
import re
from pathlib import Path

import pytest

from faults.observing import contents
from fixtures.keyspace import restore
from jobtick import Runner, StoreError
from jobtick.store.loader import script_names
from jobtick.store.migrations.migration import migrate
from jobtick.store.monitoring import alerts
from jobtick.store.scripts import Call
from support import invariants
from support.rig import after

TESTS = Path(__file__).parents[1]


each_sample = pytest.mark.parametrize("number", [1, 2])


def call(script):
    yield Call(script, {})


@pytest.fixture
def number():
    """That of the sample's format."""
    return 1


@pytest.fixture
def old(redis, rig, number):
    restore(redis, json.loads((TESTS / "fixtures" / f"format-{number}.json").read_text()))
    redis.delete("jobs:alive")  # its processes have been stopped
    redis.zadd("jobs:leases", dict.fromkeys(redis.zrange("jobs:leases", 0, -1), 0))
    rig.set(after("3m1s"))


@pytest.fixture
def sample(old, rig):
    rig.link.run(migrate(rig.link))


@each_sample
def test_a_client_refuses_older_data_and_says_what_to_run(jobs, redis, old, number):
    before = contents(redis)
    for use in (jobs.check, lambda: jobs.enqueue("task"), lambda: jobs.upsert_schedule("a", every="1h")):
        with pytest.raises(StoreError, match=f"is in format {number}.*run `jobtick migrate`"):
            use()
    assert contents(redis) == before


def test_only_the_migration_takes_older_data(redis, rig, old):
    before = contents(redis)
    for script in {*script_names()} - {"migrations/advance"}:
        with pytest.raises(StoreError, match="run `jobtick migrate`"):
            rig.link.run(call(script))
    assert contents(redis) == before


@each_sample
def test_the_command_migrates(cli, redis, old, number):
    assert re.fullmatch(rf"migrated \d+ records from format {number}\n", cli("migrate").stdout)
    assert invariants.faults(redis) == []
    assert json.loads(cli("migrate", "--json").stdout)["status"] == "current"


def test_a_runner_migrates(jobs, url, old):
    with Runner(url, queues="unused"):
        assert jobs.get_schedule("cron").tz == "Asia/Tashkent"


@each_sample
def test_a_lease_that_is_held_keeps_the_data_as_it_is(redis, rig, old):
    redis.zadd("jobs:leases", {"stock-worker": rig.link.clock() + 1000})
    before = contents(redis)
    with pytest.raises(StoreError, match=r"Stop the `rq worker`.* 1 of its runs"):
        rig.link.run(migrate(rig.link))
    assert contents(redis) == before


@pytest.mark.parametrize("number", [2])
def test_the_second_sample_is_read_and_worked(jobs, rig, redis, sample):
    assert list(jobs.get_schedule("cron").days_off) == ["GB-national"]
    assert jobs.logs(jobs.runs("packed")[0].id) == "all done\n"
    assert rig.states("cleared") == ["cancelled"]
    assert jobs.enqueue("outlined", key="k").state == "succeeded"
    assert {each.schedule for each in jobs.check() if each.kind == "failed"} == {"failed", "unresolved"}
    active = ["retrying", "running", "locked-out", "delayed", "queued"]
    for _ in range(8):
        rig.tick("2s", times=5)
        while hand := rig.take(active):
            hand.finish()
    assert [rig.states(id) for id in active] == [["succeeded"]] * 5
    assert invariants.faults(redis) == []


def test_the_samples_schedules_are_read(jobs, sample):
    with pytest.warns(RuntimeWarning, match="broken"):
        schedules = {each.id: each for each in jobs.get_schedules()}
    cron, calendar, paused = schedules["cron"], schedules["calendar"], schedules["paused"]
    assert (cron.tz, cron.kwargs, cron.group, cron.next) == (
        "Asia/Tashkent",
        {"days": 7},
        "app",
        after("30m"),
    )
    assert (list(calendar.command), calendar.env, calendar.next) == (
        ["backup", "--all"],
        {"LEVEL": "9"},
        after("1h"),
    )
    assert (paused.paused, paused.next, paused.description) == (True, None, "Größe")
    assert [each.id for each in jobs.get_schedules(failing=True)] == ["failed", "missed"]
    again = jobs.upsert_schedule(
        "cron", cron="30 5 * * *", tz="Asia/Tashkent", task="app:clean", kwargs={"days": 7}
    )
    assert again.status == "unchanged"


def test_the_samples_history_and_alerts_are_read(jobs, rig, sample):
    for state in ("succeeded", "failed", "retrying", "running", "cancelled"):
        assert rig.states(state) == [state]
    assert rig.states("queued") == ["queued", "queued", "skipped"]
    assert rig.history("missed") == [("missed", 2), ("queued", 1)]
    assert rig.states("removed") == ["cancelled"]
    assert jobs.runs("locked-out")[0].reason == "waiting for its lock"
    assert jobs.logs(jobs.runs("succeeded")[0].id) == "all done\n"
    assert jobs.runs("failed")[0].attempts[0].error == "The worker process exited with status 3."
    assert {"failed", "missed", "broken"} <= {problem.kind for problem in jobs.check()}
    news, _ = rig.link.run(alerts.read_news("0-0", 100))
    assert [each.incident.kind for each in news] == ["failed", "missed", "no-worker"]


def test_the_samples_endings_are_listed_by_time(jobs, sample):
    for state in ("succeeded", "failed", "missed", "cancelled"):
        assert [run.schedule_id for run in jobs.runs(since="1h", state=state)] == [state]


def test_the_sample_is_ticked_and_worked(jobs, rig, sample):
    def work():
        done = []
        while hand := rig.take(["jobs", "retrying", "running", "locked-out", "queued", "enqueued"]):
            args = hand.schedule.args
            done.append((hand.run.schedule_id, hand.run.attempt, list(args)))
            assert hand.finish().ended == "succeeded"
        return sorted(done)

    assert work() == [("app:report", 1, [7]), ("queued", 1, ["old"]), ("queued", 1, ["old"])]
    rig.tick("1s", times=80)
    assert work() == [("locked-out", 1, []), ("running", 2, [])]
    rig.tick("2h")
    assert work() == [("calendar", 1, []), ("cron", 1, []), ("retrying", 2, [])]
    assert jobs.get_schedule("succeeded") is None


def test_every_script_refuses_a_newer_format(redis, rig, sample):
    redis.hset("jobs:meta", "format", 4)
    before, scripts = contents(redis), script_names()
    assert "schedules/apply_plans" in scripts
    for script in scripts:
        with pytest.raises(StoreError, match="is in format 4"):
            rig.link.run(call(script))
    assert contents(redis) == before


def test_no_process_starts_on_a_newer_format(redis, sample, cli):
    redis.hset("jobs:meta", "format", 4)
    before = contents(redis)
    for command in (["migrate"], ["ticker"], ["worker", "queued"], ["upsert", "a", "--every", "1h"]):
        result = cli(*command)
        assert result.returncode == 1
        assert "Upgrade jobtick" in result.stderr
    assert contents(redis) == before


def test_running_processes_stop_writing_when_the_format_moves_on(jobs, redis, ticker, worker, ledger):
    members = [ticker(), worker()]
    jobs.upsert_schedule("a", every="100ms", task="record")
    ledger.wait()
    redis.hset("jobs:meta", "format", 4)
    before = {key: value for key, value in contents(redis).items() if key.startswith(b"jobs:")}
    for process in members:
        process.wait_for_output("Upgrade jobtick")
    assert before.items() <= contents(redis).items()
