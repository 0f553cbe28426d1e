import json
import signal
from datetime import timedelta

import pytest

from jobtick import Schedule, ScheduleError
from support import invariants
from support.rig import after
from support.waiting import wait_for


def test_a_pause_ends_by_itself_and_has_no_slots_even_under_missed_all(rig, jobs, redis):
    jobs.upsert_schedule("a", every="1m", missed="all")
    rig.tick()
    rig.work()
    paused = jobs.pause("a", until="10m", reason="CHG-1")
    assert (paused.paused_until, paused.pause_reason) == (after("10m"), "CHG-1")
    rig.tick("9m")
    assert (jobs.get_schedule("a").paused, invariants.faults(redis)) == (True, [])
    rig.tick("3m")  # the tickers come late, and the slots since the end are not lost
    assert [run.scheduled_for for run in rig.work()] == [after(f"{n}m") for n in (10, 11, 12)]
    assert (rig.states("a"), jobs.get_schedule("a").pause_reason) == (["succeeded"] * 4, None)


def test_an_upsert_in_a_pause_changes_the_slot_that_follows_it(rig, jobs):
    jobs.upsert_schedule("a", cron="0 * * * *")
    jobs.pause("a", until=after("90m"))
    jobs.upsert_schedule("a", cron="45 * * * *")
    rig.tick("90m")
    assert jobs.get_schedule("a").next == after("105m")


@pytest.mark.parametrize(
    ("first", "second", "ends"),
    [(None, "1h", None), ("1h", None, None), ("1h", "2h", "2h"), ("2h", "1h", "2h")],
)
def test_a_second_pause_never_cuts_the_first_short(rig, jobs, first, second, ends):
    jobs.upsert_schedule("a", every="1d")
    jobs.pause("a", until=first)
    assert jobs.pause("a", until=second).paused_until == (ends and after(ends))
    rig.tick("1h")
    assert jobs.get_schedule("a").paused
    rig.tick("1h")
    assert jobs.get_schedule("a").paused == (ends is None)


def test_the_end_of_a_pause_does_not_outlive_it(rig, jobs, redis):
    for id in ("resumed", "removed"):
        jobs.upsert_schedule(id, every="1d", tags=["db"])
        jobs.pause(id, until="1h")
    jobs.resume("resumed")
    jobs.pause("resumed")
    jobs.remove_schedule("removed")
    jobs.upsert_schedule("removed", every="1d", paused=True)
    assert (redis.zcard("jobs:timers"), redis.smembers("jobs:tag:db")) == (0, {b"resumed"})
    rig.tick("2h")
    assert [each.paused for each in jobs.get_schedules()] == [True, True]


@pytest.mark.parametrize("until", ["0s", "2020-01-01", "soon", 5, timedelta(days=-1), "9999-01-01"])
def test_an_end_that_is_not_ahead_is_refused(rig, jobs, until):
    jobs.upsert_schedule("a", every="1d")
    with pytest.raises(ScheduleError, match="until"):
        jobs.pause("a", until=until)
    assert not jobs.get_schedule("a").paused


def test_a_selection_with_many_waiting_runs_has_them_all_held(rig, jobs, cli, redis):
    fields = {"every": "1s", "missed": "all", "tags": ["db"]}
    jobs.upsert_schedules(Schedule(each, overlap=each, **fields) for each in ("allow", "queue", "skip"))
    rig.tick("250s")
    assert cli("pause", "--tag", "db").stdout == "paused allow\npaused queue\npaused skip\n"
    rig.tick("1h")
    assert (rig.take(), invariants.faults(redis)) == (None, [])
    assert [entry.count for entry in jobs.audit() if entry.action == "paused"] == [3]
    for schedule in jobs.get_schedules():
        jobs.resume(schedule.id)
    assert len(rig.work()) == 3 * 251
    assert "late" not in [each.kind for each in jobs.check()]


@pytest.mark.parametrize("ending", ["by itself", "by hand"])
def test_a_pause_loses_no_one_off_retry_or_slot_that_was_due(rig, jobs, ending):
    jobs.upsert_schedule("retrying", at=after("0s"), backoff="10m")
    jobs.upsert_schedule("running", at=after("0s"), backoff="0s", queue="other")
    rig.tick()
    rig.take().finish("failed")
    running = rig.take(["other"])
    jobs.upsert_schedule("one-off", at=after("1h"), missed="skip", deadline="1m")
    jobs.upsert_schedule("rule", rrule="FREQ=DAILY;COUNT=1", start=after("1h"))
    jobs.upsert_schedule("jittered", every="30d", jitter="1h")
    for schedule in jobs.get_schedules():
        jobs.pause(schedule.id, until="2h" if ending == "by itself" else None)
    assert running.finish("failed").ended == "queued"
    rig.tick("119m")
    assert (rig.take(["jobs", "other"]), jobs.runs("retrying")[0].reason) == (
        None,
        "held by its schedule's pause",
    )
    rig.sleep("1m")
    for schedule in jobs.get_schedules() if ending == "by hand" else ():
        jobs.resume(schedule.id)
    rig.tick()
    assert sorted(run.schedule_id for run in rig.work()) == ["jittered", "one-off", "retrying", "rule"]
    assert rig.take(["other"]).run.attempt == 2


def test_a_one_off_runs_once_however_often_it_is_paused(rig, jobs):
    jobs.upsert_schedule("a", at=after("1h"), paused=True)
    runs = []
    for _ in range(3):
        rig.tick("2h")
        jobs.resume("a")
        rig.tick()
        runs += rig.work()
        jobs.pause("a")
    assert len(runs) == 1


def test_a_trigger_runs_past_the_runs_that_are_held_and_never_beside_them(rig, jobs):
    jobs.upsert_schedule("a", every="1d", backoff="0s")
    rig.tick()
    jobs.pause("a")
    rig.sleep("1s")
    triggered = jobs.trigger("a")
    rig.take().finish("failed")
    hand = rig.take()
    jobs.resume("a")
    assert (hand.run.id, rig.take()) == (triggered.id, None)
    hand.finish()
    assert [run.scheduled_for for run in rig.work()] == [after("0s")]


def test_a_second_pause_is_in_the_audit_and_its_answer_says_which_end_holds(jobs, cli):
    jobs.upsert_schedule("a", every="1d")
    jobs.pause("a", until="2999-01-01", reason="first")
    done = cli("pause", "a", "--until", "1h", "--reason", "second")
    assert (done.stdout, "paused already, until 2999" in done.stderr) == (
        "paused a until 2999-01-01T00:00:00Z\n",
        True,
    )
    assert [(each.action, each.reason) for each in jobs.audit("a")[:2]] == [
        ("paused", "second"),
        ("paused", "first"),
    ]


def test_adding_paused_to_a_definition_pauses_it(rig, jobs):
    jobs.upsert_schedule("a", cron="@yearly")
    assert [jobs.upsert_schedule("a", cron="@yearly", paused=True).status for _ in "12"] == [
        "updated",
        "unchanged",
    ]
    assert (jobs.get_schedule("a").paused, jobs.audit("a")[0].action) == (True, "paused")
    jobs.upsert_schedule("a", cron="@yearly")
    assert jobs.get_schedule("a").paused
    jobs.resume("a")
    assert jobs.upsert_schedule("a", cron="@monthly", paused=True).next is None


def test_resuming_a_selection_leaves_what_a_separate_pause_holds(jobs, cli):
    def paused():
        return {
            each.id: (each.pause_reason, each.paused_until) for each in jobs.get_schedules() if each.paused
        }

    jobs.upsert_schedules(
        Schedule(id, cron="@yearly", tags=["db"]) for id in ("old", "timed", "plain", "later")
    )
    jobs.pause("old", reason="last month")
    jobs.pause("timed", until="1h")
    earlier = paused()
    for until in ("2h", "4h"):
        assert "old was paused already, with no end" in cli("pause", "--tag", "db", "--until", until).stderr
    jobs.pause("later", until="3h")
    earlier["later"] = paused()["later"]
    for flags in (["--dry-run"], [], []):
        assert "old stays paused" in cli("resume", "--tag", "db", *flags).stderr
        assert (paused() == earlier) == (not flags)
    assert cli("resume", "--tag", "db", "--force").stdout == "resumed later\nresumed old\nresumed timed\n"


@pytest.mark.long
def test_a_freeze_of_10000_ends_by_itself_across_a_restart_of_every_process(jobs, cli, ticker, server, redis):
    yearly = {"cron": "@yearly", "command": "true"}
    jobs.upsert_schedules(Schedule(f"db-{n}", **yearly, tags=["db"], paused=n < 7) for n in range(10_007))
    jobs.upsert_schedules(Schedule(f"web-{n}", **yearly, tags=["web"], paused=n < 3) for n in range(10))
    before = {each.id for each in jobs.get_schedules() if each.paused}
    first = ticker()
    first.signal(signal.SIGSTOP)
    result = cli("pause", "--tag", "db", "--until", "5s", "--reason", "CHG-1", env={"JOBS_ACTOR": "deploy"})
    assert "10,007 paused" in result.stderr
    assert 'even with missed="all"' in result.stderr
    first.signal(signal.SIGKILL)
    server.stop()
    server.start()
    assert sum(each.paused for each in jobs.get_schedules()) == 10_010
    ticker(), ticker()
    wait_for(lambda: not redis.exists("jobs:timers"))
    assert {each.id for each in jobs.get_schedules() if each.paused} == before
    resumed, paused = json.loads(cli("audit", "--json").stdout)[:2]
    assert (paused["actor"], paused["reason"], paused["count"]) == ("deploy", "CHG-1", 10_007)
    assert (resumed["actor"], resumed["action"], resumed["count"]) == ("ticker", "resumed", 10_000)
    assert [entry.action for entry in jobs.audit("db-9999")] == ["resumed", "paused", "created"]
    assert [entry.action for entry in jobs.audit("db-0")] == ["paused", "created"]


def test_storing_a_schedule_as_it_was_read_leaves_its_pause_its_end(jobs):
    jobs.upsert_schedule("a", every="1h")
    jobs.pause("a", until="2h")
    before = jobs.get_schedule("a")
    assert [each.status for each in jobs.upsert_schedules([before])] == ["unchanged"]
    assert jobs.get_schedule("a").paused_until == before.paused_until


def test_a_run_that_was_triggered_in_an_earlier_pause_is_held_by_a_later_one(jobs, rig):
    jobs.upsert_schedule("a", cron="0 5 * * *", overlap="queue")
    jobs.pause("a")
    jobs.trigger("a")
    first = rig.take()
    rig.sleep("1s")
    jobs.trigger("a")
    jobs.resume("a")
    jobs.pause("a")
    first.finish()
    assert rig.take() is None
    jobs.resume("a")
    assert len(rig.work()) == 1
