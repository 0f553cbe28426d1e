import json
import signal
from datetime import timedelta

import pytest

from jobtick import Schedule
from support.rig import MONDAY, after
from support.waiting import wait_for


def about(jobs, id):
    return {each.kind: each.message for each in jobs.check() if each.schedule == id}


@pytest.mark.parametrize(("every", "patience"), [("1s", 1), ("10m", 20), ("7d", 1440)])
@pytest.mark.parametrize("ticking", [True, False])
def test_overdue_after_two_intervals_but_a_minute_at_least_and_a_day_at_most(
    rig, jobs, every, patience, ticking
):
    jobs.upsert_schedule("a", every=every)
    if ticking:
        rig.tick()
    rig.sleep(timedelta(minutes=patience, seconds=-1))
    assert "overdue" not in about(jobs, "a")
    rig.sleep("1s")
    assert "overdue" in about(jobs, "a")
    rig.tick()
    assert "overdue" in about(jobs, "a")
    rig.work()
    assert "overdue" not in about(jobs, "a")


def test_alert_after_counts_from_the_last_success(rig, jobs):
    jobs.upsert_schedule("a", every="1s", alert_after="1h")
    rig.tick("59m")
    assert "overdue" not in about(jobs, "a")
    rig.work()
    rig.sleep("59m")
    assert about(jobs, "a") == {}
    rig.sleep("1m")
    assert "overdue" in about(jobs, "a")


def test_paused_and_finished_schedules_are_never_overdue(rig, jobs):
    jobs.upsert_schedule("finished", at=MONDAY, alert_after="1m", attempts=1)
    rig.tick()
    rig.work("failed")
    jobs.upsert_schedule("paused", every="1s", alert_after="1m")
    rig.tick()
    jobs.pause("paused")
    rig.tick("2d")
    assert (list(about(jobs, "finished")), about(jobs, "paused")) == (["failed"], {})
    jobs.resume("paused")
    assert about(jobs, "paused") == {}


def test_failed_and_missed_last_until_the_next_success(rig, jobs):
    jobs.upsert_schedule("a", every="1h", attempts=1)
    rig.tick("3h")
    rig.work("failed")
    rig.tick("1h")
    assert {"failed", "missed"} <= set(about(jobs, "a"))
    assert [each.id for each in jobs.get_schedules(failing=True)] == ["a"]
    rig.work()
    assert about(jobs, "a") == {}
    assert list(jobs.get_schedules(failing=True)) == []


def test_a_four_oclock_backup_at_eleven_is_late_until_one_starts_on_time(rig, jobs):
    jobs.upsert_schedule("a", cron="0 4 * * *")
    rig.tick("11h")
    rig.work()
    assert '"a" started 7h late' in about(jobs, "a")["late"]
    rig.set(after("28h14m"))
    rig.tick()
    rig.work()
    assert about(jobs, "a") == {}


def test_a_check_stays_short_when_thousands_are_in_trouble(rig, jobs):
    jobs.upsert_schedules(Schedule(f"s{number}", every="1h") for number in range(2000))
    rig.tick("3h")
    problems = jobs.check()
    assert len(problems) < 1600
    assert any(each.kind == "more" for each in problems)


def test_the_command_exits_1_on_a_problem_and_0_on_advice(cli, jobs, redis, ticker, worker):
    jobs.upsert_schedule("record", cron="@yearly")
    result = cli("check", "--json")
    assert result.returncode == 1
    assert [each["kind"] for each in json.loads(result.stdout)] == ["no-ticker", "no-worker", "no-watchdog"]

    ticker()
    wait_for(lambda: cli("check", "--role", "ticker", "--here").returncode == 0)
    assert cli("check", "--role", "worker").returncode == 1
    worker()
    redis.config_set("appendonly", "no")
    wait_for(lambda: cli("check").returncode == 0)
    assert all(word in cli("check").stdout for word in ("appendonly yes", "No watchdog"))


@pytest.mark.slow
def test_a_frozen_ticker_fails_the_check_though_its_process_exists(cli, jobs, ticker):
    process = ticker()
    wait_for(lambda: cli("check", "--role", "ticker").returncode == 0)
    process.signal(signal.SIGSTOP)
    wait_for(lambda: cli("check", "--role", "ticker").returncode == 1)
    process.signal(signal.SIGCONT)
    wait_for(lambda: cli("check", "--role", "ticker").returncode == 0)


def test_the_command_tells_that_redis_is_down(cli, server):
    server.stop()
    result = cli("check")
    assert (result.returncode, result.stdout.split(":")[0]) == (1, "redis-down")
