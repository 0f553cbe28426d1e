"""The log of a long-lived process: one line for each event, as text or JSON, and a record for `logging`."""

import json
import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from jobtick.errors import printable

LogFormat = Literal["text", "json"]
_json = json.JSONEncoder(separators=(",", ":"), default=str, check_circular=False).encode


class EventLog:
    """Writes to a copy of standard error, which a worker's child then points at its task's output.

    Each write is whole lines, so that processes can share the stream. A stream that has closed stops no work.
    """

    def __init__(self, role: str, format: LogFormat = "text") -> None:
        self._role = role
        self._logger = logging.getLogger(f"jobtick.{role}")
        self._json = format == "json"
        self._descriptor = os.dup(2)
        self._held: list[str] | None = None
        self._second = 0
        self._stamp = ""

    def __call__(self, event: str, level: str = "info", /, **fields: object) -> None:
        second, rest = divmod(time.time_ns() // 1_000_000, 1000)
        if second != self._second:
            self._second, self._stamp = second, time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))
        stamp = f"{self._stamp}.{rest:03}Z"
        if self._json:
            given = {name: value for name, value in fields.items() if value is not None}
            line = _json({"time": stamp, "level": level, "role": self._role, "event": event, **given})
        else:
            line = f"{stamp} {self._role} {_message(event, fields)}"
        if self._logger.hasHandlers():
            self._offer(event, level, fields)
        if self._held is None:
            self._write([line])
        else:
            self._held.append(line)

    @contextmanager
    def together(self) -> Iterator[None]:
        """Write the lines of this block at its end, in few system calls."""
        lines: list[str] = []
        self._held = lines
        try:
            yield
        finally:
            self._held = None
            # A pipe keeps a write of up to 4 KiB in one piece.
            for offset in range(0, len(lines), 16):
                self._write(lines[offset : offset + 16])

    def close(self) -> None:
        os.close(self._descriptor)

    def _offer(self, event: str, level: str, fields: dict[str, object]) -> None:
        """Give the application's handlers the event, but for those on standard error, which has our own line."""
        logger, number = self._logger, logging.getLevelNamesMapping()[level.upper()]
        if not logger.isEnabledFor(number):
            return
        extra = {"role": self._role, "event": event, "fields": fields}
        record = logger.makeRecord(logger.name, number, "", 0, _message(event, fields), (), None, extra=extra)
        for handler in handlers_of(logger) if logger.filter(record) else ():
            if number >= handler.level and getattr(handler, "stream", 0) not in (sys.stderr, sys.__stderr__):
                handler.handle(record)

    def _write(self, lines: list[str]) -> None:
        data = ("\n".join(lines) + "\n").encode(errors="backslashreplace")
        try:
            while data:
                data = data[os.write(self._descriptor, data) :]
        except OSError:
            pass


def handlers_of(logger: logging.Logger | None) -> Iterator[logging.Handler]:
    """Those that a record of this logger reaches."""
    while logger:
        yield from logger.handlers
        logger = logger.parent if logger.propagate else None


def _message(event: str, fields: dict[str, object]) -> str:
    for name, value in fields.items():
        if value is not None:
            event += f" {name}={_word(str(value))}"
    return event


def _word(text: str) -> str:
    if text and text.isprintable() and " " not in text and '"' not in text and "=" not in text:
        return text
    return '"' + printable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'
