"""A piece of work that is under way: where its output goes, how it is stopped, and which code belongs to it."""

import asyncio
import ctypes
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from jobtick.model.registry import registry
from jobtick.model.results import result_json
from jobtick.model.run import CurrentRun, Progress, Reporting
from jobtick.runtime.masking import known
from jobtick_workers.deadlines import GRACE

T = TypeVar("T")

_LONGEST_LINE = 8192
# This variable tells whose a program is once its parent has gone.
MARK = "JOBS_STARTED_BY"


class Stopped(BaseException):
    """Raised in a task that is being stopped, so that its `finally` blocks run. Catching it changes nothing."""


class RunningWork:
    """An attempt; or, with no `run`, a call of hooks or a plain RQ job."""

    def __init__(self, run: CurrentRun | None = None, sink: Callable[[bytes], object] | None = None) -> None:
        self.run = run
        self.sink = sink
        self.written = 0  # bytes that have come through `write`
        self.over = self.replaced_streams = False
        self.kill_at: float | None = None  # once it is being stopped: when its programs are killed
        # The asyncio task that is to be cancelled, until the loop has got round to that.
        self.cancelling: asyncio.Future[Any] | None = None
        # Called when work on a thread comes to depend on the loop.
        self.on_loop: Callable[[], object] | None = None
        self.progress: Progress | None = None
        self.on_progress: Callable[[Progress], object] | None = None
        self.programs: list[subprocess.Popen[Any]] = []
        self.secrets = known.NONE  # that it was given
        self.on_secrets: Callable[[RunningWork], object] | None = None
        self._unfinished_line = b""
        self._interrupt: Callable[[], object] | None = None
        # Signal handlers take it too, on a thread that may have it already.
        self._lock = threading.RLock()

    @property
    def mark(self) -> str:
        return f"{self.run.id}/{self.run.attempt}" if self.run else ""

    @property
    def task_name(self) -> str:
        return (self.run and self.run.task) or ""

    @property
    def stopping(self) -> bool:
        return self.kill_at is not None

    def hide(self, secrets: Iterable[str]) -> None:
        """Mask these in all that it prints or raises from now on."""
        self.secrets = self.secrets.union(secrets)
        if self.on_secrets:
            self.on_secrets(self)

    def masked(self, text: str) -> str:
        return known.hide(text, self.secrets)

    def stop(self, grace: float = GRACE) -> None:
        """From any thread, or from a signal handler, in which it may raise `Stopped`."""
        with self._lock:
            if self.kill_at is None:
                self.kill_at = time.monotonic() + grace
                if self._interrupt:
                    self._interrupt()

    def on_stop(self, interrupt: Callable[[], object] | None) -> None:
        """What stopping it means from now on. If it has been stopped already, that happens at once."""
        with self._lock:
            self._interrupt = interrupt
            if interrupt and self.kill_at is not None:
                interrupt()

    def call_stoppably(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        thread = threading.get_ident()
        try:
            self.on_stop(lambda: _raise_in(thread))
            return function(*args, **kwargs)
        finally:
            self.on_stop(None)
            _checkpoint()

    def write(self, data: bytes) -> None:
        """Output leaves in whole lines, since `print` writes a line in several pieces."""
        with self._lock:
            self.written += len(data)
            self._unfinished_line += data
            if b"\n" in data or b"\r" in data or len(self._unfinished_line) > _LONGEST_LINE:
                self.flush()

    def flush(self) -> None:
        if self._unfinished_line:
            with self._lock:
                data, self._unfinished_line = self._unfinished_line, b""
                if self.sink:
                    self.sink(data)

    def close(self, stray: Callable[[bytes], object]) -> None:
        """What its threads and asyncio tasks print from now on goes to `stray`."""
        with self._lock:
            self.flush()
            self.over, self.sink = True, partial(_masking, stray, self.secrets) if self.secrets else stray
            # It refers back to this work, which would leave all of it to the garbage collector.
            self._interrupt = None

    def say(self, text: str) -> None:
        """Add our own words to its output."""
        if self.sink:
            self.write(text.encode(errors="backslashreplace"))
        elif sys.stderr and not sys.stderr.closed:
            sys.stderr.write(text)


def _masking(sink: Callable[[bytes], object], secrets: known.Secrets, data: bytes) -> None:
    sink(known.hide(data.decode(errors="replace"), secrets).encode())


def _raise_in(thread: int) -> None:
    if thread == threading.get_ident():
        raise Stopped
    # It arrives when that thread next runs Python code, so not during a call that blocks.
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(Stopped))


def _checkpoint() -> None:
    """Entering a function delivers an exception that another thread has sent, which must not arrive any later."""


current: ContextVar[RunningWork | None] = ContextVar("jobtick_work", default=None)


class SoleWork:
    """With one attempt to a process, every thread belongs to it, but for those that earlier work has left."""

    work: RunningWork | None = None
    left: "WeakKeyDictionary[threading.Thread, RunningWork]" = WeakKeyDictionary()  # noqa: RUF012


def current_work() -> RunningWork | None:
    return current.get() or (SoleWork.left and SoleWork.left.get(threading.current_thread())) or SoleWork.work


registry.find_run = lambda: work.run if (work := current_work()) else None


def _note_progress(run: CurrentRun, progress: Progress) -> None:
    work = current_work()
    if work and work.run == run and not work.over:
        if progress.message:
            progress = replace(progress, message=work.masked(progress.message))
        work.progress = progress
        if work.on_progress:
            work.on_progress(progress)


def _note_result(run: CurrentRun, result: Any) -> None:
    work = current_work()
    if work and work.run == run and result is not None:
        work.hide(known.in_data(result_json(result)))


Reporting.to, Reporting.read = _note_progress, _note_result
