"""Fixtures: the released code, taken from git, and the present code, both on this test's server."""

import re
import shlex
import subprocess
from functools import cache

import pytest

from releases.release import FIRST, ROOT, Release, unpack


@pytest.fixture
def commit():
    """That of the release in question."""
    return FIRST


@pytest.fixture(scope="session")
def packages_of(tmp_path_factory):
    """Gives the folder with a released commit's packages."""
    return cache(lambda commit: unpack(commit, tmp_path_factory.mktemp("released").resolve()))


@pytest.fixture
def login(server, redis, packages_of, commit):
    """A URL whose user has the ACL that the released docs give, and nothing more."""
    packages_of(commit)
    page = subprocess.check_output(["git", "show", f"{commit}:docs/production.md"], cwd=ROOT, text=True)
    line = re.search(r"redis-cli (ACL SETUSER jobtick on .*?)\n```", page, re.DOTALL)[1]
    redis.execute_command(*shlex.split(line.replace("\\\n", " ")))
    return server.url.replace("://", "://jobtick:PASSWORD@")


@pytest.fixture
def allow_scan(redis):
    """The one step that an upgrade asks of the ACL."""
    return lambda: redis.execute_command("ACL", "SETUSER", "jobtick", "+scan")


@pytest.fixture
def released(packages_of, commit, processes, login, tmp_path):
    return Release(packages_of(commit), processes, login, tmp_path)


@pytest.fixture
def present(processes, login, tmp_path):
    return Release(ROOT, processes, login, tmp_path)
