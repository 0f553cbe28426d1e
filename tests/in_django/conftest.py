"""Fixtures: a copy of the project in project/, on this test's Redis and on a real database."""

import json
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jobtick import Scheduler
from support.postgres import connect, postgres
from support.processes import environment

collect_ignore = ["project"]


class Project:
    def __init__(self, folder, processes, url, database):
        self.folder, self._processes = folder, processes
        shutil.copytree(Path(__file__).parent / "project", folder)
        other = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(folder / "other.db")}
        self.settings = {
            "JOBTICK": {"URL": url, "PREFIX": "site", "GROUP": "site"},
            "DATABASES": {"default": database, "other": other},
        }
        # The setting has to win over this, where nothing listens.
        self.env = {"JOBS_REDIS_URL": f"unix://{folder}/not-this-one"}

    def start(self, *argv, cwd=None):
        self._save()
        return self._processes.start(sys.executable, *argv, env=self.env, cwd=cwd or self.folder)

    def python(self, *argv, status=0):
        self._save()
        result = subprocess.run(
            [sys.executable, *argv],
            env=environment(self.env),
            cwd=self.folder,
            capture_output=True,
            text=True,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def manage(self, *words, status=0):
        return self.python("manage.py", *words, status=status)

    def evaluate(self, code):
        """Run code in the project, and give the JSON that it prints."""
        return json.loads(self.manage("shell", "--no-imports", "-c", f"import json\n{code}").stdout)

    def migrate(self):
        self.manage("migrate", "--run-syncdb", "--skip-checks")

    def worker(self, *words):
        process = self.start("manage.py", "jobtick", "worker", *words)
        process.wait_for_output("started")
        return process

    def _save(self):
        lines = (f"{name} = {value!r}\n" for name, value in self.settings.items())
        (self.folder / "mysite/local.py").write_text("".join(lines))


@pytest.fixture(scope="session")
def postgres_url():
    with postgres() as url:
        yield url


@pytest.fixture
def engine():
    return "sqlite"


@pytest.fixture
def database(request, engine, tmp_path):
    """The entry for DATABASES."""
    if engine == "sqlite":
        return {"ENGINE": "django.db.backends.sqlite3", "NAME": str(tmp_path / "site.db")}
    url, name = request.getfixturevalue("postgres_url"), f"site_{secrets.token_hex(4)}"
    with connect(url, autocommit=True) as connection:
        connection.execute(f"create database {name}")
        host = connection.info.host
    return {"ENGINE": "django.db.backends.postgresql", "NAME": name, "HOST": host, "USER": "app"}


@pytest.fixture
def sql(database):
    """Run a statement on the project's PostgreSQL, and give the first column."""
    with connect(host=database["HOST"], user="app", dbname=database["NAME"], autocommit=True) as connection:
        yield lambda statement: [row[0] for row in connection.execute(statement)]


@pytest.fixture
def project(tmp_path, processes, url, database):
    return Project(tmp_path / "project", processes, url, database)


@pytest.fixture
def jobs(url):
    with Scheduler(url, "site") as scheduler:
        yield scheduler
