import asyncio
import json

import pytest

from jobtick import AsyncScheduler, Schedule, ScheduleError
from jobtick.store.constants import MOST_AUDIT_BYTES, MOST_AUDITED
from jobtick.store.monitoring import audit


def test_each_action_is_one_entry_and_what_changes_nothing_is_none(rig, jobs, monkeypatch):
    monkeypatch.setenv("JOBS_ACTOR", "night\nshift")

    def fail_a_run():
        jobs.trigger("a")
        rig.work("failed")

    steps = [
        ("created", lambda: jobs.upsert_schedule("a", every="1h", attempts=1)),
        ("changed", lambda: jobs.upsert_schedule("a", every="2h", attempts=1)),
        ("paused", lambda: jobs.pause("a", reason="CHG-1")),
        ("triggered", fail_a_run),
        ("dismissed", lambda: jobs.dismiss("a")),
        ("retried", lambda: jobs.retry_failed("a")),
        ("cancelled", lambda: jobs.cancel("a")),
        ("silenced", lambda: jobs.silence("a", "1h")),
        ("unsilenced", lambda: jobs.silence("a", "0s")),
        ("resumed", lambda: jobs.resume("a")),
        ("removed", lambda: jobs.remove_schedule("a")),
    ]
    for action, step in steps:
        for _ in range(1 if action in ("paused", "triggered", "silenced") else 2):
            rig.sleep("1s")
            step()
    entries = jobs.audit("a")
    assert [entry.action for entry in reversed(entries)] == [action for action, _ in steps]
    assert {(entry.actor, entry.schedule, entry.count) for entry in entries} == {("night\\nshift", "a", 1)}
    assert (entries[-2].changes, entries[-3].reason) == ({"every": ("1h", "2h")}, "CHG-1")
    assert entries[-4].run == jobs.runs("a")[0].id
    assert (jobs.audit(), jobs.audit("b"), len(set(entries))) == (entries, [], len(entries))


def test_a_diff_is_masked_before_it_is_stored(jobs, redis, cli):
    for secret in ("x1y2z3-old", "x1y2z3-new"):
        env = {"API_TOKEN": secret, "SAME": "same"}
        jobs.upsert_schedule(
            "a", every="1h", command=f"sync {secret}", env=env, ping_url=f"https://example.com/{secret}"
        )
        jobs.upsert_schedule("b", every="1h", kwargs={"password": secret, "day": secret[-3:]})
    jobs.pause("a", reason="token=x1y2z3 leaked")
    assert b"x1y2z3" not in b"".join(redis.hvals("jobs:audit"))
    [entry, _] = json.loads(cli("audit", "b", "--json").stdout)
    assert entry["changes"] == {
        "kwargs": [{"password": "***", "day": "old"}, {"password": "***", "day": "new"}]
    }
    assert entry["at"].endswith("Z")
    assert 'env {"API_TOKEN": "***"} -> {"API_TOKEN": "***"}' in cli("audit", "a").stdout


def test_a_sync_is_one_entry_in_which_each_schedule_finds_its_own_part(rig, jobs):
    jobs.sync([Schedule(f"s{n}", every="1h") for n in range(600)], group="app")
    rig.sleep("1s")
    jobs.sync(
        [Schedule(f"s{n}", every="2h" if n == 599 else "1h") for n in range(1, 601)], group="app", prune=True
    )
    second, first = jobs.audit()
    assert (first.action, first.schedule, first.count, len(first.schedules)) == ("created", None, 600, 20)
    assert (second.count, second.changes) == (3, {"s599": {"every": ("1h", "2h")}})
    assert [(jobs.audit(id)[0].action, jobs.audit(id)[0].changes) for id in ("s0", "s599", "s600")] == [
        ("removed", {}), ("changed", {"every": ("1h", "2h")}), ("created", {})
    ]  # fmt: skip


def test_retrying_hundreds_of_failures_is_one_entry(rig, jobs):
    jobs.enqueue_many(["mail"] * 250, attempts=1)
    rig.work("failed")
    assert jobs.retry_failed("mail") == 250
    assert [(each.action, each.schedule, each.count) for each in jobs.audit()] == [("retried", "mail", 1)]


@pytest.mark.long
def test_upserts_push_out_only_older_upserts_and_that_is_said(jobs, redis, cli):
    jobs.upsert_schedule("backup", every="1d")
    jobs.pause("backup")
    for number in range(MOST_AUDITED + 5):
        jobs.upsert_schedule(f"user:{number}", every="1d")
    assert redis.hlen("jobs:audit") == MOST_AUDITED + 3
    assert [entry.action for entry in jobs.audit("backup")] == ["paused"]
    assert "Older entries have been dropped" in cli("audit", "backup").stderr
    for letter in "abcdefghij":
        jobs.upsert_schedules(
            Schedule(f"user:{n}", every="1d", description=f"{letter} " * 200) for n in range(2000)
        )
    assert MOST_AUDIT_BYTES * 0.9 < sum(map(len, redis.hvals("jobs:audit"))) < MOST_AUDIT_BYTES + 1000


def test_a_reason_that_is_too_long_changes_nothing(jobs):
    jobs.upsert_schedule("a", every="1d")
    with pytest.raises(ScheduleError, match="reason"):
        jobs.pause("a", reason="x" * (audit.MOST_REASON + 1))
    assert not jobs.get_schedule("a").paused


def test_the_async_client_does_the_same(url):
    async def night():
        async with AsyncScheduler(url) as jobs:
            await jobs.upsert_schedule("a", cron="0 0 29 2 *", tags=["db"])
            until = (await jobs.pause("a", until="1h")).paused_until
            assert await jobs.silence("a", "2h") > until
            assert [each.id async for each in jobs.get_schedules(tag="db")] == ["a"]
            assert (await jobs.workers(), await jobs.runs(since="1h")) == ([], [])
            return await jobs.audit("a")

    entries = asyncio.run(night())
    assert ([each.action for each in entries], "@" in entries[0].actor) == (
        ["silenced", "paused", "created"],
        True,
    )
