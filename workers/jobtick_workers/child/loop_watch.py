"""Notices, from another thread, when one callback keeps the event loop, and finds out whose it is."""

import asyncio
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType

from msgspec.structs import replace

from jobtick.errors import valid_text
from jobtick_workers.child.channel import Channel
from jobtick_workers.executor.work import RunningWork, current
from jobtick_workers.messages import Blocked

# How long a callback keeps the loop before that counts as blocking it, in seconds.
_BLOCKING = 0.2
# How long a cancellation waits behind its own task before an exception is raised there.
_PATIENCE = 1.0
_RUN_CALLBACK = asyncio.Handle._run.__code__
_LIBRARIES = tuple({os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(__file__))})


class LoopWatch:
    EVERY = 0.1  # seconds

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        channel: Channel,
        serial_of: Callable[[RunningWork], int | None],
        on_moving: Callable[[], object],
    ) -> None:
        self.blocked: Blocked | None = None
        self._loop = loop
        self._channel = channel
        self._serial_of = serial_of
        self._on_moving = on_moving
        self._thread = threading.get_ident()
        self._looked_at = 0.0
        self._asked = False
        self._callback: object = None
        self._since = self._signalled_at = 0.0

    def look(self) -> None:
        now = time.monotonic()
        if now < self._looked_at + self.EVERY / 2:
            return
        earlier, self._looked_at = self._looked_at, now
        # A loop with thousands of short callbacks is slow to answer too, but it is not blocked.
        callback, work, place = self._inspect() if self._asked else (None, None, "")
        if callback is None or callback is not self._callback:
            if self.blocked:
                self._channel.send(replace(self.blocked, until=now))
                self.blocked = None
                self._on_moving()
            self._callback, self._since = callback, earlier
        elif not self.blocked and now - self._since >= _BLOCKING:
            self.blocked = Blocked(
                (work and self._serial_of(work)) or 0, self._since, None, valid_text(place)
            )
            self._channel.send(self.blocked)
        elif work and work.cancelling and now - max(self._since, self._signalled_at) >= _PATIENCE:
            self._signalled_at = now
            signal.pthread_kill(self._thread, signal.SIGURG)
        if not self._asked:
            self._asked = True
            self._loop.call_soon_threadsafe(setattr, self, "_asked", False)

    def _inspect(self) -> tuple[object, RunningWork | None, str]:
        """The callback that the loop is in, the work that it belongs to, and the innermost line of the application."""
        frame: FrameType | None = sys._current_frames().get(self._thread)
        place = ""
        while frame and frame.f_code is not _RUN_CALLBACK:
            if not place and not frame.f_code.co_filename.startswith(_LIBRARIES):
                place = f"{frame.f_code.co_filename}:{frame.f_lineno}"
            frame = frame.f_back
        if frame is None:  # between callbacks, or in a loop that is not written in Python
            return asyncio.current_task(self._loop), None, place
        handle = frame.f_locals["self"]
        return handle, handle._context.get(current), place
