"""Follows one child's work by its messages, and stops what has to be stopped."""

import signal
import time
from collections.abc import Callable
from datetime import timedelta
from itertools import islice
from typing import NamedTuple

from jobtick.model.run import RunState
from jobtick.runtime.log import EventLog
from jobtick.runtime.masking import known
from jobtick.store.runs.attempts import STALE, Outcome, PlainJob, Report
from jobtick.store.runs.leases import Departure
from jobtick.timing.durations import format_duration
from jobtick_workers import messages
from jobtick_workers.child.shared import DEAF_GRACE, DUMP_SIGNAL
from jobtick_workers.executor.work import GRACE
from jobtick_workers.groups import signal_group
from jobtick_workers.messages import Began, Blocked, Ended, Message
from jobtick_workers.output import MaskedOutput
from jobtick_workers.settings import Settings
from jobtick_workers.supervisor.child_handle import ChildHandle
from jobtick_workers.supervisor.verdicts import CUT_OFF, SHUTDOWN, Stall, Tracked, after_death

# How long the other attempts of a process get once one of them will not stop, in seconds.
OTHERS_GRACE = 20.0
# A shared process that runs no Python code for this long is stalled.
_SILENCE = 1.0


class Orphan(NamedTuple):
    """Work that its child will not report."""

    child: "Child"
    work: Tracked
    report: Report | PlainJob


class Child:
    """`on_message` gets those that concern the whole worker."""

    def __init__(
        self,
        process: ChildHandle,
        settings: Settings,
        isolated: bool,
        log: EventLog,
        on_message: Callable[["Child", Message], None],
    ) -> None:
        self.process = process
        self.isolated = isolated
        self.ready = False
        self.leaving = False
        self.retiring_since: float | None = None
        self.renewed_at = 0.0  # when the latest renewal of its lease was asked for
        self.trouble: str | None = None
        self.underway: dict[int, Tracked] = {}
        # Those with output or progress that Redis lacks, longest waiting first.
        self.printing: dict[int, Tracked] = {}
        self.commands: dict[int, int] = {}  # their groups
        self.orphans: list[Orphan] = []
        self._settings = settings
        self._log = log
        self._on_message = on_message
        self._timed: dict[int, Tracked] = {}  # those under way with a timeout, a lock or a verdict
        self._unreported: dict[int, Tracked] = {}
        self._stalls: dict[bool, Stall] = {}  # that last, by `loop_only`
        self._secrets = known.NONE  # in its environment, which a hook or an import may have added to
        self._unplaced = b""  # output that has been read, until it is known whose it is
        self._kill_at: float | None = None
        self._killed_for: str | None = None

    # Listening

    def read_messages(self) -> int:
        """Answers how many there were."""
        received = self.process.receive()
        for message in received:
            if type(message) is Began:
                self._began(message)
            elif type(message) is Ended:
                self._ended(message)
            elif type(message) is messages.Reported:
                if (work := self._unreported.pop(message.serial, None)) and work.ended and work.began.attempt:
                    log_ending(self._log, work, work.ended.outcome, message.state, message.retry_in)
            elif type(message) is messages.Printed:
                self._printed(self.underway.get(message.serial), message.data)
            else:
                self._other(message)
        return len(received)

    def read_output(self) -> None:
        """Take what is in the pipe, but not for ever from a child that keeps filling it."""
        state = self.process.state
        state.has_output = True
        work = self._sole()
        self._place(work)
        for _ in range(32):
            if not (data := self.process.read(self.process.output)):
                break
            self._unplaced = data
            if not self._settings.shared:
                # An attempt may have begun since they were last read, or have named its secrets. If it wants its
                # output, this is entered again.
                self.read_messages()
                work = self._sole()
            self._place(work)
        state.has_output = bool(work and work.output and not work.output_handed_over)

    def _place(self, work: Tracked | None) -> None:
        if data := self._unplaced:
            self._unplaced = b""
            self._printed(work, data)

    def _sole(self) -> Tracked | None:
        """The attempt that all output belongs to. What a stopped one started may go on printing as it cleans up."""
        if self._settings.shared:
            return None
        for work in (*self.underway.values(), *self._unreported.values()):
            if work.verdict or not (work.ended or work.output_handed_over):
                return work
        return None

    def _began(self, began: Began) -> None:
        work = Tracked(began, had_company=bool(self.underway))
        if len(self.underway) == 1:
            next(iter(self.underway.values())).had_company = True
        self.underway[began.serial] = work
        if began.timeout or began.locked:
            self._timed[began.serial] = work
        if began.attempt:
            self._log.write(
                "running", "info", {"schedule": began.schedule, "run": began.run, "attempt": began.attempt}
            )

    def _ended(self, ended: Ended) -> None:
        if not (work := self.underway.pop(ended.serial, None)):
            return
        work.ended = ended
        if self._settings.shared:
            self._end_output(work)
        for index in (self._timed, self.printing, self.commands):
            index.pop(ended.serial, None)
        if not ended.stopped:
            work.verdict = None  # the order came too late
        elif not self._settings.shared:
            self._kill_at = work.force_at
        if ended.stopped and work.began.attempt and self._settings.shared:
            self._suffer_stalls(work)
            self._orphan(work, work.final_verdict())
        elif work.began.attempt or not work.began.schedule:  # hooks leave nothing to report
            self._unreported[ended.serial] = work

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

    def _other(self, message: Message) -> None:
        match message:
            case messages.WantsOutput():
                self.read_output()
                work = self._sole()
                self.process.state.put_output(self._end_output(work))
                if work:
                    work.output_handed_over = True
                self.process.state.has_output = False
                self.process.send(messages.OutputReady())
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
            case messages.OnLoop(serial):
                if work := self.underway.get(serial):
                    work.began.on_loop = True
            case Blocked():
                self._blocked(message)
            case messages.Event(event, level, fields):
                # Its own handlers have had a task's record.
                self._log.write(event, level, fields, offer=event != "log", secrets=self._secrets)
            case messages.Exiting():
                self._kill_at = self._kill_at or time.monotonic() + GRACE + 5  # the 5 are for its pings
            case _:
                self._on_message(self, message)

    # Stalls

    def _blocked(self, blocked: Blocked) -> None:
        if blocked.until is not None:
            return self._end_stall(True, blocked.until)
        began = work.began if (work := self.underway.get(blocked.serial)) else None
        culprit = f"run {began.run}, which blocked" if began else "code that blocked"
        self._stalls[True] = Stall(blocked.since, blocked.serial, f"{culprit} the event loop", True)
        about = {"schedule": began.schedule, "run": began.run} if began else {}
        return self._log("loop-blocked", "warning", **about, pid=self.process.pid, at=blocked.place or None)

    def _feel_pulse(self, now: float) -> None:
        pulse = self.process.state.pulse
        if now - pulse < _SILENCE:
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
                work.suffer(stall, until)

    def _suffer_stalls(self, work: Tracked) -> None:
        for stall in self._stalls.values():
            work.suffer(stall, time.monotonic())

    # Stopping

    def drain(self) -> None:
        self.process.state.drain = True
        self.retiring_since = self.retiring_since or time.monotonic()
        self.process.send(messages.Look())

    def interrupt(self) -> None:
        """Call it again and again: the child may yet begin what it had taken."""
        self.leaving = True
        for work in self.underway.values():
            if not work.verdict:
                self.stop(work, SHUTDOWN)
        if not self.underway:
            self._kill_at = self._kill_at or time.monotonic() + (GRACE if self.ready else 1)

    def stop(self, work: Tracked, verdict: Outcome, grace: float = GRACE) -> None:
        """A second order can only hasten it."""
        serial, state = work.began.serial, self.process.state
        if work.verdict:
            work.force_at = min(work.force_at, time.monotonic() + grace)
            return
        work.verdict, work.force_at, self._timed[serial] = verdict, time.monotonic() + grace, work
        if self._settings.shared:
            self.process.send(messages.StopWork(serial, grace))
        else:
            state.stop_serial = serial
            if state.serial == serial:  # else it has just ended; if the child saw the order, it exits
                self.process.terminate_group()

    def enforce(self, now: float) -> None:
        if self.process.status is not None:
            return
        self.process.send()
        if self._settings.shared:
            self._feel_pulse(now)
            if self.process.messages in self.process.hung_up:
                # A task has closed its descriptors. It reports what has ended, but its loop will never wake.
                self._kill_at = self._kill_at or now + DEAF_GRACE
        lease, overdue = self._settings.lease / 1000, []
        for work in list(self._timed.values()):
            began = work.began
            if began.timeout and now >= work.deadline and not work.verdict:
                self.stop(work, work.timed_out)
                if not began.attempt:
                    self._log(
                        "hook-failed",
                        "error",
                        schedule=began.schedule,
                        run=began.run,
                        error=work.timed_out.error,
                    )
            if began.locked and now > max(began.taken_at, self.renewed_at) + lease * 0.6:
                self.stop(work, CUT_OFF, lease * 0.2)
                if now > max(began.taken_at, self.renewed_at) + lease * 0.85 and self.process.killable:
                    self._kill(f"run {began.run} had to give up its lock")
                    return
            if work.verdict and now >= work.force_at:
                overdue.append(work)
            elif work.verdict and not self._settings.shared:
                self._unblock(work, now)
        if overdue:
            self._use_force(overdue, now)
        if self._kill_at is not None and now >= self._kill_at:
            self._kill("it did not exit")

    def _unblock(self, work: Tracked, now: float) -> None:
        """A task that blocks its loop never sees its cancellation. A shared process looks out for that itself."""
        if self.process.state.cancelling and now > work.force_at - GRACE + 1:
            self.process.state.cancelling = False
            self.process.signal(signal.SIGURG)

    def _use_force(self, overdue: list[Tracked], now: float) -> None:
        reason = f"run {overdue[0].began.run} would not stop"
        if not self._settings.shared:
            return self._kill(reason)
        for work in overdue:
            if work.group:
                signal_group(work.group, signal.SIGKILL)
        # The process needs a moment to see the end of programs that were killed just now.
        stuck = [work for work in overdue if now > work.force_at + 0.5]
        if not self.process.killable:  # all that can be done is to hold them until they end
            for work in stuck:
                del self._timed[work.began.serial]
                self._log("will-not-stop", "warning", pid=self.process.pid, run=work.began.run)
        elif stuck:
            if not self.process.state.drain:
                self.drain()
                self._log("will-not-stop", "warning", pid=self.process.pid, run=stuck[0].began.run)
            lost = any(
                work.verdict and work.verdict.result == "lost" for work in stuck
            )  # its retry may have begun
            if (
                lost
                or len(stuck) == len(self.underway)
                or now > min(work.force_at for work in stuck) + OTHERS_GRACE
            ):
                self._kill(reason)
        return None

    def _kill(self, reason: str) -> None:
        if self.process.killable:
            self._killed_for = self._killed_for or reason
            self._kill_at = 0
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
        stopped = [work.force_at for work in remaining if work.verdict]
        if stopped and self._kill_at != 0 and time.monotonic() < min(stopped) and process.has_survivors():
            return None
        process.kill()
        self.read_output()
        cause, unfinished = process.cause_of_death(), len(self.underway)
        crashed = not self._killed_for and (process.status != 0 or unfinished > 0)
        if crashed and (self._settings.shared or not stopped):
            self._log("child-died", "error", pid=process.pid, reason=cause)
        for work in remaining:
            self._suffer_stalls(work)
            if work.began.attempt or not work.began.schedule:
                self._orphan(work, after_death(work, cause, unfinished, self._killed_for))
        # Redis may have handed it more, which it never began. If that is all that it had, that may be the cause.
        if not crashed or unfinished:
            return Departure(process.name, Outcome("interrupted", "Its worker left before starting it."))
        shared = self._settings.shared
        return Departure(process.name, Outcome("interrupted" if shared else "lost", cause, evicted=shared))

    def _orphan(self, work: Tracked, outcome: Outcome) -> None:
        began = work.began
        report: Report | PlainJob = PlainJob(began.lane, "", began.run or "", outcome.error)
        if began.attempt:
            # Only a notice can bring about its ping now.
            notice = began.pinged and self._settings.shared
            output = self._end_output(work)
            outcome = outcome._replace(progress=work.progress)
            report = Report(began.lane, began.run or "", began.attempt, outcome, output, notice)
        self.orphans.append(Orphan(self, work, report))


def log_ending(log: EventLog, work: Tracked, outcome: Outcome, state: str, retry_in: int | None) -> None:
    began = work.began
    about = {"schedule": began.schedule, "run": began.run}
    if state == STALE:
        log("refused", "warning", **about, reason="the lease had passed on")
    elif outcome.result == "succeeded":
        seconds = round(work.ended.at - began.began_at, 3) if work.ended else None
        log.write("succeeded", "info", {**about, "attempt": began.attempt, "seconds": seconds})
    elif outcome.result == "skipped":
        log("skipped", **about, attempt=began.attempt, reason=outcome.reason)
    else:
        event = "retrying" if RunState(state).active else state
        wait = retry_in and format_duration(timedelta(milliseconds=retry_in))
        level = "error" if state == RunState.FAILED else "warning"
        log(event, level, **about, attempt=began.attempt, wait=wait, error=outcome.error)
