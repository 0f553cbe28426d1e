"""Gives what Python code prints and logs to the work that it belongs to.

A worker takes it, and the rest goes to its log. A `Runner` copies it, so it still goes where the application sends it.
"""

import ctypes
import io
import logging
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import wraps
from types import ModuleType
from typing import Any, Self

from jobtick.runtime.log import handlers_of
from jobtick_workers.executor.work import RunningWork, current, current_work

_flush_c_streams = ctypes.CDLL(None).fflush
_RECORD_FORMAT = logging.Formatter("%(levelname)s %(name)s: %(message)s")


class Routing:
    on = True  # off in a process that a task has forked, which must not use its parent's channel
    unclaimed: RunningWork | None = None  # gathers into lines what belongs to no work


def _owner() -> RunningWork | None:
    if not Routing.on:
        return None
    return work if (work := current_work()) and work.sink else Routing.unclaimed


class CopyingStream:
    """Stands in for a standard stream, or for its buffer."""

    _stream: Any

    def __init__(self, stream: object) -> None:
        vars(self)["_stream"] = stream

    def write(self, data: Any) -> int:
        count: int = self._stream.write(data)
        if work := _owner():
            work.write(self._encoded(data))
        return count

    def writelines(self, lines: Iterable[Any]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        if work := _owner():
            work.flush()
        self._stream.flush()

    @property
    def buffer(self) -> "CopyingStream":
        if "_buffer" not in vars(self):
            vars(self)["_buffer"] = type(self)(self._stream.buffer)
        return vars(self)["_buffer"]  # type: ignore[no-any-return]

    def _encoded(self, data: Any) -> bytes:
        if isinstance(self._stream, io.RawIOBase | io.BufferedIOBase):
            return memoryview(data).tobytes()
        return str.encode(data, errors="backslashreplace")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_stream"), name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._stream, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that `isinstance` sees the stream
        return type(self._stream)


class _TakingStream(CopyingStream):
    """It serves every run of its process, so none may close or change it."""

    def write(self, data: Any) -> int:
        if work := _owner():
            work.write(self._encoded(data))
        else:
            with suppress(OSError):
                self._stream.write(data)
        return len(data)

    def detach(self) -> CopyingStream:
        return self.buffer

    def close(self) -> None:
        pass

    def reconfigure(self, **_: object) -> None:
        pass


class _Descriptor(io.FileIO):
    def seekable(self) -> bool:
        """What it leads to changes at a fork."""
        return False


def install_streams() -> None:
    """Before the application is imported, since its log handlers keep the streams that they find."""
    flush_streams()
    for descriptor, name in ((1, "stdout"), (2, "stderr")):
        file = _Descriptor(descriptor, "w", closefd=False)
        file.name = f"<{name}>"
        setattr(
            sys, name, _TakingStream(io.TextIOWrapper(file, "utf-8", "backslashreplace", write_through=True))
        )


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
            if type(stream) is not _TakingStream:
                stream.flush()  # type: ignore[union-attr]
        except Exception:
            pass
    _flush_c_streams(None)


def capturing_records(
    copying: bool, forward: Callable[[RunningWork, logging.LogRecord], object] | None = None
) -> Callable[[logging.Logger, logging.LogRecord], None]:
    """Stands in for `Logger.callHandlers`, and adds each record to the output unless a handler has done so.

    A handler on the root logger would do that too, but it would make a later `basicConfig` do nothing.
    """
    call_handlers = logging.Logger.callHandlers

    @wraps(call_handlers)
    def with_output(logger: logging.Logger, record: logging.LogRecord) -> None:
        work = _owner()
        before = work and work.written
        call_handlers(logger, record)
        # On a worker, a handler that prints has the last word, even if its level has dropped the record.
        missing = before == (work and work.written) and (
            copying or not any(map(_prints, handlers_of(logger)))
        )
        try:
            if missing and work:
                work.say(_RECORD_FORMAT.format(record) + "\n")
            elif missing and not copying:
                print(_RECORD_FORMAT.format(record), file=sys.stderr)
            if forward and work and work is not Routing.unclaimed:
                forward(work, record)
        except Exception:
            if not copying:  # else a handler of the application's has reported it
                logging.NullHandler().handleError(record)

    return with_output


def _prints(handler: logging.Handler) -> bool:
    try:
        return isinstance(handler, logging.StreamHandler) and handler.stream.fileno() in (1, 2)
    except (AttributeError, OSError, ValueError):
        return False
