"""An asyncio connection works only on the loop that opened it, so it is closed as that loop ends."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import suppress
from typing import Any, Generic, TypeVar
from weakref import WeakSet

from jobtick.store.connection.explaining import FAILURES

T = TypeVar("T")


class PerLoop(Generic[T]):
    """A value for each event loop, made when that loop first asks."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[asyncio.AbstractEventLoop, T] = {}

    def get(self) -> T:
        loop = asyncio.get_running_loop()
        if loop not in self._values:
            for ended in filter(lambda each: each.is_closed(), list(self._values)):
                self._values.pop(ended, None)
            self._values[loop] = self._make()
        return self._values[loop]


class _Closer:
    def __init__(self) -> None:
        self.pools: WeakSet[Any] = WeakSet()
        # A loop has no hook for its end, but `asyncio.run` closes each generator that has been started on it.
        self._generator = self._close_at_the_end()
        with suppress(StopIteration):
            self._generator.asend(None).send(None)

    async def _close_at_the_end(self) -> AsyncGenerator[None, None]:
        try:
            yield
        finally:
            for pool in list(self.pools):
                with suppress(*FAILURES):
                    await pool.disconnect()


_closers = PerLoop(_Closer)


def close_with_loop(pools: Iterable[Any]) -> None:
    _closers.get().pools.update(pools)
