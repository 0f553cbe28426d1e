"""A real PostgreSQL."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager

import pytest

from support.programs import program
from support.waiting import wait_for


@contextmanager
def postgres():
    """Gives the URL of a new server."""
    # PostgreSQL refuses to run as root, and the user that stands in cannot read root's home.
    root = os.geteuid() == 0
    with pytest.MonkeyPatch.context() as patch:
        if root:
            patch.setenv("XDG_CACHE_HOME", "/var/cache")
        programs = program("initdb", "postgresql").resolve().parent
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        options = {"cwd": folder}
        if root:
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        subprocess.run(
            [programs / "initdb", "-D", "data", "-U", "app", "--no-sync", "-E", "UTF8"], check=True, **options
        )
        url = f"postgresql:///postgres?host={folder}&user=app"
        with subprocess.Popen(
            [programs / "postgres", "-D", "data", "-k", folder, "-h", ""], **options
        ) as server:
            try:
                wait_for(lambda: _accepts(url), "PostgreSQL to start")
                yield url
            finally:
                server.send_signal(signal.SIGINT)


def connect(*url, **options):
    import psycopg  # which takes long, and which few tests need

    return psycopg.connect(*url, **options)


def _accepts(url):
    from psycopg import OperationalError

    try:
        connect(url).close()
    except OperationalError:
        return False
    return True
