"""Alerts that have reached only some of a route's targets.

Redis has them as delivered, so that the other targets neither wait for their next alert nor get this one again from
another watchdog. The rest of the work is in this watchdog's memory.
"""

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from jobtick.alerts.alert import Alert
from jobtick.alerts.http import DeliveryError

MOST_KEPT = 100
KEPT_SECONDS = 900


class _Straggler(NamedTuple):
    alert: Alert
    give_up_at: float


class Stragglers:
    def __init__(self, send: Callable[[Alert], None]) -> None:
        self._send = send
        self._line: deque[_Straggler] = deque(maxlen=MOST_KEPT)
        self._wait = 0.0
        self._try_at = 0.0

    def add(self, alert: Alert) -> None:
        self._line.append(_Straggler(alert, time.monotonic() + KEPT_SECONDS))

    def drop(self, incident: str) -> None:
        """There is later news of it, which an earlier alert must not follow."""
        self._line = deque((each for each in self._line if each.alert.incident != incident), MOST_KEPT)

    def retry(self) -> None:
        """Until one fails, which goes to the back. That raises `DeliveryError`."""
        while self._line and time.monotonic() >= self._try_at:
            each = self._line.popleft()
            if time.monotonic() > each.give_up_at:
                continue
            try:
                self._send(each.alert)
            except DeliveryError:
                self._line.append(each)
                self._wait = min(self._wait * 2 or 0.5, 60)
                self._try_at = time.monotonic() + self._wait
                raise
            self._wait = 0
