"""`manage.py jobtick`, and the setting."""

import json
import subprocess
import sys

import pytest

from jobtick import Scheduler
from jobtick.runtime.embedded import EmbeddedServer
from support.processes import free_port
from support.waiting import wait_for, wait_for_state

long, slow = pytest.mark.long, pytest.mark.slow


def test_nobody_else_imports_django():
    code = (
        "import sys, jobtick.cli, jobtick.testing, jobtick.web.app, jobtick_workers.entry\n"
        "from jobtick import *\n"
        "assert not {'django', 'asgiref'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_starting_the_project_touches_no_redis(project, redis):
    before = redis.info()["total_connections_received"]
    assert "no issues" in project.manage("check").stdout
    assert redis.info()["total_connections_received"] == before


@long
def test_all_clients_use_the_setting(project, jobs):
    ids = project.evaluate(
        "import asyncio, jobtick, shop.tasks, billing.tasks\n"
        "jobtick.upsert_schedule('backup', every='1h')\n"
        "runs = [shop.tasks.jobs.enqueue('a'), asyncio.run(jobtick.AsyncScheduler().enqueue('b'))]\n"
        "print(json.dumps([each.id for each in [*runs, billing.tasks.echo.enqueue()]]))"
    )
    assert [jobs.get_run(id).task for id in ids] == ["a", "b", "billing.tasks:echo"]
    assert [each["id"] for each in json.loads(project.manage("jobtick", "list", "--json").stdout)] == [
        "backup"
    ]


@long
def test_sync_stores_what_the_apps_declare(project, jobs):
    jobs.upsert_schedule("by-hand", every="1h")
    project.manage("jobtick", "sync")
    assert [each.id for each in jobs.get_schedules(group="site")] == ["invoices", "shop-report"]

    (project.folder / "billing/tasks.py").unlink()
    assert "- invoices" in project.manage("jobtick", "sync", "--prune").stdout
    (project.folder / "shop/tasks.py").unlink()
    assert "0 created" in project.manage("jobtick", "sync").stdout
    assert "Force it" in project.manage("jobtick", "sync", "--prune", status=2).stderr
    assert [each.id for each in jobs.get_schedules()] == ["by-hand", "shop-report"]


@long
def test_a_second_project_cannot_prune_the_firsts_schedules(project, jobs):
    project.manage("jobtick", "sync", "--prune")
    project.settings["ROOT_URLCONF"] = "intranet.urls"
    (project.folder / "billing/tasks.py").unlink()
    refused = project.manage("jobtick", "sync", "--prune", "--skip-checks", status=1)
    assert 'belongs to the Django project "mysite" with the apps billing' in refused.stderr
    assert [each.id for each in jobs.get_schedules()] == ["invoices", "shop-report"]


@slow
def test_sync_with_a_file_stores_only_that(project, jobs):
    (project.folder / "jobs.toml").write_text('group = "ops"\n[schedules.backup]\nevery = "1h"\n')
    project.manage("jobtick", "sync", "jobs.toml")
    assert [(each.id, each.group) for each in jobs.get_schedules()] == [("backup", "ops")]


@slow
def test_help_and_exit_statuses_are_the_programs_own(project):
    for words in (["jobtick", "--help"], ["help", "jobtick"]):
        assert project.manage(*words).stdout.startswith("Usage: manage.py jobtick [OPTIONS] COMMAND")
    assert "--per-process" in project.manage("jobtick", "worker", "-h").stdout
    assert "GROUP" in project.manage("jobtick", "sync", "--help").stdout
    assert project.manage("jobtick", "--version").stdout.startswith("jobtick ")
    for status, words in ((1, ["show", "nothing"]), (2, ["upsert", "x", "--cron", "never"]), (2, ["lisst"])):
        result = project.manage("jobtick", *words, status=status)
        assert "Error: " in result.stderr
        assert "Traceback" not in result.stderr


@slow
def test_djangos_options_go_anywhere_before_two_dashes(project, jobs):
    (project.folder / "mysite/second.py").write_text(
        "from mysite.settings import *\nJOBTICK = {'URL': JOBTICK['URL'], 'PREFIX': 'second'}"
    )
    project.manage("jobtick", "upsert", "--every", "1h", "--settings", "mysite.second", "--", "--traceback")
    with Scheduler(project.settings["JOBTICK"]["URL"], "second") as second:
        assert [each.id for each in second.get_schedules()] == ["--traceback"]


@slow
@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("redis://:hunter2@localhost", "(jobtick.E001) JOBTICK is of type str"),
        ({"url": "redis://localhost"}, 'has no key "url". Did you mean "URL"?'),
        ({"URL": "http://:hunter2@localhost"}, "use redis://host:6379/0"),
        ({"URL": ["redis://:hunter2@localhost"]}, 'JOBTICK["URL"] is of type list'),
        ({"PREFIX": "my site"}, 'JOBTICK["PREFIX"]: Invalid value for prefix: "my site"'),
        ({"GROUP": 7}, 'JOBTICK["GROUP"] is of type int'),
    ],
)
def test_a_bad_setting_is_named_with_no_traceback_and_no_password(project, setting, words):
    project.settings["JOBTICK"] = setting
    for command in (["check"], ["jobtick", "list"]):
        said = project.manage(*command, status=1).stderr
        assert words in said
        assert "Traceback" not in said
        assert "hunter2" not in said


@slow
def test_a_bad_backend_setting_is_named(project):
    backend = {"BACKEND": "jobtick.django.TaskBackend", "QUEUES": ["default", "emails", "a b"]}
    project.settings["TASKS"] = {"default": {**backend, "OPTIONS": {"timeout": "soon"}}, "patient": backend}
    said = project.manage("check", status=1).stderr
    assert 'TASKS["default"]["OPTIONS"]: Invalid duration for timeout: "soon"' in said
    assert 'TASKS["default"]["QUEUES"]: Invalid value for queue: "a b"' in said
    assert "Traceback" not in said


@long
def test_the_worker_has_the_tasks_of_all_apps_and_keeps_their_logs(project, jobs):
    project.migrate()
    worker = project.worker("--concurrency", "1", "--per-process", "10")
    runs = [
        jobs.enqueue("shop.cleanup"),
        jobs.enqueue("billing.cleanup"),
        jobs.enqueue("fan_out", args=["a"]),
    ]
    outputs = [jobs.logs(wait_for_state(jobs, run, "succeeded").id) for run in runs]
    assert outputs == ["cleaning the shop\n", "cleaning the bills\n", "fanning out a\n"]
    wait_for(lambda: jobs.runs("write", state="succeeded"))
    assert worker.stop() == 0


@slow
def test_the_tasks_of_a_worker_that_is_given_a_url_use_that(project, redis, tmp_path):
    project.migrate()
    with EmbeddedServer(tmp_path / "second") as server, Scheduler(server.url, "second") as second:
        project.worker("--concurrency", "1", "--url", server.url, "--prefix", "second")
        for task in ("fan_out", "fan_out_by_the_modules_client"):
            second.enqueue(task, args=["a"])
        wait_for(lambda: len(second.runs("write", state="succeeded")) == 2)
    assert redis.keys() == []


@slow
@pytest.mark.parametrize("with_url", [False, True])
def test_dev_runs_the_project_on_a_server_of_its_own(project, redis, tmp_path, with_url):
    project.migrate()
    project.env = {}
    if not with_url:
        project.settings["JOBTICK"]["URL"] = None
    # From another folder, only manage.py knows where the project is.
    folder = tmp_path if with_url else project.folder
    words = ("jobtick", "dev", "--concurrency", "1", "--port", free_port())
    dev = project.start(project.folder / "manage.py", *words, cwd=folder)
    dev.wait_for_output("the shop has 0 notes", timeout=60)
    assert ("the settings give a URL" in dev.output) == with_url
    if not with_url:
        assert "cleaning the shop" in project.manage("jobtick", "enqueue", "shop.cleanup", "--wait").stdout
    assert dev.stop() == 0
    assert redis.keys() == []


@long
@pytest.mark.parametrize("server_from", ["setting", "environment"])
def test_the_plain_worker_and_ticker_set_the_project_up(project, jobs, url, server_from):
    project.migrate()
    project.env = {"DJANGO_SETTINGS_MODULE": "mysite.settings", "JOBS_IMPORT": "shop.tasks"}
    if server_from == "environment":
        project.env["JOBS_REDIS_URL"] = url
        project.settings["JOBTICK"]["URL"] = f"unix://{project.folder}/not-this-one"
    project.start("-m", "jobtick", "worker", "--concurrency", "1")
    project.start("-m", "jobtick", "ticker")
    run = jobs.enqueue("write", args=["by the plain worker"], delay="10ms")
    assert jobs.wait(run.id, "60s").state == "succeeded"


@pytest.mark.long
def test_a_project_that_cannot_be_set_up_is_named(project):
    project.env["DJANGO_SETTINGS_MODULE"] = "mysite.setings"
    [line] = project.python("-m", "jobtick", "worker", status=1).stderr.splitlines()
    assert "DJANGO_SETTINGS_MODULE=mysite.setings" in line


@pytest.mark.long
def test_a_naive_datetime_is_in_the_projects_zone(project):
    found = project.evaluate(
        "from datetime import datetime\n"
        "from jobtick import Schedule, Scheduler\n"
        "nine = datetime(2090, 1, 2, 9)\n"
        "times = [Scheduler().enqueue('a', at=nine).scheduled_for, Schedule('a', at=nine, tz='UTC').at]\n"
        "print(json.dumps([*(each.hour for each in times), Schedule('a', rrule='FREQ=DAILY', start=nine).tz]))"
    )
    assert found == [4, 9, "Asia/Tashkent"]
