"""Whose a job is: its host, its user and its worker."""

from datetime import UTC, datetime, timedelta

import pytest

from jobtick.importers.entry import Options
from jobtick.importers.sources import import_paths
from support.waiting import wait_for


@pytest.mark.parametrize(
    "folder", ["var/spool/cron/crontabs", "var/spool/cron", "var/cron/tabs", "etc/crontabs"]
)
def test_a_file_in_the_spool_belongs_to_the_user_it_is_named_for(write, folder):
    paths = [str(write(f"{folder}/postgres", "@daily vacuum\n").parent)]
    (anywhere,) = import_paths(paths, Options()).entries
    (placed,) = import_paths(paths, Options(machine="db1")).entries
    assert (anywhere.schedule.queue, placed.schedule.queue) == (None, "db1.postgres")
    assert all('user "postgres"' in entry.messages[0] for entry in (anywhere, placed))


def test_every_format_gets_the_machine_s_name_and_each_queue_a_worker(write, tmp_path):
    write("a.timer", "[Timer]\nOnCalendar=daily\n")
    write("a.service", "[Service]\nExecStart=a\nUser=backup\n")
    write("b.timer", "[Timer]\nOnCalendar=daily\n")
    write("b.service", "[Service]\nExecStart=b\n")
    write("anacrontab", "1 5 c job\n")
    write("cron.d/d", "@daily www-data d\n")
    write("crontabs/web.crontab", "@daily e\n")
    report = import_paths([str(tmp_path)], Options(machine="web-1"))
    assert sorted((entry.schedule.id[:7], entry.schedule.queue) for entry in report.entries) == [
        ("web-1/a", "web-1.backup"),
        ("web-1/b", "web-1"),
        ("web-1/c", "web-1"),
        ("web-1/d", "web-1.www-data"),
        ("web-1/e", "web-1"),
    ]
    notes = " ".join(report.notes)
    for user in ("backup", "www-data"):
        assert f"`jobtick worker web-1.{user}` as {user}." in notes
        assert f"User={user} with `systemctl edit jobtick-worker@web-1.{user}.service`" in notes
    assert "`jobtick worker web-1` as" in notes and "on web-1 may have run as different users" in notes


def test_without_a_machine_a_note_speaks_of_hosts(write):
    paths = [str(write("my.crontab", "@daily job\n"))]
    for machine in (None, "web1"):
        notes = " ".join(import_paths(paths, Options(machine=machine)).notes)
        assert ("pass --machine NAME" in notes) == (machine is None)


def test_two_users_with_one_line_keep_their_ids_whoever_comes_first(write):
    ann, bob = (str(write(f"crontabs/{user}", "@daily job\n")) for user in ("ann", "bob"))
    both, alone = (import_paths(paths, Options(machine="a")).entries for paths in ([ann, bob], [bob]))
    assert both[0].schedule.id != both[1].schedule.id == alone[0].schedule.id


def test_a_lock_file_is_shared_within_one_machine_only(imported):
    text = "@daily flock -n /l a\n@hourly flock -n /l b\n"
    locks = [[e.schedule.lock for e in imported("my.crontab", text, machine=name)] for name in "ab"]
    assert locks == [["a/flock:/l"] * 2, ["b/flock:/l"] * 2]


@pytest.mark.parametrize("name", ["web 1", "default", ""])
def test_a_name_that_is_no_queue_s_is_refused(cli, name):
    done = cli("import", "-", "--machine", name, input="@daily job\n")
    assert (done.returncode, done.stdout) == (2, "") and "Invalid value for machine" in done.stderr


@pytest.mark.long
@pytest.mark.parametrize("one_group", [False, True], ids=["a group each", "one folder"])
def test_one_line_from_two_machines_gives_two_schedules_that_each_run_on_their_own(
    cli, write, jobs, rig, spawn, tmp_path, one_group
):
    write("cron.d/stamp", f'* * * * * root echo "$WHERE" >> {tmp_path}/ran\n')
    for machine in ("web1", "web2"):
        done = cli("import", "cron.d", "--machine", machine, "--group", "cron" if one_group else machine)
        assert ("would remove other machines' schedules" in done.stderr) == one_group
        write(f"jobs/{machine}.toml", done.stdout)
    for target in ["jobs"] * 2 if one_group else ["jobs/web1.toml", "jobs/web2.toml", "jobs/web1.toml"]:
        done = cli("sync", target, "--prune")
        assert (done.returncode, done.stderr) == (0, "")
    first, second = jobs.get_schedules()
    assert [first.group, second.group] == (["cron", "cron"] if one_group else ["web1", "web2"])

    def states():
        return [jobs.runs(each.id)[0].state for each in (first, second)]

    # The ticker's clock goes to a slot that is still ahead, so no deadline can pass on the workers' real one.
    rig.set(datetime.now(UTC).replace(second=0, microsecond=0) + timedelta(minutes=2))
    rig.tick()
    spawn("worker", "web2.root", "--concurrency", 1, env={"WHERE": "on web2"})
    wait_for(lambda: states() == ["queued", "succeeded"], "web2's run alone")
    spawn("worker", "web1.root", "--concurrency", 1, env={"WHERE": "on web1"})
    wait_for(lambda: states() == ["succeeded", "succeeded"], "web1's run")
    assert (tmp_path / "ran").read_text() == "on web2\non web1\n"
