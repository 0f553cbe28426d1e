"""Delivers a transaction's rows just after its commit. It never raises, and keeps its caller for a second at most."""

import concurrent.futures
import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from jobtick.outbox.table import BATCH, Table, Wanted, deliver, report
from jobtick.runtime.masking.masker import Masker
from jobtick.runtime.surroundings import surroundings
from jobtick.store.connection.link import Link
from jobtick.store.scripts import Operation

T = TypeVar("T")
Wait = Callable[[Future[Any], float], object]

# In seconds: how long Redis is waited for, and how often a process looks whether the outbox is stuck.
_PATIENCE, _REPORT_EVERY = 1.0, 60

_log = logging.getLogger("jobtick.outbox")
# The request on each link that has been given up on. Until it ends, Redis hangs, and no caller waits for it again.
_hanging: WeakKeyDictionary[Link, Future[Any]] = WeakKeyDictionary()
_report_at: dict[str, float] = {}
os.register_at_fork(after_in_child=_hanging.clear)


def block(future: Future[Any], seconds: float) -> None:
    concurrent.futures.wait([future], seconds)


def deliver_committed(table: Table, link: Link, tokens: Sequence[str], wait: Wait = block) -> None:
    """The tokens may include those of rows that were rolled back."""
    try:
        if test := surroundings.test():
            test.prepare()
        courier = _Courier(link, wait)
        for first in range(0, len(tokens), BATCH):
            if first and courier.time_left() < _PATIENCE / 2:
                return
            step = deliver(table, link, courier.run, Wanted(tokens=tokens[first : first + BATCH]))
            for id, error in step.refused.items():
                _log.error("Row %d of %s cannot be delivered: %s", id, table.name, Masker().text(error))
                _report_at.pop(table.name, None)
        # No worker may have this application, and then nobody else would notice a row that was left.
        if time.monotonic() >= _report_at.get(table.name, 0):
            _report_at[table.name] = time.monotonic() + _REPORT_EVERY
            report(table, courier.run)
    except Exception as error:
        reason = Masker().text(str(error).partition("\n")[0])
        _log.warning("What is left in %s will be delivered by a worker: %s", table.name, reason)


class _Courier:
    """Runs operations on other threads, since no timeout of a socket bounds a search for a master or a name."""

    def __init__(self, link: Link, wait: Wait) -> None:
        self._link, self._wait, self._deadline = link, wait, time.monotonic() + _PATIENCE

    def time_left(self) -> float:
        return max(self._deadline - time.monotonic(), 0)

    def run(self, operation: Operation[T]) -> T:
        future = _hanging.get(self._link)
        if future is None or future.done():
            future = Future()
            threading.Thread(
                target=self._carry, args=(operation, future), name="jobtick-outbox", daemon=True
            ).start()
            self._wait(future, self.time_left())
            if future.done():
                return future.result()  # type: ignore[no-any-return]
            _hanging[self._link] = future
        raise TimeoutError(f"Redis at {self._link.address} has not answered within a second.")

    def _carry(self, operation: Operation[T], future: Future[T]) -> None:
        try:
            future.set_result(self._link.run(operation))
        except BaseException as error:
            future.set_exception(error)
