import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobtick import Schedule, ScheduleError, Scheduler


def hourly(*ids):
    return [Schedule(id, every="1h") for id in ids]


def ids(jobs):
    return [each.id for each in jobs.get_schedules()]


def test_prune_removes_only_what_the_group_created_and_a_pause_survives(jobs):
    jobs.sync(hourly(*"abc"), group="api")
    jobs.sync(hourly("x"), group="other")
    jobs.upsert_schedule("d", every="1h")
    jobs.pause("a")
    result = jobs.sync(hourly(*"ac"), group="api", prune=True)
    assert (result.unchanged, result.removed) == (["a", "c"], ["b"])
    assert ids(jobs) == ["a", "c", "d", "x"]
    assert jobs.get_schedule("a").paused


def test_a_schedule_made_by_hand_is_updated_but_never_pruned(jobs):
    jobs.upsert_schedule("a", every="2h")
    result = jobs.sync(hourly("a", "b"), group="api")
    assert (result.foreign, result.changes) == (["a"], {"a": {"every": ("2h", "1h")}})
    assert jobs.sync(hourly("b"), group="api", prune=True).removed == []


@pytest.mark.parametrize(
    ("schedules", "group", "message"),
    [
        (hourly("b"), None, "needs a group"),
        ([], "api", "would remove all"),
        (hourly("b", "b"), "api", "2 times"),
    ],
)
def test_a_dangerous_sync_changes_nothing(jobs, schedules, group, message):
    jobs.sync(hourly("a"), group="api")
    with pytest.raises(ScheduleError, match=message):
        jobs.sync(schedules, group=group, prune=True)
    assert ids(jobs) == ["a"]


def test_replicas_may_sync_at_the_same_moment(url, jobs):
    jobs.sync(hourly(*(f"old{n}" for n in range(50)), "changed"), group="api")
    wanted = [*hourly(*(f"new{n}" for n in range(300))), Schedule("changed", every="2h")]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda _: Scheduler(url).sync(wanted, group="api", prune=True), range(6)))
    assert [
        sum(len(getattr(each, what)) for each in results) for what in ("created", "updated", "removed")
    ] == [300, 1, 50]
    assert list(jobs.get_schedules()) == sorted(wanted, key=lambda each: each.id)


FILE = """\
group = "api"
[defaults]
tz = "Asia/Tashkent"
[schedules.report]
cron = "30 3 * * *"
command = "report.sh"
env = { TOKEN = "%s" }
[schedules."digest:7"]
every = "%s"
"""


def test_the_command_prints_a_diff_with_no_secret_and_a_dry_run_changes_nothing(cli, jobs, tmp_path):
    (tmp_path / "jobs.toml").write_text(FILE % ("first", "5m") + '[schedules.gone]\nevery = "1h"\n')
    assert cli("sync", "jobs.toml").stdout.splitlines()[:3] == ["+ report", "+ digest:7", "+ gone"]
    (tmp_path / "jobs.toml").write_text(FILE % ("second", "10m"))
    for flags, left in ((["--dry-run"], 3), ([], 2)):
        diff = cli("sync", "jobs.toml", "--prune", *flags).stdout
        assert all(line in diff for line in ("~ report", 'every: "5m" -> "10m"', "- gone"))
        assert "second" not in diff
        assert len(ids(jobs)) == left


def test_a_file_with_errors_reports_them_all_and_writes_nothing(cli, redis, tmp_path):
    (tmp_path / "jobs.toml").write_text(
        FILE % ("x", "5") + '[schedules.c]\ncron = "0 0 * * *"\ntimeot = "1m"\n'
    )
    result = cli("sync", "jobs.toml")
    assert result.returncode == 2
    assert all(part in result.stderr for part in ('"digest:7"', 'Did you mean "timeout"?'))
    assert redis.keys() == []


def test_an_empty_file_prunes_only_when_forced(cli, jobs, tmp_path):
    jobs.sync(hourly("a"), group="api")
    (tmp_path / "jobs.toml").write_text("")
    assert cli("sync", "jobs.toml", "--prune", "--group", "api").returncode == 2
    assert ids(jobs) == ["a"]
    assert json.loads(cli("sync", "jobs.toml", "--prune", "--group", "api", "--force", "--json").stdout)[
        "removed"
    ] == ["a"]


def test_a_file_is_checked_with_no_redis(cli, server, tmp_path):
    server.stop()
    (tmp_path / "jobs.toml").write_text(FILE % ("x", "5m"))
    assert cli("sync", "jobs.toml", "--check").stdout == "jobs.toml is valid: 2 schedules.\n"


def test_export_then_sync_gives_the_same_schedules(cli, jobs, url, tmp_path):
    jobs.upsert_schedule("a b", at="2030-01-01T09:00", tz="Europe/Berlin", kwargs={"x": None, "y": ["é"]})
    jobs.upsert_schedule(
        "b", calendar=["Mon 09:00", "Fri 17:00"], command=["a", "b c"], env={"A": "1"}, paused=True
    )
    (tmp_path / "jobs.toml").write_text(cli("export").stdout)
    assert cli("sync", "jobs.toml", "--prefix", "copy").returncode == 0
    assert list(Scheduler(url, "copy").get_schedules()) == list(jobs.get_schedules())
    assert "2 unchanged" in cli("sync", "jobs.toml").stdout
