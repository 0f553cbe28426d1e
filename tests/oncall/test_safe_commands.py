"""Where a command would repeat or give up work, it refuses and names the flag that does it."""

from datetime import timedelta

import pytest

from jobtick import Schedule, ScheduleError, StateError
from support.rig import MONDAY, after

DAY = timedelta(days=1)


def days(runs):
    return [(run.scheduled_for - MONDAY).days for run in runs]


def run_days(rig, count):
    for _ in range(count):
        rig.tick()
        rig.work()
        rig.sleep("1d")


def outage(rig, jobs):
    rig.sleep("3d")


def pause(rig, jobs):
    rig.sleep(-DAY / 2)
    jobs.pause("bill")
    rig.tick("3d")
    jobs.resume("bill")
    rig.sleep(DAY / 2)


def pause_that_ends(rig, jobs):
    rig.sleep(-DAY / 2)
    jobs.pause("bill", until="3d")
    rig.sleep(3.5 * DAY)


def cancelling(rig, jobs):
    for _ in range(3):
        rig.tick()
        jobs.cancel("bill")
        rig.sleep("1d")


@pytest.mark.parametrize("kept", [0, 10])
@pytest.mark.parametrize("mishap", [outage, pause, pause_that_ends, cancelling])
def test_a_backfill_of_the_month_runs_only_the_days_that_did_not_run(rig, jobs, mishap, kept):
    jobs.upsert_schedule("bill", cron="@daily", keep_succeeded=kept, keep_failed=kept)
    run_days(rig, 5)
    mishap(rig, jobs)
    run_days(rig, 22)
    assert days(jobs.backfill("bill", MONDAY, after("29d"))) == [5, 6, 7]
    done = rig.work()
    assert [run.last_success for run in done] == [run.scheduled_for for run in done]
    run_days(rig, 12)
    assert jobs.backfill("bill", MONDAY, after("29d"), force=True) == []


def test_a_missed_run_that_was_retried_is_not_backfilled(rig, jobs):
    jobs.upsert_schedule("bill", cron="@daily", keep_succeeded=0)
    rig.tick()
    [id] = jobs.cancel("bill")
    jobs.retry(id)
    assert len(rig.work()) == 1
    assert jobs.backfill("bill", MONDAY, MONDAY) == []


def test_a_one_off_that_a_pause_holds_is_not_backfilled_as_well(rig, jobs):
    jobs.upsert_schedule("a", at=after("1h"))
    jobs.pause("a", until="3h")
    rig.tick("2h")
    assert jobs.backfill("a", MONDAY, rig.now) == []
    rig.tick("1h")
    assert len(rig.work()) == 1


def test_slots_of_which_nothing_is_known_need_force(rig, jobs, cli):
    jobs.upsert_schedule("bill", cron="@daily", keep_succeeded=0)
    run_days(rig, 3)
    with pytest.raises(StateError, match=r"for 2 of these slots.*2027-01-03.*--force"):
        jobs.backfill("bill", MONDAY - 2 * DAY, after("2d"))
    assert rig.work() == []
    assert days(jobs.backfill("bill", MONDAY - 2 * DAY, after("2d"), force=True)) == [-2, -1]
    jobs.upsert_schedule("bill", cron="0 6 * * *")
    with pytest.raises(StateError, match="for 3 of these slots"):
        jobs.backfill("bill", MONDAY, after("3d"))
    words = ("backfill", "bill", "--from", "2024-01-04", "--to", "2024-01-06")
    assert "for 3 of these slots" in cli(*words).stderr
    assert cli(*words, "--force").stdout.count("queued") == 3


def test_slots_that_the_record_has_no_room_for_need_force(rig, jobs):
    jobs.upsert_schedule("a", every="1m")
    for _ in range(130):
        rig.tick()
        jobs.cancel("a")
        rig.sleep("1m")
    with pytest.raises(StateError, match="for 30 of these slots"):
        jobs.backfill("a", MONDAY, rig.now)
    assert len(jobs.backfill("a", after("30m"), rig.now)) == 100


def test_upsert_drops_no_field_unasked(cli, jobs):
    first = (
        "--cron",
        "@daily",
        "--command",
        "./backup.sh",
        "--env",
        "TOKEN=hunter2hunter2",
        "--attempts",
        "5",
    )
    cli("upsert", "a", *first)
    refused = cli("upsert", "a", "--cron", "@hourly")
    assert refused.returncode == 1
    for part in ("drop attempts, command, env", '"./backup.sh" -> (default)', "--replace"):
        assert part in refused.stderr
    assert "hunter2" not in refused.stderr
    assert cli("upsert", "a", *first).stdout.startswith("unchanged")
    assert cli("upsert", "a", "--every", "1h", *first[2:], "--lock", "db").stdout.startswith("updated")
    assert cli("upsert", "a", "--cron", "@hourly", "--replace").returncode == 0
    assert jobs.get_schedule("a").command is None


@pytest.mark.parametrize("typed_first", [False, True])
@pytest.mark.parametrize("group", [None, "api"])
def test_upsert_changes_no_programs_schedule_unasked(cli, jobs, group, typed_first):
    if typed_first:
        cli("upsert", "a", "--every", "1h")
    jobs.sync([Schedule("a", every="1h")], group=group)
    assert cli("upsert", "a", "--every", "1h").stdout.startswith("unchanged")
    refused = cli("upsert", "a", "--every", "2h")
    assert (refused.returncode, jobs.get_schedule("a").every) == (1, timedelta(hours=1))
    assert '"1h" -> "2h"' in refused.stderr and "would undo" in refused.stderr
    assert cli("upsert", "a", "--every", "2h", "--replace").stdout.startswith("updated")
    assert cli("upsert", "a", "--every", "2h").stdout.startswith("unchanged")


def test_a_refused_upsert_does_not_let_the_next_deploy_pause_a_schedule_again(cli, jobs):
    jobs.upsert_schedule("a", every="1h", paused=True)
    jobs.resume("a")
    assert cli("upsert", "a", "--every", "2h").returncode == 1
    jobs.upsert_schedule("a", every="1h", paused=True)
    assert not jobs.get_schedule("a").paused


@pytest.mark.parametrize("many", [False, True])
@pytest.mark.parametrize(("choice", "command"), [("latest", "new"), ("original", "old")])
def test_a_retry_of_changed_work_has_to_choose(rig, jobs, many, choice, command):
    retry = jobs.retry_failed if many else jobs.retry
    jobs.upsert_schedule("a", every="1h", command="old", attempts=1)
    rig.tick()
    rig.work("failed")
    jobs.upsert_schedule("a", every="1d", command="old", attempts=1, tags=["db"], env={})
    retry("a")
    assert len(rig.work("failed")) == 1
    jobs.upsert_schedule("a", every="1d", command="new", attempts=1)
    with pytest.raises(StateError, match=r"command changed.*--latest.*--original"):
        retry("a")
    with pytest.raises(ScheduleError, match="Keep one"):
        retry("a", latest=True, original=True)
    assert rig.take() is None
    retry("a", **{choice: True})
    assert rig.take().schedule.command == command


def test_a_module_that_declares_nothing_prunes_nothing_unasked(cli, jobs, tmp_path):
    jobs.sync([Schedule("declared", every="1h")], group="api")
    (tmp_path / "jobs.toml").write_text('group = "api"\n[schedules.a]\nevery = "1h"\n')
    (tmp_path / "app.py").write_text("")
    words = ("sync", "jobs.toml", "--import", "app")
    refused = cli(*words, "--prune")
    assert (refused.returncode, "--force" in refused.stderr, jobs.get_schedule("a")) == (2, True, None)
    assert "1 created" in cli(*words).stdout
    assert "1 removed" in cli(*words, "--prune", "--force").stdout


def test_remove_gives_up_no_work_unasked(rig, jobs, cli):
    jobs.enqueue("send", attempts=1)
    jobs.upsert_schedule("bill", every="1d", missed="all", attempts=1)
    rig.tick()
    rig.work("failed")
    jobs.upsert_schedule("a", every="1h")
    rig.tick()
    for id, lost in (("a", "1 waiting run"), ("send", "1 unresolved failure"), ("bill", "not done")):
        refused = cli("remove", id)
        assert (refused.returncode, lost in refused.stderr, len(jobs.runs(id))) == (1, True, 1)
        assert cli("remove", id, "--force").returncode == 0
