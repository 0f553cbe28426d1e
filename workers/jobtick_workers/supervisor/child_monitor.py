"""Follows one child's work by its messages, and stops what has to be stopped."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from datetime import timedelta
from math import inf
from typing import NamedTuple

from jobtick.model.run import RunState
from jobtick.runtime.log import EventLog
from jobtick.runtime.masking import known
from jobtick.store.runs.attempts import STALE, Outcome, PlainJob, Report
from jobtick.store.runs.leases import Departure
from jobtick.timing.durations import format_duration
from jobtick_workers import messages
from jobtick_workers.deadlines import GRACE, SHUTDOWN, Deadlines
from jobtick_workers.messages import Began, Ended, Message
from jobtick_workers.output import MaskedOutput
from jobtick_workers.settings import Settings
from jobtick_workers.supervisor.child_handle import ChildHandle
from jobtick_workers.supervisor.verdicts import Tracked, after_death


class Orphan(NamedTuple):
    """Work that its child will not report."""

    child: "ChildMonitor"
    work: Tracked | None  # unless it never began
    report: Report | PlainJob


class ChildMonitor(ABC):
    """What holds for both kinds of child. `on_message` gets the messages that concern the whole worker."""

    def __init__(
        self,
        process: ChildHandle,
        settings: Settings,
        isolated: bool,
        log: EventLog,
        on_message: Callable[["ChildMonitor", Message], None],
    ) -> None:
        self.process = process
        self.isolated = isolated
        self.ready = False
        self.retiring_since: float | None = None
        self.renewed_at = 0.0  # when the latest renewal of its lease was asked for
        self.trouble: str | None = None
        self.underway: dict[int, Tracked] = {}
        # Those with output, progress or a cursor that Redis lacks, longest waiting first.
        self.printing: dict[int, Tracked] = {}
        self.commands: dict[int, int] = {}  # their groups
        self.orphans: list[Orphan] = []
        self._settings = settings
        self._log = log
        self._on_message = on_message
        self._timed: dict[
            int, Tracked
        ] = {}  # those under way with a timeout, a verdict, or a fence that is near
        self._unreported: dict[int, Tracked] = {}
        self._prefetched: messages.Prefetched | None = None  # until the child has reported that batch
        self._secrets = known.NONE  # in its environment, which a hook or an import may have added to
        self._exit_by = inf
        self._killed_for: str | None = None

    @abstractmethod
    def read_output(self) -> None:
        """Take what the child has written to its descriptors."""

    @abstractmethod
    def _tell_to_stop(self, work: Tracked, now: float) -> None: ...

    @abstractmethod
    def _use_force(self, stopping: list[Tracked], now: float) -> None:
        """Called again and again while any work has a verdict and has not ended."""

    @abstractmethod
    def _after_crash(self, cause: str, stopping: bool) -> Outcome:
        """Logs the death. Answers the outcome for work that the child had not begun, if it had no other."""

    # Listening

    def read_messages(self) -> int:
        """Answers how many there were."""
        received = self.process.receive()
        for message in received:
            if type(message) is Began:
                self._began(message)
            elif type(message) is Ended:
                if work := self.underway.pop(message.serial, None):
                    self._ended(work, message)
            elif type(message) is messages.Reported:
                self._prefetched = None
                if (work := self._unreported.pop(message.serial, None)) and work.ended and work.began.attempt:
                    log_ending(self._log, work, work.ended.outcome, message.state, message.retry_in)
            elif type(message) is messages.Printed:
                self._printed(self.underway.get(message.serial), message.data)
            elif type(message) is messages.Checkpointed:
                if (work := self.underway.get(message.serial)) and message.count > work.checkpoints:
                    work.cursors[message.step], work.checkpoints = message.cursor, message.count
                    self.printing.setdefault(message.serial, work)
            else:
                self._handle(message)
        return len(received)

    def _began(self, began: Began) -> Tracked:
        fence_lease = self._settings.lease / 1000 if began.fenced else 0
        work = self.underway[began.serial] = Tracked(
            began, Deadlines(began.began_at, began.timeout, fence_lease)
        )
        if began.timeout:
            self._timed[began.serial] = work
        if began.attempt:
            self._log.write(
                "running", "info", {"schedule": began.schedule, "run": began.run, "attempt": began.attempt}
            )
        return work

    def _ended(self, work: Tracked, ended: Ended) -> None:
        work.ended = ended
        for index in (self._timed, self.printing, self.commands):
            index.pop(ended.serial, None)
        if not ended.stopped:
            work.deadlines.verdict = None  # any order came too late
        if work.reportable:
            self._unreported[ended.serial] = work

    def _handle(self, message: Message) -> None:
        match message:
            case messages.Hide(0, secrets):
                self._secrets = frozenset(secrets)
            case messages.Hide(serial, secrets):
                if work := self.underway.get(serial):
                    work.secrets = frozenset(secrets)
            case messages.CommandStarted(serial, group):
                if work := self.underway.get(serial):
                    work.group = self.commands[serial] = group
            case messages.Progressed(serial, progress):
                if work := self.underway.get(serial):
                    work.progress = progress
                    self.printing.setdefault(serial, work)
            case messages.Event(event, level, fields):
                # Its own handlers have had a task's record.
                self._log.write(event, level, fields, offer=event != "log", secrets=self._secrets)
            case messages.Prefetched():
                self._prefetched = message
            case messages.Exiting():
                self._expect_exit(time.monotonic() + GRACE + 5)  # the 5 are for its pings
            case _:
                self._on_message(self, message)

    def _printed(self, work: Tracked | None, data: bytes) -> None:
        if work:
            work.output = work.output or MaskedOutput()
            data = work.output.write(data, work.secrets | self._secrets)
            if work.began.attempt and not work.ended:
                self.printing.setdefault(work.began.serial, work)
        self._show(work, data)

    def _end_output(self, work: Tracked | None) -> str:
        if not (work and work.output):
            return ""
        self._show(work, work.output.end())
        return work.output.text()

    def _show(self, work: Tracked | None, data: bytes) -> None:
        if self._settings.show_output or not (work and work.began.attempt):
            for line in known.hide(data.decode(errors="replace"), self._secrets).splitlines():
                self._log("output", run=work and work.began.run, line=line)

    # Stopping

    def drain(self) -> None:
        self.process.state.drain = True
        self.retiring_since = self.retiring_since or time.monotonic()
        self.process.send(messages.Look())

    def interrupt(self) -> None:
        """Call it again and again: the child may yet begin what it had taken."""
        for work in self.underway.values():
            self.stop(work, SHUTDOWN)
        if not self.underway:
            self._expect_exit(time.monotonic() + (GRACE if self.ready else 1))

    def stop(self, work: Tracked, verdict: Outcome) -> None:
        if work.deadlines.stop(verdict, now := time.monotonic()):
            self._timed[work.began.serial] = work
            self._tell_to_stop(work, now)

    def enforce(self, now: float) -> None:
        """For a child that is alive."""
        self.process.send()
        if now - self.renewed_at > self._settings.lease / 1000:
            self._timed |= {serial: work for serial, work in self.underway.items() if work.began.fenced}
        for work in self._timed.values():
            began = work.began
            if work.deadlines.advance(now, max(began.taken_at, self.renewed_at)):
                self._tell_to_stop(work, now)
                if not began.attempt:
                    error = work.deadlines.timed_out.error
                    self._log("hook-failed", "error", schedule=began.schedule, run=began.run, error=error)
        if stopping := [work for work in self._timed.values() if work.deadlines.verdict]:
            self._use_force(stopping, now)
        if now >= self._exit_by:
            self._kill("it did not exit")

    def _expect_exit(self, by: float) -> None:
        self._exit_by = min(self._exit_by, by)

    def _kill(self, reason: str) -> None:
        if self.process.killable:
            self._killed_for = self._killed_for or reason
            self._exit_by = 0
            self.process.kill()

    # The end

    def departure(self) -> Departure | None:
        """Once the child and all that it started are gone. Its work is then among `orphans`."""
        process = self.process
        if process.status is None:
            return None
        while self.read_messages():
            pass
        remaining = [*self._unreported.values(), *self.underway.values()]
        stopped = [work.deadlines.force_at for work in remaining if work.deadlines.verdict]
        if stopped and not self._killed_for and time.monotonic() < min(stopped) and process.has_survivors():
            return None
        process.kill()
        self.read_output()
        cause, unfinished = process.cause_of_death(), len(self.underway)
        # Redis may have handed it more, which it never began. If that is all that it had, that may be the cause.
        not_begun = Outcome("interrupted", "Its worker left before starting it.")
        if not self._killed_for and (process.status or unfinished):
            suspected = self._after_crash(cause, bool(stopped))
            not_begun = not_begun if unfinished else suspected
        for work in remaining:
            if work.reportable:
                self._orphan(work, after_death(work, cause, unfinished, self._killed_for))
        return Departure(process.name, not_begun._replace(unbegun=True))

    def _orphan(self, work: Tracked, outcome: Outcome, notice: bool = False) -> None:
        began = work.began
        report: Report | PlainJob = PlainJob(began.lane, "", began.run or "", outcome.error)
        if began.attempt:
            outcome = outcome._replace(progress=work.progress, cursors=work.moved)
            report = Report(
                began.lane, began.run or "", began.attempt, outcome, self._end_output(work), notice
            )
        self.orphans.append(Orphan(self, work, report))


def log_ending(log: EventLog, work: Tracked, outcome: Outcome, state: str, retry_in: int | None) -> None:
    began = work.began
    about = {"schedule": began.schedule, "run": began.run}
    if work.is_logged or (state == STALE and work.is_recalled):
        return
    work.is_logged = True
    if state == STALE:
        log("refused", "warning", **about, reason="the lease had passed on")
    elif outcome.result == "succeeded":
        seconds = round(work.ended.at - began.began_at, 3) if work.ended else None
        log.write("succeeded", "info", {**about, "attempt": began.attempt, "seconds": seconds})
    elif outcome.task and state != RunState.FAILED:
        log("handed-back", **about, reason=outcome.error or "it lacked what its task declares")
    elif outcome.result == "suspended" and RunState(state).active:
        log("suspended", **about, attempt=began.attempt, step=outcome.step and outcome.step["name"])
    elif outcome.result == "skipped":
        log("skipped", **about, attempt=began.attempt, reason=outcome.reason)
    else:
        event = "retrying" if RunState(state).active else state
        wait = retry_in and format_duration(timedelta(milliseconds=retry_in))
        level = "error" if state == RunState.FAILED else "warning"
        log(event, level, **about, attempt=began.attempt, wait=wait, error=outcome.error)
