"""Follows a child that has many attempts at once. One may stall the others, and killing one means killing all."""

import signal
import time
from itertools import islice
from typing import Any

from jobtick.store.runs.attempts import Outcome
from jobtick.store.runs.leases import Departure
from jobtick_workers.child.shared import CLOSED_PIPE_GRACE, DUMP_SIGNAL
from jobtick_workers.deadlines import SETTLING
from jobtick_workers.groups import signal_group
from jobtick_workers.messages import Began, Blocked, Ended, Message, OnLoop, StopWork
from jobtick_workers.supervisor.child_monitor import ChildMonitor
from jobtick_workers.supervisor.verdicts import Stall, Tracked

# A process that runs no Python code for this many seconds is stalled.
_STALLED_AFTER = 1.0


class SharedMonitor(ChildMonitor):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._stalls: dict[bool, Stall] = {}  # that last, by `loop_only`

    def read_output(self) -> None:
        """It is no attempt's, since theirs comes in messages."""
        for data in self.process.outputs():
            self._printed(None, data)

    def _began(self, began: Began) -> Tracked:
        work = super()._began(began)
        if len(self.underway) > 1:
            work.had_neighbours = next(iter(self.underway.values())).had_neighbours = True
        return work

    def _ended(self, work: Tracked, ended: Ended) -> None:
        super()._ended(work, ended)
        self._end_output(work)
        if ended.stopped and work.began.attempt:
            del self._unreported[ended.serial]
            self._count_stalls(work)
            self._orphan(work, work.final_verdict())

    def _handle(self, message: Message) -> None:
        match message:
            case OnLoop(serial):
                if work := self.underway.get(serial):
                    work.began.on_loop = True
            case Blocked(until=None):
                self._loop_blocked(message)
            case Blocked(until=float(until)):
                self._end_stall(True, until)
            case _:
                super()._handle(message)

    # Stalls

    def _loop_blocked(self, blocked: Blocked) -> None:
        began = work.began if (work := self.underway.get(blocked.serial)) else None
        culprit = f"run {began.run}, which blocked" if began else "code that blocked"
        self._stalls[True] = Stall(blocked.since, blocked.serial, f"{culprit} the event loop", True)
        about = {"schedule": began.schedule, "run": began.run} if began else {}
        self._log("loop-blocked", "warning", **about, pid=self.process.pid, at=blocked.place or None)

    def _check_pulse(self, now: float) -> None:
        pulse = self.process.state.pulse
        if now - pulse < _STALLED_AFTER:
            self._end_stall(False, now)
        elif pulse and self.underway and False not in self._stalls:
            self._stalls[False] = Stall(pulse, 0, "code that kept the interpreter's lock", False)
            runs = ",".join(work.began.run or "" for work in islice(self.underway.values(), 10))
            self._log(
                "process-stalled", "warning", pid=self.process.pid, running=len(self.underway), runs=runs
            )
            self.process.signal(DUMP_SIGNAL)

    def _end_stall(self, loop_only: bool, until: float) -> None:
        if stall := self._stalls.pop(loop_only, None):
            for work in self._timed.values():
                work.count_stall(stall, until)

    def _count_stalls(self, work: Tracked) -> None:
        for stall in self._stalls.values():
            work.count_stall(stall, time.monotonic())

    # Stopping

    def enforce(self, now: float) -> None:
        self._check_pulse(now)
        if self.process.messages in self.process.hung_up:
            # A task has closed its descriptors. It reports what has ended, but its loop will never wake.
            self._expect_exit(now + CLOSED_PIPE_GRACE)
        super().enforce(now)

    def _tell_to_stop(self, work: Tracked, now: float) -> None:
        self.process.send(StopWork(work.began.serial, work.deadlines.force_at - now))

    def _use_force(self, stopping: list[Tracked], now: float) -> None:
        for work in stopping:
            if work.group and now >= work.deadlines.force_at:
                signal_group(work.group, signal.SIGKILL)
        stuck = [
            work
            for work in stopping
            if now > min(work.deadlines.force_at + SETTLING, work.deadlines.evict_at)
        ]
        if not self.process.killable:  # all that can be done is to hold them until they end
            for work in stuck:
                del self._timed[work.began.serial]
                work.began.fenced = False  # or it would be timed again
                self._log("will-not-stop", "warning", pid=self.process.pid, run=work.began.run)
        elif stuck:
            first = min(stuck, key=lambda work: work.deadlines.evict_at)
            if not self.process.state.drain:
                self.drain()
                self._log("will-not-stop", "warning", pid=self.process.pid, run=first.began.run)
            if now > first.deadlines.evict_at or len(stuck) == len(self.underway):
                self._kill(f"run {first.began.run} would not stop")

    # The end

    def departure(self) -> Departure | None:
        if self.process.status is not None:
            for loop_only in list(self._stalls):
                self._end_stall(loop_only, time.monotonic())
        return super().departure()

    def _after_crash(self, cause: str, stopping: bool) -> Outcome:
        self._log("child-died", "error", pid=self.process.pid, reason=cause)
        return Outcome("interrupted", cause, evicted=True)

    def _orphan(self, work: Tracked, outcome: Outcome, notice: bool = False) -> None:
        """Only a notice can bring about its ping now."""
        super()._orphan(work, outcome, work.began.pinged)
