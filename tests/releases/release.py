"""A released commit's code, taken from git, or the present code, and the processes that run it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).resolve().parents[1]
ROOT = TESTS.parent
# The released commits. The first writes format 1, and the second, which is 0.1.0, format 2.
FIRST, SECOND = "a5682a9", "0575e20"


def unpack(commit, folder):
    """The commit's two packages and its tests' `support`. They run on the present dependencies."""
    if not shutil.which("git"):
        pytest.skip("git is not on PATH")
    if subprocess.run(["git", "cat-file", "-e", f"{commit}^{{commit}}"], cwd=ROOT).returncode:
        pytest.skip(f"this checkout lacks the released commit, {commit}")
    for source in (["scheduler"], ["workers"], ["tests", "support"]):
        archive = subprocess.check_output(["git", "archive", f"{commit}:{source[0]}", *source[1:]], cwd=ROOT)
        subprocess.run(["tar", "-x", "-f", "-"], input=archive, cwd=folder, check=True)
    return folder


class Release:
    """Starts the processes of one copy of jobtick, which lies in `folder`."""

    def __init__(self, folder, processes, url, cwd):
        self.program = [sys.executable, "-m", "releases.program", str(folder)]
        path = [TESTS] if folder == ROOT else [folder, TESTS]
        self.env = {"JOBS_REDIS_URL": url, "PYTHONPATH": os.pathsep.join(map(str, path))}
        self._processes, self._cwd = processes, cwd

    def cli(self, *args, status=0, timeout=60):
        process = self.start(*args)
        assert process.wait(timeout) == status, process.output
        return process.output

    def api(self, *lines, **options):
        """Run Python code, in which `jobs` is a Scheduler."""
        return self.cli("-c", "\n".join(lines), **options)

    def answer(self, *lines):
        """The same, for code whose last line is an expression with a JSON value."""
        return json.loads(self.api("import json", *lines[:-1], f"print(json.dumps({lines[-1]}))"))

    def view(self, *names):
        return self.answer("from releases.view import view", f"view(jobs, {names})")

    def ticker(self):
        return self.start("ticker")

    def worker(self):
        return self.start("worker", "--import", "releases.tasks", "--concurrency", 2, "--lease", "2s")

    def start(self, *args):
        return self._processes.start(*self.program, *args, env=self.env, cwd=self._cwd)
