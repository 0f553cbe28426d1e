"""Waits until Redis has written a change to its append-only file, so that killing Redis cannot lose it.

Redis mostly writes before it answers. But with `appendfsync everysec`, it puts off writing while a sync is under way.
"""

import time
from collections.abc import Generator
from typing import Any, NamedTuple

from jobtick.store.connection.explaining import UnconfirmedError, is_refusal
from jobtick.store.connection.steps import Pipeline, parse_info
from jobtick.store.scripts import Sleep

INFO = (b"INFO", b"persistence")
# In seconds. Redis puts off a write for two at most.
_PATIENCE, _PAUSE = 3.0, 0.005


class _File(NamedTuple):
    """In bytes. They are all 0 if the server has no such file, or will not say."""

    unwritten: int
    size: int
    base: int  # its size after the last rewrite


def confirm(connection: Any, reply: Any) -> Generator[Pipeline | Sleep, Any, None]:
    """Given the reply to an `INFO` that followed the change. Only its connection is sure to reach the same process."""
    deadline, before = time.monotonic() + _PATIENCE, _file(reply)
    while before.unwritten:
        [reply] = yield Pipeline(connection, (INFO,))
        after = _file(reply)
        # A busy server may always have something unwritten, but each write takes all that there is.
        if not after.unwritten or (after.base == before.base and after.size > before.size):
            return
        if time.monotonic() > deadline:
            raise UnconfirmedError(f"it is not in the append-only file after {_PATIENCE:g} s")
        before = after
        yield Sleep(_PAUSE)


def _file(reply: Any) -> _File:
    if isinstance(reply, Exception) and not is_refusal(reply):
        raise reply
    info = {} if isinstance(reply, Exception) else parse_info(reply)
    return _File(
        *(int(info.get(f"aof_{name}", 0)) for name in ("buffer_length", "current_size", "base_size"))
    )
