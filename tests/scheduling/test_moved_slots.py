"""Slots that days off move, and stored slots whose clock or rules have since changed."""

import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache
from importlib import resources
from zoneinfo import ZoneInfo

import pytest

from jobtick import Schedule
from jobtick.services.ticker import Ticker
from jobtick.timing import holiday_calendars, zones
from support.rig import MONDAY, after

MONTH_END = {"cron": "0 18 L * *", "days_off": ["sat", "sun"], "on_day_off": "previous"}


def at(month, day, hour=18):
    return datetime(2027, month, day, hour, tzinfo=UTC)


def live(rig, until, step="1h"):
    """The runs that start."""
    started = []
    while rig.now < until:
        rig.tick(step)
        started += rig.work()
    return started


def test_a_moved_slot_keeps_its_identity_under_jitter_deadline_pause_and_backfill(rig, jobs):
    jobs.upsert_schedule("bill", **MONTH_END, jitter="1m", deadline="1h")
    jobs.pause("bill", until=at(1, 20))
    rig.set(at(1, 29))
    rig.tick("1m")
    [run] = rig.work()
    assert (run.scheduled_for, run.nominal) == (at(1, 29), at(1, 31))
    assert run.id.endswith(str(int(at(1, 31).timestamp() * 1000)))
    rig.set(at(3, 1))
    rig.tick()
    assert next((each.state, each.scheduled_for) for each in jobs.runs("bill")) == ("missed", at(2, 26))
    [again] = jobs.backfill("bill", "2027-01-01", "2027-02-27", force=True)
    assert (again.scheduled_for, again.nominal) == (at(2, 26), at(2, 28))


@pytest.mark.parametrize(
    ("first", "then"), [(MONTH_END, {"cron": "0 18 L * *"}), (MONTH_END, {**MONTH_END, "on_day_off": "next"})]
)
def test_a_slot_that_has_run_does_not_run_again_where_other_days_off_put_it(rig, jobs, first, then):
    jobs.upsert_schedule("bill", **first)
    rig.set(at(1, 29))
    assert len(live(rig, at(1, 30))) == 1
    jobs.upsert_schedule("bill", **then)
    assert live(rig, at(2, 2)) == []


@cache
def caches_of_timings(module_count):
    """The argument makes it look again after an import."""
    timed = ("jobtick.timing", "jobtick.model", "jobtick.store.definitions")
    modules = [
        each for name, each in list(sys.modules.items()) if name.startswith(timed) and each is not zones
    ]
    return {each for module in modules for each in vars(module).values() if hasattr(each, "cache_clear")}


def forget_what_was_worked_out():
    for each in caches_of_timings(len(sys.modules)):
        each.cache_clear()


@pytest.fixture
def older(monkeypatch):
    """Within it Berlin is an hour further east, and the US has its real holidays, not just the 29th of January."""
    holidays, find = holiday_calendars.year_of, zones._find
    closed = {(at(1, 29) - datetime(1970, 1, 1, tzinfo=UTC)).days: "A day of mourning"}
    monkeypatch.setattr(
        holiday_calendars, "year_of", lambda place, year: holiday_calendars.Year(closed, frozenset())
    )

    @contextmanager
    def older(other="Europe/Helsinki"):
        with resources.files("tzdata.zoneinfo").joinpath(other).open("rb") as file:
            berlin = ZoneInfo.from_file(file, key="Europe/Berlin")
        with monkeypatch.context() as patch:
            patch.setattr(holiday_calendars, "year_of", holidays)
            patch.setattr(zones, "_find", lambda name: berlin if name == berlin.key else find(name))
            forget_what_was_worked_out()
            yield
        forget_what_was_worked_out()

    yield older
    forget_what_was_worked_out()


@pytest.mark.parametrize("other", ["Europe/Helsinki", "Europe/London"])
def test_after_a_zones_rules_change_a_daily_job_runs_once_at_its_local_time(rig, jobs, older, other):
    with older(other):
        jobs.upsert_schedule("daily", cron="0 9 * * *", tz="Europe/Berlin")
    runs = live(rig, after("2d"))
    assert [(run.scheduled_for, run.lateness) for run in runs] == [
        (after(f"{n}h"), timedelta(0)) for n in (8, 32)
    ]


@pytest.mark.parametrize(
    ("how", "days"), [("skip", [15, 18, 19]), ("next", [15, 18, 19]), ("previous", [15, 19])]
)
def test_a_day_that_stops_being_a_holiday_gets_its_run(rig, jobs, older, how, days):
    rig.set(at(1, 15, hour=17))
    with older():  # the 18th is Martin Luther King Day
        jobs.upsert_schedule(
            "bill", cron="0 18 * * 1-5", days_off=["sat", "sun", "US"], on_day_off=how, keep_succeeded=0
        )
        runs = live(rig, at(1, 15, hour=19))
        assert jobs.get_schedule("bill").next == at(1, 19)
    rig.ticker = Ticker(rig.link, None)
    runs += live(rig, at(1, 20, hour=0), "6h")
    assert [run.scheduled_for for run in runs] == [at(1, day) for day in days]


@pytest.mark.parametrize(("tz", "midnight"), [("UTC", at(1, 18, 0)), ("America/New_York", at(1, 18, 5))])
def test_a_former_holiday_gets_the_slots_that_follow_closely_on_the_latest_run(
    rig, jobs, older, tz, midnight
):
    rig.set(midnight - timedelta(hours=2))
    with older():
        jobs.upsert_schedule("poll", cron="30 * * * *", tz=tz, days_off=["US"], keep_succeeded=0)
        runs = live(rig, midnight, "30m")
        assert jobs.get_schedule("poll").next == midnight + timedelta(days=1, minutes=30)
    rig.ticker = Ticker(rig.link, None)
    rig.tick()
    runs += live(rig, midnight + timedelta(hours=3), "30m")
    assert [run.scheduled_for for run in runs] == [midnight + timedelta(hours=n + 0.5) for n in range(-2, 3)]


def test_a_zone_shift_that_lands_on_a_later_slot_loses_no_earlier_one(rig, jobs, older):
    with older("Europe/London"):
        jobs.upsert_schedule("twice", cron="0 9,10 * * *", tz="Europe/Berlin")
    assert [run.scheduled_for for run in live(rig, after("12h"))] == [after("8h"), after("9h")]


@pytest.mark.parametrize(
    ("cron", "today", "tomorrow"),
    [
        ("0 9 * * *", [7], [32]),
        ("0 9,10 * * *", [7, 8], [32, 33]),
        ("0 0 * * *", [22], [47]),
        ("0 0,23 * * *", [21, 22], [46, 47]),
    ],
)
def test_a_slot_that_has_just_run_does_not_come_again_in_a_shifted_zone(
    rig, jobs, older, cron, today, tomorrow
):
    with older():
        jobs.upsert_schedule("daily", cron=cron, tz="Europe/Berlin", keep_succeeded=0)
        runs = live(rig, after(f"{today[-1]}h"))
    # The second ticker finds a next slot that the first has moved already.
    for _ in range(2):
        rig.ticker = Ticker(rig.link, None)
        rig.tick()
    runs += live(rig, after(f"{tomorrow[-1] + 2}h"))
    assert [run.scheduled_for for run in runs] == [after(f"{n}h") for n in today + tomorrow]


@pytest.mark.sampled(2)
@pytest.mark.parametrize("how", ["next", "previous"])
@pytest.mark.parametrize("turns", ["01", "10", "0011", "1110", "0001"])
def test_tickers_with_different_rules_make_each_slot_once(rig, jobs, older, how, turns):
    rig.set(at(1, 26))
    jobs.upsert_schedule(
        "bill", cron="0 18 29 * *", days_off=["sat", "sun", "US"], on_day_off=how, keep_succeeded=0
    )
    jobs.upsert_schedule("daily", cron="0 9 * * *", tz="Europe/Berlin", keep_succeeded=0)
    runs, old_ticker, new_ticker = [], Ticker(rig.link, None), rig.ticker
    for hour in range(8 * 24):
        if turns[hour % len(turns)] == "0":
            with older():
                rig.ticker = old_ticker
                rig.tick("1h")
        else:
            rig.ticker = new_ticker
            rig.tick("1h")
        runs += rig.work()
    assert [run.nominal for run in runs if run.schedule_id == "bill"] == [at(1, 29)]
    assert [run.scheduled_for.day for run in runs if run.schedule_id == "daily"] == [
        27,
        28,
        29,
        30,
        31,
        1,
        2,
        3,
    ]


def test_after_a_fast_clock_is_corrected_slots_go_on_and_none_runs_twice(rig, jobs):
    jobs.upsert_schedule("pulse", every="1s")
    jobs.upsert_schedule("daily", cron="0 12 * * *")
    jobs.upsert_schedule("flaky", at=after("1d"), backoff="10s")
    live(rig, after("2s"), "1s")
    rig.sleep("1d")
    jobs.upsert_schedule("new", every="2s")
    rig.tick()
    early = []
    while hand := rig.take():
        hand.finish("failed" if hand.run.schedule_id == "flaky" else "succeeded")
        early.append(hand.run)
    early += live(rig, after("1d4s"), "1s")

    rig.set(after("5s"))
    runs = live(rig, after("20s"), "1s")
    assert [run.scheduled_for for run in runs if run.schedule_id == "pulse"][-14:] == [
        after(f"{n}s") for n in range(7, 21)
    ]
    assert {run.schedule_id for run in runs} == {"pulse", "new", "flaky"}
    problems = {each.kind: each.message for each in jobs.check()}
    assert ("stepped back by about 23h59m" in problems["clock-step"], "missed" in problems) == (True, False)

    rig.set(after("23h59m58s"))
    runs += live(rig, after("1d8s"), "1s")
    made = [(run.schedule_id, run.scheduled_for) for run in early + runs if run.attempt == 1]
    assert len(made) == len(set(made))
    assert {("pulse", after(f"1d{n}s")) for n in range(9)} <= set(made)
    assert "clock-step" not in {each.kind for each in jobs.check()}


def test_a_clock_that_steps_back_over_slots_that_ran_repeats_none(rig, jobs):
    jobs.upsert_schedule("bill", every="1m", keep_succeeded=0)
    live(rig, after("30m"), "1m")
    rig.set(after("10m"))
    assert [run.scheduled_for for run in live(rig, after("31m"), "1m")] == [after("31m")]


def test_a_pass_reaches_every_schedule_after_a_step(rig, jobs):
    jobs.upsert_schedules(
        Schedule(f"s{n}", cron="@hourly", start=MONDAY + timedelta(minutes=1)) for n in range(1500)
    )
    rig.tick()
    rig.tick("1d")
    rig.set(after("1m"))
    rig.tick()
    assert {each.next for each in jobs.get_schedules()} == {after("1h")}


def test_a_one_off_that_is_moved_into_the_past_is_skipped_with_an_alert_and_advice(jobs, cli):
    cli("upsert", "remind", "--at", "2099-01-01")
    assert "use `jobtick remove`" in cli("cancel", "remind").stderr
    assert "--key and --replace" in cli("upsert", "remind", "--at", "2020-01-01").stderr
    assert [run.state for run in jobs.runs("remind")] == ["skipped"]
    assert "already past" in next(each.message for each in jobs.check() if each.kind == "missed")
