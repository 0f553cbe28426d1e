"""The project with real workers and real web servers, on PostgreSQL."""

import socket

import httpx
import pytest

from support.processes import free_port
from support.waiting import wait_for
from web.conftest import browser, open_page  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.parametrize("engine", ["postgres"])]


def test_a_task_enqueued_in_a_transaction_that_rolls_back_never_runs(project, jobs, sql):
    project.migrate()
    project.worker("--concurrency", "1")
    project.evaluate(
        """
from django.db import transaction
from jobtick.django import enqueue_on_commit
for text in ("rolled back", "committed"):
    with transaction.atomic():
        enqueue_on_commit("write", args=[text])
        transaction.set_rollback(text == "rolled back")
print("null")
"""
    )
    assert wait_for(lambda: sql("select text from shop_note")) == ["committed"]
    assert len(jobs.runs("write")) == 1


@pytest.mark.parametrize("per_process", [1, 100])
def test_a_worker_runs_steps_and_children(project, jobs, per_process):
    project.migrate()
    project.worker("--concurrency", "1", "--per-process", per_process)
    assert jobs.wait(jobs.enqueue("write_all", args=[["a", "b"]]).id, "60s").result == 3


@pytest.mark.parametrize("per_process", [1, 100])
def test_a_worker_runs_the_tasks_of_django_tasks(project, jobs, sql, per_process):
    project.migrate()
    project.env["NOTE_SIGNALS"] = "1"
    project.settings["TASKS"] = {
        "default": {
            "BACKEND": "jobtick.django.TaskBackend",
            "QUEUES": ["default", "emails"],
            "OPTIONS": {"attempts": 1},
        },
        "patient": {"BACKEND": "jobtick.django.TaskBackend", "OPTIONS": {"attempts": 1, "timeout": "300ms"}},
    }
    project.worker("site", "emails", "--concurrency", "1", "--per-process", per_process)
    project.start("manage.py", "jobtick", "ticker")
    ids, results = project.evaluate(
        """
from datetime import timedelta
from billing import elsewhere, tasks
from django.utils import timezone
from jobtick import Scheduler

made, said = [], []
for task, *args in (
    (elsewhere.add, 2, 3),
    (tasks.own_id.using(run_after=timezone.now() + timedelta(seconds=2)),),
    (tasks.evaluate, "raise CardError"),
    (tasks.evaluate.using(backend="patient"), "while True: time.sleep(0.01)"),
    (tasks.evaluate, "os._exit(3)"),
):
    made.append(result := task.enqueue(*args))
    Scheduler().wait(result.id, "60s")
    result.refresh()
    said.append(result.errors[0].exception_class.__name__ if result.errors else result.return_value)
print(json.dumps([[result.id for result in made], said]))
"""
    )
    assert results == [5, [ids[1], 1], "CardError", "JobtickError", "JobtickError"]
    endings = ["SUCCESSFUL"] * 2 + ["FAILED"] * 3
    signals = {
        f"{id} {status}" for id, last in zip(ids, endings, strict=True) for status in ("RUNNING", last)
    }
    wait_for(lambda: set(sql("select text from shop_note")) == signals)


SERVERS = {
    "wsgi": [
        "-m",
        "waitress",
        "--host=127.0.0.1",
        "--port={}",
        "--call",
        "django.core.wsgi:get_wsgi_application",
    ],
    "asgi": ["-m", "uvicorn", "--port={}", "--factory", "django.core.asgi:get_asgi_application"],
}


@pytest.mark.parametrize("interface", SERVERS)
def test_a_visitor_signs_in_and_pauses_a_schedule(project, jobs, interface, open_page):  # noqa: F811
    project.migrate()
    project.env |= {"DJANGO_SETTINGS_MODULE": "mysite.settings", "DJANGO_SUPERUSER_PASSWORD": "letmein"}
    project.manage("createsuperuser", "--noinput", "--username", "dana", "--email", "dana@example.com")
    jobs.upsert_schedule("rapport d'été", cron="@daily")
    port = free_port()
    project.start(*(word.format(port) for word in SERVERS[interface]))
    wait_for(lambda: listens(port))
    address = f"http://127.0.0.1:{port}/ops/jobs/"

    page = open_page(address)
    assert "/admin/login/" in page.url
    page.get_by_label("Username").fill("dana")
    page.get_by_label("Password").fill("letmein")
    page.get_by_role("button", name="Log in").click()
    page.wait_for_url(address)
    page.errors[:] = []  # the admin's static files are not served here
    page.get_by_role("link", name="rapport d'été").first.click()
    page.get_by_role("button", name="Pause").click()
    page.get_by_role("button", name="Resume").wait_for()
    assert page.url.startswith(f"{address}schedule?")
    entry = jobs.audit("rapport d'été")[0]
    assert (entry.actor, entry.action) == ("dana", "paused")

    with httpx.Client(cookies={each["name"]: each["value"] for each in page.context.cookies()}) as client:
        form = {"id": "rapport d'été"}
        foreign = client.post(f"{address}api/resume", data=form, headers={"Origin": "http://other.example"})
        assert foreign.status_code == 403
        assert client.post(f"{address}api/resume", data=form).json()["paused"] is False


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_a_runner_inside_the_project_runs_each_kind_of_task(project):
    project.migrate()
    code = """
from jobtick import Runner, Scheduler
jobs = Scheduler()
with Runner():
    runs = (jobs.enqueue(task, args=["a"], keep_result=True) for task in ("write", "awrite", "write_on_own_loop"))
    results = [jobs.wait(run.id, "30s").result for run in runs]
print(json.dumps(results))
"""
    assert project.evaluate(code) == [1, 2, 3]
