"""`import --wrap`. A line is run here as cron runs it, and test_real_crons.py has cron itself do so."""

import json
import os
import pty
import re
import subprocess
from datetime import UTC, datetime

import pytest

from jobtick.importers.cron.wrapping import Reach, for_a_screen, wrap_crontab
from jobtick.importers.entry import Options
from support.processes import JOBTICK

REACH = Reach(("/opt/jobtick",), "redis://db:6379/0")


def wrap(text, system=False, path=None, reach=REACH, **options):
    return wrap_crontab(path, text + "\n", system, Options(**options), reach)


def test_everything_but_the_commands_stays_as_it_was(imported):
    text = "# nightly\n\nMAILTO = ops\nSHELL=/bin/bash\n -30\t3 * * *  root\t-n a | b > c  # why\n@reboot root up"
    wrapped = wrap(text, system=True, tz="Asia/Tokyo")
    id = imported("cron.d/job", text)[0].schedule.id
    call = (
        f"/opt/jobtick exec {id} --cron '30 3 * * *' --tz Asia/Tokyo --overlap allow --url redis://db:6379/0"
    )
    assert wrapped.text == text.replace("a | b > c", f"{call} --quiet -- /bin/bash -c 'a | b > c'") + "\n"
    assert [result.outcome for result in wrapped.results] == ["wrapped with a warning", "left as it is"]
    assert "no pipefail" in wrapped.results[0].messages[0]


def test_wrapping_twice_changes_nothing_and_importing_makes_no_second_schedule(imported):
    once = wrap("@daily TOKEN=x job 'a'%in\n@daily job\n@daily job\n0 5 */2 * 1 job", machine="web1")
    assert len({result.id for result in once.results}) == 4
    twice = wrap(once.text.removesuffix("\n"))
    assert twice.text == once.text
    assert [(r.outcome, r.id) for r in twice.results] == [("already wrapped", r.id) for r in once.results]
    assert [entry.schedule for entry in imported("my.crontab", once.text)] == [None] * 4


def test_a_line_that_is_added_later_takes_no_id_that_is_in_use():
    first, second = wrap(wrap("@daily job").text + "@daily job").results
    assert second.id == f"{first.id}-2"


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("0 5 */10 * 1 job", "--calendar 'Mon *-*-01,11,21,31 05:00'"),
        ("CRON_TZ=Asia/Tokyo\n@daily job", "--cron @daily --tz Asia/Tokyo"),
        ("RANDOM_DELAY=10\n5~25 4 * * * job", "--cron '5 4 * * *' --tz UTC --overlap allow --deadline 35m"),
        ("@daily flock -n /l job", "--overlap skip"),
        ("@daily job &", "-c 'job &'"),
        ("JOBS_REDIS_URL=redis://own\n@daily job", "--overlap allow --quiet"),
        ("REDIS_URL=redis://the-job-s-own\n@daily job", "--url redis://db:6379/0"),
    ],
)
def test_exec_is_told_what_cron_goes_by(text, flags):
    assert flags in wrap(text).text


def test_only_a_host_s_own_line_runs_while_redis_is_down():
    assert "--run-if-down" in wrap("@daily job", machine="web1").text
    assert "--run-if-down" not in wrap("@daily job").text


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("@reboot job", "no machine"),
        ("0 0 30 2 * job", "never fire"),
        ("0 24 * * * job", "hour"),
        ("0\xa03 * * * job", "no-break"),
        ("@daily root job", "user column"),
        ("@daily job $(date +%F)", "cuts the command short"),
        ("0 1~5 * * * job", "at random"),
        ("0 3 * * 5#2 job", "agree with cron"),
        ("SHELL=/bin/tcsh\n@daily job", "tcsh"),
        ("@daily job " + "é" * 450, "998 bytes"),
    ],
    ids=lambda value: value[:24],
)
def test_a_line_that_cannot_be_wrapped_stays_and_says_why(text, reason):
    wrapped = wrap(text)
    (result,) = wrapped.results
    assert (wrapped.text, result.outcome) == (text + "\n", "left as it is") and reason in result.messages[0]


@pytest.mark.parametrize("line", ["@daily date +%F > day", "0 5 */2 * * job"])
def test_a_line_that_busybox_reads_in_its_own_way_stays(line, tmp_path):
    assert wrap(line, path=tmp_path / "etc/crontabs/root").results[0].outcome == "left as it is"


@pytest.mark.parametrize("url", ["redis://:hunter2@db", "redis://db?password=hunter2"])
def test_the_password_of_redis_is_never_printed(url):
    wrapped = wrap("@daily job", reach=Reach(("/opt/jobtick",), url))
    assert "--url-file" in wrapped.results[0].messages[0] and "hunter2" not in repr(wrapped)


def test_a_terminal_is_shown_no_secret(tmp_path):
    text = "DB_PASSWORD = hunter2\n@daily PGPASSWORD=hunter2 job --token=hunter2"
    assert wrap(text).text.count("hunter2") == 3 and "hunter2" not in for_a_screen(wrap(text)).text
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", 0) as screen, os.fdopen(terminal, "wb") as terminal:
        argv = [JOBTICK, "import", "-", "--wrap", "--shared", "--tz", "UTC"]
        subprocess.run(argv, input=text.encode(), stdout=terminal, stderr=subprocess.DEVNULL, cwd=tmp_path)
        assert screen.readline().startswith(b"DB_PASSWORD =(hidden)")


@pytest.mark.parametrize(
    ("args", "env", "message"),
    [
        (["-", "--paused"], {}, "--paused is for jobs.toml"),
        (["-", "--machine", "web1"], {}, "either --machine"),
        (["."], {}, "one crontab"),
        (["absent"], {}, "absent"),
        (["-", "--format", "anacrontab"], {}, "crontabs only"),
        (["-"], {"TZ": "JST-9"}, "Pass --tz"),
    ],
)
@pytest.mark.long
def test_bad_usage_exits_2_and_prints_no_crontab(cli, args, env, message):
    done = cli("import", "--wrap", "--shared", *args, input="@daily job\n", env={"TZ": "UTC", **env})
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


def test_it_must_be_told_whether_hosts_share_a_line(cli):
    done = cli("import", "-", "--wrap", "--tz", "UTC", input="@daily logrotate\n")
    assert (done.returncode, done.stdout) == (2, "") and re.search(
        "--machine NAME.* or --shared", done.stderr
    )


def test_json_has_the_crontab_and_each_line_s_fate(cli):
    done = cli(
        "import",
        "-",
        "--wrap",
        "--shared",
        "--tz",
        "UTC",
        "--json",
        "--prefix",
        "ops",
        input="@reboot a\n@daily b\n",
    )
    printed = json.loads(done.stdout)
    assert (done.returncode, [line["outcome"] for line in printed["lines"]]) == (
        1,
        ["left as it is", "wrapped"],
    )
    assert f"@daily {JOBTICK} exec {printed['lines'][1]['id']} " in printed["crontab"]
    assert "--prefix ops" in printed["crontab"]


def as_cron(crontab, home):
    """Run each job of a crontab by the rules of crontab(5). Answers each one's exit status and output."""
    env, ends = {"PATH": "/usr/bin:/bin", "SHELL": "/bin/sh", "HOME": str(home)}, []
    home.mkdir()
    for line in crontab.splitlines():
        if setting := re.fullmatch(r"(\w+)=(.*)", line):
            env[setting[1]] = setting[2]
            continue
        command, *input = (
            part.replace(r"\%", "%") for part in re.split(r"(?<!\\)%", line.split(maxsplit=5)[5])
        )
        stdin = "".join(f"{each}\n" for each in input)
        done = subprocess.run(
            [env["SHELL"], "-c", command], input=stdin, env=env, cwd=home, capture_output=True, text=True
        )
        ends.append((done.returncode, done.stdout + done.stderr))
    return ends


@pytest.fixture
def just_now():
    """Time fields whose slot has just passed, and that have no other for an hour."""
    return f"{datetime.now(UTC).minute} * * * *"


@pytest.mark.long
def test_a_wrapped_line_does_what_it_did_and_is_on_record(cli, jobs, url, write, tmp_path, just_now):
    commands = {
        r"""echo "$WHO's" 100\% | tr a-z A-Z > out; cat out; echo \'  # a note""": (0, "ANN'S 100%\n'\n"),
        r"tac%one 'a'%two\%": (0, "two%\none 'a'\n"),
        'PGPASSWORD="hunter2" printenv PGPASSWORD | wc -c; exit 3': (3, "8\n"),
        "[[ {a,b} ]] && echo {a,b} # it's bash": (0, "a b\n"),
    }
    *first, last = (f"{just_now} {command}\n" for command in commands)
    crontab = "".join(["WHO=ann\n", *first, "SHELL=/bin/bash\n", last])
    url_file = write("100% url", url + "\n")
    done = cli("import", "-", "--wrap", "--shared", "--tz", "UTC", "--url-file", url_file, input=crontab)
    assert done.returncode == 0, done.stderr
    assert (
        as_cron(crontab, tmp_path / "before")
        == as_cron(done.stdout, tmp_path / "after")
        == [*commands.values()]
    )
    schedules = jobs.get_schedules()
    assert sorted(run.state for each in schedules for run in jobs.runs(each.id)) == [
        "failed",
        *["succeeded"] * 3,
    ]
    assert "hunter2" not in repr([each.to_dict() for each in schedules])


@pytest.mark.long
@pytest.mark.parametrize("own_ids", [False, True])
def test_hosts_share_one_run_unless_each_has_its_name(cli, tmp_path, just_now, own_ids):
    for host in ("web1", "web2"):
        flags = ["--machine", host] if own_ids else ["--shared"]
        done = cli("import", "-", "--wrap", "--tz", "UTC", *flags, input=f"{just_now} echo ran > out\n")
        assert as_cron(done.stdout, tmp_path / host) == [(0, "")]
    assert sorted(path.parent.name for path in tmp_path.glob("*/out")) == ["web1", "web2"][: 1 + own_ids]
