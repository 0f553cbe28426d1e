"""The state of the process once its start hooks have run, which each attempt gets back."""

import asyncio
import ctypes
import os
import resource
import signal
import sys
import threading
from contextlib import suppress
from functools import partial

import psutil

from jobtick_workers.child.capture import install_streams, reset_stream
from jobtick_workers.executor.command import Home
from jobtick_workers.executor.programs import living
from jobtick_workers.executor.work import SoleWork, Work
from jobtick_workers.groups import session_members

# The first three are ours. With SIGCHLD ignored, every command would seem to succeed.
_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGURG, signal.SIGCHLD, signal.SIGPIPE)
# `signal` wraps each call in conversions to enums, which cost more than the rest of `restore` together.
_signals = sys.modules["_signal"]
_libc = ctypes.CDLL(None)


class Baseline:
    """Environment variables are not put back: modules set them as they load, which happens once."""

    def __init__(self, loop: asyncio.AbstractEventLoop, output: int) -> None:
        umask = os.umask(0o77)
        os.umask(umask)
        self.home = Home(dict(os.environ), os.getcwd(), umask)
        self._loop = loop
        self._main = threading.get_ident()
        self._output = output
        self._streams = sys.stdout, sys.stderr
        self._handlers = [(int(number), _signals.getsignal(number)) for number in _SIGNALS]
        self._mask = _signals.pthread_sigmask(signal.SIG_BLOCK, ())
        self._had_alarm = signal.getitimer(signal.ITIMER_REAL)[0] > 0
        self._threads = set(threading.enumerate())
        self._programs = session_members(os.getpid())
        self._children_usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        self._forked = False
        os.register_at_fork(after_in_parent=partial(setattr, self, "_forked", True))

    def restore_folder(self) -> None:
        os.umask(self.home.umask)
        try:  # noqa: SIM105 - this runs for every attempt
            os.chdir(self.home.folder or ".")
        except OSError:
            pass

    def give_thread_own_folder(self) -> None:
        """Linux lets a thread have a folder and a umask of its own, unless a container forbids it."""
        if sys.platform == "linux":
            _libc.unshare(0x200)  # CLONE_FS
        self.restore_folder()

    def restore_streams(self) -> None:
        sys.stdout, sys.stderr = self._streams
        try:
            usable = not (sys.stdout.closed or sys.stderr.closed)
        except Exception:  # detached
            usable = False
        if not usable:
            install_streams()
            self._streams = sys.stdout, sys.stderr
        self.restore_encoding()
        os.set_blocking(self._output, True)
        os.dup2(self._output, 1)
        os.dup2(self._output, 2)

    def restore_encoding(self) -> None:
        for stream in self._streams:
            reset_stream(stream)

    def restore_signals(self) -> None:
        """Only the main thread can have changed the handlers. Each thread has a mask of its own."""
        if threading.get_ident() == self._main:
            for number, handler in self._handlers:
                if handler is not None and _signals.getsignal(number) != handler:
                    _signals.signal(number, handler)
        _signals.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def cancel_alarm(self) -> None:
        if not self._had_alarm:
            signal.alarm(0)

    def restore(self) -> None:
        """After the only piece of work in the process."""
        self.cancel_alarm()
        self.restore_signals()
        self.restore_folder()
        self.restore_streams()
        asyncio.set_event_loop(self._loop)

    def note_threads(self, work: Work) -> None:
        """Those that have begun since the last call are this work's, and not that of any that follows."""
        if threading.active_count() > 1:
            threads = set(threading.enumerate())
            SoleWork.left.update(dict.fromkeys(threads - self._threads, work))
            self._threads = threads

    def note_programs(self, work: Work) -> None:
        """After a success, what it has started is there to stay. Looking costs too much to do without a sign."""
        usage, self._children_usage = self._children_usage, resource.getrusage(resource.RUSAGE_CHILDREN)
        if work.programs or self._forked or usage != self._children_usage:
            self._forked = False
            self.new_programs()

    def new_programs(self) -> list[psutil.Process]:
        """Those in this process's session that were not there at the last call."""
        earlier, self._programs = self._programs, session_members(os.getpid())
        found = []
        for pid in self._programs - earlier:
            with suppress(psutil.Error):
                found.append(psutil.Process(pid))
        return living(found)
