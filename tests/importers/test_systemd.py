import os
import subprocess

import pytest

from jobtick.importers.entry import Options
from jobtick.importers.sources import import_paths
from jobtick.importers.systemd.values import split_value
from jobtick.testing import run_until, set_time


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
        (r"ExecStart=job caf\xc3\xa9 \303\251 \u00e9\U0001f600", ["job", "café", "é", "é\N{GRINNING FACE}"]),
        ('Environment="A=a\\\\\\\\tb it\'s so"\nExecStart=job $A', ["job", "a\\tb", "its so"]),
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


@pytest.mark.parametrize(
    ("step", "result"),
    [
        ("ExecCondition=sh -c 'exit 1'", (0, "")),
        ("ExecCondition=sh -c 'exit 254'", (0, "")),
        ("ExecCondition=sh -c 'exit 255'", (255, "")),
        ("ExecCondition=sh -c 'kill -9 $$$$'", (137, "")),
        ("ExecCondition=sh -c 'exit 3'", (0, "ran\n")),
        ("ExecCondition=-sh -c 'exit 255'", (0, "ran\n")),
        ("ExecStartPre=sh -c 'exit 75'", (0, "ran\n")),
        ("ExecStartPost=sh -c 'exit 3'", (0, "ran\n")),
        ("ExecStartPre=sh -c 'exit 4'", (4, "")),
    ],
)
def test_a_step_s_exit_status_means_what_it_does_in_systemd(timer, step, result):
    assert run(timer(f"{step}\nExecStart=echo ran\nSuccessExitStatus=3 TEMPFAIL").schedule) == result


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ('-a "b c"', ["-a", "b c"]),
        ("", []),
        (" a\t\n b ", ["a", "b"]),
        ("''  \"it's\" x'y z'", ["", "it's", "xy z"]),
        (r"a\ b \t \" \\ \'", ["a b", "t", '"', "\\", "'"]),
        ("$(echo no) `echo no` * ; %s ~ $A", ["$(echo", "no)", "`echo", "no`", "*", ";", "%s", "~", "$A"]),
        ("é āĈ 'left\n open", ["é", "āĈ", "left\n open"]),
    ],
)
def test_a_variable_splits_alike_whether_it_is_known_now_or_only_on_the_worker(timer, value, words):
    assert split_value(value) == words
    schedule = timer("""ExecStart=printf [%%s] "it's" $A ${B} $UNSET""").schedule
    assert run(schedule, A=value, B="b  b") == (0, "".join(f"[{word}]" for word in ["it's", *words, "b  b"]))


def test_environment_files_are_read_as_data_when_the_job_runs(timer, write, tmp_path, jobs):
    write("env/1.env", "# note\nA=first\nB='$(echo no)=='\n")
    write("env/2.env", 'A=-a "b c"\n')
    entry = timer(
        f"Environment=A=old\nEnvironmentFile=-{tmp_path}/env/*.env\nEnvironmentFile=-{tmp_path}/absent\n"
        f"""ExecStart=sh -c 'printf [%%s] "$$@" > {tmp_path}/out' sh $A ${{B}}"""
    )
    set_time(jobs, "2027-01-04T12:00")
    jobs.upsert_schedules([entry.schedule])
    assert [run.state for run in run_until(jobs, "2027-01-05T12:00")] == ["succeeded"]
    assert (tmp_path / "out").read_text() == "[-a][b c][$(echo no)==]"


def test_an_environment_file_needs_no_script_and_its_stricter_rules_are_named(timer):
    files = "".join(f"EnvironmentFile={path}\n" for path in ("-/etc/default/job", "%h/job.env", "near.env"))
    entry = timer(f"{files}Environment=API_TOKEN=hunter2\nExecStart=job")
    assert entry.schedule.command == ["job"]
    assert entry.schedule.env_file == ["-/etc/jobtick/env/job.env", "-/etc/default/job", "~/job.env"]
    assert ["fails the attempt" in message for message in entry.messages[1:4]] == [True, True, False]
    assert ["lines of shell" in message for message in entry.messages[1:3]] == [True, False]
    assert "not an absolute path" in entry.messages[3]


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
    carried = timer(triggers=triggers).schedule.to_dict()
    assert {key: carried[key] for key in carried.keys() - {"overlap", "deadline"}} == common | fields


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
        ("ExecStart=job caf\\xe9", "OnCalendar=daily", "not valid UTF-8"),
        ("ExecStart=job\nEnvironmentFile=/env/%u", "OnCalendar=daily", "Write the path out"),
        ("ExecStart=/bin/jobtick exec a --calendar daily -- job", "OnCalendar=daily", "run it twice"),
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


@pytest.fixture
def vendor(write):
    write("usr/lib/systemd/system/job.service", "[Service]\nExecStart=vendor\n")
    return write("usr/lib/systemd/system/job.timer", "[Timer]\nOnCalendar=daily\n")


def entries_of(*paths):
    return import_paths(map(str, paths), Options()).entries


@pytest.mark.parametrize("unit", ["job.timer", "job.service"])
@pytest.mark.parametrize("folder", ["etc", "run"])
def test_a_masked_unit_is_not_carried(vendor, write, tmp_path, folder, unit):
    mask = write(f"{folder}/systemd/system/{unit}", "")
    (as_empty,) = entries_of(vendor)
    mask.unlink()
    mask.symlink_to(os.devnull)
    (as_link,) = entries_of(tmp_path)
    for entry in (as_empty, as_link):
        assert entry.schedule is None and f"masked by {mask}" in entry.messages[0]


def test_the_copy_in_etc_is_carried_and_only_once(vendor, write, tmp_path):
    own = write("etc/systemd/system/job.timer", "[Timer]\nOnCalendar=weekly\n")
    write("etc/systemd/system/job.service", "[Service]\nExecStart=own %h %u\nUser=backup\n")
    for paths in ([vendor], [vendor, own], [tmp_path]):
        (entry,) = entries_of(*paths)
        assert (entry.source, entry.schedule.id, entry.schedule.calendar) == (str(own), "job", "weekly")
        assert entry.schedule.command == ["own", "/root", "root"]


def test_a_drop_in_in_etc_beats_a_more_specific_one_of_the_vendor(write):
    path = write("lib/systemd/system/db-dump.timer", "[Timer]\nOnCalendar=daily\n")
    write("lib/systemd/system/db-dump.service", "[Service]\nExecStart=dump\n")
    write("lib/systemd/system/db-dump.service.d/a.conf", "[Service]\nEnvironment=A=vendor\n")
    write("etc/systemd/system/db-.service.d/a.conf", "[Service]\nEnvironment=A=own\n")
    assert entries_of(path)[0].schedule.env == {"A": "own"}


def test_whether_a_timer_is_enabled_is_told(vendor, write):
    own = write("etc/systemd/system/timers.target.wants/other.timer", "").parents[1]
    assert "not enabled" in entries_of(vendor)[0].messages[0]
    write("etc/systemd/system/timers.target.wants/job.timer", "")
    assert "not enabled" not in " ".join(entries_of(vendor)[0].messages)
    assert "kept in another folder: job.timer, other.timer" in import_paths([str(own)], Options()).notes[0]


def test_a_unit_in_a_home_is_that_user_s(write):
    write("home/ann/.config/systemd/user/job.service", "[Service]\nExecStart=echo %h\n")
    path = write("home/ann/.local/share/systemd/user/job.timer", "[Timer]\nOnCalendar=daily\n")
    (entry,) = import_paths([str(path)], Options(machine="desk")).entries
    assert (entry.schedule.queue, run(entry.schedule, HOME="/h")) == ("desk.ann", (0, "/h\n"))


@pytest.mark.parametrize(
    ("service", "warning"),
    [
        (
            "[Unit]\nWants=offsite.service b.service\nWants=",
            "with it here: Wants=offsite.service, Wants=b.service.",
        ),
        ("[Unit]\nRequires=dump@%p.service", "Not started with it here: Requires=dump@job.service"),
        ("[Unit]\nOnSuccess=next.service", "Not started after it here: OnSuccess=next.service"),
        ("[Unit]\nOnFailure=page.service", "OnFailure=page.service"),
        ("[Unit]\nConflicts=vacuum.service", "Of no effect here: Conflicts=vacuum.service"),
        ("ExecStopPost=clean", "Never run here: ExecStopPost"),
        ("RemainAfterExit=yes", "only once"),
        ("DynamicUser=yes", 'user "nobody"'),
        ("SuccessExitStatus=SIGKILL", '"SIGKILL" is not carried'),
    ],
)
def test_what_a_service_loses_is_named(timer, service, warning):
    assert warning in " ".join(timer(f"ExecStart=job\n{service}").messages)


def test_a_unit_that_is_wanted_through_a_link_is_named(timer, write):
    write("job.service.wants/offsite.service", "")
    assert "Wants=offsite.service" in " ".join(timer().messages)


def test_a_pipeline_in_a_steps_own_shell_is_not_reached_by_the_workers_pipefail(timer, jobs, worker):
    schedule = timer("ExecStartPre=true\nExecStart=sh -c 'false | cat'", "OnCalendar=*-02-29").schedule
    assert isinstance(schedule.command, str)
    jobs.upsert_schedules([schedule])
    worker()
    assert jobs.wait(jobs.trigger(schedule.id).id, 30).state == "succeeded"


def test_a_users_own_unit_starts_in_the_home_folder(write):
    write("home/ann/.config/systemd/user/job.service", "[Service]\nExecStart=job\n")
    path = write("home/ann/.config/systemd/user/job.timer", "[Timer]\nOnCalendar=daily\n")
    assert import_paths([str(path)], Options()).entries[0].schedule.cwd == "~"
