import pytest

from jobtick.importers.entry import Options
from jobtick.importers.sources import import_paths
from support.processes import JOBTICK

CRONJOB = """
kind: CronJob
metadata: {name: report}
spec: {schedule: "@daily", jobTemplate: {spec: {template: {spec: {containers: [{image: app}]}}}}}
"""


@pytest.fixture
def job(imported):
    def job(text, name="my.crontab", **options):
        (entry,) = imported(name, text + "\n", **options)
        return entry

    return job


def test_a_line_keeps_cron_s_defaults_and_needs_no_warning(job):
    entry = job("30 3 * * * /opt/bin/backup.sh full > /dev/null 2>&1", tz="Asia/Tashkent")
    assert entry.outcome == "carried"
    assert entry.schedule.id.startswith("backup-full-")
    assert entry.schedule.to_dict() == {
        "cron": "30 3 * * *",
        "tz": "Asia/Tashkent",
        "command": "/opt/bin/backup.sh full > /dev/null 2>&1",
        "cwd": "~",
        "attempts": 1,
        "overlap": "allow",
        "missed": "skip",
        "deadline": "5m",
    }


def test_ids_survive_moves_and_differ_by_time(imported):
    first = imported("a.crontab", "0 6 * * * poll\n0 18 * * * poll\n")
    second = imported("b.crontab", "# moved\n0  18 * * *\tpoll\n\n0 6 * * * poll\n0 6 * * * poll\n")
    morning, evening = (entry.schedule.id for entry in first)
    assert morning != evening
    assert [entry.schedule.id for entry in second] == [evening, morning, f"{morning}-2"]


def test_settings_apply_downwards(imported):
    above, below = imported(
        "my.crontab",
        "@daily a\nCRON_TZ=Asia/Tokyo\nA = ' b '\nHOME=/srv\nRANDOM_DELAY=5\n@daily b\n",
        tz="UTC",
    )
    assert (above.schedule.tz, above.schedule.env, above.schedule.cwd) == ("UTC", {}, "~")
    assert (below.schedule.tz, below.schedule.env) == ("Asia/Tokyo", {"A": " b ", "HOME": "/srv"})
    assert (below.schedule.cwd, below.schedule.to_dict()["jitter"]) == ("/srv", "5m")


@pytest.mark.parametrize(
    ("line", "fields", "warning"),
    [
        (r"@daily date +\%F '%a%b\%'", {"command": "date +%F '", "stdin": "a\nb%'\n"}, "bare %"),
        ("@daily flock -xn /l job", {"overlap": "skip"}, "one host"),
        ("@daily /usr/bin/flock -w 60 /l job -n", {"overlap": "queue"}, "one host"),
        ("10~30 4 * * * job", {"cron": "10 4 * * *", "jitter": "20m"}, "random minute"),
        ("*/90 * * * * job", {"cron": "*/60 * * * *"}, "matches once"),
        ("0 5 1-7 * */7 job", {"calendar": "Sun *-*-01,02,03,04,05,06,07 05:00"}, "both"),
        ("@daily dump 2>&1|gzip", {"command": ["/bin/sh", "-c", "dump 2>&1|gzip"]}, "no pipefail"),
        ("@daily [ -x job ] && job", {}, "exits 1"),
        (
            "0 5 */2 * 1 job",
            {},
            "BusyBox's crond also takes either: if the line is from there, write cron = \"0 5 */2",
        ),
        ("0 3 * * * -n /bin/echo hi", {"command": "/bin/echo hi"}, "option -n"),
        ("0 3 * * * -q  -n echo -n", {"command": "echo -n"}, "option -q"),
        (r"@daily printf 'a\\n'", {"command": r"printf 'a\\n'"}, "Debian's cron makes it one"),
        ("@daily job\xa0now", {"command": "job\xa0now"}, "no-break space"),
        ("@daily job \u201ca b\u201d", {}, "left double quotation mark"),
        ("@daily job \u2013all", {}, "en dash"),
        ("0 3 * * sat-sun job", {}, "wraps round"),
        ("0 3 * * 5#2 job", {}, "rejected or misread"),
        ("5/20 3 * * * job", {}, "rejected or misread"),
        ("@daily root job", {}, "--format system-crontab"),
        ("TZ=Asia/Tokyo\n@daily job", {"tz": "UTC"}, "does not move"),
        ("MAILTO=ops\n@daily job", {"env": {}}, "jobtick watch"),
    ],
)
def test_what_changes_on_the_way_is_carried_with_a_warning(job, line, fields, warning):
    entry = job(line)
    assert fields.items() <= ({"overlap": "skip", "tz": "UTC", "env": {}} | entry.schedule.to_dict()).items()
    assert warning in " ".join(entry.messages)


@pytest.mark.parametrize("command", ["a || b", "a > log 2>&1 &", "a & b & wait", "grep 'a|b' log"])
def test_background_work_and_bars_that_are_no_pipe_get_no_warning(job, command):
    assert job(f"@daily {command}").messages == ()


def test_lines_that_share_a_lock_file_share_a_lock(imported):
    entries = imported("my.crontab", "@daily flock -n /l a\n@hourly flock -n /l b\n@daily flock -n /m c\n")
    assert [entry.schedule.lock for entry in entries] == ["flock:/l", "flock:/l", None]


@pytest.mark.parametrize(
    ("name", "line", "reason"),
    [
        ("my.crontab", "@reboot job", "no machine"),
        ("my.crontab", "0 0 3 * * * job", "more than 5 time fields"),
        ("my.crontab", "0 3 * * *", "no command"),
        ("my.crontab", "0 3 *", "3 time fields"),
        ("my.crontab", "CRON_TZ=Mars/Base\n@daily job", "Mars/Base"),
        ("my.crontab", "@daily " + "x" * 10_000, "longer than 10,000"),
        ("etc/crontab", "@daily /bin/job now", "user column"),
        ("cron.d/job.bak", "@daily root job", "has a dot"),
        ("cron.d/job~", "@daily root job", "a backup"),
        ("cron.d/#job#", "@daily root job", "a backup"),
        ("cron.d/my job", "@daily root job", 'has " ", though cronie runs it'),
        ("crontabs/root~", "@daily job", "a backup"),
        ("crontabs/tmp.Xa81bc", "@daily job", "a working file"),
        ("my.crontab", "@daily -x job", "only options"),
        ("my.crontab", "@daily -n", "no command"),
        ("my.crontab", "@daily /opt/bin/jobtick exec a --cron @daily -- job", "run it twice"),
        ("cron.daily/job", "#!/bin/sh\njob", "a script"),
        ("anacrontab", "0 5 job true", "Invalid period"),
        ("anacrontab", "1 soon job true", "Invalid delay"),
    ],
    ids=lambda value: value[:24],
)
def test_what_cannot_be_carried_says_why(job, name, line, reason):
    entry = job(line, name)
    assert entry.outcome == "not carried" and reason in entry.messages[0]


def test_anacron_jobs_keep_their_names_and_catch_up(imported):
    entries = imported(
        "anacrontab",
        "START_HOURS_RANGE=3-22\n1\t5\tdaily\tdate \\\n+%F\n7 70 weekly w\n"
        "@monthly 0 monthly m\n3 0 third t\n",
    )
    schedules = [entry.schedule for entry in entries]
    assert [(s.id, s.cron or s.to_dict()["every"]) for s in schedules] == [
        ("daily", "5 3 * * *"),
        ("weekly", "10 4 * * 0"),
        ("monthly", "0 3 1 * *"),
        ("third", "3d"),
    ]
    assert schedules[0].command == "date +%F"
    assert {(s.missed, s.overlap, s.attempts) for s in schedules} == {("once", "skip", 1)}


def test_anacron_keeps_quotes_and_spaces_and_starts_in_the_root_folder(job):
    entry = job('FOO="a b"\nBAR = c\nHOME=/root\n1 5 daily job', "anacrontab")
    assert (entry.schedule.env, entry.schedule.cwd) == ({"FOO": '"a b"', "BAR": " c", "HOME": "/root"}, "/")
    assert "keeps the quotes and spaces after the = of FOO, BAR" in " ".join(entry.messages)


@pytest.mark.parametrize("times", ["0 3 * jul *", "0 3 * april-july mon-fri", "0-30/10 */2 * * 5-7"])
def test_times_that_every_cron_reads_alike_get_no_warning(job, times):
    assert job(f"{times} job").messages == ()


def test_an_option_comes_after_the_user(job):
    assert job("0 3 * * * root -n /bin/echo hi", "cron.d/job").schedule.command == "/bin/echo hi"


def test_a_percent_sign_with_nothing_after_it_gives_no_input(job):
    assert job("@daily cat%").schedule.stdin is None


def test_another_program_s_exec_is_no_wrapper(job):
    assert job("@daily kubectl -n jobs exec pod -- job").outcome == "carried"


@pytest.mark.parametrize("forced", [None, "system-crontab"])
def test_an_editor_s_backup_in_cron_d_is_not_a_second_job(write, forced):
    write("cron.d/purge~", "0 3 * * * root purge --old\n")
    folder = write("cron.d/purge", "0 3 * * * root purge\n").parent
    entries = import_paths([str(folder)], Options(), forced).entries
    assert [entry.schedule and entry.schedule.command for entry in entries] == ["purge", None]
    (named,) = import_paths([str(folder / "purge~")], Options(), "system-crontab").entries
    assert named.schedule.command == "purge --old"


def test_a_file_where_busybox_looks_gets_a_note(write):
    report = import_paths([str(write("etc/crontabs/root", "@daily job\n"))], Options())
    assert any("BusyBox ignores most variables" in note for note in report.notes)


def test_a_worker_runs_a_line_as_cron_does(imported, jobs, worker, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    lines = ["false | cat", 'x="$(false | cat)" && true', "false || pwd > here"]
    entries = imported("my.crontab", "".join(f"0 0 29 2 * {line}\n" for line in lines))
    entries += imported("anacrontab", "7 5 weekly false | cat\n")
    jobs.upsert_schedules(entry.schedule for entry in entries)
    worker(env={"HOME": home})
    assert [jobs.wait(jobs.trigger(each.schedule.id).id, 30).state for each in entries] == ["succeeded"] * 4
    assert (home / "here").read_text() == f"{home}\n"
    assert ["pipefail" in " ".join(each.messages) for each in entries] == [True, False, False, True]


@pytest.mark.parametrize(
    ("name", "text", "flags", "status"),
    [
        ("my.crontab", "@daily job", [], 2),
        ("anacrontab", "1 5 daily job", [], 2),
        ("job.timer", "[Timer]\nOnCalendar=daily", [], 2),
        ("my.crontab", "@daily job", ["--tz", "Asia/Tashkent"], 0),
        ("my.crontab", "CRON_TZ=Asia/Tokyo\n@daily job", [], 0),
        ("job.yaml", CRONJOB, [], 0),
    ],
    ids=["crontab", "anacrontab", "timer", "--tz", "CRON_TZ", "CronJob"],
)
def test_off_utc_a_job_that_goes_by_its_hosts_clock_needs_tz(write, processes, name, text, flags, status):
    write("job.service", "[Service]\nExecStart=job\n")
    done = processes.run(JOBTICK, "import", write(name, text + "\n"), *flags, env={"TZ": "UZT-5"})
    assert (done.returncode, not done.stdout, "not on UTC" in done.stderr) == (status, *[bool(status)] * 2)
