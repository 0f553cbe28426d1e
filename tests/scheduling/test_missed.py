from datetime import timedelta

import pytest

from jobtick import ScheduleError
from support.rig import MONDAY, after


def outage_of_120_slots(rig, jobs, late="30s", **policy):
    jobs.upsert_schedule("a", cron="0 * * * *", start=after("1h"), keep_succeeded=200, **policy)
    rig.sleep("120h")
    rig.tick(late)
    done = rig.work()
    assert sum(slots for _, slots in rig.history("a")) == 120
    assert jobs.get_schedule("a").next == after("121h")
    return [run.scheduled_for for run in done]


def test_once_runs_the_latest_slot_and_sums_up_the_rest(rig, jobs):
    assert outage_of_120_slots(rig, jobs) == [after("120h")]
    assert rig.history("a") == [("missed", 119), ("succeeded", 1)]


@pytest.mark.parametrize("overlap", ["skip", "queue", "allow"])
def test_all_runs_every_slot_in_order(rig, jobs, overlap):
    assert outage_of_120_slots(rig, jobs, missed="all", overlap=overlap) == [
        after(f"{n}h") for n in range(1, 121)
    ]


@pytest.mark.parametrize("missed", ["once", "all"])
def test_a_passed_deadline_runs_none(rig, jobs, missed):
    assert outage_of_120_slots(rig, jobs, missed=missed, deadline="10s") == []
    assert rig.history("a") == [("missed", 120)]


@pytest.mark.parametrize(("late", "expected"), [("59s", 1), ("61s", 0)])
def test_skip_runs_a_slot_only_while_the_ticker_is_under_a_minute_late(rig, jobs, late, expected):
    assert len(outage_of_120_slots(rig, jobs, late, missed="skip")) == expected


def test_all_takes_turns_and_drops_no_slot_that_a_slow_run_held_up(rig, jobs):
    jobs.upsert_schedule("a", every="1s", missed="all")
    rig.tick()
    hand = rig.take()
    rig.tick("1s", times=3)
    assert rig.take() is None
    hand.finish()
    assert len(rig.work()) == 3


def test_all_keeps_the_latest_thousand(rig, jobs):
    jobs.upsert_schedule("a", every="1s", missed="all")
    rig.tick("2499s")
    rig.tick("1s", times=30)
    assert jobs.get_schedule("a").totals == {"missed": 1529}
    done = [run.scheduled_for for run in rig.work()]
    assert done == [after("1500s"), *(after(f"{n}s") for n in range(1530, 2530))]


def test_a_year_behind_leaves_one_entry_with_a_floor_and_then_normal_service(rig, jobs):
    jobs.upsert_schedule("a", cron="* * * * * *")
    rig.tick("365d")
    rig.work()
    rig.tick("1s")
    newest, latest, summary = jobs.runs("a")
    assert (summary.state, summary.at_least, summary.scheduled_for) == ("missed", True, MONDAY)
    assert summary.slots > 1000
    assert [summary.last_slot, latest.scheduled_for, newest.scheduled_for] == [
        after("365d") + timedelta(seconds=n) for n in (-1, 0, 1)
    ]


def test_a_slot_inside_a_short_outage_runs_late_and_the_task_knows_how_late(rig, jobs):
    rig.sleep("14h57m")
    jobs.upsert_schedule("a", cron="0 15 * * *")
    rig.tick("6m")
    assert [run.lateness for run in rig.work()] == [timedelta(minutes=3)]


def test_the_deadline_is_checked_again_when_a_worker_takes_the_run(rig, jobs):
    jobs.upsert_schedule("a", every="1h", deadline="1m")
    rig.tick()
    rig.sleep("61s")
    assert rig.take() is None
    assert rig.states("a") == ["missed"]


def test_a_run_past_its_deadline_is_missed_with_no_worker_and_blocks_no_slot(rig, jobs):
    jobs.upsert_schedule("a", every="1h", deadline="1m")
    rig.tick()
    rig.tick("1h")
    assert rig.states("a") == ["missed", "queued"]


def test_the_deadline_does_not_apply_to_retries(rig, jobs):
    jobs.upsert_schedule("a", every="1h", deadline="1s")
    rig.tick()
    rig.take().finish("failed")
    rig.tick("1m")
    assert len(rig.work()) == 1


def test_backfill_runs_the_slots_that_have_no_run_one_at_a_time(rig, jobs):
    jobs.upsert_schedule("a", cron="0 * * * *", deadline="1m")
    rig.tick()
    rig.work()
    rig.tick("1h")
    rig.tick("3h30m")
    made = jobs.backfill("a", MONDAY, after("30d"))
    assert [run.scheduled_for for run in made] == [after(f"{n}h") for n in (1, 2, 3, 4)]
    assert jobs.backfill("a", MONDAY, after("30d")) == []
    first = rig.take()
    assert rig.take() is None
    first.finish()
    assert [run.scheduled_for for run in rig.work()] == [after(f"{n}h") for n in (2, 3, 4)]


def test_backfill_reaches_before_creation_on_the_same_grid(rig, jobs):
    jobs.upsert_schedule("a", every="7h")
    made = jobs.backfill("a", MONDAY - timedelta(hours=20), MONDAY, force=True)
    assert [MONDAY - run.scheduled_for for run in made] == [timedelta(hours=14), timedelta(hours=7)]


@pytest.mark.parametrize(
    ("start", "end", "message"), [("2020-01-01", "2026-01-01", "1,000"), ("2026-02-01", "2026-01-01", "swap")]
)
def test_backfill_refuses_a_bad_range(rig, jobs, start, end, message):
    jobs.upsert_schedule("a", cron="* * * * *")
    with pytest.raises(ScheduleError, match=message):
        jobs.backfill("a", start, end)
    assert jobs.runs("a") == []
