"""A definition records which fields were given, and a field that is given with its default changes nothing."""

import json
import tomllib
from datetime import timedelta

import pytest

from jobtick import Schedule

DEFAULTS = {
    "days_off": [],
    "on_day_off": "skip",
    "tz": "UTC",
    "args": [],
    "env": {},
    "external": False,
    "attempts": 5,
    "backoff": "10s",
    "overlap": "skip",
    "lock_size": 1,
    "missed": "once",
    "immediately": False,
    "keep_result": False,
    "tags": [],
}


def test_an_export_has_the_defaults_that_were_given_and_no_others(jobs, cli):
    jobs.upsert_schedule("given", every="1h", **DEFAULTS)
    jobs.upsert_schedule("plain", every="1h")
    exported = {"given": {"every": "1h", **DEFAULTS}, "plain": {"every": "1h"}}
    assert tomllib.loads(cli("export", "--no-state").stdout) == {"schedules": exported}
    assert json.loads(cli("export", "--json").stdout) == [{"id": id, **each} for id, each in exported.items()]


def test_a_flag_is_stored_only_if_it_was_typed(cli):
    cli("upsert", "a", "--every", "1h", "--attempts", "5")
    assert json.loads(cli("export", "--json").stdout) == [{"id": "a", "every": "1h", "attempts": 5}]


def test_given_defaults_turn_nothing_on(rig):
    given = Schedule("given", cron="30 * * * *", paused=False, **DEFAULTS)
    assert given == Schedule("given", cron="30 * * * *")
    assert given.to_dict() == {"cron": "30 * * * *"}
    [result] = rig.jobs.upsert_schedules([given])
    stored = rig.jobs.get_schedule("given")
    assert result.next == stored.created_at + timedelta(minutes=30)
    assert (stored.paused, stored.task, stored.queue) == (False, "given", "jobs")


@pytest.mark.parametrize(("before", "after"), [({}, DEFAULTS), (DEFAULTS, {})], ids=["given", "left out"])
def test_a_difference_in_defaults_alone_is_stored_but_is_no_change(jobs, cli, before, after):
    slots = [jobs.upsert_schedule(id, every="1h", jitter="9m", **before).next for id in "ab"]
    audit = jobs.audit()
    assert jobs.upsert_schedule("a", every="1h", jitter="9m", **after).status == "unchanged"
    for dry_run in (True, False):
        assert jobs.sync([Schedule("b", every="1h", jitter="9m", **after)], dry_run=dry_run).unchanged == [
            "b"
        ]
    assert [each.next for each in jobs.get_schedules()] == slots
    assert jobs.audit() == audit
    exported = json.loads(cli("export", "--json").stdout)
    assert exported == [{"id": id, "every": "1h", "jitter": "9m", **after} for id in "ab"]


def test_a_real_change_beside_given_defaults_names_only_itself_and_moves_no_slot(jobs):
    slot = jobs.upsert_schedule("a", every="1h").next
    result = jobs.upsert_schedule("a", every="1h", timeout="1m", **DEFAULTS)
    assert (result.status, result.next) == ("updated", slot)
    assert list(jobs.audit()[0].changes) == ["timeout"]


def test_an_external_schedule_keeps_the_attempts_that_others_have_by_default():
    schedule = Schedule("a", every="1h", command="true", external=True, attempts=5)
    assert Schedule("a", **schedule.to_dict()).attempts == 5
