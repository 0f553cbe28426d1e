"""Calls start and stop hooks, and lets an async hook surround work that is not async."""

import asyncio
import inspect
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from contextvars import Context, copy_context
from types import TracebackType

from jobtick_workers.executor.loop import Loop
from jobtick_workers.executor.work import RunningWork


def call_hook(hook: Callable[[], object], loop: Loop) -> None:
    if inspect.isawaitable(result := hook()):
        loop.wait(result)


class HostedHook:
    """Enters and leaves an async context manager in one asyncio task, as timeouts and task groups require."""

    def __init__(self, manager: AbstractAsyncContextManager[object], loop: Loop, work: RunningWork) -> None:
        self._manager = manager
        self._loop = loop
        self._work = work

    def __enter__(self) -> None:
        # The work sees the context variables that the hook has set.
        for variable, value in self._loop.wait(self._enter(), self._work).items():
            variable.set(value)

    def __exit__(self, kind: object, error: BaseException | None, frames: TracebackType | None) -> None:
        self._loop.wait(self._exit(error))

    async def _enter(self) -> Context:
        loop = asyncio.get_running_loop()
        entered: asyncio.Future[Context] = loop.create_future()
        self._ended: asyncio.Future[BaseException | None] = loop.create_future()
        self._host = loop.create_task(self._surround(entered))
        try:
            return await entered
        except BaseException:
            self._host.cancel()
            await asyncio.wait([self._host])
            raise

    async def _exit(self, error: BaseException | None) -> None:
        if not self._ended.done():
            self._ended.set_result(error)
        if fault := await self._host:
            raise fault

    async def _surround(self, entered: asyncio.Future[Context]) -> BaseException | None:
        """Answers what came out of the hook."""
        try:
            async with self._manager:
                entered.set_result(copy_context())
                if (error := await self._ended) is not None:
                    raise error
        except BaseException as fault:
            if not entered.done():
                entered.set_exception(fault)
            return fault
        return None
