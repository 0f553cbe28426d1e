"""Waits for a command and all that it has started, and reads its output meanwhile."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import IO, NamedTuple

from jobtick.store.connection.wakeup import wait_readable
from jobtick_workers.executor.relay import Relay
from jobtick_workers.executor.work import Work
from jobtick_workers.groups import signal_group

# Time for the rest of a pipeline to end, or for `setsid` to take a daemon out of the group.
_LINGER = 0.5
_KILLED = (
    b"jobtick: killed what the command left running. End it with `wait`, or start daemons with `setsid`.\n"
)


class _Pipe(NamedTuple):
    file: IO[bytes]
    stands_for: int  # the descriptor that the command has it as


class Waiting:
    def __init__(self, process: "subprocess.Popen[bytes]", work: Work, relay: Relay | None) -> None:
        self._process = process
        self._work = work
        self._relay = relay
        self._status: int | None = None
        self._pipes = {
            file.fileno(): _Pipe(file, number)
            for number, file in ((1, process.stdout), (2, process.stderr))
            if file
        }

    def until_all_have_ended(self) -> int | None:
        process, work = self._process, self._work
        while not self._has_exited(block=process.stdout is None):
            self._pass_time(0.1)
            if work.kill_at is not None and time.monotonic() >= work.kill_at:
                signal_group(process.pid, signal.SIGKILL)
        if self._relay and self._relay.interrupted:
            work.stop()
        # What outlived its attempt could overlap the next one.
        lingering_until, killed = time.monotonic() + _LINGER, False
        while not killed and self._has_survivors():
            killed = time.monotonic() > (work.kill_at or lingering_until) and signal_group(
                process.pid, signal.SIGKILL
            )
            self._pass_time(0.01)
        for _ in range(32):  # a daemon may keep the pipe full for ever
            if not (self._pipes and self._pass_time(0)):
                break
        for descriptor in list(self._pipes):
            self._close(descriptor)
        if killed and not work.stopping:
            work.say(_KILLED.decode())
            if self._relay:
                self._relay.pass_on(2, _KILLED)
        return self._status

    def _has_exited(self, block: bool) -> bool:
        """`Popen` would take an exit status that has been lost for 0. `exec` also reaps the orphans that it adopts."""
        own = self._process.pid
        while True:
            try:
                pid, status = os.waitpid(-1 if self._relay else own, 0 if block else os.WNOHANG)
            except ChildProcessError:
                self._process.returncode = 1
                return True
            if pid == own:
                self._status = self._process.returncode = os.waitstatus_to_exitcode(status)
            if pid in (0, own):
                return pid == own

    def _has_survivors(self) -> bool:
        with suppress(ChildProcessError):
            while self._relay and os.waitpid(-self._process.pid, os.WNOHANG)[0]:
                pass
        return signal_group(self._process.pid, 0)

    def _pass_time(self, seconds: float) -> bool:
        """Answers whether there was output."""
        ready = wait_readable(list(self._pipes), seconds if self._pipes else min(seconds, 0.005))
        for descriptor in ready:
            pipe, data = self._pipes[descriptor], os.read(descriptor, 1 << 16)
            self._keep(data)
            if not data or (self._relay and not self._relay.pass_on(pipe.stands_for, data)):
                self._close(descriptor)
        return bool(ready)

    def _close(self, descriptor: int) -> None:
        self._pipes.pop(descriptor).file.close()

    def _keep(self, data: bytes) -> None:
        if not data:
            return
        if self._work.sink:
            self._work.write(data)
            self._work.flush()
        else:
            sys.stdout.write(self._work.masked(data.decode(errors="replace")))
