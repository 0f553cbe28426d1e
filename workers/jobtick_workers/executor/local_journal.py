"""A journal that needs no Redis, for `run_task`. It runs children at once, and skips sleeps."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from jobtick.model.enqueue_request import EnqueueRequest
from jobtick.model.run import Run
from jobtick.model.steps import StepKind
from jobtick.store.records import StepRecord
from jobtick.store.runs.attempts import Past
from jobtick.store.steps.recording import Child, Gathered
from jobtick_workers.executor.journal import Journal
from jobtick_workers.executor.work import RunningWork


@dataclass
class LocalRun:
    """What the attempts of one run share."""

    past: Past
    level: int
    now: int
    interrupt: bool  # end the attempt after each step, and at each checkpoint
    ungathered: dict[str, tuple[list[EnqueueRequest], list[int] | None]] = field(default_factory=dict)
    gathered: dict[str, Gathered] = field(default_factory=dict)
    runs: dict[str, Run] = field(default_factory=dict)
    # So that a task which ignores its cursor repeats its work, and still comes to an end.
    stopped_at: set[tuple[str, str]] = field(default_factory=set)

    def run_children(self, run_child: Callable[[EnqueueRequest], tuple[Child, Run]]) -> None:
        while self.ungathered:
            name, (calls, order) = self.ungathered.popitem()
            ended = [*map(run_child, calls)]
            self.runs |= {run.id: run for _, run in ended}
            self.gathered[name] = Gathered([child for child, _ in ended], order)
            self.past.steps[name] = StepRecord(
                name=name, kind="gather", state="succeeded", attempt=1, started=self.now
            )


class LocalJournal(Journal):
    def __init__(self, run: LocalRun, work: RunningWork) -> None:
        super().__init__(work, run.past, run.level)
        self._run = run

    def is_draining(self) -> bool:
        return False

    def now(self) -> int:
        return self._run.now

    def record_start(self, name: str) -> None:
        self._note(name, "step", "running")

    def record_end(self, name: str, result: str | None) -> None:
        if result:
            self._finish(name, "step")

    def record_cursor(self, step: str, text: str, count: int) -> None:
        if self._run.interrupt and (step, text) not in self._run.stopped_at:
            self._run.stopped_at.add((step, text))
            self.suspend()

    def wait_out(self, sleep: dict[str, Any]) -> None:
        self._finish(sleep["name"], "sleep")

    def run_children(self, name: str, calls: list[EnqueueRequest], order: list[int] | None) -> Gathered:
        self._run.ungathered[name] = calls, order
        self.suspend()

    def read_children(self, step: StepRecord) -> Gathered:
        return self._run.gathered[step["name"]]

    def runs_of(self, children: list[Child], name: str) -> list[Run]:
        return [self._run.runs[each.id] for each in children]

    def _note(self, name: str, kind: StepKind, state: Any) -> None:
        self.past.steps[name] = step = StepRecord(name=name, state=state, attempt=1, started=self.now())
        if kind != "step":
            step["kind"] = kind

    def _finish(self, name: str, kind: StepKind) -> None:
        self._note(name, kind, "succeeded")
        if self._run.interrupt:
            self.suspend()
