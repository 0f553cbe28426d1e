"""The outbox in a project. tests/outboxes has its rules, and a project that is killed at random."""

import pytest

from support.waiting import wait_for

LEAVE_A_ROW = """
from django.db import transaction
from jobtick.django import enqueue_on_commit
later = []
with transaction.atomic():
    enqueue_on_commit("write", args=["a"])
    transaction.on_commit(lambda: later.append("ran"))
print(json.dumps(later))
"""


@pytest.mark.long
def test_the_migration_is_whole_and_a_check_says_when_it_is_missing(project):
    project.manage("makemigrations", "jobtick", "--check", "--dry-run")
    assert "jobtick.W001" in project.manage("check", "--database", "default").stderr
    assert "manage.py migrate jobtick" in project.manage("shell", "-c", LEAVE_A_ROW, status=1).stderr
    assert "W001" not in project.manage("migrate").stderr
    assert "W001" not in project.manage("check", "--database", "default").stderr


@pytest.mark.long
@pytest.mark.parametrize("engine", ["sqlite", "postgres"])
def test_with_redis_down_later_hooks_run_and_a_worker_delivers(project, jobs, url, tmp_path):
    project.migrate()
    project.settings["JOBTICK"]["URL"] = f"unix://{tmp_path}/down"
    assert project.evaluate(LEAVE_A_ROW) == ["ran"]
    project.settings["JOBTICK"]["URL"] = url
    worker = project.worker("--concurrency", "1")
    wait_for(lambda: jobs.runs("write", state="succeeded"))
    assert worker.stop() == 0
    assert "outbox-delivered" in worker.output and "outbox-failed" not in worker.output
