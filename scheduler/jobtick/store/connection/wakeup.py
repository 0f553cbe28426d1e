"""Sleeping until Redis has news, or until a file descriptor is readable."""

import select
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from jobtick.store.connection.explaining import FAILURES
from jobtick.store.connection.keys import Keys
from jobtick.store.connection.link import Link

# How long a connection may be silent before it is taken for dead and made again.
_SILENCE = 30.0
# So many queues are waited on. What cannot be heard is looked for after this many seconds.
_MOST_LINES, _POLL = 90, 0.2


class _Line:
    """A connection on which one command has been sent, whose answers come when there is news."""

    def __init__(self, link: Link, command: Callable[[Keys], tuple[str, ...]]) -> None:
        self._link = link
        self._pool = link.client.connection_pool
        self._command = command
        self._subscribed = False
        self._connection: Any = None
        self._asked_at: float | None = None

    def listen(self) -> Any:
        """The socket to wait on."""
        pool = self._link.client.connection_pool  # another, once a cluster has moved the prefix
        if pool is not self._pool or (
            self._asked_at is not None and time.monotonic() - self._asked_at > _SILENCE
        ):
            self.hang_up()
        if self._connection is None:
            self._pool = pool
            self._connection = self._pool.get_connection()
        if self._asked_at is None:
            command = self._command(self._link.keys)
            self._connection.send_command(*command)
            self._asked_at, self._subscribed = time.monotonic(), command[0] == "SUBSCRIBE"
        return self._connection._sock

    def hear(self) -> None:
        while self._connection is not None and self._connection.can_read(0):
            self._connection.read_response(disable_decoding=True, push_request=self._subscribed)
            self._asked_at = time.monotonic() if self._subscribed else None

    def hang_up(self) -> None:
        if self._connection is not None:
            self._connection.disconnect()
            self._pool.release(self._connection)
        self._connection = self._asked_at = None


class Wakeup:
    """It only hastens: a caller looks for work whenever `wait` returns, so a call that is lost costs time alone."""

    def __init__(self, lines: list[_Line], hears_all: bool = True) -> None:
        self._lines, self._hears_all = lines, hears_all

    @classmethod
    def for_changes(cls, link: Link) -> "Wakeup":
        return cls([_Line(link, lambda keys: ("SUBSCRIBE", f"{keys.own}wake"))])

    @classmethod
    def for_jobs(cls, link: Link, queues: Sequence[str]) -> "Wakeup":
        # Moving a list's head onto itself waits for a job and takes none, so a death here loses nothing.
        def command(queue: str, keys: Keys) -> tuple[str, ...]:
            key = f"{keys.rq}:queue:{queue}"
            return "BLMOVE", key, key, "LEFT", "LEFT", "10"

        # Each takes a connection, and the pool must keep some for other calls.
        most = min(max(link.client.connection_pool.max_connections - 10, 1), _MOST_LINES)
        return cls([_Line(link, partial(command, queue)) for queue in queues[:most]], len(queues) <= most)

    def wait(self, seconds: float, interrupt: int) -> bool:
        """Answers whether there may be news."""
        deadline = time.monotonic() + (seconds if self._hears_all else min(seconds, _POLL))
        try:
            lines = {line.listen().fileno(): line for line in self._lines}
            heard = [
                ready
                for ready in wait_readable([*lines, interrupt], deadline - time.monotonic())
                if ready != interrupt
            ]
            for ready in heard:
                lines[ready].hear()
        except FAILURES:
            self.close()
            wait_readable([interrupt], min(deadline - time.monotonic(), _POLL))
            return True
        return bool(heard) or (not self._hears_all and time.monotonic() >= deadline)

    def forget_old_news(self) -> None:
        """A job that is still there wakes the next wait."""
        try:
            for line in self._lines:
                line.hear()
        except FAILURES:
            self.close()

    def close(self) -> None:
        for line in self._lines:
            with suppress(*FAILURES):
                line.hang_up()


def wait_readable(descriptors: Sequence[int], seconds: float) -> list[int]:
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in poll.poll(max(seconds, 0) * 1000)]
