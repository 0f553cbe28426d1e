"""A journal that is kept in Redis."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from jobtick.errors import UnavailableError
from jobtick.model.enqueue_request import EnqueueRequest
from jobtick.model.run import Run
from jobtick.model.steps import UNDONE
from jobtick.model.tracing import sending
from jobtick.store.connection.link import Link
from jobtick.store.records import StepRecord
from jobtick.store.runs.attempts import Assignment, Past
from jobtick.store.runs.leases import Held
from jobtick.store.scripts import Operation, present
from jobtick.store.steps import recording
from jobtick.store.steps.recording import Child, Gathered, Recorder
from jobtick_workers.executor.journal import Journal
from jobtick_workers.executor.work import RunningWork, Stopped

T = TypeVar("T")

_OUTAGE_PAUSE = 0.2


class StoredJournal(Journal):
    """A cursor goes with the next step or the attempt's end. `on_cursor` can have it stored sooner."""

    def __init__(
        self,
        link: Link,
        holder: str,
        assignment: Assignment,
        work: RunningWork,
        is_draining: Callable[[], bool] = lambda: False,
        on_cursor: Callable[[str, str, int], object] = lambda *_: None,
    ) -> None:
        super().__init__(work, assignment.past or Past.empty(), assignment.level)
        self._link, self._run = link, assignment.run.id
        self._by = Recorder(Held(holder, assignment.lane, self._run), assignment.run.attempt)
        self._is_draining, self._on_cursor = is_draining, on_cursor

    def is_draining(self) -> bool:
        return self._is_draining()

    def now(self) -> int:
        return self._link.clock() or int(time.time() * 1000)

    def record_start(self, name: str) -> None:
        self._go_on_if(lambda: recording.record(self._by, name, "running", self.cursors))

    def record_end(self, name: str, result: str | None) -> None:
        state: Any = "succeeded" if result else "failed"
        self._go_on_if(lambda: recording.record(self._by, name, state, self.cursors, result))

    def record_cursor(self, step: str, text: str, count: int) -> None:
        self._on_cursor(step, text, count)

    def wait_out(self, sleep: dict[str, Any]) -> None:
        self.suspend(sleep)

    def run_children(self, name: str, calls: list[EnqueueRequest], order: list[int] | None) -> Gathered:
        if not calls:
            self._go_on_if(lambda: recording.record(self._by, name, "succeeded", self.cursors, kind="gather"))
            return Gathered([], None)
        with sending(calls, self._link.prefix) as sent:
            stored = self._through_outages(lambda: recording.store_calls(self._by, name, calls, order))
        step = present(name=name, kind="gather", size=len(calls), trace=sent.trace or None)
        return self.suspend(step if stored else None)

    def read_children(self, step: StepRecord) -> Gathered:
        if "first" not in step:
            return Gathered([], None)
        again = {"name": step["name"], "kind": "gather"}
        if step["state"] == "waiting":
            self.suspend(again)
        gathered = self._through_outages(lambda: recording.read_gathered(self._by, step))
        if gathered is None:
            self.suspend()
        # One is active if a person has retried it.
        awaited = {"active", *(UNDONE if "redo" in step else ())}
        if any(child.standing in awaited for child in gathered.children):
            self.suspend(again)
        return gathered

    def runs_of(self, children: list[Child], name: str) -> list[Run]:
        return self._through_outages(lambda: recording.runs_of(children, self.past.steps[name]["started"]))

    def _go_on_if(self, operation: Callable[[], Operation[bool]]) -> None:
        if not self._through_outages(operation):
            self.suspend()

    def _through_outages(self, operation: Callable[[], Operation[T]]) -> T:
        """An outage of Redis stops no attempt, and a step that has finished must not run again."""
        while True:
            try:
                return self._link.run(operation())
            except UnavailableError:
                if self.work.stopping or self.work.over:
                    raise Stopped from None
            time.sleep(_OUTAGE_PAUSE)
