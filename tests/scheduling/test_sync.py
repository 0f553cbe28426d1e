import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from jobtick import Schedule, ScheduleError, Scheduler, StateError, SyncResult
from jobtick.client import sync
from jobtick.runtime.framework import Project, framework
from jobtick.testing import drain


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


def test_an_old_replica_changes_nothing_so_a_pause_survives_a_rolling_deploy(jobs):
    old, new = hourly("a"), [Schedule("a", every="2h"), *hourly("b")]
    assert not jobs.sync(new, group="api", prune=True, generation=20261229083000).stale
    jobs.pause("b")
    for dry_run in (True, False):
        assert jobs.sync(
            old, group="api", prune=True, generation=20261229082959, dry_run=dry_run
        ) == SyncResult(stale=True)
    assert jobs.sync(new, group="api", prune=True, generation=20261229083000).unchanged == ["a", "b"]
    assert jobs.get_schedule("b").paused
    assert jobs.sync(hourly("x"), group="other", generation=0).created == ["x"]
    assert jobs.sync(old, group="api", prune=True).removed == ["b"]
    assert jobs.sync(new, group="api", generation=1).stale  # one with no number does not lower the highest


def test_a_dry_run_and_a_refused_sync_record_no_generation(jobs):
    jobs.sync(hourly("a"), group="api", generation=9, dry_run=True)
    with pytest.raises(ScheduleError, match="follow"):
        jobs.sync([Schedule("a", follows="b"), Schedule("b", follows="a")], group="api", generation=9)
    assert jobs.sync(hourly("a"), group="api", generation=1).created == ["a"]


@pytest.mark.parametrize("script", ["schedules/upsert", "schedules/apply", "schedules/remove"])
def test_each_batch_checks_the_generation(jobs, script):
    jobs.sync(hourly("kept", "newer"), group="api")
    wanted = [Schedule("kept", every="9h")] if script == "schedules/apply" else hourly("kept")
    wanted += hourly("old") if script == "schedules/upsert" else []

    def overtaken(operation, answer=None):
        while True:
            try:
                request = operation.send(answer)
            except StopIteration as end:
                return end.value
            if getattr(request, "script", None) == script:
                jobs.sync(hourly("kept", "newer"), group="api", generation=2)
            answer = yield request

    options = sync.Options("api", prune=True, generation=1)
    assert jobs._link.run(overtaken(sync.sync(jobs._link, wanted, options))).stale
    assert list(jobs.get_schedules()) == hourly("kept", "newer")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"generation": 1}, "generation needs a group"),
        ({"adopt": True}, "adopt needs a group"),
        ({"group": "api", "generation": -1}, "generation: -1"),
        ({"group": "api", "generation": "7"}, 'generation: "7"'),
    ],
)
def test_bad_options_are_refused(jobs, options, message):
    with pytest.raises(ScheduleError, match=message):
        jobs.sync(hourly("a"), **options)


def test_a_clash_is_refused_naming_both_groups_and_adopt_moves_the_schedule(cli, jobs, tmp_path):
    jobs.sync(hourly("a"), group="web1")
    jobs.upsert_schedule("b", every="1h")
    slot = jobs.get_schedule("b").next
    (tmp_path / "jobs.toml").write_text(
        'group = "web2"\n[schedules.a]\nevery = "2h"\n[schedules.b]\nevery = "1h"\n'
    )
    for options in ((), ("--dry-run",)):
        refused = cli("sync", "jobs.toml", *options)
        assert refused.returncode == 1
        assert 'Group "web2" may not change "a" (of group "web1").' in refused.stderr
    assert cli("sync", "jobs.toml", "--adopt", "--dry-run", "--exit-code").returncode == 3
    assert jobs.get_schedule("a").group == "web1"
    result = cli("sync", "jobs.toml", "--adopt")
    assert ('> a: adopted from group "web1"' in result.stdout, result.stderr) == (True, "")
    assert jobs.get_schedule("b").next == slot
    assert {name: list(pair) for each in jobs.audit("a") for name, pair in each.changes.items()} == {
        "group": ["web1", "web2"],
        "every": ["1h", "2h"],
    }
    assert jobs.sync([], group="web1", prune=True, force=True).removed == []
    assert jobs.sync([], group="web2", prune=True, force=True).removed == ["a", "b"]


@pytest.mark.parametrize("group", ["web2", None])
def test_a_sync_that_would_change_another_groups_schedule_changes_nothing(jobs, group):
    jobs.sync(hourly("cleanup", "same"), group="web1")
    wanted = [*hourly(*(f"s{n}" for n in range(1100)), "same"), Schedule("cleanup", every="2h")]
    with pytest.raises(StateError, match=r'may not change "cleanup" \(of group "web1"\)\. .* --adopt'):
        jobs.sync(wanted, group=group)
    assert list(jobs.get_schedules()) == hourly("cleanup", "same")
    assert jobs.sync(hourly("same"), group=group).unchanged == ["same"]


def test_a_schedule_that_another_group_creates_during_a_sync_is_not_changed(jobs):
    wanted = [*hourly(*(f"s{n}" for n in range(600))), Schedule("cleanup", every="2h")]

    def meanwhile(_):
        jobs.sync(hourly("cleanup"), group="web1")

    with pytest.raises(StateError, match="may not change"):
        jobs._link.run(sync.sync(jobs._link, wanted, sync.Options("web2"), meanwhile))
    assert jobs.get_schedule("cleanup") == hourly("cleanup")[0]


@pytest.mark.parametrize(
    ("second", "refused"),
    [
        (Project("config", ("blog", "shop")), False),
        (Project("config", ("blog",)), True),
        (Project("intranet", ("shop",)), True),
    ],
)
def test_a_group_belongs_to_the_first_project_that_syncs_it(jobs, monkeypatch, second, refused):
    monkeypatch.setattr(framework, "project", lambda: Project("config", ("billing", "shop")))
    jobs.sync(hourly("a"), group="django", prune=True)
    monkeypatch.setattr(framework, "project", lambda: second)
    if refused:
        for prune in (True, False):
            with pytest.raises(StateError, match=r'project "config" with the apps billing.*GROUP'):
                jobs.sync(hourly("b"), group="django", prune=prune)
        assert ids(jobs) == ["a"]
        jobs.sync(hourly("b"), group="django", adopt=True)
    assert jobs.sync(hourly("b"), group="django", prune=True).removed == ["a"]


def test_paused_in_a_file_pauses_once_and_is_then_warned_of(cli, jobs, tmp_path):
    jobs.sync(hourly("a"))
    (tmp_path / "jobs.toml").write_text('[schedules.a]\nevery = "1h"\npaused = true\n')
    for flags in (["--dry-run"], []):
        assert "paused: (default) -> true" in cli("sync", "jobs.toml", *flags).stdout
        assert jobs.get_schedule("a").paused == (not flags)
    jobs.resume("a")
    assert 'only when it is added, so it leaves "a" running' in cli("sync", "jobs.toml").stderr
    jobs.pause("a")
    assert cli("sync", "jobs.toml").stderr == ""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


ONE = '[schedules.%s]\nevery = "1h"\n'


def test_a_folder_is_synced_as_one_and_a_dry_run_can_tell_of_drift(cli, jobs, tmp_path):
    write(
        tmp_path / "jobs",
        {
            "a.toml": 'group = "ops"\n[defaults]\nattempts = 2\n' + ONE % "a",
            "team/B.TOML": ONE % "b",
            "..data/a.toml": ONE % "a",
            "a.toml~": ONE % "a",
        },
    )
    drift = ("sync", "jobs", "--prune", "--dry-run", "--exit-code")
    assert [cli(*drift).returncode, cli("sync", "jobs").returncode, cli(*drift).returncode] == [3, 0, 0]
    assert [(each.id, each.group, each.attempts) for each in jobs.get_schedules()] == [
        ("a", "ops", 2),
        ("b", "ops", 5),
    ]
    (tmp_path / "jobs/team/B.TOML").unlink()
    assert cli(*drift).returncode == 3
    assert cli("sync", "jobs", "--prune").stdout.startswith("- b\n")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.toml": ONE % "x", "b.toml": ONE % "x"}, 'jobs/b.toml, schedule "x": It is also in jobs/a.toml'),
        ({"a.toml": 'group = "a"', "b.toml": 'group = "b"'}, 'jobs/a.toml has the group "a" and jobs/b.toml'),
        ({"a.toml": ONE % "x", "b.toml": "[schedules.y]"}, 'jobs/b.toml, schedule "y": No timing'),
        ({"a.yaml": ""}, "no .toml file"),
        ({"a.toml": ONE % "x" + '[groups]\napi = ["y"]'}, '"api" lists "y", which is not in this file'),
        ({"a.toml": ONE % "x" + '[groups]\na = ["x"]\nb = ["x"]'}, '"x" is in both "a" and "b"'),
        ({"a.toml": ONE % "x" + '[groups]\na = "x"'}, "give a list of ids"),
    ],
)
def test_a_fault_in_any_file_of_a_folder_stores_nothing(cli, redis, tmp_path, files, message):
    write(tmp_path / "jobs", files)
    result = cli("sync", "jobs")
    assert (result.returncode, message in result.stderr, redis.keys()) == (2, True, []), result.stderr


def test_an_export_keeps_groups_and_runs_nothing_finished_again(cli, jobs, url, tmp_path):
    jobs.sync([Schedule("once", at="2020-01-01", command="true"), *hourly("a")], group="api")
    jobs.sync([Schedule("limited", every="1h", limit=1, command="true")], group="ops")
    jobs.upsert_schedule("by-hand", cron="@yearly")
    drain(jobs)
    (tmp_path / "jobs.toml").write_text(cli("export").stdout)
    again = cli("sync", "jobs.toml", "--prune", "--dry-run", "--exit-code")
    assert (again.returncode, again.stderr) == (0, "")
    assert cli("sync", "jobs.toml", "--prefix", "copy").returncode == 0
    with Scheduler(url, "copy") as copy:
        assert {each.id: each.group for each in copy.get_schedules()} == {
            "a": "api",
            "by-hand": None,
            "limited": "ops",
            "once": "api",
        }
        assert drain(copy) == []
        assert copy.get_schedule("a").next == jobs.get_schedule("a").next
