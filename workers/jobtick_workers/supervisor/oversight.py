"""One child as its supervisor sees it: its process, its output, and any order to stop it."""

import os
import secrets
import signal
import socket
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta

from jobtick.runtime.log import EventLog
from jobtick.store.attempts import Holder, Holding, Outcome
from jobtick.store.processes import host_name
from jobtick.timing.durations import format_duration
from jobtick_workers.child.capture import Capture, flush_streams
from jobtick_workers.child.dispatcher import Child
from jobtick_workers.groups import die_with_parent, signal_group, signal_name
from jobtick_workers.output import Output
from jobtick_workers.settings import Settings
from jobtick_workers.shared_state import Board, Underway

# From SIGTERM to SIGKILL, in seconds.
GRACE = 10.0


class Seat:
    def __init__(self, settings: Settings, log: EventLog, in_child: Callable[[], None]) -> None:
        """Fork the child. It first calls `in_child`, to let go of what is the supervisor's."""
        self._settings = settings
        self._log = log
        self.board = Board.shared()
        self.status: int | None = None  # once the child has ended: its exit status, or minus a signal
        self.hung_up = False
        self._output = Output()
        self._sent = 0  # the size of the output that Redis has
        self._handed_over = (0, "")
        self._verdict: tuple[int, Outcome] | None = None
        self._kill_at: float | None = None
        self._renewed_at = 0.0

        self.pipe, writer = os.pipe()
        os.set_blocking(self.pipe, False)
        self.control, childs_end = (end.detach() for end in socket.socketpair())
        token, supervisor = secrets.token_hex(3), os.getpid()
        flush_streams()
        self.pid = os.fork()
        self.name = f"{host_name()}-{self.pid or os.getpid()}-{token}"
        if self.pid == 0:
            self._become_child(supervisor, writer, childs_end, in_child)
        os.close(writer)
        os.close(childs_end)

    def _become_child(self, supervisor: int, writer: int, control: int, in_child: Callable[[], None]) -> None:
        status = 1
        try:
            os.setsid()
            die_with_parent()
            os.close(self.control)
            in_child()
            if os.getppid() == supervisor:
                capture = Capture(self.board, (self.pipe, writer), control)
                Child(self.name, self._settings, self.board, capture, control, self._log).serve()
            status = 0
        except BaseException as error:
            self._log(
                "child-failed", "error", pid=os.getpid(), error=repr(error), traceback=traceback.format_exc()
            )
        finally:
            flush_streams()
            os._exit(status)

    def close(self) -> None:
        os.close(self.pipe)
        os.close(self.control)

    # Output

    def read_output(self) -> None:
        """Take what is in the pipe, but not for ever from a child that keeps filling it."""
        self.board.has_output = True
        for _ in range(32):
            try:
                data = os.read(self.pipe, 1 << 16)
            except BlockingIOError:
                break
            if not data:
                self.hung_up = True
                break
            underway = self.board.underway()
            # What an attempt started may go on printing, as it cleans up, after the child has left.
            if kept := underway or self._standing_verdict():
                self._output.add(data)
            if self._settings.show_output or not kept:
                for line in data.decode(errors="replace").splitlines():
                    self._log("output", run=underway and underway.attempt[0], line=line)
        self.board.has_output = self._output.size > 0

    def answer_child(self) -> None:
        """Hand over the output of the attempt that the child is about to report."""
        with suppress(OSError):
            if os.read(self.control, 1):
                self.read_output()
                self._handed_over = (self.board.serial, self._output.text())
                self.board.put_output(self._handed_over[1])
                if self.board.stop_serial != self.board.serial:
                    self._output, self._sent, self.board.has_output = Output(), 0, False
                os.write(self.control, b"=")
                return
        self.hung_up = True

    # Leases

    def holder(self, underway: Underway | None) -> Holder:
        fresh = self._output.size != self._sent
        self._sent = self._output.size
        return Holder(
            self.name, self.pid, underway and underway.attempt, self._output.text() if fresh else None
        )

    def renewal_failed(self) -> None:
        self._sent = 0

    def renewed(self, asked_at: float, underway: Underway, holding: Holding | None) -> None:
        """Act on what Redis said of an attempt that was under way before it was asked."""
        if holding is None or holding.attempt != underway.attempt:
            self._stop(underway, Outcome("lost", "The worker had lost its lease."), grace=0)
            return
        self._renewed_at = asked_at
        if holding.stop:
            self._stop(underway, Outcome("interrupted", f"Stopped: {holding.stop}."))

    # Stopping

    def drain(self) -> None:
        self.board.drain = True
        with suppress(OSError):
            os.write(self.control, b"!")

    def interrupt(self) -> None:
        outcome = Outcome("interrupted", "Stopped because its worker was shutting down.")
        if underway := self.board.underway():
            self._stop(underway, outcome)
        elif not self._standing_verdict():
            self._verdict, self._kill_at = (self.board.serial, outcome), time.monotonic() + 1

    def enforce(self) -> None:
        now, lease = time.monotonic(), self._settings.lease / 1000
        if underway := self.board.underway():
            if underway.deadline and now >= underway.deadline:
                limit = format_duration(timedelta(seconds=underway.timeout))
                self._stop(underway, Outcome("failed", f"Timed out after {limit}."))
            if underway.locked and now > max(self._renewed_at, underway.taken_at) + lease * 0.6:
                outcome = Outcome("lost", "Stopped to keep its lock safe: the worker was cut off from Redis.")
                self._stop(underway, outcome, grace=lease * 0.25)
        if self._kill_at is not None and now >= self._kill_at:
            self.kill()

    def _stop(self, underway: Underway, outcome: Outcome, grace: float = GRACE) -> None:
        if self.board.serial != underway.serial:
            return
        if self._verdict is None or self._verdict[0] != underway.serial:
            self._verdict = (underway.serial, outcome)
            self.board.stop_serial = underway.serial
            if self.board.serial != underway.serial:
                return  # it has just ended; if the child saw the order, it exits
            signal_group(self.pid, signal.SIGTERM)
        kill_at = time.monotonic() + grace
        self._kill_at = min(kill_at, self._kill_at or kill_at)

    def _standing_verdict(self) -> Outcome | None:
        """Why the latest attempt was stopped, if it was."""
        return self._verdict[1] if self._verdict and self._verdict[0] >= self.board.serial - 1 else None

    def groups(self) -> list[int]:
        """A command's group is the child's own concern until the child is being stopped."""
        command = self.board.command_group if self._verdict or self.status is not None else 0
        return [self.pid, command] if command else [self.pid]

    def kill(self) -> None:
        for group in self.groups():
            signal_group(group, signal.SIGKILL)
        if self.status is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, signal.SIGKILL)  # in case it has not made its group yet

    def ending(self) -> tuple[Outcome, str] | None:
        """Once the child and all it started are gone: what to report of any attempt that it had."""
        if self.status is None:
            return None
        serial = self.board.serial
        verdict = self._standing_verdict()
        if verdict and self._kill_at and time.monotonic() < self._kill_at:
            if any(signal_group(group, 0) for group in self.groups()):
                return None
        else:
            self.kill()
        self.read_output()
        output = self._handed_over[1] if self._handed_over[0] >= serial - 1 and verdict else ""
        if verdict is None and self.status == 0 and serial % 2 == 0:
            verdict = Outcome("interrupted", "Its worker left before starting it.")
        return verdict or Outcome("lost", self.cause_of_death()), self._output.text() or output

    def cause_of_death(self) -> str:
        if self.status is None or self.status >= 0:
            return f"The worker process exited with status {self.status}."
        hint = ", perhaps for lack of memory" if self.status == -signal.SIGKILL else ""
        return f"The worker process was killed by {signal_name(-self.status)}{hint}."
