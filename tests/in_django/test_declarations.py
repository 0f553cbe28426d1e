"""The options of a task of django.tasks are its declaration."""

import pytest

from support.waiting import wait_for_state


@pytest.mark.long
def test_changed_options_reach_a_waiting_task_and_what_using_gave_stays(project, jobs):
    def deploy(**options):
        backend = {"BACKEND": "jobtick.django.TaskBackend", "QUEUES": ["default", "emails"]}
        project.settings["TASKS"] = {"default": {**backend, "OPTIONS": options}, "patient": backend}

    deploy(attempts=3, backoff="0s", queue="old")
    plain, given = project.evaluate(
        """
from billing.tasks import evaluate
print(json.dumps([each.enqueue("1 / 0").id for each in (evaluate, evaluate.using(queue_name="emails"))]))
"""
    )
    deploy(attempts=1, queue="new")
    by_name = jobs.enqueue("billing.tasks:evaluate", args=["1 / 0"]).id
    project.worker("new", "--concurrency", "1")
    for id in (plain, by_name):
        assert len(wait_for_state(jobs, jobs.get_run(id), "failed").attempts) == 1
    assert jobs.get_run(given).state == "queued"
