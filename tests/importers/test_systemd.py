import os
import subprocess

import pytest

from jobtick.formats.importers.entry import Options
from jobtick.formats.importers.sources import import_paths


@pytest.fixture
def timer(write, imported):
    def timer(service="ExecStart=/bin/job", triggers="OnCalendar=daily"):
        write("job.service", f"[Service]\nType=oneshot\n{service}\n")
        (entry,) = imported("job.timer", f"[Timer]\n{triggers}\n")
        return entry

    return timer


def run(schedule, **env):
    env = {"PATH": os.environ["PATH"], **env, **schedule.env}
    shell = isinstance(schedule.command, str)
    done = subprocess.run(schedule.command, shell=shell, env=env, capture_output=True, text=True)
    return done.returncode, done.stdout


@pytest.mark.parametrize(
    ("service", "argv"),
    [
        (r"""ExecStart=job "a b" 'c"d' e\tf * >x \; ''""", ["job", "a b", 'c"d', "e\tf", "*", ">x", ";", ""]),
        ('Environment="A=1 2"\nExecStart=job $A ${A} x$A $$A %%', ["job", "1", "2", "1 2", "x$A", "$A", "%"]),
        ("Environment=A=1\nExecStart=:job $A ${A}", ["job", "$A", "${A}"]),
        ("ExecStart=@/bin/job other one", ["/bin/job", "one"]),
        ("ExecStart=old\nExecStart=\nExecStart=new \\\n# why\n  %n %t", ["new", "job.service", "/run"]),
    ],
)
def test_exec_start_is_split_as_systemd_splits_it(timer, service, argv):
    assert timer(service).schedule.command == argv


def test_steps_run_in_order_and_stop_at_the_first_failure(timer):
    entry = timer(
        "ExecStartPost=echo no\nExecStart=echo b ; sh -c 'exit 4'\nExecStartPre=-sh -c 'echo a; exit 1'"
    )
    assert run(entry.schedule) == (4, "a\nb\n")


def test_a_false_exec_condition_is_no_failure(timer):
    assert run(timer("ExecCondition=false\nExecStart=echo no").schedule) == (0, "")


def test_an_environment_file_is_read_as_data_when_the_job_runs(timer, write):
    path = write("job.env", "# note\nA=-x -y\nB='$(echo no)=='\nC=\"c d\"")
    entry = timer(f"Environment=A=old\nEnvironmentFile={path}\nExecStart=printf [%%s] $A ${{B}} ${{C}} %h")
    assert run(entry.schedule, HOME="/home/w") == (0, "[-x][-y][$(echo no)==][c d][/home/w]")


def test_a_secret_comes_from_the_worker(timer):
    entry = timer("Environment=API_TOKEN=hunter2\nExecStart=echo ${API_TOKEN}")
    assert "hunter2" not in f"{entry.schedule.to_dict()}{entry.messages}"
    assert run(entry.schedule, API_TOKEN="the worker's") == (0, "the worker's\n")


@pytest.mark.parametrize(
    ("triggers", "fields"),
    [
        ("OnCalendar=daily", {"calendar": "daily", "missed": "skip"}),
        ("OnBootSec=1\nOnUnitActiveSec=1h 30min", {"every": "1h30m"}),
        ("OnUnitActiveSec=1\nOnBootSec=\nOnCalendar=4:00 UTC\nPersistent=yes", {"calendar": "4:00"}),
        ("OnUnitInactiveSec=1M\nRandomizedDelaySec=90", {"every": "30d10h30m", "jitter": "1m30s"}),
    ],
)
def test_triggers_become_one_timing(timer, triggers, fields):
    common = {"command": ["/bin/job"], "cwd": "/", "attempts": 1}
    assert timer(triggers=triggers).schedule.to_dict() == common | fields


def test_runtime_max_sec_does_nothing_for_a_oneshot(timer):
    assert timer("ExecStart=job\nRuntimeMaxSec=5").schedule.timeout is None
    assert timer("ExecStart=job\nRuntimeMaxSec=5\nType=simple").schedule.timeout.seconds == 5


def test_drop_ins_and_enabled_instances_are_found_in_systemd_s_other_folders(write):
    path = write("lib/systemd/system/dump@.timer", "[Timer]\nOnCalendar=daily\n")
    write("lib/systemd/system/dump@.service", "[Service]\nExecStart=dump %I\n")
    write("lib/systemd/system/dump@.timer.d/10-when.conf", "[Timer]\nOnCalendar=hourly\n")
    write("etc/systemd/system/dump@.timer.d/10-when.conf", "[Timer]\nOnCalendar=\nOnCalendar=weekly\n")
    write("etc/systemd/system/dump@a-b.service.d/x.conf", "[Service]\nWorkingDirectory=/srv/%i\n")
    write("etc/systemd/system/timers.target.wants/dump@a-b.timer", "")
    for name in (str(path), str(path.with_name("dump@a-b.timer"))):
        (entry,) = import_paths([name], Options()).entries
        schedule = entry.schedule
        assert (schedule.id, schedule.calendar) == ("dump@a-b", "weekly")
        assert (schedule.command, schedule.cwd) == (["dump", "a/b"], "/srv/a-b")


@pytest.mark.parametrize(
    ("service", "triggers", "reason"),
    [
        ("ExecStart=job", "OnBootSec=5", "OnBootSec=5"),
        ("ExecStart=job", "Persistent=true", "no OnCalendar"),
        ("ExecStart=job", "OnCalendar=daily\nUnit=other.service", "other.service was not found"),
        ("ExecStart=job", "OnCalendar=daily\nUnit=../job.service", "not a service's name"),
        ("ExecStart=job", "OnCalendar=daily\nPersistent=true # yes", "no comment after it"),
        ("ExecStart=job", "OnCalendar daily", "Line 2 of job.timer"),
        ("ExecStart=job %H", "OnCalendar=daily", "%H"),
        ("ExecStart=job 'open", "OnCalendar=daily", "never closed"),
        ("ExecStart=job\nTimeoutSec=soon", "OnCalendar=daily", 'TimeoutSec: "soon"'),
        ("User=me", "OnCalendar=daily", "no ExecStart"),
        (f"Environment=A={'x' * 9000}\nExecStart=job {'${A}' * 9000}", "OnCalendar=daily", "multiply"),
    ],
    ids=lambda value: value[:24],
)
def test_what_cannot_be_carried_says_why(timer, service, triggers, reason):
    entry = timer(service, triggers)
    assert entry.outcome == "not carried" and reason in entry.messages[0]
