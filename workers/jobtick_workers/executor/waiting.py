"""Waits for a command and all that it has started, and reads its output meanwhile."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import IO, NamedTuple

from jobtick.runtime.masking.stream import MaskedStream
from jobtick.store.connection.wakeup import wait_readable
from jobtick_workers.executor.programs import CommandGroups
from jobtick_workers.executor.relay import Relay
from jobtick_workers.executor.work import RunningWork


class _Pipe(NamedTuple):
    file: IO[bytes]
    stands_for: int  # the descriptor that the command has it as
    masked: MaskedStream  # its own, since another pipe's output may come in the middle of a secret


class Waiting:
    def __init__(
        self,
        process: "subprocess.Popen[bytes]",
        groups: CommandGroups,
        work: RunningWork,
        relay: Relay | None,
    ) -> None:
        self._groups = groups
        self._process = process
        self._work = work
        self._relay = relay
        self._status: int | None = None
        self._pipes = {
            file.fileno(): _Pipe(file, number, MaskedStream())
            for number, file in ((1, process.stdout), (2, process.stderr))
            if file
        }

    def until_all_have_ended(self) -> int | None:
        while not self._has_exited(block=self._process.stdout is None):
            self._kill_if_overdue()
            self._pass_time(0.1)
        # What it has left running is part of its work. Each look costs a pass over the host's processes.
        pause = 0.002
        while self._has_survivors():
            if self._relay and self._relay.interrupted:
                self._work.stop()
            self._kill_if_overdue()
            until, pause = time.monotonic() + pause, min(pause * 2, 0.2)
            while (left := until - time.monotonic()) > 0:
                self._pass_time(left)
        for _ in range(32):  # a daemon may keep the pipe full for ever
            if not (self._pipes and self._pass_time(0)):
                break
        for descriptor in list(self._pipes):
            self._close(descriptor)
        return self._status

    def _kill_if_overdue(self) -> None:
        if self._work.kill_at is not None and time.monotonic() >= self._work.kill_at:
            self._groups.signal(signal.SIGKILL)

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
            while self._relay and os.waitpid(-1, os.WNOHANG)[0]:
                pass
        return bool(self._groups.living())

    def _pass_time(self, seconds: float) -> bool:
        """Answers whether there was output."""
        ready = wait_readable(list(self._pipes), seconds if self._pipes else min(seconds, 0.005))
        for descriptor in ready:
            pipe, data = self._pipes[descriptor], os.read(descriptor, 1 << 16)
            self._keep(pipe.masked.add(data, self._work.secrets))
            if not data or (self._relay and not self._relay.pass_on(pipe.stands_for, data)):
                self._close(descriptor)
        return bool(ready)

    def _close(self, descriptor: int) -> None:
        pipe = self._pipes.pop(descriptor)
        pipe.file.close()
        self._keep(pipe.masked.end())

    def _keep(self, data: bytes) -> None:
        if not data:
            return
        if self._work.sink:
            self._work.write(data)
            self._work.flush()
        else:
            sys.stdout.write(data.decode(errors="replace"))
