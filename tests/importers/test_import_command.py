import json
import os
import pty
import subprocess
import tomllib

import pytest

from jobtick.formats.jobs_toml import load_manifest
from support.processes import JOBTICK
from support.waiting import wait_for

NIGHTLY_REPORT = {
    "report.crontab": "*/5 * * * * flock -n report.lock report.sh >> report.log 2>&1\n",
    "report.timer": "[Timer]\nOnCalendar=*-*-* 04:00:00\nPersistent=true\nRandomizedDelaySec=10min\n",
    "report.service": "[Service]\nType=oneshot\nExecStart=report.sh nightly\nTimeoutStartSec=30min\n",
    "report.yaml": """\
apiVersion: batch/v1
kind: CronJob
metadata:
  name: report
  namespace: ops
spec:
  schedule: "0 4 * * *"
  timeZone: Europe/Istanbul
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 600
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 5
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 1800
      template:
        spec:
          containers:
            - name: report
              image: example/report:1.4
              args: [--period, last night]
""",
}


@pytest.fixture
def run_import(processes, tmp_path):
    """The real program, with no server to be found."""
    return lambda *args, input="": processes.run(JOBTICK, "import", *args, cwd=tmp_path, input=input)


def test_a_crontab_on_standard_input_becomes_toml_on_standard_output(run_import):
    done = run_import("-", "--tz", "asia/tokyo", "--paused", "--group", "ops", input="@daily job\n")
    document = tomllib.loads(done.stdout)
    (fields,) = document["schedules"].values()
    assert (done.returncode, document["group"], fields["tz"], fields["paused"]) == (
        0,
        "ops",
        "Asia/Tokyo",
        True,
    )
    assert "stdin:1: carried" in done.stderr


def test_an_entry_that_is_not_carried_exits_1_and_the_rest_are_kept(run_import):
    done = run_import("-", "--json", input="@reboot a\n@daily b\n")
    assert done.returncode == 1
    assert [(e["line"], e["outcome"]) for e in json.loads(done.stdout)] == [
        (1, "not carried"),
        (2, "carried"),
    ]
    assert "runs twice" in done.stderr and "--tz" in done.stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [(["absent"], "absent"), (["-", "--tz", "Tokio"], "Asia/Tokyo"), (["-"], "No crontab line")],
)
def test_bad_input_exits_2_and_writes_nothing(run_import, args, message):
    done = run_import(*args)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr


def test_a_terminal_is_shown_no_secret():
    screen, terminal = pty.openpty()
    try:
        subprocess.run([JOBTICK, "import", "-"], input=b"@daily job --password=hunter2\n", stdout=terminal)
        shown = b""
        while b"missed" not in shown:
            shown += os.read(screen, 10_000)
    finally:
        os.close(screen)
        os.close(terminal)
    assert b"job --password=(hidden)" in shown


def test_a_nightly_report_written_three_ways_imports_and_runs(run_import, write, tmp_path, jobs, spawn):
    for name, content in NIGHTLY_REPORT.items():
        write(f"sources/{name}", content)
    # Stand-ins that record their arguments. No container is started.
    write("bin/report.sh", f'#!/bin/sh\necho "report $*" | tee -a {tmp_path}/calls\n').chmod(0o755)
    write("bin/docker", f"#!/bin/sh\nprintf '%s|' docker \"$@\" > {tmp_path}/docker-call\n").chmod(0o755)

    done = run_import("sources", "--paused")
    assert done.returncode == 0, done.stderr
    line, timer, cronjob = load_manifest(write("jobs.toml", done.stdout)).schedules
    assert (line.cron, line.overlap, line.attempts, line.missed) == ("*/5 * * * *", "skip", 1, "skip")
    assert (timer.calendar, timer.missed, timer.overlap) == ("*-*-* 04:00:00", "once", "queue")
    assert (timer.jitter.seconds, timer.timeout.seconds) == (600, 1800)
    assert (cronjob.cron, cronjob.tz, cronjob.overlap) == ("0 4 * * *", "Europe/Istanbul", "skip")
    assert (cronjob.deadline.seconds, cronjob.timeout.seconds, cronjob.attempts) == (600, 1800, 3)
    assert (cronjob.keep_succeeded, cronjob.keep_failed) == (3, 5)

    jobs.upsert_schedules([line, timer, cronjob])
    spawn("worker", env={"HOME": tmp_path, "PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"})
    for id in (line.id, timer.id, cronjob.id):
        jobs.trigger(id)
        wait_for(lambda id=id: [run.state for run in jobs.runs(id)] == ["succeeded"], f"a run of {id}")
    assert (tmp_path / "calls").read_text() == "report \nreport nightly\n"
    assert (tmp_path / "report.log").read_text() == "report \n"
    assert (tmp_path / "docker-call").read_text() == "docker|run|--rm|example/report:1.4|--period|last night|"
