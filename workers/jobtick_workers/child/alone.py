"""One attempt to a process: it runs on the main thread, and all that the process prints is its output."""

import select
from functools import partial

from jobtick_workers.child.capture import flush_streams, write_all
from jobtick_workers.child.channel import Channel
from jobtick_workers.child.runner import BaseRunner, Item
from jobtick_workers.executor.executor import Attempt, Executor
from jobtick_workers.executor.programs import end_programs
from jobtick_workers.executor.work import Work
from jobtick_workers.messages import CommandStarted, Message, OutputReady, WantsOutput
from jobtick_workers.settings import Settings


class AloneRunner(BaseRunner):
    def __init__(self, settings: Settings, channel: Channel, executor: Executor) -> None:
        super().__init__(settings, channel, executor)
        self._item: Item | None = None
        self._untidy: Work | None = None
        self._sink = partial(write_all, channel.ends.output_writer)
        self._unread = select.poll()
        self._unread.register(channel.ends.output_reader, select.POLLIN)

    def take_baseline(self) -> None:
        super().take_baseline()
        self._collect_output()  # that of the start hooks is no attempt's

    def start(self, items: list[Item]) -> None:
        [item], state = items, self.channel.state
        if self._untidy:
            self.tidy()
        work, loop = item.work, self.executor.loop.get()
        work.sink, self._item, state.serial = self._sink, item, item.serial
        self.channel.send()
        ending = self.executor.perform(work) if isinstance(work, Attempt) else self.do_chore(item)
        self.leave_if_a_copy(ending)
        if not ending.outcome.done and not work.stopping:
            ending = self.excused(ending)
            if programs := self.baseline.new_programs():
                end_programs(work, programs, [])
                self.spent = "a failed attempt left programs running"
        if loop.is_closed():
            self.spent = "an attempt closed the loop"
        self.baseline.note_threads(work)
        work.close(self.stray)
        if output := self._collect_output():
            output = work.masked(
                output
            )  # the supervisor knows nothing of variables that the task has just set
        state.serial, self._item, self._untidy = 0, None, work
        if state.stop_serial == item.serial:
            # The supervisor reports it once this process and all that it started are gone.
            item.stopped, self.spent = True, "an attempt was stopped"
        self.finish(item, ending, output)

    def tidy(self) -> None:
        if work := self._untidy:
            self._untidy = None
            try:
                self.baseline.restore()
                self.baseline.note_programs(work)
            except OSError:
                self.channel.broken = True

    def on_signal(self, *_: object) -> None:
        ordered = self.channel.state.stop_serial
        if self._item and self._item.serial == ordered:
            self._item.work.stop()
            self.channel.state.cancelling = self._item.work.cancelling is not None
        else:
            super().on_signal()

    def on_command(self, work: Work, group: int) -> None:
        self.channel.send(CommandStarted(self.channel.state.serial, group))

    def collect_orders(self) -> list[Message]:
        return self.channel.receive()

    def _collect_output(self) -> str:
        """The supervisor reads the pipe, so that holding the GIL blocks nothing. Most attempts print nothing."""
        flush_streams()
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
