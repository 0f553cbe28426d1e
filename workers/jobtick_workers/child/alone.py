"""One attempt to a process: it runs on the main thread, and all that the process prints is its output."""

import asyncio
import select

from jobtick_workers.child.capture import flush_streams
from jobtick_workers.child.channel import Channel
from jobtick_workers.child.leftovers import Leftovers
from jobtick_workers.child.runner import BaseRunner, Item
from jobtick_workers.executor.executor import Attempt, Executor
from jobtick_workers.executor.programs import end_programs
from jobtick_workers.executor.work import RunningWork
from jobtick_workers.messages import CommandStarted, Message, OutputReady, WantsOutput
from jobtick_workers.settings import Settings


class AloneRunner(BaseRunner):
    def __init__(self, settings: Settings, channel: Channel, executor: Executor) -> None:
        super().__init__(settings, channel, executor)
        self._item: Item | None = None
        self._untidy: RunningWork | None = None
        self._unread = select.poll()
        self._unread.register(channel.ends.output_reader, select.POLLIN)

    def take_baseline(self) -> None:
        super().take_baseline()
        self._leftovers = Leftovers()
        flush_streams()
        self._collect_output()  # that of the start hooks is no attempt's

    def unfit(self) -> str | None:
        return self._unfit or self.baseline.change()

    def start(self, items: list[Item]) -> None:
        [item], state = items, self.channel.state
        if self._untidy:
            self.tidy()
        work = item.work
        work.sink, self._item, state.serial = self.channel.write_output, item, item.serial
        self.channel.send()
        ending = self.executor.perform(work) if isinstance(work, Attempt) else self.do_chore(item)
        self.leave_if_a_copy(ending)
        if not ending.outcome.done and not work.stopping:
            ending = self.excused(ending)
            if programs := self._leftovers.new_programs():
                end_programs(work, programs, [])
                self._unfit = "a failed attempt left programs running"
        self._leftovers.note_threads(work)
        flush_streams()
        self.baseline.take_back_streams()
        work.close(self.stray)
        if output := self._collect_output():
            # The supervisor knows nothing of variables that the task has just set.
            output, as_read = work.masked(output), output
            item.is_urgent = output != as_read
        state.serial, self._item, self._untidy = 0, None, work
        if state.stop_serial == item.serial:
            # The supervisor reports it once this process and all that it started are gone.
            item.stopped, self._unfit = True, "an attempt was stopped"
        self.finish(item, ending, output)

    def tidy(self) -> None:
        if work := self._untidy:
            self._untidy = None
            self.baseline.take_back_signals()
            asyncio.set_event_loop(self.executor.loop.get())
            self._leftovers.note_programs(work)

    def on_signal(self, *_: object) -> None:
        ordered = self.channel.state.stop_serial
        if self._item and self._item.serial == ordered:
            self._item.work.stop()
            self.channel.state.cancelling = self._item.work.cancelling is not None
        else:
            super().on_signal()

    def on_command(self, work: RunningWork, group: int) -> None:
        self.channel.send(CommandStarted(self.channel.state.serial, group))

    def collect_orders(self) -> list[Message]:
        return self.channel.receive()

    def _collect_output(self) -> str:
        """The supervisor reads the pipe, so that holding the GIL blocks nothing. Most attempts print nothing."""
        channel = self.channel
        # In this order, since the supervisor raises the flag before it reads.
        if not self._unread.poll(0) and not channel.state.has_output:
            return ""
        channel.send(WantsOutput(), urgent=True)
        while not channel.broken:
            # Orders to listen or look are for an idle process, and so out of date.
            for order in channel.receive():
                if type(order) is OutputReady:
                    return order.text
        return ""
