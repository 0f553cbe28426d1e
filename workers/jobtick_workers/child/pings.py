"""Calls to a schedule's `ping_url`, in order, on a thread, so that a slow monitor holds up no run."""

import queue
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

from jobtick.monitoring.alerts.http import DeliveryError, post
from jobtick.runtime.log import EventLog


class Pinger:
    def __init__(self, log: EventLog) -> None:
        self._log = log
        self._waiting: queue.Queue[tuple[str, str, str] | None] = queue.Queue(1000)
        self._thread: threading.Thread | None = None

    def ping(self, url: str | None, ending: str, schedule: str, body: str = "") -> None:
        """`ending` is "/start", "/fail", or "" for a success."""
        if url is None:
            return
        if self._thread is None:
            self._thread = threading.Thread(target=self._send, daemon=True)
            self._thread.start()
        parts = urlsplit(url)
        target = parts._replace(path=parts.path.rstrip("/") + ending).geturl() if ending else url
        try:
            self._waiting.put_nowait((target, schedule, body))
        except queue.Full:
            self._log("ping-failed", "warning", schedule=schedule, error="too many pings are waiting")

    def close(self) -> None:
        if self._thread is not None:
            with suppress(queue.Full):
                self._waiting.put_nowait(None)
            self._thread.join(5)

    def _send(self) -> None:
        while ping := self._waiting.get():
            url, schedule, body = ping
            for wait in (0.5, None):
                try:
                    post(url, body.encode(errors="replace"), "text/plain; charset=utf-8", timeout=5)
                    break
                except DeliveryError as error:
                    if wait is None:
                        self._log("ping-failed", "warning", schedule=schedule, error=str(error))
                    else:
                        time.sleep(wait)
