"""A child that is a thread. It runs async tasks on the application's loop."""

import asyncio
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from contextvars import Context

from jobtick.store.upkeep.processes import unique_name
from jobtick_workers.child.channel import Channel
from jobtick_workers.child.concurrent import ConcurrentRunner
from jobtick_workers.child.dispatcher import Dispatcher
from jobtick_workers.executor.endings import describe
from jobtick_workers.executor.executor import Executor
from jobtick_workers.executor.loop import Loop
from jobtick_workers.messages import Ready
from jobtick_workers.settings import Settings
from jobtick_workers.supervisor.child_handle import ChildHandle


class _HostedRunner(ConcurrentRunner):
    def __init__(self, settings: Settings, channel: Channel, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__(settings, channel, Executor(settings.per_process, self.on_command, Loop(loop)))
        self.stray = lambda data: None  # it has reached the application's own stream

    def serve(self, dispatch: Callable[[], None]) -> None:
        """Even after a fault it returns only when all its work has ended, so that no retry starts beside it."""
        orders = threading.Thread(
            target=self._serve_with, args=[self._handle_orders], name="jobtick-orders", daemon=True
        )
        orders.start()
        self._serve_with(dispatch)
        self.abandon()
        while self._underway and not self.executor.loop.get().is_closed():
            time.sleep(0.05)
        orders.join()
        if self._fault:
            raise self._fault

    def abandon(self) -> None:
        self.channel.state.drain = True
        for work in list(self._underway.values()):
            self.executor.stop(work, 0)

    def close(self) -> None:
        self.channel.close()
        self._news.close()
        self.executor.close()

    def _end(self) -> None:
        self._done = self.channel.state.drain = True


class ChildThread(ChildHandle):
    killable = False

    def __init__(
        self, settings: Settings, isolated: bool, loop: asyncio.AbstractEventLoop, context: Context
    ) -> None:
        super().__init__()
        self.name, self.pid = unique_name(), os.getpid()
        with ExitStack() as on_failure:
            self._runner = _HostedRunner(settings, Channel(self._connect(on_failure), self.state), loop)
            self._runner.executor.context = context
            threading.Thread(
                target=self._live, args=[isolated], name="jobtick-dispatcher", daemon=True
            ).start()
            on_failure.pop_all()

    def _live(self, isolated: bool) -> None:
        runner, status = self._runner, 0
        try:
            with closing(Dispatcher(self.name, runner, isolated)) as dispatcher:
                runner.channel.send(Ready(), urgent=True)
                runner.serve(dispatcher.run)
                runner.channel.send()
        except BaseException as error:
            summary, lines = describe(error)
            runner.channel.log("child-failed", "error", pid=self.pid, error=summary.strip(), traceback=lines)
            status = 1
        runner.close()
        self.status = status

    def signal(self, number: int) -> None:
        """The process's signals are the application's."""

    def terminate_group(self) -> None:
        """So is its group."""

    def has_survivors(self) -> bool:
        return False

    def kill(self) -> None:
        """A thread can only be asked."""
        if self.status is None:
            self._runner.abandon()

    def cause_of_death(self) -> str:
        return "The Runner's worker failed. Its log has the cause."
