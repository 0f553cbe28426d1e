"""A supervisor's round trip to Redis, made on a thread so that an outage delays no timeout and blocks no output."""

import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from jobtick.errors import StoreError
from jobtick.model.run import Run
from jobtick.store import attempts
from jobtick.store.attempts import Holding, Outcome
from jobtick.store.connection.link import Link
from jobtick.store.records import Process
from jobtick_workers.settings import Settings
from jobtick_workers.supervisor.oversight import Seat


class Departure(NamedTuple):
    """A child that has ended, and what to report of any attempt that it had."""

    holder: str
    outcome: Outcome
    output: str


class Heartbeat(threading.Thread):
    """Reports departures, then renews leases. Read the results once `done` is set."""

    def __init__(
        self,
        link: Link,
        settings: Settings,
        process: Process | None,
        seats: list[Seat],
        departures: list[Departure],
        on_done: Callable[[], None],
    ) -> None:
        super().__init__(daemon=True)
        self._link = link
        self._settings = settings
        self._process = process
        self._departures = list(departures)
        self._on_done = on_done
        self.asked_at = time.monotonic()
        self.underway = {seat: seat.board.underway() for seat in seats}
        self._holders = [seat.holder(underway) for seat, underway in self.underway.items()]
        self.reported: list[Run | None] = []  # one for each of the first departures
        self.holding: dict[str, Holding] | None = None
        self.error: StoreError | None = None
        self.done = False

    def run(self) -> None:
        queues, lease = self._settings.queues, self._settings.lease
        try:
            for holder, outcome, output in self._departures:
                self.reported.append(self._link.run(attempts.abandon(holder, queues, outcome, output)))
            self.holding = self._link.run(attempts.renew(self._process, lease, self._holders))
        except StoreError as error:
            self.error = error
        finally:
            self.done = True
            self._on_done()
