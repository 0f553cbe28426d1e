"""Database connections for an attempt, checked before and after it as they are around a request.

Django keeps connections by thread, and async code reaches the ORM through `sync_to_async`, on another thread. So
each attempt has a thread for that, started when it is first needed, to which it lends its connections.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

from asgiref.sync import ThreadSensitiveContext
from django.db import Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper

from jobtick.django.under_test import is_testing

T = TypeVar("T")

# The connections that attempts on a shared loop have finished with, kept for the sake of CONN_MAX_AGE. There are
# no more sets than attempts that have run at once.
_spare: list[Sequence[BaseDatabaseWrapper]] = []


class UsableConnections:
    """With `with`, the attempt has this thread to itself, and uses its connections. With `async with`, it has not."""

    def __enter__(self) -> None:
        # A test's connections are left as they are, and so is a transaction of whoever runs the task.
        tested = is_testing() and threading.current_thread() is threading.main_thread()
        self._checked = [] if tested else [alias for alias in connections if not _in_transaction(alias)]
        _check(self._checked)
        lent = connections.all()
        self._enter(lambda: _borrow(lent))

    def __exit__(self, *details: object) -> None:
        self._leave()
        try:
            if self._thread.used:
                self._thread.submit(_give_back).result()
        finally:
            self._thread.shutdown()
            _check(self._checked)

    async def __aenter__(self) -> None:
        self._enter(_take_spare)

    async def __aexit__(self, *details: object) -> None:
        self._leave()
        if self._thread.used:
            done = self._thread.submit(_return_spare)
            self._thread.shutdown(wait=False)
            await asyncio.shield(asyncio.wrap_future(done))

    def _enter(self, prepare: Callable[[], object]) -> None:
        self._thread = _Thread(prepare)
        self._context = ThreadSensitiveContext(executor=self._thread)
        _at_once(self._context.__aenter__())  # type: ignore[no-untyped-call]

    def _leave(self) -> None:
        _at_once(self._context.__aexit__(None, None, None))  # type: ignore[no-untyped-call]


class _Thread(ThreadPoolExecutor):
    def __init__(self, prepare: Callable[[], object]) -> None:
        super().__init__(1, "jobtick-orm", prepare)
        self.used = False

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        self.used = True
        return super().submit(function, *args, **kwargs)


def _at_once(coroutine: Coroutine[Any, Any, object]) -> None:
    """A `ThreadSensitiveContext` that is given an executor only sets variables, so it needs no loop."""
    with suppress(StopIteration):
        coroutine.send(None)


def _in_transaction(alias: str) -> bool:
    return connections[alias].in_atomic_block


def _check(aliases: list[str]) -> None:
    for alias in aliases:
        connection = connections[alias]
        connection.queries_log.clear()
        if abandoned := connection.in_atomic_block:
            # Django never reconnects one that was closed inside a transaction.
            connections[alias] = connections.create_connection(alias)
        with suppress(Error):
            connection.close() if abandoned else connection.close_if_unusable_or_obsolete()
        # A worker can be idle for hours, so one that is kept is tried before its first query.
        connection.health_check_enabled = True


def _borrow(lent: Sequence[BaseDatabaseWrapper]) -> None:
    for connection in lent:
        connection.inc_thread_sharing()
        connections[connection.alias] = connection


def _give_back() -> Sequence[BaseDatabaseWrapper]:
    held = connections.all()
    for connection in held:
        if connection.allow_thread_sharing:
            connection.dec_thread_sharing()
    return held


def _take_spare() -> None:
    with suppress(IndexError):
        _borrow(_spare.pop())
    _check(list(connections))


def _return_spare() -> None:
    _check(list(connections))
    if is_testing():
        connections.close_all()  # or the test database could not be dropped
    _spare.append(_give_back())
