"""The one event loop of a process, so that pools opened on it stay usable."""

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import Future
from contextvars import Context, copy_context
from functools import partial
from typing import Any, TypeVar

from jobtick_workers.deadlines import GRACE
from jobtick_workers.executor.work import RunningWork, Stopped, current

T = TypeVar("T")


class Loop:
    """While `running` is set, some thread keeps it running.

    Otherwise it runs on the thread that waits for it, and in between on one of its own, if work has left tasks.
    """

    def __init__(self, borrowed: asyncio.AbstractEventLoop | None = None) -> None:
        """A borrowed loop is an application's own, which keeps it running."""
        self.running = self._borrowed = borrowed is not None
        self._loop: asyncio.AbstractEventLoop | None = borrowed
        # The tasks that work has started. The loop itself would not keep them from the garbage collector.
        self._started: set[asyncio.Task[Any]] = set()
        self._background: threading.Thread | None = None

    def get(self) -> asyncio.AbstractEventLoop:
        if self._loop is None or (self._loop.is_closed() and not self._borrowed):
            self._loop = loop = asyncio.new_event_loop()
            self._started.clear()
            loop.create_task = partial(self.note_task, loop.create_task)  # type: ignore[method-assign]
            for name in ("run_forever", "run_until_complete", "close"):  # a plain task may call these
                setattr(loop, name, partial(self._in_foreground, getattr(loop, name)))
        return self._loop

    def close(self) -> None:
        if self._loop is not None and not self._borrowed:
            self.finish_leftovers()
            self._loop.close()

    def wait(self, awaitable: Awaitable[T], work: RunningWork | None = None) -> T:
        """Await it in the caller's context, from outside the loop. Stopping the work cancels it."""
        ended: Future[asyncio.Task[tuple[Any, BaseException | None]]] = Future()
        loop = self.get()
        self._take_back()
        if work and work.on_loop:
            work.on_loop()
        loop.call_soon_threadsafe(self.start, _caught(awaitable), copy_context(), work, ended.set_result)
        if not self.running:
            ended.add_done_callback(lambda _: loop.stop())
            self.run_until(ended.done)
        result, error = ended.result().result()
        if error is not None:
            raise error
        return result  # type: ignore[no-any-return]

    def start(
        self,
        coroutine: Coroutine[Any, Any, T],
        context: Context,
        work: RunningWork | None,
        on_done: Callable[[asyncio.Task[T]], object],
    ) -> None:
        """On the loop's thread."""
        task = self.get().create_task(coroutine, context=context)
        task.add_done_callback(on_done)
        if work:
            work.on_stop(partial(self._order_cancel, work, task))

    def run_until(self, condition: Callable[[], bool]) -> None:
        """Whoever makes the condition true stops the loop. A task that stops it, or exits, ends nothing else."""
        loop = self.get()
        while not condition():
            try:
                loop.run_forever()
            except SystemExit:
                continue  # asyncio has also given it to whoever awaits that task
            except KeyboardInterrupt:
                if not self.running:
                    raise

    def unblock(self) -> None:
        """For a signal handler: raise in the task that blocks the loop, if its cancellation is waiting behind it."""
        work, task = current.get(), self._loop and asyncio.current_task(self._loop)
        if work and work.cancelling and task:
            if task is work.cancelling:
                work.cancelling = None
            raise Stopped

    def note_task(
        self, create: Callable[..., asyncio.Task[T]], *args: Any, **options: Any
    ) -> asyncio.Task[T]:
        """Stands in for the loop's `create_task`."""
        task = create(*args, **options)
        if current.get() and not task.done():
            self._started.add(task)
            task.add_done_callback(self._started.discard)
        return task

    def go_on(self) -> None:
        """Keep the tasks that work has left running, until someone else wants to run the loop."""
        if self._started and not (self.running or self._background or self.get().is_running()):
            self._background = threading.Thread(
                target=self._run_in_background, name="jobtick-loop", daemon=True
            )
            self._background.start()

    def finish_leftovers(self) -> int:
        """Before an exit, the tasks that work has left get a while to end. Answers how many were then cancelled."""
        loop = self._loop
        if not (self._started and loop) or loop.is_closed() or (self._borrowed and not loop.is_running()):
            return 0
        return self.wait(self._finish())

    async def _finish(self) -> int:
        deadline = time.monotonic() + GRACE
        self._started.discard(asyncio.current_task())
        while self._started and (left := deadline - time.monotonic()) > 0:
            await asyncio.wait(self._started, timeout=left)
        if unfinished := [task for task in self._started if task.cancel()]:
            await asyncio.wait(unfinished, timeout=1)
        return len(unfinished)

    def _run_in_background(self) -> None:
        self.run_until(lambda: self._background is None)

    def _take_back(self) -> None:
        if (thread := self._background) and thread is not threading.current_thread():
            self.get().call_soon_threadsafe(self._leave_background)
            thread.join()

    def _leave_background(self) -> None:
        self._background = None
        self.get().stop()

    def _in_foreground(self, method: Callable[..., T], *args: Any) -> T:
        self._take_back()
        return method(*args)

    def _order_cancel(self, work: RunningWork, task: asyncio.Task[Any]) -> None:
        def cancel() -> None:
            if work.cancelling:
                work.cancelling = None
                task.cancel()

        work.cancelling = task
        task.get_loop().call_soon_threadsafe(cancel)


async def _caught(awaitable: Awaitable[T]) -> tuple[T | None, BaseException | None]:
    """A task that ends in `CancelledError` loses the traceback, and `SystemExit` would stop the loop."""
    try:
        return await awaitable, None
    except BaseException as error:
        return None, error
