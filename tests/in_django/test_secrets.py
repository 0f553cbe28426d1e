"""The tasks of django.tasks have their positional secrets masked. Every secret is made up."""

import pytest

from support.dashboard import dashboard_client
from support.waiting import wait_for

PORTAL = """
from mysite.api import tasks

@tasks.task(takes_context=True)
def login(context, user, password):
    print(user, password)
"""


@pytest.mark.long
def test_a_positional_secret_is_masked_before_and_after_a_worker_has_it(project, jobs, url):
    (project.folder / "billing/portal.py").write_text(PORTAL)
    id = project.evaluate(
        "from billing.portal import login\nprint(json.dumps(login.enqueue('dana', 'yak-butter-tea').id))"
    )
    assert dashboard_client(url, prefix="site").get(f"/api/run?id={id}").json["args"] == ["dana", "***"]
    project.worker("--concurrency", "1")
    wait_for(lambda: jobs.get_run(id).state == "succeeded")
    assert "dana ***\n" in jobs.logs(id)
