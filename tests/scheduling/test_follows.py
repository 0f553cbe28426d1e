import signal
from collections import Counter
from datetime import timedelta

import pytest

from jobtick import Schedule, ScheduleError
from jobtick.formats.jobs_toml import load_manifest
from jobtick.testing import run_until, set_time
from support import invariants
from support.dashboard import dashboard_client
from support.rig import MONDAY, after
from support.waiting import wait_for


@pytest.fixture(autouse=True)
def sound(redis):
    yield
    assert invariants.faults(redis) == []


def chain(jobs, **fields):
    jobs.upsert_schedules(
        [
            Schedule("report", follows="transform", **fields),
            Schedule("transform", follows="extract", **fields),
            Schedule("extract", every="1h", **fields),
        ]
    )


def test_a_failure_skips_those_after_it_and_a_retry_releases_them(rig, jobs):
    chain(jobs, attempts=1)
    jobs.upsert_schedule("mail", follows=["report", "transform"])
    rig.tick()
    rig.take().finish(value='{"rows": 3}')
    transform = rig.take()
    transform.finish("failed")
    assert (transform.run.upstream, rig.work()) == ({"extract": {"rows": 3}}, [])
    assert [(run.state, run.scheduled_for) for id in ("report", "mail") for run in jobs.runs(id)] == [
        ("skipped", MONDAY)
    ] * 2
    assert jobs.runs("report")[0].reason == f'"transform" failed, in run {transform.run.id}'
    rig.sleep("10m")
    jobs.retry("transform")
    again, report, mail = rig.work()
    assert (again.upstream, report.upstream) == ({"extract": {"rows": 3}}, {"transform": None})
    assert {(run.scheduled_for, run.lateness) for run in (report, mail)} == {(MONDAY, timedelta(0))}


def test_each_success_makes_a_run_that_waits_its_turn(rig, jobs):
    jobs.upsert_schedule("a", cron="30 * * * *", queue="first")
    jobs.upsert_schedule("b", follows="a")
    jobs.backfill("a", MONDAY - timedelta(hours=2), MONDAY, force=True)
    jobs.trigger("a", force=True)
    while hand := rig.take(["first"]):
        hand.finish()
    hand = rig.take()
    assert rig.take() is None
    hand.finish()
    assert len(rig.work()) == 2
    assert {run.scheduled_for for run in jobs.runs("b")} == {run.scheduled_for for run in jobs.runs("a")}


def test_several_need_a_fresh_success_each_and_only_the_newest_counts(rig, jobs, redis):
    def succeed(id, value):
        rig.sleep("1m")
        jobs.trigger(id)
        rig.take().finish(value=str(value))
        return [(run.scheduled_for, run.upstream) for run in rig.work()]

    for id in "ab":
        jobs.upsert_schedule(id, cron="@yearly", keep_succeeded=0)
    succeed("b", 0)
    jobs.upsert_schedule("both", follows=["a", "b"])
    assert succeed("a", 1) + succeed("a", 2) == []
    jobs.upsert_schedule("both", follows=["a", "b"], description="changed")
    assert succeed("b", 3) == [(after("4m"), {"a": 2, "b": 3})]
    assert succeed("b", 4) == []
    jobs.pause("both")
    succeed("a", 5)
    jobs.resume("both")
    assert succeed("b", 6) == []
    jobs.trigger("both")
    assert rig.work()[0].upstream == {"a": 5, "b": 6}
    for id in ("a", "both", "b"):
        jobs.remove_schedule(id)
    assert not redis.exists("jobs:results", "jobs:followers", "jobs:unfounded")


def test_jitter_and_deadline_count_from_the_release(rig, jobs):
    jobs.upsert_schedule("a", at=MONDAY)
    jobs.upsert_schedule("jittered", follows="a", jitter="10m", deadline="20m")
    jobs.upsert_schedule("strict", follows="a", jitter="1m", deadline="20m", queue="unserved")
    rig.tick()
    hand = rig.take()
    rig.sleep("3h")
    hand.finish()
    assert rig.take() is None
    rig.tick("10m")
    assert [(run.schedule_id, run.lateness) for run in rig.work()] == [("jittered", timedelta(minutes=10))]
    assert rig.states("strict") == ["queued"]
    rig.tick("12m")
    assert rig.states("strict") == ["missed"]


def test_a_missed_slot_is_on_its_followers_record_too(rig, jobs):
    chain(jobs)
    rig.tick("3h")
    rig.work()
    assert rig.history("report") == [("skipped", 3), ("succeeded", 1)]


def test_a_follower_is_active_until_its_limit_and_can_be_overdue(rig, jobs, url):
    jobs.upsert_schedule("a", every="1h")
    jobs.upsert_schedule("b", follows="a", limit=2, alert_after="2h", forget_after="0s")
    dashboard = dashboard_client(url)
    assert "It runs when what it follows" in dashboard.get("/schedule?id=b").text
    rig.sleep("2h")
    assert "b" in {each.schedule for each in jobs.check() if each.kind == "overdue"}
    for active in (2, 1):
        rig.tick("1h")
        rig.work()
        assert dashboard.get("/api/status").json["schedules"]["active"] == active
    rig.tick()
    assert jobs.get_schedule("b") is None


def test_following_what_does_not_exist_is_a_problem(jobs, cli):
    def dangling():
        return [each.schedule for each in jobs.check() if each.kind == "dangling"]

    assert "does not exist yet" in cli("upsert", "upload", "--follows", "backup").stderr
    assert dangling() == ["upload"]
    jobs.upsert_schedule("backup", cron="@daily")
    assert (dangling(), "follows" in cli("list").stdout) == ([], True)
    jobs.remove_schedule("backup")
    assert dangling() == ["upload"]


def test_a_cycle_is_refused_whole_but_a_chain_can_be_turned_round(jobs):
    chain(jobs)
    with pytest.raises(ScheduleError, match=r'"report" follows "transform".*cycle'):
        jobs.upsert_schedules([Schedule("new", every="1h"), Schedule("extract", follows="report")])
    assert jobs.get_schedule("new") is None
    turned = [Schedule("extract", follows="transform"), Schedule("transform", every="1h")]
    assert jobs.sync(turned).updated == ["extract", "transform"]
    for refused, words in [
        (lambda: Schedule("a", follows="a"), "cycle"),
        (lambda: Schedule("a", follows="b", missed="all"), "missed"),
        (lambda: jobs.backfill("extract", "2026-01-01", "2026-01-02"), 'Backfill "transform"'),
        (
            lambda: jobs.upsert_schedules(Schedule(f"f{n}", follows="transform") for n in range(99)),
            "101 followers",
        ),
    ]:
        with pytest.raises(ScheduleError, match=words):
            refused()


def test_a_cycle_that_two_clients_close_at_once_comes_to_an_end(rig, jobs, monkeypatch):
    monkeypatch.setattr("jobtick.store.schedules.changes.check_follows", lambda schedules: iter(()))
    jobs.upsert_schedules(
        [Schedule("a", follows="b", keep_succeeded=1), Schedule("b", follows="a", keep_succeeded=1)]
    )
    jobs.trigger("a")
    assert len(rig.work()) == 101
    assert "in a cycle" in next(each.message for each in jobs.check() if each.kind == "missed")


def test_a_file_with_defaults_and_the_testing_helpers(jobs, tmp_path):
    (tmp_path / "jobs.toml").write_text(
        """[defaults]
days_off = ["Sat", "sunday", 2027-01-29]
on_day_off = "previous"
missed = "all"
task = "os:getpid"
[schedules.bill]
rrule = "FREQ=MONTHLY;BYMONTHDAY=-1"
start = 2027-01-01T18:00:00
[schedules.mail]
follows = "bill"
"""
    )
    set_time(jobs, MONDAY)
    jobs.sync(load_manifest(tmp_path / "jobs.toml").schedules)
    runs = run_until(jobs, "2027-02-01")
    assert [(run.schedule_id, run.scheduled_for.day, run.nominal.day) for run in runs] == [
        ("bill", 28, 31),
        ("mail", 28, 31),
    ]


@pytest.mark.long
def test_a_chain_runs_once_for_each_slot_under_three_tickers_and_killed_workers(jobs, ticker, worker, ledger):
    work = {"task": "slow", "args": [0.05], "attempts": 20}
    jobs.upsert_schedules(
        [Schedule("transform", follows="extract", **work), Schedule("report", follows="transform", **work)]
    )
    tickers = [ticker() for _ in range(3)]
    jobs.upsert_schedule("extract", every="200ms", missed="all", limit=20, **work)
    for _ in range(3):
        victim = worker("--lease", "2s", concurrency=2)
        ledger.wait(len(ledger.entries("start")) + 5)
        victim.signal(signal.SIGKILL)
    worker(concurrency=3)
    wait_for(lambda: jobs.get_schedule("report").totals == {"succeeded": 20}, timeout=60)
    runs = {(each["schedule"], each["slot"], each["run"]) for each in ledger.entries()}
    assert list(Counter(slot for _, slot, _ in runs).values()) == [3] * 20
    assert len({(schedule, slot) for schedule, slot, _ in runs}) == 60
    assert any(each["attempt"] > 1 for each in ledger.entries())
    assert [each.stop() for each in tickers] == [0] * 3
