"""Imports the application, once, before any fork."""

import asyncio
import gc
import socket
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress

from redis.connection import AbstractConnection

from jobtick.errors import JobtickError
from jobtick.model.registry import registry
from jobtick.runtime.log import open_standard_streams
from jobtick.runtime.modules import import_modules
from jobtick_workers.child.capture import install_streams
from jobtick_workers.executor.tasks import green_threads
from jobtick_workers.supervisor.sockets import open_sockets, peer_of

# OpenTelemetry and Sentry start these threads again after a fork.
_FORK_AWARE = ("Otel", "sentry")


def load_application(modules: Iterable[str]) -> list[str]:
    """Answers what will not survive a fork. Call it before starting a thread, which gevent's patches would break."""
    open_standard_streams()
    install_streams()
    sockets, threads = open_sockets(), set(threading.enumerate())
    try:
        import_modules(modules)
    except JobtickError:
        if not green_threads():
            raise
    if refusal := green_threads():
        raise JobtickError(refusal)
    for prepare in registry.before_fork:
        prepare()
    _empty_pools()
    return list(_unfit_to_fork(open_sockets() - sockets, threads))


def _empty_pools() -> None:
    """A pool of SQLAlchemy's would hand each process's first task a connection that the fork has closed."""
    if not (sqlalchemy := sys.modules.get("sqlalchemy")):
        return
    for engine in [each for each in gc.get_objects() if issubclass(type(each), sqlalchemy.engine.Engine)]:
        is_in_memory = engine.name == "sqlite" and (
            engine.url.database in (None, "", ":memory:", "file::memory:")
            or engine.url.query.get("mode") == "memory"
        )
        if not is_in_memory:  # else its connection is the database
            engine.dispose(close=not engine.dialect.is_async)


def _unfit_to_fork(sockets: set[int], earlier_threads: set[threading.Thread]) -> Iterator[str]:
    for thread in threading.enumerate():
        if thread not in earlier_threads and not thread.name.startswith(_FORK_AWARE):
            yield f"the thread {thread.name}, which will not run in the worker's processes"
    sqlite = sys.modules.get("sqlite3")
    kinds = (AbstractConnection, asyncio.BaseEventLoop, *([sqlite.Connection] if sqlite else []))
    # By type, since `isinstance` would wake lazy proxies such as Django's settings.
    for thing in [each for each in gc.get_objects() if issubclass(type(each), kinds)]:
        if isinstance(thing, AbstractConnection):
            # redis-py opens new ones after a fork.
            sockets -= {own.fileno() for own in vars(thing).values() if isinstance(own, socket.socket)}
        elif isinstance(thing, asyncio.BaseEventLoop):
            if not thing.is_closed():
                sockets -= {own.fileno() for own in vars(thing).values() if isinstance(own, socket.socket)}
                yield "an event loop, which is not the one that tasks run on"
        else:
            with suppress(Exception):  # it is closed already, or another thread's
                if any(file for _, _, file in thing.execute("PRAGMA database_list").fetchall()):
                    thing.close()  # SQLite's locks do not hold across a fork, and a shared one can corrupt the file
                    yield "a SQLite connection, which has been closed"
    for descriptor in sorted(sockets):
        if peer := peer_of(descriptor):
            yield f"a connection to {peer}, which is closed in the worker's processes"
