"""Fixtures: the released code, taken from git, and the present code, both on this test's server."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]
ROOT = TESTS.parent


class Release:
    """Starts the processes of one copy of jobtick, which lies in `folder`."""

    def __init__(self, folder, path, processes, url, cwd):
        self._program = [sys.executable, "-m", "releases.program", folder]
        self._env = {"JOBS_REDIS_URL": url, "PYTHONPATH": os.pathsep.join(map(str, [*path, TESTS]))}
        self._processes, self._cwd = processes, cwd

    def cli(self, *args, status=0):
        process = self.start(*args)
        assert process.wait(60) == status, process.output
        return process.output

    def api(self, *lines):
        """Run Python code, in which `jobs` is a Scheduler."""
        return self.cli("-c", "\n".join(lines))

    def view(self, *tasks):
        return json.loads(self.api("from releases.view import print_view", f"print_view(jobs, {tasks})"))

    def ticker(self):
        return self.start("ticker")

    def worker(self):
        return self.start("worker", "--import", "releases.tasks", "--concurrency", 2, "--lease", "2s")

    def start(self, *args):
        return self._processes.start(*self._program, *args, env=self._env, cwd=self._cwd)


@pytest.fixture
def commit():
    """That of the release in question: by default the first, whose data is in format 1."""
    return "a5682a9"


@pytest.fixture
def released_packages(tmp_path_factory, commit):
    """The two packages that installing the released commit gives. They run on the present dependencies."""
    if not shutil.which("git"):
        pytest.skip("git is not on PATH")
    if subprocess.run(["git", "cat-file", "-e", f"{commit}^{{commit}}"], cwd=ROOT).returncode:
        pytest.skip(f"this checkout lacks the released commit, {commit}")
    folder = tmp_path_factory.mktemp("released").resolve()
    for source in ("scheduler", "workers"):
        archive = subprocess.check_output(["git", "archive", f"{commit}:{source}"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-f", "-"], input=archive, cwd=folder, check=True)
    return folder


@pytest.fixture
def login(server, redis, released_packages, commit):
    """A URL whose user has the ACL that the released docs give, and nothing more."""
    page = subprocess.check_output(["git", "show", f"{commit}:docs/production.md"], cwd=ROOT, text=True)
    line = re.search(r"redis-cli (ACL SETUSER jobtick on .*?)\n```", page, re.DOTALL)[1]
    redis.execute_command(*shlex.split(line.replace("\\\n", " ")))
    return server.url.replace("://", "://jobtick:PASSWORD@")


@pytest.fixture
def released(released_packages, processes, login, tmp_path):
    return Release(released_packages, [released_packages], processes, login, tmp_path)


@pytest.fixture
def present(processes, login, tmp_path):
    return Release(ROOT, [], processes, login, tmp_path)
