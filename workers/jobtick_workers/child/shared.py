"""Many attempts in one process. The main thread runs the loop; the dispatcher and the orders have a thread each."""

import asyncio
import faulthandler
import signal
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial

from jobtick.services.lifetime import Stop
from jobtick.store.connection.wakeup import wait_readable
from jobtick_workers.child.capture import watch_streams
from jobtick_workers.child.channel import Channel
from jobtick_workers.child.loop_watch import LoopWatch
from jobtick_workers.child.runner import Item, Runner
from jobtick_workers.executor.endings import Ending
from jobtick_workers.executor.executor import Attempt, Executor, Start
from jobtick_workers.executor.work import Work
from jobtick_workers.messages import CommandStarted, Message, OnLoop, StopWork
from jobtick_workers.output import Output
from jobtick_workers.settings import Settings

# The supervisor sends it to a process that runs no Python code, to have the main thread's stack in the log.
DUMP_SIGNAL = signal.SIGWINCH
# How long a process lives on after a task has closed its descriptors, in seconds.
DEAF_GRACE = 2.0
# How many attempts may have been taken and not yet started on the loop.
_MOST_UNSTARTED = 200


class SharedRunner(Runner):
    def __init__(self, settings: Settings, channel: Channel, executor: Executor) -> None:
        super().__init__(settings, channel, executor)
        self._news = Stop()
        self.descriptor = self._news.descriptor
        self._nudged = False
        self._orders: deque[Message] = deque()
        self._underway: dict[int, Work] = {}
        self._serials: dict[Work, int] = {}
        self._given = self._started = 0
        self._done = False
        self._fault: BaseException | None = None
        self._watch = LoopWatch(executor.loop.get(), channel, self._serials.get, self._nudge)

    def serve(self, dispatch: Callable[[], None]) -> None:
        loop = self.executor.loop
        faulthandler.register(DUMP_SIGNAL, self.channel.ends.output_writer, all_threads=False)
        if signal.getsignal(signal.SIGALRM) == signal.SIG_DFL:
            signal.signal(signal.SIGALRM, lambda *_: None)  # one task's alarm must not end the others
        watch_streams()
        loop.running, self.executor.prepare_thread = True, self.baseline.give_thread_own_folder
        for name, function in (("orders", self._heed_orders), ("dispatcher", dispatch)):
            thread = threading.Thread(
                target=self._serve_with, args=[function], name=f"jobtick-{name}", daemon=True
            )
            thread.start()
        try:
            loop.run_until(lambda: self._done)
        except (OSError, ValueError):
            # A task has closed the loop's descriptors. The dispatcher still reports what ends on a thread.
            self.channel.broken = True
            thread.join(DEAF_GRACE)
            raise
        loop.running = False
        if self._fault:
            raise self._fault

    def room(self) -> int:
        return 0 if self._watch.blocked else _MOST_UNSTARTED - (self._given - self._started)

    def start(self, items: list[Item]) -> None:
        self.channel.send()
        self.baseline.restore_folder()
        if not self._underway:
            self.baseline.restore_streams()
        starts = []
        for item in items:
            work, output = item.work, Output()
            self._underway[item.serial], self._serials[work] = work, item.serial
            on_end = partial(self._vital, self._on_end, item, output)
            if isinstance(work, Attempt):
                work.sink = partial(self._keep, item.serial, output)
                work.on_loop = partial(self.channel.send, OnLoop(item.serial))
                starts.append(Start(work, on_end))
            else:
                self.executor.start_thread(partial(self.do_chore, item), on_end)
        self._given += len(starts)
        self.executor.start(starts, partial(self._on_started, len(starts)))

    def on_command(self, work: Work, group: int) -> None:
        self.channel.send(CommandStarted(self._serials[work], group))

    def collect_orders(self) -> list[Message]:
        self._guarded(self._news.clear)
        if self.channel.broken:
            time.sleep(0.01)  # a closed descriptor always seems readable
        self._nudged = False
        return [self._orders.popleft() for _ in range(len(self._orders))]

    def _nudge(self) -> None:
        if not self._nudged:
            self._nudged = True
            self._guarded(self._news.nudge)

    def _guarded(self, function: Callable[[], object]) -> None:
        """A task may have closed our descriptors, whose numbers may be another file's by now."""
        try:
            if not self.channel.broken:
                function()
        except OSError:
            self.channel.broken = True

    def _on_started(self, count: int) -> None:
        self.baseline.restore_signals()
        self._started += count
        self._nudge()

    def _keep(self, serial: int, output: Output, data: bytes) -> None:
        """The supervisor's copy is for reading meanwhile, and outlives a crash."""
        output.add(data)
        self.channel.send_output(serial, data)

    def _on_end(self, item: Item, output: Output, ending: Ending) -> None:
        self.leave_if_a_copy(ending)
        work = item.work
        del self._underway[item.serial], self._serials[work]
        self.baseline.restore_signals()
        if not self._underway:
            self.baseline.cancel_alarm()
        if work.replaced_streams:
            self._guarded(self.baseline.restore_streams)
        self.baseline.restore_encoding()
        item.stopped = work.stopping
        if not item.stopped:
            ending = self.excused(ending)
            # Some other code may have cancelled every task on the loop. Alone, it can only have been its own.
            if issubclass(type(ending.error), asyncio.CancelledError) and item.crowd != 1:
                reason = "It was cancelled by other code in its process."
                ending = Ending(ending.outcome._replace(result="interrupted", error=reason, turned_out=True))
        work.close(self.stray)
        self.finish(item, ending, output.text() if output.size else "")
        self._nudge()

    def _heed_orders(self) -> None:
        """Not the dispatcher's job, since that may be waiting for Redis."""
        channel = self.channel
        while not self._done:
            channel.state.pulse = time.monotonic()
            if wait_readable([] if channel.broken else [channel.ends.control], LoopWatch.EVERY):
                for order in channel.receive():
                    if type(order) is not StopWork:
                        self._orders.append(order)
                    elif work := self._underway.get(order.serial):
                        self.executor.stop(work, order.grace)
                self._nudge()
            elif self.signalled:
                self._nudge()
            self._watch.look()

    def _serve_with(self, function: Callable[[], None]) -> None:
        """The process ends with either of its own threads."""
        self._vital(function)
        self._end()

    def _vital(self, function: Callable[..., None], *args: object) -> None:
        """A fault in our own code ends the process, which a thread or the loop would otherwise swallow."""
        try:
            function(*args)
        except BaseException as error:
            self._fault = self._fault if self._done else error
            self._end()

    def _end(self) -> None:
        if not self._done:
            self.executor.loop.get().call_soon_threadsafe(self._stop_loop)

    def _stop_loop(self) -> None:
        self._done = True
        asyncio.get_running_loop().stop()
