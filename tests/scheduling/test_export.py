"""An export, synced to an empty server, goes on as the original does."""

from datetime import timedelta

import pytest

from jobtick import ScheduleError
from jobtick.formats.jobs_toml import dump_manifest, load_manifest
from support.rig import MONDAY, after


def pause_for_2h(jobs):
    jobs.pause("a", until="2h", reason="CHG-1")


# The fields; what is done just before the export; and how many runs are to follow, up to ten.
KINDS = {
    "cron": ({"cron": "20 * * * *", "tz": "Asia/Tashkent"}, None, 10),
    "every": ({"every": "47m"}, None, 10),
    "calendar": ({"calendar": "*:10"}, None, 10),
    "rrule": ({"rrule": "FREQ=HOURLY;COUNT=8", "start": MONDAY}, None, 5),
    "days off": ({"cron": "0 9 * * *", "days_off": ["tue"], "on_day_off": "previous"}, None, 1),
    "limit": ({"every": "1h", "limit": 7}, None, 4),
    "limit reached": ({"every": "1h", "limit": 2}, None, 0),
    "ended": ({"every": "1h", "end": after("1h")}, None, 0),
    "immediately": ({"cron": "0 9 * * *", "immediately": True}, None, 1),
    "jitter": ({"every": "1h", "jitter": "50m"}, None, 10),
    "one-off": ({"at": after("5h")}, None, 1),
    "one-off that has run": ({"at": after("1h")}, None, 0),
    "one-off in a pause": ({"at": after("3h")}, pause_for_2h, 1),
    "pause that ends": ({"every": "47m"}, pause_for_2h, 10),
    "pause": ({"every": "1h"}, lambda jobs: jobs.pause("a"), 0),
    "declared pause": ({"every": "1h", "paused": True}, None, 0),
    "declared pause, resumed": ({"every": "47m", "paused": True}, lambda jobs: jobs.resume("a"), 10),
    "override": ({"every": "1d"}, lambda jobs: jobs.override("a", every="47m", reason="CHG-1"), 10),
    "override that ends": (
        {"every": "47m"},
        lambda jobs: jobs.override("a", cron="5 * * * *", until="3h"),
        10,
    ),
    "follows": ({"follows": "first", "limit": 6}, None, 3),
    "follower at its limit": ({"follows": "first", "limit": 1}, None, 0),
    "external": ({"every": "47m", "external": True, "deadline": "15m"}, None, 10),
}


def live(rig, steps):
    """When each run of "a" starts, and for which slot."""
    started = []
    for _ in range(steps):
        rig.tick()
        started += [(rig.now, run.scheduled_for) for run in rig.work() if run.schedule_id == "a"]
        if (stored := rig.jobs.get_schedule("a")).external and stored.next <= rig.now:
            caller = rig.call("a")
            started.append((rig.now, caller.record.scheduled_for))
            caller.finish()
        rig.sleep("10m")
    return started[:10]


def export(jobs, path):
    path.write_text("".join(dump_manifest(jobs.get_schedules())))
    return load_manifest(path).schedules


def empty(rig, redis, now):
    redis.flushall()
    rig.forget_data()
    rig.set(now)


@pytest.mark.sampled(4)
@pytest.mark.parametrize(("fields", "step", "count"), KINDS.values(), ids=KINDS)
def test_the_next_ten_runs_are_the_same(rig, jobs, redis, tmp_path, fields, step, count):
    jobs.upsert_schedule("first", every="1h")
    jobs.upsert_schedule("a", **({} if "external" in fields else {"command": "true"}), **fields)
    live(rig, 15)
    if step:
        rig.tick()
        rig.work()
        step(jobs)
    schedules, moment = export(jobs, tmp_path / "jobs.toml"), rig.now + timedelta(minutes=3)

    before = redis.hgetall("jobs:states"), jobs.audit()
    result = jobs.sync(schedules)
    assert (result.unchanged, result.not_paused) == (["a", "first"], [])
    assert (redis.hgetall("jobs:states"), jobs.audit()) == before
    rig.set(moment)
    original = live(rig, 70)
    assert len(original) == count

    empty(rig, redis, moment)
    for _ in range(2):
        jobs.sync(schedules)
    assert live(rig, 70) == original


def test_an_old_export_repeats_no_slot_and_an_edited_one_has_its_new_timing(rig, jobs, redis, tmp_path):
    jobs.upsert_schedule("a", every="1h", missed="all")
    jobs.upsert_schedule("edited", cron="0 9 1 * *")
    export(jobs, path := tmp_path / "jobs.toml")
    path.write_text(path.read_text().replace("0 9 1 * *", "0 9 * * *"))
    empty(rig, redis, after("150m"))
    jobs.sync(load_manifest(path).schedules)
    rig.tick()
    assert (rig.work(), rig.history("a")) == ([], [("skipped", 3)])
    assert [each.next for each in jobs.get_schedules()] == [after("3h"), after("9h")]


def test_an_export_names_the_runs_that_it_leaves_behind(jobs, cli):
    jobs.upsert_schedule("a", cron="@yearly")
    assert cli("export").stderr == ""
    jobs.trigger("a")
    assert 'those of "a" that have yet to end' in cli("export").stderr


@pytest.mark.parametrize("line", ['next = "soon"', "count = -1", "paused = 1", "nxt = 1", "pause_reason = 2"])
def test_a_faulty_state_is_named(tmp_path, line):
    (tmp_path / "jobs.toml").write_text(f'[schedules.a]\nevery = "1h"\n[state.a]\n{line}\n')
    with pytest.raises(ScheduleError, match=f'state of "a": .*{line.split()[0]}'):
        load_manifest(tmp_path / "jobs.toml")
