"""What a `Runner` wraps in its application, to know each run's output and programs."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from jobtick_workers.child.attribution import attribute_to_work
from jobtick_workers.child.capture import CopyingStream, capturing_records

_lock = threading.Lock()
_users = 0
_undo = ExitStack()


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
    _replace(logging.Logger, "callHandlers", capturing_records(copying=True))
    attribute_to_work(_replace)
    for name in ("stdout", "stderr"):
        if stream := getattr(sys, name):
            _replace(sys, name, CopyingStream(stream))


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
