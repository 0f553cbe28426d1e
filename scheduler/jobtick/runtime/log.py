"""The log of a long-lived process: one line for each event, as text or JSON."""

import json
import os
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
            line = f"{stamp} {self._role} {event}"
            for name, value in fields.items():
                if value is not None:
                    line += f" {name}={_word(str(value))}"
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

    def _write(self, lines: list[str]) -> None:
        data = ("\n".join(lines) + "\n").encode(errors="backslashreplace")
        try:
            while data:
                data = data[os.write(self._descriptor, data) :]
        except OSError:
            pass


def _word(text: str) -> str:
    if text and text.isprintable() and " " not in text and '"' not in text and "=" not in text:
        return text
    return '"' + printable(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'
