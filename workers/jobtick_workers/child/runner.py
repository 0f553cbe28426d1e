"""What all kinds of child have in common: how a piece of work begins and ends."""

import os
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from jobtick.errors import PermanentError, valid_text
from jobtick.store.runs.attempts import HooksCalled, Outcome, PlainJob, Report
from jobtick_workers.child.baseline import Baseline
from jobtick_workers.child.capture import flush_streams
from jobtick_workers.child.channel import Channel
from jobtick_workers.deadlines import SHUTDOWN
from jobtick_workers.executor.endings import Ending, describe
from jobtick_workers.executor.executor import Attempt, Executor
from jobtick_workers.executor.tasks import green_threads
from jobtick_workers.executor.work import RunningWork
from jobtick_workers.messages import Ended, Message
from jobtick_workers.settings import Settings


@dataclass(slots=True)
class Item:
    """A piece of work in its lane: an attempt, or else a `chore` to call."""

    serial: int
    lane: int
    work: RunningWork
    chore: Callable[[], str | None] | None = None
    job: PlainJob | None = None  # that the chore runs. It answers why the job is to be rejected, if it is
    crowd: int | None = None  # the most attempts that may share a process with it, itself included
    deadline: float = 0  # of its hooks
    # Once it has ended.
    report: Report | PlainJob | HooksCalled | None = None
    error: BaseException | None = None
    stopped: bool = False
    is_urgent: bool = False  # only this process can report it as it should be


class BaseRunner(ABC):
    """The dispatcher gives it items, and finds them in `finished` when they have ended."""

    def __init__(self, settings: Settings, channel: Channel, executor: Executor) -> None:
        self.settings = settings
        self.channel = channel
        self.executor = executor
        self.finished: deque[Item] = deque()
        self._unfit: str | None = None
        # When it got a SIGTERM that was no order to stop, as some platforms send to every process at shutdown.
        self.signalled = 0.0
        # Readable when `collect_orders` may have something, or an item may have finished.
        self.descriptor = channel.ends.control
        self.stray: Callable[[bytes], object] = partial(channel.send_output, 0)
        self._pid = os.getpid()

    def take_baseline(self) -> None:
        self.baseline = Baseline(self.executor.loop.get())
        self.executor.home = self.baseline.home

    def unfit(self) -> str | None:
        """Why this process should take no more runs, if it should not."""
        return self._unfit

    def serve(self, dispatch: Callable[[], None]) -> None:
        dispatch()

    def room(self) -> int:
        """How many items it could start at once, were there lanes for them."""
        return 1

    def tidy(self) -> None:  # noqa: B027 - only one kind has anything to do
        """Work that can be done while Redis answers."""

    def on_signal(self, *_: object) -> None:
        self.signalled = time.monotonic()

    @abstractmethod
    def start(self, items: list[Item]) -> None: ...

    @abstractmethod
    def collect_orders(self) -> list[Message]:
        """Those that are for the dispatcher. Call it when `descriptor` is readable."""

    @abstractmethod
    def on_command(self, work: RunningWork, group: int) -> None: ...

    def do_chore(self, item: Item) -> Ending:
        assert item.chore
        try:
            reason = self.executor.call_as(item.work, item.chore)
        except BaseException as error:
            reason = describe(error)[0]
        return Ending(Outcome("failed", valid_text(str(reason))) if reason else Outcome("succeeded"))

    def leave_if_a_copy(self, ending: Ending) -> None:
        """A task may fork and let the copy return."""
        if os.getpid() != self._pid:
            flush_streams()
            os._exit(not ending.outcome.done)

    def excused(self, ending: Ending) -> Ending:
        """A failure that comes of a signal to every process, the supervisor among them, costs no attempt."""
        failed = ending.outcome.result == "failed" or (
            # `retry_on` cannot have foreseen what a signal makes the task raise.
            ending.outcome.result == "permanent" and not issubclass(type(ending.error), PermanentError)
        )
        if not (failed and (self.signalled or ending.outcome.exit_code == 143)):
            return ending
        # The signal may reach a command, this process and the supervisor in any order.
        deadline = (self.signalled or time.monotonic()) + 0.5
        while not (self.signalled and self.channel.state.drain):
            if time.monotonic() > deadline:
                return ending
            time.sleep(0.01)
        reason = f"{SHUTDOWN.error} {ending.outcome.error}"
        return Ending(ending.outcome._replace(result="interrupted", error=reason))

    def finish(self, item: Item, ending: Ending, output: str) -> None:
        work, outcome = item.work, ending.outcome
        if item.job:
            item.report = item.job._replace(rejected=outcome.error)
        elif isinstance(work, Attempt) and not item.stopped:
            item.report = Report(item.lane, work.run.id, work.run.attempt, outcome, output)
            item.error = ending.error
        elif isinstance(item.report, HooksCalled) and item.stopped:
            item.report = item.report._replace(undone=time.monotonic() < item.deadline)
        self.channel.send(Ended(item.serial, outcome, time.monotonic(), item.stopped), urgent=item.stopped)
        if green_threads():
            self._unfit = "a task has patched the standard library"
        self.finished.append(item)
