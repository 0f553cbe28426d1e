"""Follows a child that has one attempt at a time. All that it prints is that attempt's, and a stop ends the child."""

import signal

from jobtick.store.runs.attempts import Outcome, Report
from jobtick_workers.deadlines import GRACE
from jobtick_workers.messages import Ended, Message, OutputReady, Prefetched, WantsOutput
from jobtick_workers.supervisor.child_monitor import ChildMonitor, Orphan
from jobtick_workers.supervisor.verdicts import Tracked

# Seconds after a batch's time, in which the child would have reported it.
_RECALL_AFTER = 0.02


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

    def enforce(self, now: float) -> None:
        if self._prefetched and now > self._prefetched.until + _RECALL_AFTER:
            self._recall(self._prefetched)
            self._prefetched = None
        super().enforce(now)

    def _recall(self, batch: Prefetched) -> None:
        """One run of a batch is taking long. Nothing else waits for it: not those that have ended, nor the rest."""
        for lane, run in batch.runs:
            if not self.process.state.has_reached(batch.batch, lane):
                self.orphans.append(Orphan(self, None, Report.unstarted(lane, run, batch.batch)))
        # All but the latest to begin are plain successes, or the batch would have ended with them.
        for work in [*self._unreported.values(), *self.underway.values()][:-1]:
            if work.ended:
                work.is_recalled = True
                self._orphan(work, work.ended.outcome)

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
