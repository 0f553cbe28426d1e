"""The state of the process once its start hooks have run, from which each attempt starts.

Libraries take over signals, streams and the current loop as a matter of course, so the worker takes those back.
It undoes nothing else. It notices the change, and the process is replaced.
"""

import asyncio
import ctypes
import os
import signal
import sys
import threading
from contextlib import suppress

from jobtick_workers.executor.command import Home

# The first three are ours. With SIGCHLD ignored, every command would seem to succeed.
_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGURG, signal.SIGCHLD, signal.SIGPIPE)
# `signal` wraps each call in conversions to enums, which cost more than the calls.
_signals = sys.modules["_signal"]
_libc = ctypes.CDLL(None)


class Baseline:
    """Environment variables are no part of it: modules set them as they load, which happens once."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        umask = os.umask(0o77)
        os.umask(umask)
        self.home = Home(dict(os.environ), _folder(), umask)
        self._loop = loop
        self._main = threading.get_ident()
        self._streams = sys.stdout, sys.stderr
        self._handlers = [(int(number), _signals.getsignal(number)) for number in _SIGNALS]
        self._mask = _signals.pthread_sigmask(signal.SIG_BLOCK, ())
        self._had_alarm = signal.getitimer(signal.ITIMER_REAL)[0] > 0
        self._output = _output()

    def change(self) -> str | None:
        """What has been done to the process that could harm another run."""
        if _folder() != self.home.folder:
            return "a task changed the current folder"
        if os.umask(self.home.umask) != self.home.umask:
            return "a task changed the umask"
        if _output() != self._output:
            return "a task changed the descriptors of the output"
        if not self._had_alarm and signal.getitimer(signal.ITIMER_REAL)[0]:
            return "a task set an alarm"
        if self._loop.is_closed():
            return "a task closed the event loop"
        return None

    def take_back_streams(self) -> None:
        sys.stdout, sys.stderr = self._streams

    def take_back_signals(self) -> None:
        """Only the main thread can have changed the handlers. Each thread has a mask of its own."""
        if threading.get_ident() == self._main:
            for number, handler in self._handlers:
                if handler is not None and _signals.getsignal(number) != handler:
                    _signals.signal(number, handler)
        _signals.pthread_sigmask(signal.SIG_SETMASK, self._mask)

    def give_thread_own_folder(self) -> None:
        """Linux lets a thread have a folder and a umask of its own, unless a container forbids it."""
        if sys.platform == "linux" and _libc.unshare(0x200) == 0:  # CLONE_FS
            os.umask(self.home.umask)
            with suppress(OSError):
                os.chdir(self.home.folder or ".")


def _folder() -> str | None:
    try:
        return os.getcwd()
    except OSError:  # it has been removed
        return None


def _output() -> object:
    try:
        return os.fstat(1).st_ino, os.fstat(2).st_ino, os.get_blocking(1)
    except OSError:
        return None
