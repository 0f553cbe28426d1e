"""A project's own tests, under pytest-django."""

import pytest

from jobtick import Scheduler, call
from jobtick.django import enqueue_on_commit
from jobtick.testing import drain, run_task
from shop import tasks
from shop.models import Note, notes


def test_tasks_share_the_tests_transaction(db, scheduler):
    Note.objects.create(text="first")
    enqueue_on_commit(call(tasks.write, "a"))
    enqueue_on_commit(call(tasks.awrite, "b"))
    assert [run.result for run in drain(scheduler)] == [2, 3]
    assert notes() == ["a", "b", "first"]


@pytest.mark.django_db(transaction=True)
def test_with_real_commits(scheduler):
    enqueue_on_commit(call(tasks.awrite, "b"))
    assert [run.result for run in drain(scheduler)] == [1]


def test_drain_needs_no_database_after_a_test_that_used_the_outbox(scheduler):
    assert drain(scheduler) == []


def test_a_task_with_no_queries_needs_no_database(capsys):
    run_task(tasks.cleanup)
    assert capsys.readouterr().out == "cleaning the shop\n"


def test_with_no_fixture_there_is_still_a_private_server():
    assert Scheduler().get_run(tasks.jobs.enqueue("write").id)


def test_the_dashboard(admin_client, scheduler):
    scheduler.upsert_schedule("backup", cron="@daily")
    assert admin_client.post("/ops/jobs/api/trigger?id=backup").status_code < 300
    assert scheduler.audit("backup")[0].actor == "admin"
