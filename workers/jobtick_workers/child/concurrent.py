"""Many attempts at once: async ones on a loop that something else keeps running, and the rest on threads."""

import asyncio
import time
from abc import abstractmethod
from collections import deque
from collections.abc import Callable
from functools import partial

from jobtick.services.lifetime import Stop
from jobtick.store.connection.wakeup import wait_readable
from jobtick_workers.child.channel import Channel
from jobtick_workers.child.loop_watch import LoopWatch
from jobtick_workers.child.runner import BaseRunner, Item
from jobtick_workers.executor.endings import Ending
from jobtick_workers.executor.executor import Attempt, Executor, Start
from jobtick_workers.executor.work import RunningWork
from jobtick_workers.messages import CommandStarted, Message, OnLoop, StopWork
from jobtick_workers.output import MaskedOutput
from jobtick_workers.settings import Settings

# How many attempts may have been taken and not yet started on the loop.
_MOST_UNSTARTED = 200


class ConcurrentRunner(BaseRunner):
    def __init__(self, settings: Settings, channel: Channel, executor: Executor) -> None:
        super().__init__(settings, channel, executor)
        self._news = Stop()
        self.descriptor = self._news.descriptor
        self._nudged = False
        self._orders: deque[Message] = deque()
        self._underway: dict[int, RunningWork] = {}
        self._serials: dict[RunningWork, int] = {}
        self._given = self._started = 0
        self._done = False
        self._fault: BaseException | None = None

    @abstractmethod
    def _end(self) -> None:
        """From any thread: make `serve` return."""

    def _look_around(self) -> None:
        """Called ten times a second, or more, on the thread that takes orders."""

    def _tidy_after(self, work: RunningWork) -> None:
        """Called as each piece of work ends."""

    def room(self) -> int:
        return _MOST_UNSTARTED - (self._given - self._started)

    def start(self, items: list[Item]) -> None:
        self.channel.send()
        starts = []
        for item in items:
            work, output = item.work, MaskedOutput()
            self._underway[item.serial], self._serials[work] = work, item.serial
            on_end = partial(self._end_on_fault, self._on_end, item, output)
            if isinstance(work, Attempt):
                work.sink = partial(self._keep, item, output)
                work.on_loop = partial(self.channel.send, OnLoop(item.serial))
                starts.append(Start(work, on_end))
            else:
                if not self.settings.hosted:  # so that the supervisor knows whose secrets to mask in it
                    work.sink = partial(self.channel.send_output, item.serial)
                self.executor.start_thread(partial(self.do_chore, item), on_end)
        self._given += len(starts)
        self.executor.start(starts, partial(self._on_started, len(starts)))

    def on_command(self, work: RunningWork, group: int) -> None:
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
        self._started += count
        self._nudge()

    def _keep(self, item: Item, output: MaskedOutput, data: bytes) -> None:
        """The supervisor's copy is for reading meanwhile, and outlives a crash."""
        output.write(data, item.work.secrets)
        self.channel.send_output(item.serial, data)

    def _on_end(self, item: Item, output: MaskedOutput, ending: Ending) -> None:
        self.leave_if_a_copy(ending)
        work = item.work
        del self._underway[item.serial], self._serials[work]
        self._tidy_after(work)
        item.stopped = work.stopping
        if not item.stopped:
            ending = self.excused(ending)
            # Some other code may have cancelled every task on the loop. Alone, it can only have been its own.
            if issubclass(type(ending.error), asyncio.CancelledError) and item.crowd != 1:
                reason = "It was cancelled by other code in its process."
                ending = Ending(ending.outcome._replace(result="interrupted", error=reason, evicted=True))
        work.close(self.stray)
        if work.written:
            output.end()
        self.finish(item, ending, output.text() if output.size else "")
        self._nudge()

    def _handle_orders(self) -> None:
        """Not the dispatcher's job, since that may be waiting for Redis."""
        channel = self.channel
        while not self._done:
            if wait_readable([] if channel.broken else [channel.ends.control], LoopWatch.EVERY):
                for order in channel.receive():
                    if type(order) is not StopWork:
                        self._orders.append(order)
                    elif work := self._underway.get(order.serial):
                        self.executor.stop(work, order.grace)
                self._nudge()
            elif self.signalled:
                self._nudge()
            self._look_around()

    def _serve_with(self, function: Callable[[], None]) -> None:
        """The child ends with either of its own threads."""
        self._end_on_fault(function)
        self._end()

    def _end_on_fault(self, function: Callable[..., None], *args: object) -> None:
        """A fault in our own code ends the child, which a thread or the loop would otherwise swallow."""
        try:
            function(*args)
        except BaseException as error:
            self._fault = self._fault if self._done else error
            self._end()
