"""The private servers that tests get in place of the real one."""

import atexit
import os
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from jobtick.runtime.embedded import EmbeddedServer
from jobtick.runtime.surroundings import Place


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
