"""Finds the programs that an attempt has started, and ends them so that they cannot overlap its retry."""

import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

from jobtick_workers.executor.work import MARK, RunningWork
from jobtick_workers.groups import session_members, signal_group

# From SIGTERM to SIGKILL for what a failed attempt has left, in seconds.
_PATIENCE = 2.0


def programs_of(work: RunningWork) -> list[psutil.Process]:
    """Those that it started through `subprocess`, and theirs. One with a session of its own is meant to live on."""
    found = []
    for popen in list(work.programs):
        with suppress(psutil.Error, OSError):
            if popen.returncode is None and os.getsid(popen.pid) == os.getsid(0):
                process = psutil.Process(popen.pid)
                found += [process, *process.children(recursive=True)]
    for pid in session_members(os.getsid(0)) if work.mark else ():
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process not in found and process.ppid() != os.getpid() and _mark_of(process) == work.mark:
                found.append(process)
    return living(found)


class CommandGroups:
    """A command's process group, and those that its programs make, as `timeout` does.

    One that leaves for a session of its own is a daemon, and no longer the command's.
    """

    def __init__(self, leader: int, mark: str | None) -> None:
        """With no mark, the command has a session to itself."""
        self._leader, self._mark = leader, mark
        self._known = {leader}

    def living(self) -> set[int]:
        members: dict[int, list[psutil.Process]] = {}
        for pid in sorted(session_members(os.getsid(0) if self._mark else self._leader)):
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                members.setdefault(os.getpgid(pid), []).append(process)
        self._known &= {self._leader, *members}
        for group, processes in members.items():
            if group not in self._known and group != os.getpgrp() and self._has_started(processes[0]):
                self._known.add(group)
        return {group for group in self._known if living(members.get(group, ()))}

    def signal(self, number: int) -> None:
        for group in {self._leader, *self.living()}:
            signal_group(group, number)

    def _has_started(self, process: psutil.Process) -> bool:
        if not self._mark:
            return True
        with suppress(psutil.Error, OSError):
            if (parent := process.ppid()) != os.getpid():
                return os.getpgid(parent) in self._known or _mark_of(process) == self._mark
        return False


def _mark_of(process: psutil.Process) -> str | None:
    for _ in range(5):  # a process shows no variables in the middle of an exec
        if variables := process.environ():
            return variables.get(MARK)
        time.sleep(0.01)
    return None


def living(processes: Iterable[psutil.Process]) -> list[psutil.Process]:
    found = []
    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def send_signal(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def end_programs(work: RunningWork, programs: list[psutil.Process], warned: list[psutil.Process]) -> None:
    """Those that are `warned` have had their SIGTERM."""
    send_signal(set(programs) - set(warned), signal.SIGTERM)
    deadline, left = work.kill_at or time.monotonic() + _PATIENCE, [*programs, *warned]
    while (left := living(left)) and time.monotonic() < deadline:
        time.sleep(0.01)
    send_signal(left, signal.SIGKILL)
    if programs and not work.stopping:
        work.say("jobtick: ended the programs that the failed attempt left running.\n")
