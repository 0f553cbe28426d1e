"""The log of a long-lived process: one line for each event, masked, as text or JSON, and a record for `logging`."""

import atexit
import json
import logging
import os
import stat
import sys
import threading
import time
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from select import POLLOUT, poll
from typing import Literal

from jobtick.errors import printable
from jobtick.runtime.masking import Masker
from jobtick.runtime.pace import Pace

LogFormat = Literal["text", "json"]
# How many characters may wait for a slow reader or handler. Further lines are dropped, and counted.
MOST_WAITING = 4 << 20
# In a flood, lines are left to gather for this many seconds.
_GATHER = 0.05
# All other fields are masked. The address is the dashboard's, which may be one that signs in.
_UNMASKED = frozenset(("schedule", "run", "address"))
_PLAIN = frozenset((type(None), bool, int, float))
_json = json.JSONEncoder(separators=(",", ":"), default=str, check_circular=False).encode
_LEVELS = {name.lower(): number for name, number in logging.getLevelNamesMapping().items()}


class EventLog:
    """Logging an event never waits: a thread writes it to a copy of standard error, and calls any handlers.

    Each write is whole lines, so that processes can share the stream. A stream that has closed stops no work.
    `QueueListener` would write each line by itself, at nearly twice the cost, and its `stop` hangs on a stuck reader.
    """

    def __init__(self, role: str, format: LogFormat = "text", *, stream: bool = True) -> None:
        """With no `stream`, events only go to `logging`, as a library's should."""
        if stream:
            open_standard_streams()
        self._stream = stream
        self._role = role
        self._json = format == "json"
        self._logger = logging.getLogger(f"jobtick.{role}")
        self._descriptor = os.dup(2) if stream else os.open(os.devnull, os.O_WRONLY)
        self._waiting: deque[tuple[str, logging.LogRecord | None]] = deque()
        # Each of these counts is raised on one side only.
        self._added = self._written = self._dropped = self._told_dropped = 0
        self._adding = threading.RLock()
        self._in_handlers = threading.Lock()
        self._news = threading.Event()
        self._closed = False
        self._thread = threading.Thread(target=self._serve, name="jobtick-log", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def __call__(self, event: str, level: str = "info", /, **fields: object) -> None:
        self.write(event, level, fields)

    def write(
        self,
        event: str,
        level: str,
        fields: Mapping[str, object],
        offer: bool = True,
        secrets: Collection[str] = (),
    ) -> None:
        """With `offer`, the application's handlers get it too. `secrets` are masked as well as this process's."""
        for name, value in fields.items():
            if name not in _UNMASKED and type(value) not in _PLAIN:
                shown = Masker(secrets).value(value if isinstance(value, list | tuple | dict) else str(value))
                fields = {**fields, name: shown}
        line, record, logger = self._line(event, level, fields), None, self._logger
        if (
            offer
            and (logger.hasHandlers() or not self._stream)
            and _LEVELS.get(level, 0) >= logger.getEffectiveLevel()
        ):
            extra = {"role": self._role, "event": event, "fields": fields}
            record = logger.makeRecord(
                logger.name, _LEVELS[level], "", 0, _message(event, fields), (), None, extra=extra
            )
        with self._adding:
            if self._added - self._written > MOST_WAITING:
                self._dropped += 1
                return
            self._added += len(line)
            self._waiting.append((line, record))
        if not self._news.is_set():
            self._news.set()

    @contextmanager
    def out_of_handlers(self) -> Iterator[None]:
        """For a fork, which would copy any lock that a handler has. One that is stuck is not waited for."""
        acquired = self._in_handlers.acquire(timeout=0.1)
        try:
            yield
        finally:
            if acquired:
                self._in_handlers.release()

    def close(self) -> None:
        """Waits for the last lines, for as long as they are being taken."""
        if not self._closed and self._thread.is_alive():  # in a fork it is not
            self._closed, written = True, -1
            atexit.unregister(self.close)
            self._news.set()
            while self._thread.is_alive() and written != (written := self._written):
                self._thread.join(2)

    def _line(self, event: str, level: str, fields: Mapping[str, object]) -> str:
        stamp = _stamp(time.time_ns() // 1_000_000)
        if self._json:
            given = {name: value for name, value in fields.items() if value is not None}
            return _json({"time": stamp, "level": level, "role": self._role, "event": event, **given}) + "\n"
        return f"{stamp} {self._role} {_message(event, fields)}\n"

    def _serve(self) -> None:
        # A pipe keeps a write in one piece only up to 4 KiB.
        pace, most = Pace(), 1 << 18 if stat.S_ISREG(os.fstat(self._descriptor).st_mode) else 4000
        while self._waiting or not self._closed:
            if not self._waiting:
                self._news.wait()
                time.sleep(_GATHER if pace.flooding and not self._closed else 0)
                self._news.clear()
            batch: list[tuple[str, logging.LogRecord | None]] = []
            size = 0
            while self._waiting and ((size := size + len(self._waiting[0][0])) <= most or not batch):
                batch.append(self._waiting.popleft())
            self._send(text := "".join(line for line, _ in batch))
            for _, record in batch:
                if record:
                    self._offer(record)
            self._written += len(text)
            pace.note(len(batch))
            if not self._waiting and (count := self._dropped - self._told_dropped):
                self._told_dropped += count
                self._send(
                    self._line(
                        "log-dropped", "warning", {"lines": count, "reason": "the log was not read in time"}
                    )
                )
        with suppress(OSError):
            os.close(self._descriptor)

    def _send(self, text: str) -> None:
        data = text.encode(errors="backslashreplace")
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:  # another program has made the shared stream non-blocking
                waiter = poll()
                waiter.register(self._descriptor, POLLOUT)
                waiter.poll()
            except OSError:
                return

    def _offer(self, record: logging.LogRecord) -> None:
        """Not to handlers on standard error, which has our own line."""
        if not self._stream:
            with suppress(Exception):
                self._logger.handle(record)
            return
        with self._in_handlers:
            for handler in handlers_of(self._logger):
                if record.levelno >= handler.level and getattr(handler, "stream", 0) not in (
                    sys.stderr,
                    sys.__stderr__,
                ):
                    with suppress(Exception):
                        handler.handle(record)


def open_standard_streams() -> None:
    """In place of any that is closed, since the next file to be opened would be taken for it."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def handlers_of(logger: logging.Logger | None) -> Iterator[logging.Handler]:
    """Those that a record of this logger reaches."""
    while logger:
        yield from logger.handlers
        logger = logger.parent if logger.propagate else None


@lru_cache(maxsize=1)
def _stamp(ms: int) -> str:
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(ms // 1000))}.{ms % 1000:03}Z"


def _message(event: str, fields: Mapping[str, object]) -> str:
    for name, value in fields.items():
        if type(value) is int or type(value) is float:
            event = f"{event} {name}={value}"
        elif value is not None:
            text = str(value)
            if not text or " " in text or '"' in text or "=" in text or not text.isprintable():
                text = _quoted(text)
            event = f"{event} {name}={text}"
    return event


def _quoted(text: str) -> str:
    return '"' + printable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'
