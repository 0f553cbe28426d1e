"""Gives what Python code prints and logs to the work that it belongs to."""

import ctypes
import io
import logging
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from types import ModuleType
from typing import Any

from jobtick.runtime.log import handlers_of
from jobtick_workers.executor.work import Work, current, current_work

_flush_c_streams = ctypes.CDLL(None).fflush
_SETTINGS = "utf-8", "backslashreplace", True
RECORD_FORMAT = logging.Formatter("%(levelname)s %(name)s: %(message)s")


class _Router(io.RawIOBase):
    # Outside a worker's child, all goes straight to the descriptor.
    routing = False
    # Gathers into lines what belongs to no work.
    unclaimed: Work | None = None

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.name = "<stdout>" if descriptor == 1 else "<stderr>"

    def write(self, data: Any) -> int:
        data = bytes(data)
        work = current_work() if _Router.routing else None
        if work and work.sink:
            work.write(data)
        elif _Router.routing and _Router.unclaimed:
            _Router.unclaimed.write(data)
        else:
            write_all(self._descriptor, data)
        return len(data)

    def flush(self) -> None:
        if _Router.routing and (work := current_work() or _Router.unclaimed):
            work.flush()

    def close(self) -> None:
        """It serves every run of this process, so none may close it."""

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor

    def isatty(self) -> bool:
        return os.isatty(self._descriptor)


class _Stream(io.TextIOWrapper):
    """It holds nothing back."""


def write_all(descriptor: int, data: bytes) -> None:
    try:
        while data:
            data = data[os.write(descriptor, data) :]
    except OSError:
        pass


def install_streams() -> None:
    """Before the application is imported, since its log handlers keep the streams that they find."""
    flush_streams()
    sys.stdout, sys.stderr = (
        _Stream(_Router(number), *_SETTINGS[:2], write_through=True) for number in (1, 2)
    )


def reset_stream(stream: object) -> None:
    if type(stream) is _Stream and (stream.encoding, stream.errors, stream.write_through) != _SETTINGS:
        with suppress(ValueError):  # it has been detached
            stream.reconfigure(encoding=_SETTINGS[0], errors=_SETTINGS[1], write_through=True)


class _WatchedSys(ModuleType):
    def __setattr__(self, name: str, value: object) -> None:
        if name in ("stdout", "stderr") and (work := current.get()):
            work.replaced_streams = True
        super().__setattr__(name, value)


def watch_streams() -> None:
    """Note which work replaces a standard stream, so that it can be put back when that work ends."""
    sys.__class__ = _WatchedSys


def flush_streams() -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__):
        try:
            if type(stream) is not _Stream:
                stream.flush()  # type: ignore[union-attr]
        except Exception:
            pass
    _flush_c_streams(None)


def start_routing(unclaimed: Work | None) -> None:
    _Router.routing, _Router.unclaimed = True, unclaimed


def stop_routing() -> None:
    _Router.routing = False


def flush_unclaimed() -> None:
    if _Router.unclaimed:
        _Router.unclaimed.flush()


def capture_logging(forward: Callable[[Work, logging.LogRecord], object] | None) -> None:
    """Add each record to the output, unless the application prints it itself.

    A handler on the root logger would do that too, but it would make a later `basicConfig` do nothing.
    """
    root, call_handlers = logging.getLogger(), logging.Logger.callHandlers
    if not root.handlers and root.level == logging.WARNING:
        root.setLevel(logging.INFO)
    logging.lastResort = logging.NullHandler()

    @wraps(call_handlers)
    def with_output(logger: logging.Logger, record: logging.LogRecord) -> None:
        work = current_work()
        before = work and work.written
        call_handlers(logger, record)
        try:
            if before == (work and work.written) and not any(map(_prints, handlers_of(logger))):
                _Router(2).write((RECORD_FORMAT.format(record) + "\n").encode(errors="backslashreplace"))
            if forward and work:
                forward(work, record)
        except Exception:
            logging.NullHandler().handleError(record)

    logging.Logger.callHandlers = with_output  # type: ignore[assignment,method-assign]


def _prints(handler: logging.Handler) -> bool:
    try:
        return isinstance(handler, logging.StreamHandler) and handler.stream.fileno() in (1, 2)
    except (AttributeError, OSError, ValueError):
        return False
