"""What a `Runner` wraps in its application, to know each run's output and programs.

What a task prints and logs is copied to its run, and still goes where the application sends it.
"""

import logging
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from typing import Any, TextIO

from jobtick_workers.child.capture import RECORD_FORMAT
from jobtick_workers.child.following import follow_work
from jobtick_workers.executor.work import current

_lock = threading.Lock()
_users = 0
_undo = ExitStack()


class _Tee:
    def __init__(self, stream: TextIO) -> None:
        self.__dict__["_stream"] = stream

    def write(self, text: str) -> int:
        count: int = self._stream.write(text)
        if (work := current.get()) and work.sink:
            work.say(text)
        return count

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__["_stream"], name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._stream, name, value)


@contextmanager
def following_runs() -> Iterator[None]:
    """Several may overlap, in any order."""
    global _users
    with _lock:
        if not _users:
            _install()
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _undo.close()


def _install() -> None:
    call_handlers = logging.Logger.callHandlers

    @wraps(call_handlers)
    def with_copy(logger: logging.Logger, record: logging.LogRecord) -> None:
        work = current.get()
        before = work and work.written
        call_handlers(logger, record)
        if work and work.sink and before == work.written:  # no handler has printed it through a tee
            with suppress(Exception):  # a handler has reported a record that cannot be formatted
                work.say(RECORD_FORMAT.format(record) + "\n")

    _replace(logging.Logger, "callHandlers", with_copy)
    follow_work(_replace)
    for name in ("stdout", "stderr"):
        if stream := getattr(sys, name):
            _replace(sys, name, _Tee(stream))


def _replace(owner: object, name: str, value: object) -> None:
    _undo.enter_context(replaced(owner, name, value))


@contextmanager
def replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if getattr(owner, name) is value:  # else the application has put its own there since
            setattr(owner, name, original)
