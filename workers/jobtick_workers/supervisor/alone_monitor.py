"""Follows a child that has one attempt at a time. All that it prints is that attempt's, and a stop ends the child."""

import signal

from jobtick.store.runs.attempts import Outcome
from jobtick_workers.deadlines import GRACE
from jobtick_workers.messages import Ended, Message, OutputReady, WantsOutput
from jobtick_workers.supervisor.child_monitor import ChildMonitor
from jobtick_workers.supervisor.verdicts import Tracked


class AloneMonitor(ChildMonitor):
    _unplaced = b""  # output that has been read, until it is known whose it is

    def read_output(self) -> None:
        state = self.process.state
        state.has_output = True
        self._place_output()
        for data in self.process.outputs():
            self._unplaced = data
            # An attempt may have begun since they were last read, or have named its secrets. If it wants its
            # output, this is entered again.
            self.read_messages()
            self._place_output()
        work = self._printing_work()
        state.has_output = bool(work and work.output and not work.output_handed_over)

    def _place_output(self) -> None:
        if data := self._unplaced:
            self._unplaced = b""
            self._printed(self._printing_work(), data)

    def _printing_work(self) -> Tracked | None:
        """What a stopped attempt started may go on printing as it cleans up."""
        for work in (*self.underway.values(), *self._unreported.values()):
            if work.deadlines.verdict or not (work.ended or work.output_handed_over):
                return work
        return None

    def _handle(self, message: Message) -> None:
        if type(message) is WantsOutput:
            self.read_output()
            if work := self._printing_work():
                work.output_handed_over = True
            self.process.state.has_output = False
            self.process.send(OutputReady(self._end_output(work)))
        else:
            super()._handle(message)

    def _ended(self, work: Tracked, ended: Ended) -> None:
        super()._ended(work, ended)
        if ended.stopped:
            self._expect_exit(work.deadlines.force_at)

    def _tell_to_stop(self, work: Tracked, now: float) -> None:
        state = self.process.state
        state.stop_serial = work.began.serial
        if state.serial == work.began.serial:  # else it has just ended; if the child saw the order, it exits
            self.process.terminate_group()

    def _use_force(self, stopping: list[Tracked], now: float) -> None:
        force_at = stopping[0].deadlines.force_at
        if now >= force_at:
            self._kill(f"run {stopping[0].began.run} would not stop")
        elif self.process.state.cancelling and now > force_at - GRACE + 1:
            # A task that blocks its loop never sees its cancellation.
            self.process.state.cancelling = False
            self.process.signal(signal.SIGURG)

    def _after_crash(self, cause: str, stopping: bool) -> Outcome:
        if not stopping:  # else our own signal may have ended it
            self._log("child-died", "error", pid=self.process.pid, reason=cause)
        return Outcome("lost", cause)
