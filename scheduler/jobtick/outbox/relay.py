"""Delivers the rows that their own processes have left. A worker and a `Runner` each have a relay."""

import threading
import time
from collections.abc import Callable
from contextvars import copy_context

from jobtick.errors import StoreError
from jobtick.outbox.sources import Source, sources
from jobtick.outbox.table import BATCH, Table, Wanted, deliver, report

Log = Callable[..., object]

# In seconds: between looks at a table, at a database that has none, and between reports that all is well.
_LOOK_EVERY, _ABSENT_FOR, _REPORT_EVERY = 2, 30, 30


class Relay:
    """Each outbox has a thread, so that one database holds up no other."""

    def __init__(self, log: Log) -> None:
        self._stop = threading.Event()
        self._tenders = [_Tender(source, log, self._stop) for source in sources()]
        self._threads = [
            threading.Thread(target=copy_context().run, args=[each.run], name="jobtick-relay", daemon=True)
            for each in self._tenders
        ]
        for thread in self._threads:
            thread.start()

    @property
    def has_caught_up(self) -> bool:
        """Whether it has been through each outbox once, or has failed to."""
        return all(each.has_looked for each in self._tenders)

    def close(self, patience: float) -> None:
        self._stop.set()
        deadline = time.monotonic() + patience
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))


class _Tender:
    def __init__(self, source: Source, log: Log, stop: threading.Event) -> None:
        self.has_looked = False
        self._source, self._log, self._stop = source, log, stop
        self._exists = False
        self._refused_after = 0
        self._trouble: type[Exception] | None = None
        self._report_at = 0.0

    def run(self) -> None:
        self._source.visit(self._tend, own_thread=True)

    def _tend(self, table: Table) -> None:
        while not self._stop.is_set():
            pause = _LOOK_EVERY
            try:
                try:
                    if self._source.is_open and not self._look(table):
                        pause = _ABSENT_FOR
                finally:
                    table.rest()
                self._trouble = None
            except Exception as error:
                self._exists = self._exists and isinstance(error, StoreError)
                if type(error) is not self._trouble:
                    self._log(
                        "outbox-failed", "error", outbox=table.name, error=str(error).partition("\n")[0]
                    )
                self._trouble = type(error)
            self.has_looked = True
            self._stop.wait(pause)

    def _look(self, table: Table) -> bool:
        """Answers whether the table exists."""
        self._exists = self._exists or table.exists()
        if not self._exists:
            return False
        link = self._source.link
        while not self._stop.is_set() and self._deliver(table, Wanted(refused=False))[0]:
            if time.monotonic() >= self._report_at:
                report(table, link.run, self._is_report_due)
        # Refused rows take turns, a batch at each look, so that they delay no others.
        _, self._refused_after = self._deliver(table, Wanted(refused=True, after=self._refused_after))
        report(table, link.run, self._is_report_due)
        return True

    def _deliver(self, table: Table, wanted: Wanted) -> tuple[bool, int]:
        """Answers whether it has got anywhere, and the id after which there may be more."""
        link = self._source.link
        step = deliver(table, link, link.run, wanted)
        if step.delivered:
            self._log("outbox-delivered", outbox=table.name, rows=step.delivered)
        for id, error in step.refused.items():
            self._log("outbox-refused", "error", outbox=table.name, row=id, error=error)
        return bool(step.delivered or step.refused), step.claimed[-1].id if len(step.claimed) == BATCH else 0

    def _is_report_due(self, is_stuck: bool) -> bool:
        is_due = is_stuck or time.monotonic() >= self._report_at
        if is_due:
            self._report_at = time.monotonic() + (_LOOK_EVERY if is_stuck else _REPORT_EVERY)
        return is_due


def deliver_for_test() -> bool:
    """All that this process has written, on the caller's own connections. Answers whether there was any."""
    delivered: list[int] = []

    def work(table: Table) -> None:
        link = source.link
        while table.exists() and (step := deliver(table, link, link.run, Wanted())).delivered:
            delivered.append(step.delivered)

    for source in sources():
        if source.is_written:
            source.visit(work, own_thread=False)
    return bool(delivered)
