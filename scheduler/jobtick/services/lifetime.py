"""What every long-lived process needs: data that it can read, a way to be stopped, and patience with Redis."""

import os
import signal
from contextlib import suppress

from jobtick.errors import StoreError
from jobtick.runtime.log import EventLog
from jobtick.store.connection.link import Link
from jobtick.store.connection.wakeup import wait_readable
from jobtick.store.migrations import migration
from jobtick.store.upkeep.recovery import Chore


def migrate_at_start(link: Link, log: EventLog) -> None:
    found = link.run(migration.look(link))
    if not found.current:
        log("migrating", format=found.format, records=found.records)
        link.run(migration.migrate(link))
        log("migrated")


def log_chores(log: EventLog, chores: list[Chore]) -> None:
    for chore in chores:
        routine = chore.what in ("requeued", "due", "forgotten", "resumed", "replanned", "restored")
        log(chore.what, "info" if routine else "warning", schedule=chore.schedule, run=chore.run)


class Stop:
    """Counts requests to stop. `descriptor` becomes readable at each, so that a wait on it ends."""

    def __init__(self) -> None:
        self.requests = 0
        self.descriptor, self._writer = os.pipe()
        os.set_blocking(self.descriptor, False)
        os.set_blocking(self._writer, False)

    @classmethod
    def on_signals(cls) -> "Stop":
        stop = cls()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stop.request())
        return stop

    def request(self) -> None:
        self.requests += 1
        self.nudge()

    def nudge(self) -> None:
        """End a wait without asking to stop."""
        with suppress(BlockingIOError):
            os.write(self._writer, b".")

    def sleep(self, seconds: float) -> None:
        wait_readable([self.descriptor], seconds)
        self.clear()

    def clear(self) -> None:
        with suppress(BlockingIOError):
            os.read(self.descriptor, 4096)

    def close(self) -> None:
        os.close(self.descriptor)
        os.close(self._writer)


class Outage:
    """Logs a spell of failures once, and its end, and says how long to wait between tries."""

    def __init__(self, log: EventLog | None) -> None:
        self._log = log
        self._failures = 0

    def failed(self, error: StoreError | str) -> float:
        if self._log and not self._failures:
            self._log("redis-unavailable", "error", error=str(error))
        self._failures += 1
        return min(0.05 * float(1 << min(self._failures, 6)), 1.0)

    def over(self) -> None:
        if self._failures:
            self._failures = 0
            if self._log:
                self._log("redis-back")
