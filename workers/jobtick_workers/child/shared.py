"""Many attempts in one process. The main thread runs the loop; the dispatcher and the orders have a thread each."""

import asyncio
import faulthandler
import signal
import threading
import time
from collections.abc import Callable

from jobtick_workers.child.capture import watch_streams
from jobtick_workers.child.channel import Channel
from jobtick_workers.child.concurrent import ConcurrentRunner
from jobtick_workers.child.loop_watch import LoopWatch
from jobtick_workers.child.runner import Item
from jobtick_workers.executor.executor import Executor
from jobtick_workers.executor.work import RunningWork
from jobtick_workers.settings import Settings

# The supervisor sends it to a process that runs no Python code, to have the main thread's stack in the log.
DUMP_SIGNAL = signal.SIGWINCH
# How long a process lives on after a task has closed its descriptors, in seconds.
CLOSED_PIPE_GRACE = 2.0


class SharedRunner(ConcurrentRunner):
    def __init__(self, settings: Settings, channel: Channel, executor: Executor) -> None:
        super().__init__(settings, channel, executor)
        self._watch = LoopWatch(executor.loop.get(), channel, self._serials.get, self._nudge)

    def serve(self, dispatch: Callable[[], None]) -> None:
        loop = self.executor.loop
        faulthandler.register(DUMP_SIGNAL, self.channel.ends.output_writer, all_threads=False)
        if signal.getsignal(signal.SIGALRM) == signal.SIG_DFL:
            signal.signal(signal.SIGALRM, lambda *_: None)  # one task's alarm must not end the others
        watch_streams()
        loop.running, self.executor.prepare_thread = True, self.baseline.give_thread_own_folder
        for name, function in (("orders", self._handle_orders), ("dispatcher", dispatch)):
            thread = threading.Thread(
                target=self._serve_with, args=[function], name=f"jobtick-{name}", daemon=True
            )
            thread.start()
        try:
            loop.run_until(lambda: self._done)
        except (OSError, ValueError):
            # A task has closed the loop's descriptors. The dispatcher still reports what ends on a thread.
            self.channel.broken = True
            thread.join(CLOSED_PIPE_GRACE)
            raise
        loop.running = False
        if self._fault:
            raise self._fault

    def unfit(self) -> str | None:
        return self._unfit or self.baseline.change()

    def room(self) -> int:
        return 0 if self._watch.blocked else super().room()

    def start(self, items: list[Item]) -> None:
        if not self._underway:
            self.baseline.take_back_streams()
        super().start(items)

    def _on_started(self, count: int) -> None:
        self.baseline.take_back_signals()
        super()._on_started(count)

    def _tidy_after(self, work: RunningWork) -> None:
        self.baseline.take_back_signals()
        if work.replaced_streams:
            self.baseline.take_back_streams()

    def _look_around(self) -> None:
        self.channel.state.pulse = time.monotonic()
        self._watch.look()

    def _end(self) -> None:
        if not self._done:
            self.executor.loop.get().call_soon_threadsafe(self._stop_loop)

    def _stop_loop(self) -> None:
        self._done = True
        asyncio.get_running_loop().stop()
