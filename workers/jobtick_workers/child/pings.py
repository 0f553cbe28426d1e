"""Calls to a schedule's `ping_url`, on threads, so that a slow monitor holds up no run."""

import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from jobtick.alerts.http import DeliveryError
from jobtick.alerts.pings import IgnoredPingError, Signal, run_address, send_ping


class _Ping(NamedTuple):
    url: str
    schedule: str
    body: str


class Pinger:
    """A schedule's pings keep their order, since they all go to one thread."""

    def __init__(self, log: Callable[..., object], attempts_at_once: int) -> None:
        self._log = log
        self._most_threads = min(attempts_at_once, 8)
        self._most_waiting = max(1000, 2 * attempts_at_once)
        self._senders: dict[int, tuple[queue.Queue[_Ping | None], threading.Thread]] = {}

    def ping(self, url: str, signal: Signal, schedule: str, run: str, body: str = "") -> None:
        """A success has the empty signal."""
        target = run_address(url, signal, run)
        try:
            self._line_of(schedule).put_nowait(_Ping(target, schedule, body))
        except (queue.Full, RuntimeError) as error:
            self._log(
                "ping-failed", "warning", schedule=schedule, error=str(error) or "too many pings are waiting"
            )

    def close(self) -> None:
        deadline = time.monotonic() + 5
        for line, thread in self._senders.values():
            with suppress(queue.Full):
                line.put_nowait(None)
            thread.join(max(deadline - time.monotonic(), 0))

    def _line_of(self, schedule: str) -> "queue.Queue[_Ping | None]":
        number = hash(schedule) % self._most_threads
        if number not in self._senders:
            line: queue.Queue[_Ping | None] = queue.Queue(self._most_waiting)
            thread = threading.Thread(target=self._send, args=[line], name="jobtick-pings", daemon=True)
            thread.start()
            self._senders[number] = line, thread
        return self._senders[number][0]

    def _send(self, line: "queue.Queue[_Ping | None]") -> None:
        while ping := line.get():
            for wait in (0.5, None):
                try:
                    send_ping(ping.url, ping.body, timeout=5, forked=True)
                    break
                except DeliveryError as error:
                    if wait is None or isinstance(error, IgnoredPingError):
                        self._log("ping-failed", "warning", schedule=ping.schedule, error=str(error))
                        break
                    time.sleep(wait)
