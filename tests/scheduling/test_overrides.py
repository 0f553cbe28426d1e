"""An override lies over a definition. The rig's clock starts on a Monday at 00:00."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest

from faults.test_lost_data import recover
from jobtick import AsyncScheduler, NotFoundError, Schedule, ScheduleError, StateError, describe, task
from jobtick.formats.jobs_toml import dump_manifest, load_manifest
from jobtick.model.overrides import OVERRIDABLE
from jobtick.model.preview import upcoming
from jobtick.model.schedule import FIELDS
from jobtick.services.ticker import Ticker, plan_batch
from jobtick.store.schedules import slots
from support import invariants
from support.rig import after
from support.waiting import wait_for


@pytest.fixture(autouse=True)
def sound(redis):
    yield
    assert invariants.faults(redis) == []


def run_for(rig, hours):
    """The times of day of the slots that run."""
    done = []
    for _ in range(hours * 2):
        rig.tick("30m")
        done += (f"{run.scheduled_for:%H:%M}" for run in rig.work())
    return done


def test_it_holds_through_ten_deploys_and_ends_by_itself_with_new_processes(jobs, rig):
    jobs.sync([Schedule("a", cron="0 * * * *")], group="app")
    jobs.override("a", cron="30 * * * *", attempts=2, until="10h", reason="INC-7")
    done = []
    for release in range(10):
        wanted = [Schedule("a", cron=f"{release + 1} * * * *", args=[release], attempts=release + 3)]
        for dry_run in (True, False):
            result = jobs.sync(wanted, group="app", prune=True, dry_run=dry_run)
            assert (result.updated, result.overridden["a"].reason) == (["a"], "INC-7")
            assert result.changes["a"]["cron"] == (f"{release} * * * *", f"{release + 1} * * * *")
        assert jobs.upsert_schedules(wanted)[0].status == "unchanged"
        stored = jobs.get_schedule("a")
        assert (stored.cron, stored.attempts, stored.args, stored) == ("30 * * * *", 2, [release], wanted[0])
        rig.ticker = Ticker(rig.link, None)
        done += run_for(rig, 1)
    assert done + run_for(rig, 2) == [f"{hour:02}:30" for hour in range(10)] + ["10:10", "11:10"]
    assert (jobs.get_schedule("a").override, jobs.get_schedule("a").attempts) == (None, 12)
    assert (jobs.audit("a")[0].action, jobs.audit("a")[0].actor) == ("reverted", "ticker")


@pytest.mark.parametrize("ticker_is_away", ["0s", "1h", "5h"])
def test_each_slot_before_and_after_its_end_runs_once_however_late_the_ticker(jobs, rig, ticker_is_away):
    jobs.upsert_schedule("a", cron="0 * * * *", missed="all")
    rig.tick("1h")
    done = rig.work()
    jobs.override("a", cron="0,20,40 * * * *", until="1h")
    expected = [after(each) for each in ("0s", "1h", "80m", "100m", "2h", "3h", "4h", "5h", "6h")]
    assert upcoming(jobs.get_schedule("a"), 7) == expected[2:]
    rig.sleep(ticker_is_away)
    while True:
        rig.tick()
        done += rig.work()
        if rig.now == after("6h"):
            break
        rig.sleep("10m")
    assert [run.scheduled_for for run in done] == expected
    assert jobs.get_schedule("a").totals == {"succeeded": 9}


def test_a_plan_that_was_made_before_its_end_changes_nothing_after_it(jobs, rig):
    jobs.upsert_schedule("a", cron="0 0 1 1 *")
    jobs.override("a", cron="10 * * * *", until="11m")
    rig.sleep("10m")
    plans, _ = plan_batch(rig.link.run(slots.read_due("slow", 10)))
    rig.tick("1m")
    assert rig.link.run(slots.apply_plans(plans)) == []
    assert rig.history("a") == [("queued", 1)]


def test_the_next_slot_is_one_that_will_run(jobs, rig):
    jobs.upsert_schedule("a", cron="0 5 * * *")
    assert jobs.override("a", cron="0 0 1 1 *", until="2d").next == after("53h")
    assert [jobs.upsert_schedule("a", cron=f"0 {hour} * * *").next for hour in (5, 6)] == [
        after("53h"),
        after("54h"),
    ]


def test_it_ends_when_the_definition_says_the_same_or_it_no_longer_fits(jobs, rig):
    jobs.upsert_schedules([Schedule("a", every="1h"), Schedule("b", every="1h")])
    jobs.override("a", every="2h")
    jobs.override("b", jitter="5m")
    wanted = [Schedule("a", every="2h"), Schedule("b", every="1h", external=True)]
    assert jobs.sync(wanted, dry_run=True).reverted == jobs.sync(wanted).reverted == ["a", "b"]
    assert [(each.override, each.jitter) for each in jobs.get_schedules()] == [(None, None)] * 2
    reasons = {id: next(each.reason for each in jobs.audit(id) if each.action == "reverted") for id in "ab"}
    assert reasons["a"] == "the definition says the same"
    assert "An external schedule takes no jitter" in reasons["b"]
    assert jobs.override("a", every="120m").override is None


def test_a_default_that_it_gives_wins_over_the_tasks_declaration(jobs, rig, no_tasks):
    task("charge", attempts=1)(lambda: None)
    jobs.upsert_schedule("charge", every="1h")
    assert jobs.override("charge", attempts=5).attempts == 5
    rig.tick()
    assert rig.take().finish("failed").ended == "retrying"
    assert jobs.clear_override("charge").attempts == 1


@pytest.mark.parametrize("name", sorted(FIELDS.keys() - {*OVERRIDABLE}))
def test_it_cannot_set_what_is_run(jobs, rig, name):
    jobs.upsert_schedule("a", every="1h")
    with pytest.raises(ScheduleError, match=f"An override cannot set {name}") as error:
        jobs.override("a", attempts=2, **{name: "x"})
    assert (error.value.field, jobs.get_schedule("a").override) == (name, None)


def test_bad_input_changes_nothing(jobs, rig):
    jobs.upsert_schedule("a", cron="0 5 * * *", days_off=["sun"], on_day_off="next")
    for fields, words in [
        ({}, "No field given"),
        ({"corn": "x"}, 'Did you mean "cron"'),
        ({"cron": "0 6 * * *", "every": "1h"}, "More than one timing"),
        ({"at": "2030-01-01"}, "Both days_off and at"),
        ({"attempts": 2, "until": "2020-01-01"}, "use a time after now"),
    ]:
        with pytest.raises(ScheduleError, match=words):
            jobs.override("a", **fields)
    with pytest.raises(NotFoundError):
        jobs.override("b", attempts=2)
    assert [each.action for each in jobs.audit()] == ["created"]
    assert jobs.override("a", at="2030-01-01", days_off=[]).next == datetime(2030, 1, 1, tzinfo=UTC)
    assert jobs.clear_override("a").on_day_off == "next"


def test_it_cannot_make_a_cycle_of_followers(jobs, rig):
    jobs.upsert_schedules([Schedule("a", every="1h"), Schedule("b", follows="a")])
    with pytest.raises(ScheduleError, match="cycle"):
        jobs.override("a", follows="b")
    jobs.override("b", cron="30 1 * * *", until="2h")
    assert run_for(rig, 3).count("01:30") == 1
    assert [run.scheduled_for for run in jobs.runs("b")] == [after("3h"), after("2h"), after("90m")]


@pytest.mark.parametrize("ending", ["until", "until, with no ticker", "clear"])
def test_a_one_off_that_it_has_moved_runs_once(jobs, rig, ending):
    jobs.upsert_schedule("a", at=after("5h"))
    jobs.override("a", at=after("1h"), until=None if ending == "clear" else "2h")
    rig.sleep("3h" if "no ticker" in ending else "0s")
    done = run_for(rig, 1)
    if ending == "clear":
        jobs.clear_override("a")
    assert done + run_for(rig, 6) == ["01:00"]
    assert rig.history("a") == [("succeeded", 1)]


def test_a_schedule_is_not_forgotten_while_its_definitions_slots_are_to_come(jobs, rig):
    jobs.upsert_schedule("a", cron="0 4 * * *", forget_after="1m")
    jobs.override("a", at=after("1h"), until="3h")
    assert run_for(rig, 5) == ["01:00", "04:00"]


@pytest.mark.parametrize(("pause", "times"), [("2h", ["02:30", "03:00", "04:00"]), ("4h", ["04:00"])])
def test_beside_a_pause_that_ends(jobs, rig, pause, times):
    jobs.upsert_schedule("a", cron="0 1-23 * * *")
    jobs.pause("a", until=pause)
    jobs.override("a", cron="30 * * * *", until="3h")
    assert run_for(rig, 4) == times


def test_it_comes_back_with_a_pruned_schedule_but_not_with_a_removed_one(jobs, rig):
    jobs.sync([Schedule("a", cron="0 * * * *")], group="app")
    before = jobs.override("a", cron="30 * * * *", until="2h").override
    jobs.sync([], group="app", prune=True, force=True)
    jobs.sync([Schedule("a", cron="5 * * * *")], group="app")
    assert jobs.get_schedule("a").override == before
    assert run_for(rig, 3) == ["00:30", "01:30", "02:05"]
    jobs.override("a", attempts=2, until="1h")
    jobs.remove_schedule("a")
    jobs.upsert_schedule("a", every="1h")
    assert jobs.get_schedule("a").override is None


@pytest.mark.single_server("it empties the server")
@pytest.mark.parametrize("registered_again", [False, True])
def test_it_outlasts_a_loss_of_data(jobs, rig, redis, registered_again):
    jobs.upsert_schedule("a", cron="0 * * * *")
    before = jobs.override("a", cron="30 * * * *", until="2h").override
    rig.tick("1m")
    redis.flushall()
    rig.sleep("1s")
    if registered_again:
        jobs.upsert_schedule("a", cron="0 * * * *", args=[1])
    recover(rig)
    assert (jobs.get_schedule("a").override, jobs.get_schedule("a").args) == (before, [1] * registered_again)
    assert run_for(rig, 2) == ["00:30", "01:30", "02:00"]


@pytest.mark.single_server("it empties the server")
def test_a_copy_from_before_its_end_runs_no_slot_again(jobs, rig, redis):
    jobs.upsert_schedule("a", cron="0 * * * *")
    jobs.override("a", cron="30 5 * * *", until="50m")
    rig.tick()
    stale = Ticker(rig.link, None)
    stale.sweep()
    assert run_for(rig, 1) == ["01:00"]
    rig.ticker = stale
    redis.flushall()
    recover(rig)
    assert (jobs.get_schedule("a").override, run_for(rig, 1)) == (None, ["02:00"])


def test_an_upsert_mends_a_damaged_override_and_no_ticker_stalls_on_it(jobs, rig, redis):
    jobs.upsert_schedules([Schedule("a", cron="0 * * * *"), Schedule("b", cron="0 * * * *")])
    jobs.override("a", attempts=2, until="1m")
    state = json.loads(redis.hget("jobs:states", "a"))
    redis.hset("jobs:states", "a", json.dumps(state | {"override": state["override"] | {"fields": "{"}}))
    assert run_for(rig, 1) == ["00:00", "00:00", "01:00", "01:00"]
    jobs.upsert_schedule("a", cron="0 * * * *")
    assert (jobs.get_schedule("a").override, jobs.get_schedule("a").attempts) == (None, 5)


def test_another_groups_sync_is_judged_by_the_definition(jobs, rig):
    jobs.sync([Schedule("a", every="1h")], group="one")
    jobs.override("a", every="2h")
    assert jobs.sync([Schedule("a", every="1h")], group="two").unchanged == ["a"]
    with pytest.raises(StateError):
        jobs.sync([Schedule("a", every="2h")], group="two")


def test_an_export_has_the_definition_and_keeps_the_override_with_the_state(jobs, rig, tmp_path):
    jobs.upsert_schedule("a", cron="0 * * * *", days_off=["sun"])
    before = jobs.override("a", every="1h", days_off=[], until="2h", reason="INC-7").override
    path = tmp_path / "jobs.toml"
    path.write_text("".join(dump_manifest(jobs.get_schedules())))
    assert "every" not in "".join(dump_manifest(jobs.get_schedules(), with_state=False))
    jobs.remove_schedule("a")
    assert jobs.sync(load_manifest(path).schedules).created == ["a"]
    assert (jobs.get_schedule("a").override, jobs.get_schedule("a").to_dict()["cron"]) == (
        before,
        "0 * * * *",
    )
    path.write_text(path.read_text().replace('every = "1h"', 'command = "true"'))
    with pytest.raises(ScheduleError, match=r'state of "a": An override cannot set command'):
        load_manifest(path)


def test_an_external_schedule_needs_no_ticker_to_end_it(jobs, rig):
    jobs.upsert_schedule("a", cron="0 * * * *", external=True, command="true")
    jobs.override("a", days_off=["mon"], until="90m")
    rig.sleep("1h")
    assert rig.call("a").why == "left out"
    rig.sleep("1h")
    assert rig.call("a").finish() == "succeeded"


def test_exec_obeys_its_timeout(jobs, cli):
    jobs.upsert_schedule("a", every="1h", external=True, command=["sleep", "60"])
    jobs.override("a", timeout="100ms")
    assert cli("exec", "a", "--every", "1h", "--", "sleep", "60").returncode != 0
    assert "100ms" in jobs.runs("a")[0].attempts[0].error


def test_a_real_ticker_ends_it_and_the_async_client_can_set_it(jobs, url, ticker):
    async def override():
        async with AsyncScheduler(url) as client:
            await client.override("a", attempts=2)
            assert (await client.clear_override("a")).override is None
            return await client.override("a", cron="0 0 2 1 *", until=timedelta(seconds=0.5))

    jobs.upsert_schedule("a", cron="0 0 1 1 *")
    process = ticker()
    assert asyncio.run(override()).override.fields == {"cron": "0 0 2 1 *"}
    process.wait_for_output("reverted")
    wait_for(lambda: jobs.get_schedule("a").cron == "0 0 1 1 *")


def test_the_command_line_shows_it_everywhere(jobs, cli, tmp_path):
    (tmp_path / "jobs.toml").write_text('[schedules.a]\ncron = "0 3 * * *"\ndays_off = ["sun"]\n')
    cli("sync", "jobs.toml")
    assert (
        "a would be overridden: At 05:00" in cli("override", "a", "--cron", "0 5 * * *", "--dry-run").stdout
    )
    assert jobs.get_schedule("a").override is None
    flags = ("--every", "2h", "--days-off", "", "--attempts", "2", "--until", "7d", "--reason", "INC-7")
    assert cli("override", "a", *flags, env={"JOBS_ACTOR": "ada"}).stdout.startswith(
        "overridden a: Every 2 hours\n"
    )
    assert "2h (override of cron 0 3 * * *)" in cli("show", "a").stdout
    assert json.loads(cli("show", "a", "--json").stdout)["override"]["actor"] == "ada"
    assert "every 2h (override)" in cli("list").stdout
    assert "! a: stays overridden by ada until" in cli("sync", "jobs.toml", "--dry-run").stdout
    assert json.loads(cli("sync", "jobs.toml", "--json").stdout)["overridden"]["a"]["reason"] == "INC-7"
    assert 'every "2h"' in cli("audit", "a").stdout
    assert "jobtick override" in cli("upsert", "a", "--every", "2h").stderr
    second = json.loads(cli("override", "a", "--cron", "0 6 * * *", "--json").stdout)["override"]
    assert ([*second["fields"]], second["reason"]) == (["cron", "days_off", "attempts"], "INC-7")
    assert cli("override", "a", "--clear", "--attempts", "2").returncode == 2
    assert cli("override", "a", "--clear").stdout.startswith("reverted a: At 03:00")
    assert cli("override", "a", "--clear").stdout.startswith("unchanged a")


def test_an_application_can_show_its_customers_a_timing_and_its_faults():
    assert describe(cron="30 3 * * *", tz="Asia/Tashkent") == "At 03:30 every day (Asia/Tashkent)"
    for timing, field, problem in [
        ({"cron": "61 * * * *"}, "cron", "Invalid value for minute: 61 (allowed: 0-59)"),
        ({"cron": "0 0 30 2 *"}, "cron", "It can never fire: month 2 has no day 30."),
        ({"cron": "@reboot"}, "cron", "A schedule belongs to no machine."),
        ({"cron": "0 9 * * 6", "days_off": ["sat"]}, "days_off", "so it can never fire."),
        ({"every": "1h", "tz": "Mars"}, "tz", 'such as "Europe/Berlin".'),
        ({"rrule": "FREQ=WEEKLY;INTERVAL=2"}, "rrule", "its time of day."),
        ({}, None, "No timing given."),
    ]:
        with pytest.raises(ScheduleError) as error:
            describe(**timing)
        assert (error.value.field, error.value.problem.endswith(problem)) == (field, True)
        assert str(error.value).startswith(error.value.problem)


def test_a_second_override_keeps_what_it_does_not_give(jobs, rig):
    jobs.upsert_schedule("a", cron="0 * * * *")
    jobs.override("a", cron="30 * * * *", timeout="5m", until="2h", reason="INC-7")
    override = jobs.override("a", attempts=2).override
    assert override.fields == {"cron": "30 * * * *", "attempts": 2, "timeout": "5m"}
    assert (override.until, override.reason) == (after("2h"), "INC-7")
    assert jobs.override("a", every="7m").override.fields == {"every": "7m", "attempts": 2, "timeout": "5m"}
    extended = jobs.override("a", until="3h").override
    assert (extended.until, [*extended.fields]) == (after("3h"), ["every", "attempts", "timeout"])
    rig.sleep("3h")  # with no ticker to end it
    with pytest.raises(ScheduleError, match="No field given"):
        jobs.override("a", until="1h")
    afresh = jobs.override("a", attempts=9).override
    assert (afresh.fields, afresh.until, afresh.reason) == ({"attempts": 9}, None, None)
