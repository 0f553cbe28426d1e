import json

import pytest

from jobtick import Schedule, ScheduleError, declared_schedules, scheduled, task
from jobtick.model.registry import registry
from jobtick.model.schedule import FIELDS

APP = """
from jobtick import scheduled

print("importing")

@scheduled("report", cron="0 7 * * 1", kwargs={"team": "admins"})
def report(team): ...
"""


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    for name in ("tasks", "declared", "scheduled"):
        monkeypatch.setattr(registry, name, {})


def test_it_declares_a_task_and_its_schedule_and_leaves_the_function_as_it_is():
    @scheduled("orphan-files", cron="30 3 * * *")
    def clean():
        return 7

    assert declared_schedules() == [Schedule("orphan-files", cron="30 3 * * *")]
    assert registry.tasks["orphan-files"]() == clean() == 7


def test_it_takes_the_name_of_task_above_or_below_it():
    @scheduled("weekly", cron="@weekly", args=["week"], attempts=2)
    @scheduled("daily", cron="@daily")
    @task("digest", attempts=9)
    def digest(span="day"): ...

    @task("sweep", queue="slow")
    @scheduled("hourly", every="1h")
    def sweep(): ...

    assert declared_schedules() == [
        Schedule("daily", cron="@daily", task="digest"),
        Schedule("weekly", cron="@weekly", task="digest", args=["week"], attempts=2),
        Schedule("hourly", every="1h", task="sweep"),
    ]


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda function: scheduled(function), "needs an id and a timing"),
        (lambda function: scheduled("a")(function), "No timing given"),
        (lambda function: scheduled("a", cron="61 * * * *")(function), "minute: 61"),
        (lambda function: scheduled("a", every="1h", command="ls")(function), "takes no command"),
        (lambda function: scheduled("a", every="1h", kwargs={"who": 1})(function), "who"),
        (lambda function: scheduled("taken", every="1h")(function), '"taken" is already declared on'),
    ],
)
def test_a_fault_is_raised_where_it_is_declared(declare, message):
    scheduled("taken", every="1d")(lambda: None)

    def function(): ...

    with pytest.raises(ScheduleError, match=message):
        declare(function)
    assert [each.id for each in declared_schedules()] == ["taken"]


def test_sync_stores_what_is_declared_and_prunes_what_no_longer_is(cli, jobs, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "jobs.toml").write_text('group = "api"\n[schedules.disk]\nevery = "1h"\ncommand = "df"\n')
    result = cli("sync", "jobs.toml", "--import", "app", "--json")
    assert json.loads(result.stdout)["created"] == ["disk", "report"]
    assert jobs.get_schedule("report").kwargs == {"team": "admins"}
    assert cli("sync", "--import", "app", "--group", "api", "--prune").stdout.startswith("- disk\n")
    assert cli("sync", "--import", "app", "--check").stdout == "app is valid: 1 schedule.\n"


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("", 'Nothing in "app" is marked @scheduled'),
        (APP.replace("0 7", "0 77"), "hour: 77 (allowed: 0-23) (at {folder}/app.py, line 6)"),
    ],
)
def test_sync_of_a_module_with_a_fault_names_it_and_stores_nothing(cli, jobs, tmp_path, code, message):
    (tmp_path / "app.py").write_text(code)
    result = cli("sync", "--import", "app")
    assert result.returncode != 0
    assert message.format(folder=tmp_path) in result.stderr
    assert list(jobs.get_schedules()) == []


CONTAINERS = {
    "calendar": {"calendar": ["Mon 04:00", "Tue 05:00"]},
    "follows": {"follows": ["x", "y"]},
    "days_off": {"cron": "@daily", "days_off": ["sat"]},
    "args": {"every": "1h", "args": [[1]]},
    "kwargs": {"every": "1h", "kwargs": {"users": [1]}},
    "command": {"every": "1h", "command": ["ls"]},
    "env": {"every": "1h", "command": "ls", "env": {"A": "b"}},
    "env_file": {"every": "1h", "command": "ls", "env_file": ["a.env", "b.env"]},
    "tags": {"every": "1h", "tags": ["db"]},
}


def spoil(value):
    for inner in value.values() if isinstance(value, dict) else value:
        if isinstance(inner, list | dict):
            inner.clear()
    value.clear()


@pytest.mark.parametrize("name", CONTAINERS)
def test_changing_a_value_in_place_changes_no_schedule(name):
    fields = json.loads(json.dumps(CONTAINERS[name]))
    schedule = Schedule("a", **fields)
    for value in (fields[name], getattr(schedule, name), schedule.to_dict()[name]):
        spoil(value)
    assert getattr(schedule, name) == CONTAINERS[name][name]
    assert schedule == Schedule("a", **CONTAINERS[name])


def test_each_field_that_can_hold_a_list_or_a_dict_gives_out_copies():
    holders = [
        field
        for field in FIELDS.values()
        if any(map(str(field.__dict__.get("__orig_class__")).count, ("list[", "dict[")))
    ]
    assert {field.name for field in holders} >= set(CONTAINERS)
    assert {type(field).__name__ for field in holders} == {"Container"}
