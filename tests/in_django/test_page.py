"""Follows docs/how-to/django.md in a project fresh from startproject."""

import re
import shlex
import sys

import django
import pytest

from jobtick import Scheduler
from support.processes import free_port
from support.waiting import wait_for_state
from test_docs import ROOT, blocks

PAGE = ROOT / "docs/how-to/django.md"
pytestmark = pytest.mark.long


def test_the_page_leads_to_a_working_project(processes, tmp_path, url):
    jobs = Scheduler(url)

    def start(*words):
        return processes.start(sys.executable, *words, env={"REDIS_URL": url}, cwd=tmp_path)

    assert start("-m", "django", "startproject", "mysite", ".").wait() == 0
    (tmp_path / "shop").mkdir()
    (tmp_path / "shop/__init__.py").touch()
    apps = ["shop", *["django_tasks"] * (django.VERSION < (6,))]
    for block in [f"# mysite/settings.py\nINSTALLED_APPS += {apps}\n", *blocks(PAGE, "python")]:
        with (tmp_path / re.match(r"# (\S+\.py)\n", block)[1]).open("a") as file:
            file.write(block.replace("django.tasks", "django_tasks") if len(apps) == 2 else block)

    tests = start("manage.py", "test", "shop.tests")
    assert tests.wait(90) == 0
    assert "Ran 1 test" in tests.output
    assert start("-m", "pytest", "--ds=mysite.settings", "shop/test_signup.py").wait(90) == 0

    assert start("manage.py", "migrate").wait(90) == 0
    for line in (line for block in blocks(PAGE, "sh") for line in block.splitlines()):
        program, *words = shlex.split(line, comments=True)
        if program != "python" or words[1] == "migrate":
            continue
        service = {"dev": "worker started", "worker": "started", "ticker": "started", "watch": "started"}
        process = start(*words, *["--port", free_port()] * (words[2] == "dev"))
        if words[2] in service:
            process.wait_for_output(service[words[2]], timeout=60)
        if words[2] == "worker":
            for id in ("clear-sessions", "weekly-digest"):
                wait_for_state(jobs, jobs.trigger(id, force=True), "succeeded")
        assert (process.stop() if words[2] in service else process.wait(60)) == 0, line
