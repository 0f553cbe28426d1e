"""The private servers that tests get in place of the real one."""

import atexit
import os
import shutil
import sys
import tempfile
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from jobtick.runtime.embedded import EmbeddedServer
from jobtick.runtime.surroundings import Place, surroundings

# Open while the plugin keeps a run of pytest off the real server.
pytest_guard = ExitStack()


@contextmanager
def private_server() -> Iterator[Place]:
    """It starts when it is first wanted."""
    folder, starting, owner = Path(tempfile.mkdtemp(prefix="jobtick-")), threading.Lock(), os.getpid()
    server = EmbeddedServer(folder, options=["--appendonly", "no"])

    def start() -> None:
        with starting:
            if os.getpid() == owner:
                server.start()

    try:
        yield Place(server.url, prepare=start)
    finally:
        if os.getpid() == owner:
            server.stop()
            shutil.rmtree(folder, ignore_errors=True)


def stand_in() -> Place:
    """The one for tests that ask for no server of their own. Each process of a parallel run has its own."""
    return _stand_in_for(os.getpid())


@cache
def _stand_in_for(process: int) -> Place:
    stack = ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(private_server())


@contextmanager
def in_place_of_the_real_server(role: str, place: Place) -> Iterator[None]:
    """The variable is for the programs that a test starts."""
    earlier, named = getattr(surroundings, role), os.environ.get("JOBS_REDIS_URL")
    if named and not surroundings.test():
        surroundings.displaced.add(named)
    setattr(surroundings, role, place)
    os.environ["JOBS_REDIS_URL"] = place.server
    try:
        yield
    finally:
        setattr(surroundings, role, earlier)
        if not surroundings.test():
            surroundings.displaced.clear()
        os.environ.pop("JOBS_REDIS_URL", None)
        if named is not None:
            os.environ["JOBS_REDIS_URL"] = named


def guard_pytest() -> None:
    if not surroundings.stand_in:
        pytest_guard.enter_context(in_place_of_the_real_server("stand_in", stand_in()))


def guard_conftest() -> None:
    """pytest reads `pytest_plugins` only once conftest.py has run, and its imports may register schedules."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if "pytest_plugins" in frame.f_code.co_names and "'jobtick.testing'" in repr(frame.f_code.co_consts):
            return guard_pytest()
    return None
