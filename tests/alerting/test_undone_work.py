"""Work that is undone or stuck is a problem in `check`."""

import time
from datetime import UTC, datetime, timedelta

import holidays
import pytest

from jobtick import RetryAfter, ScheduleError
from support import invariants
from support.processes import BIN
from support.rig import after
from support.waiting import wait_for


def kinds(jobs):
    return sorted(
        {each.kind for each in jobs.check() if each.severity == "problem"} - {"no-worker", "no-ticker"}
    )


def take_longer_than_the_interval(rig, slots):
    for _ in range(slots // 2):
        hand = rig.take()
        rig.sleep("90m")
        hand.renew()
        rig.tick()
        hand.finish()
        rig.tick("30m")


def test_a_job_that_has_outgrown_its_interval_is_skipping_until_it_fits_again(jobs, rig):
    jobs.upsert_schedule("a", every="1h")
    rig.tick()
    take_longer_than_the_interval(rig, 6)
    assert kinds(jobs) == []
    take_longer_than_the_interval(rig, 2)
    [problem] = [each for each in jobs.check() if each.kind == "skipping"]
    assert '"a" skipped 4 of its last 10 slots' in problem.message
    for _ in range(3):
        rig.work()
        rig.tick("1h")
    assert kinds(jobs) == []


def test_a_schedule_that_chooses_to_skip_is_not_skipping(jobs, rig):
    jobs.upsert_schedule("a", every="1h")
    rig.tick()
    take_longer_than_the_interval(rig, 10)
    assert kinds(jobs) == ["skipping"]
    jobs.upsert_schedule("a", every="1h", overlap="skip")
    assert kinds(jobs) == []
    take_longer_than_the_interval(rig, 10)
    assert kinds(jobs) == []


@pytest.mark.parametrize("limits", [{}, {"lock": "db"}, {"lock": "db", "lock_size": 2}, {"rate": "1/s"}])
def test_after_workers_were_away_the_latest_slot_runs_and_the_others_are_missed(jobs, rig, redis, limits):
    jobs.upsert_schedule("a", every="1h", limit=2, **limits)
    jobs.upsert_schedule("follower", follows="a", queue="other")
    rig.tick()
    rig.tick("1h", times=5)
    assert (invariants.faults(redis), "missed" in kinds(jobs)) == ([], True)
    assert [run.scheduled_for for run in rig.work()] == [after("5h")]
    assert jobs.get_schedule("a").totals == {"missed": 5, "succeeded": 1}
    assert (jobs.get_schedule("a").next, jobs.get_schedule("follower").totals) == (
        after("6h"),
        {"skipped": 5},
    )


def test_the_latest_slot_has_the_place_in_the_queue_that_the_first_had(jobs, rig):
    jobs.upsert_schedule("a", every="1m")
    jobs.enqueue("before")
    rig.tick()
    jobs.enqueue("behind")
    rig.tick("1m", times=3)
    assert [run.schedule_id for run in rig.work()] == ["before", "a", "behind"]


def test_a_triggered_run_gives_its_place_to_no_slot(jobs, rig):
    jobs.upsert_schedule("a", cron="1 * * * *")
    triggered = jobs.trigger("a")
    rig.tick("1m")
    assert [run.id for run in rig.work()] == [triggered.id]


@pytest.mark.single_server("RQ's own commands follow no redirection")
def test_a_stock_worker_runs_the_slot_that_has_taken_the_place(
    jobs, rig, url, processes, program_env, tmp_path
):
    jobs.upsert_schedule("a", every="1m", command="true")
    rig.tick()
    rig.tick("1m")
    processes.run(
        BIN / "rq",
        "worker",
        "jobs",
        "--url",
        url,
        "--serializer",
        "json",
        "--burst",
        env=program_env,
        cwd=tmp_path,
    )
    assert sorted(rig.states("a")) == ["missed", "succeeded"]


def messages(jobs, kind):
    return {each.schedule: each.message for each in jobs.check() if each.kind == kind}


def keep_running(rig, hands, span):
    rig.sleep(span)
    for hand in hands:
        hand.renew()
    rig.tick()


def test_runs_that_hang_are_slow_and_those_behind_them_are_late(jobs, rig, redis):
    jobs.enqueue_many(["hangs"] * 4)
    hands = rig.take_many(4)
    jobs.enqueue_many(["waits"] * 20)
    keep_running(rig, hands, "15m")
    assert kinds(jobs) == []
    keep_running(rig, hands, "1s")
    assert kinds(jobs) == ["late"]
    keep_running(rig, hands, "25h")
    assert "has waited 1d1h15m for a worker" in messages(jobs, "late")["waits"]
    assert "more than 1h, with no timeout or max_duration" in messages(jobs, "slow")["hangs"]
    for hand in hands:
        hand.finish()
    rig.work()
    jobs.dismiss("waits")
    assert (kinds(jobs), invariants.faults(redis), redis.exists("jobs:limited")) == ([], [], 0)


@pytest.mark.parametrize(
    ("limit", "slow"),
    [({"timeout": "3h"}, False), ({"max_duration": "3h"}, False), ({"max_duration": "1m"}, True)],
)
def test_an_enqueued_run_that_has_a_limit_goes_by_that(jobs, rig, limit, slow):
    jobs.enqueue("long", **limit)
    keep_running(rig, [rig.take()], "2h")
    assert kinds(jobs) == ["slow"] * slow


def test_a_tasks_slow_run_is_told_and_resolved_under_its_own_name(jobs, worker, spawn, webhook, tmp_path):
    jobs.upsert_schedule("gated", cron="@yearly")
    jobs.silence("gated", "1h")  # the schedule alone, since no such task has been enqueued yet
    spawn("watch", "--interval", "1s", "--notify", webhook.url)
    worker()
    run = jobs.enqueue("gated", max_duration="1ms")
    assert webhook.wait("slow")["run"] == run.id
    (tmp_path / "gate").touch()
    assert webhook.wait("slow", "resolved")["schedule"] == "gated"


@pytest.mark.parametrize("lift", ["cancel", "retry"])
def test_a_rate_that_is_held_for_days_is_late_until_its_run_is_dealt_with(jobs, rig, lift):
    first, second = jobs.enqueue_many(["call"] * 2, rate="1/s")
    rig.take().finish("later", wait=30 * 86_400_000)
    rig.tick("1m")
    assert f"run {first.id} raised RetryAfter" in messages(jobs, "late")["call"]
    getattr(jobs, lift)(first.id)
    assert kinds(jobs) == []
    for _ in range(2):
        rig.tick("2s")
        rig.work()
    assert jobs.get_run(second.id).state == "succeeded"


def test_a_time_in_place_of_a_wait_is_refused():
    with pytest.raises(ScheduleError, match=r"RetryAfter.*up to a year, and not the time"):
        RetryAfter(time.time() + 30)


def test_slots_that_outrun_a_holiday_calendar_are_a_problem_90_days_ahead(jobs, rig, redis):
    last_year = holidays.LK().end_year
    jobs.upsert_schedule(
        "payroll", cron="0 9 15 1 *", days_off=["LK"], on_day_off="next", alert_after="9999d"
    )
    jobs.upsert_schedule(
        "ends-sooner", cron="0 9 15 1 *", days_off=["LK"], end=f"{last_year}-12-31", paused=True
    )
    jobs.upsert_schedule("elsewhere", cron="0 9 15 1 *", days_off=["US"], paused=True)
    slot = datetime(last_year + 1, 1, 15, 9, tzinfo=UTC)
    rig.set(slot - timedelta(days=90, seconds=1))
    assert messages(jobs, "calendar-ends") == {}
    rig.sleep("1s")
    [message] = messages(jobs, "calendar-ends").values()
    assert f"no holidays of LK are known after {last_year}" in message
    jobs.upsert_schedule("payroll", cron="0 9 15 1 *", days_off=["sun"])
    assert (messages(jobs, "calendar-ends"), redis.exists("jobs:calendar_ends")) == ({}, 0)


def test_a_ticker_finds_the_calendar_ends_that_older_code_did_not_note(jobs, rig, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("jobtick.store.definitions.calendar_notice", lambda timing: None)
        jobs.upsert_schedule("payroll", cron="@daily", days_off=["LK"], paused=True)
    rig.set(datetime(holidays.LK().end_year, 12, 1, tzinfo=UTC))
    assert kinds(jobs) == []
    rig.tick()
    assert kinds(jobs) == ["calendar-ends"]


def test_a_watchdog_with_no_route_counts_as_none(jobs, spawn, webhook):
    def advice():
        return [each.message for each in jobs.check() if each.kind == "no-watchdog"]

    spawn("watch")
    wait_for(lambda: "No watchdog has a route" in advice()[0])
    spawn("watch", "--notify", webhook.url)
    wait_for(lambda: not advice())
