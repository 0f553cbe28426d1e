"""Sample files kept beside the repository with what each should give, and the host's own timers."""

import json
import shlex
import subprocess
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from jobtick.formats.jobs_toml import load_manifest
from jobtick.importers import render
from jobtick.importers.entry import Options
from jobtick.importers.sources import import_paths
from jobtick.timing.calendar import check_calendar
from jobtick.timing.timeline import Timeline

AFTER = 1_805_500_801_000  # 2027-03-20T00:00:01Z
# The samples describe a warning in their own words. These are ours, where they differ.
OUR_WORDS = {
    "MAILTO needs an alert route": "jobtick watch",
    "no zone stated": "No time zone is stated",
    "bare percent in pack-logs": "A bare %",
    "$PATH is not expanded": "$PATH in PATH is not expanded",
    "cron itself rejects this file": "cron itself rejects",
    "user column": "It ran as the user",
    "scrub-store does nothing on a systemd host and still exits 0": "with systemd it does nothing",
}


def slots(count, tz, cron=None, calendar=None):
    timeline, found = Timeline(cron=cron, calendar=calendar and check_calendar(calendar), tz=tz), [AFTER]
    for _ in range(count):
        found.append(timeline.after(found[-1]))
    return found[1:]


def check_slots(schedule, expected):
    ours = slots(60, schedule.tz, schedule.cron, schedule.calendar)
    if "next_utc" in expected:
        assert {datetime.fromisoformat(time).timestamp() * 1000 for time in expected["next_utc"]} <= set(ours)
    elif "odd date AND Monday" in expected.get("note", ""):
        mondays = slots(200, "UTC", "0 5 * * 1")
        assert ours == sorted(set(mondays) & set(slots(800, "UTC", "0 5 */2 * *")))[:60]
    else:
        assert ours == slots(60, schedule.tz, expected.get("same_as") or expected["cron"])


def check_entry(entry, expected):
    schedule, warnings = entry.schedule, " ".join(entry.messages)
    command = schedule.command
    check_slots(schedule, expected)
    assert expected["command_contains"] in (command if isinstance(command, str) else " ".join(command))
    assert expected.get("stdin_contains", "") in (schedule.stdin or "")
    assert expected.get("env", {}).items() <= schedule.env.items()
    assert (schedule.tz, schedule.paused) == (expected.get("tz", "UTC"), expected.get("paused", False))
    actual = {
        "name": schedule.id,
        "argv": command,
        "shell": command[0],
        "cwd": schedule.cwd,
        "catch_up": schedule.missed,
        "retries": schedule.attempts - 1,
        "overlap": {"skip": "forbid"}.get(schedule.overlap, schedule.overlap),
    }
    for key in actual.keys() & expected.keys():
        assert actual[key] == expected[key], key
    for key in {"jitter", "timeout", "deadline"} & expected.keys():
        assert getattr(schedule, key) == timedelta(seconds=expected[key]), key
    if "user" in expected:
        assert f'user "{expected["user"]}"' in warnings
    if "mailto" in expected:
        assert ("MAILTO" in warnings) == bool(expected["mailto"]) and expected["mailto"] in warnings


@pytest.fixture
def samples(shared):
    listed = json.loads((shared / "imports/expected.json").read_text())
    assert listed
    return {shared / "imports" / name: expected for name, expected in listed.items()}


def test_every_sample_gives_what_is_expected(samples):
    for path, expected in samples.items():
        report = import_paths([str(path)], Options())
        carried = [entry for entry in report.entries if entry.schedule]
        refused = [entry for entry in report.entries if not entry.schedule]
        if expected["format"] == "systemd":  # One schedule stands for all of a timer's lines.
            carried *= len(expected["schedules"]) or 1
        for entry, schedule in zip(carried, expected["schedules"], strict=True):
            check_entry(entry, schedule)
        for entry, refusal in zip(refused, expected["cannot_carry"], strict=True):
            if refusal["entry"] not in ("whole file", "template"):
                assert refusal["entry"] in path.read_text().split("\n")[entry.line - 1]
        printed = "\n".join(render.as_lines(report)).lower()
        for warning in expected["should_warn"]:
            assert OUR_WORDS.get(warning, warning).lower() in printed, (path.name, warning)

        if instance := expected.get("with_instance"):
            (entry,) = import_paths([str(path)], Options(instances=(instance["name"],))).entries
            check_entry(entry, instance["schedules"][0])


def test_a_service_of_several_steps_runs_each_with_the_expected_words(samples, tmp_path):
    path, expected = next((p, e["schedules"][0]) for p, e in samples.items() if p.stem == "archive-prune")
    schedule = import_paths([str(path)], Options()).entries[0].schedule
    program = expected["steps"][0][0]
    stand_in = tmp_path / "stand-in"
    stand_in.write_text(
        "#!/bin/sh\nprintf '%s|' \"$@\"; echo\ncase $1 in unlock) exit 1;; prune) exit 3;; esac\n"
    )
    stand_in.chmod(0o755)
    (tmp_path / "would-match.tar").touch()
    script = schedule.command.replace(program, shlex.quote(str(stand_in)))
    printed = subprocess.check_output(["/bin/sh", "-c", script], env=schedule.env, cwd=tmp_path, text=True)
    assert [[program, *line.split("|")[:-1]] for line in printed.splitlines()] == expected["steps"]


def test_the_timers_and_cron_files_on_this_host_give_a_file_that_loads(tmp_path):
    paths = [*Path("/lib/systemd/system").glob("*.timer"), *Path("/etc/cron.d").glob("[!.]*")]
    if not paths:
        pytest.skip("this host has no systemd timers and no cron.d files")
    report = import_paths(map(str, paths), Options(instances=("main",)))
    assert {entry.source for entry in report.entries} >= {str(p) for p in paths if p.suffix == ".timer"}
    (tmp_path / "jobs.toml").write_text("".join(render.as_toml(report, None)))
    carried = tuple(entry.schedule for entry in report.entries if entry.schedule)
    assert load_manifest(tmp_path / "jobs.toml").schedules == carried
