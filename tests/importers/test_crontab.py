import pytest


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
        "attempts": 1,
        "overlap": "allow",
        "missed": "skip",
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
    assert (above.schedule.tz, above.schedule.env, above.schedule.cwd) == ("UTC", {}, None)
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
        ("@daily job > log 2>&1 &", {}, "background"),
        ("@daily [ -x job ] && job", {}, "exits 1"),
        ("@daily root job", {}, "--format system-crontab"),
        ("TZ=Asia/Tokyo\n@daily job", {"tz": "UTC"}, "does not move"),
        ("MAILTO=ops\n@daily job", {"env": {}}, "jobtick watch"),
    ],
)
def test_what_changes_on_the_way_is_carried_with_a_warning(job, line, fields, warning):
    entry = job(line)
    assert fields.items() <= ({"overlap": "skip", "tz": "UTC", "env": {}} | entry.schedule.to_dict()).items()
    assert warning in " ".join(entry.messages)


@pytest.mark.parametrize("command", ["a && b", "a &> log", "a 2>&1 | b", "a & b & wait", "curl 'x?a&b'"])
def test_an_ampersand_that_leaves_nothing_behind_gets_no_warning(job, command):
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
