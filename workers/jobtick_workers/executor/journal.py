"""The rules of steps, cursors, sleeps and gathers within one attempt. A subclass says where they are kept."""

import asyncio
import inspect
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterable, Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from itertools import islice
from typing import Any, NoReturn

from jobtick.errors import ChildrenFailed, PermanentError, ScheduleError, StateError, shown
from jobtick.model import steps
from jobtick.model.calls import Call
from jobtick.model.encoding import UnfitError
from jobtick.model.enqueue_request import EnqueueRequest, make_children
from jobtick.model.moments import read_moment
from jobtick.model.registry import registry
from jobtick.model.requests import as_duration
from jobtick.model.results import NOT_KEPT, dump_exactly, load_result_for_task, result_json
from jobtick.model.run import Run
from jobtick.model.steps import UNDONE, PartlyKnown, StepKind, Unknown
from jobtick.model.tracing import in_step
from jobtick.model.values import check_name, invalid
from jobtick.runtime.framework import framework
from jobtick.runtime.masking import known
from jobtick.store.records import StepRecord
from jobtick.store.runs.attempts import Cursors, Outcome, Past
from jobtick.store.steps.recording import Child, Gathered
from jobtick.timing.durations import to_millis
from jobtick_workers.executor.tasks import known_task
from jobtick_workers.executor.work import RunningWork

Function = Callable[..., Any]
# The name under which the run's own cursor is kept.
OWN = ""
_SLICE = 500  # calls, between which an async gather lets other tasks run

_inside: ContextVar["tuple[Journal, str] | None"] = ContextVar("jobtick_step", default=None)


class Suspended(BaseException):
    """Ends an attempt whose run goes on later, from where it has got to. Catching it changes nothing."""


class Journal(ABC):
    def __init__(self, work: RunningWork, past: Past, level: int) -> None:
        self.work, self.past, self._level = work, past, level
        self.suspension: Outcome | None = None
        self.fault: PermanentError | None = None  # which also stands if it is caught
        self.in_progress = 0  # steps
        self._used: set[str] = set()
        self._cut_short: set[str] = set()  # the steps in which `Suspended` has been raised
        self._checkpoints = 0
        self._moved: dict[str, str] = {}
        self._lock = threading.Lock()
        self._gathering = threading.Lock()

    # Where things are kept. Each may raise `Suspended`, through `suspend`.

    @abstractmethod
    def is_draining(self) -> bool: ...

    @abstractmethod
    def now(self) -> int: ...

    @abstractmethod
    def record_start(self, name: str) -> None: ...

    @abstractmethod
    def record_end(self, name: str, result: str | None) -> None:
        """With no result, it has failed."""

    @abstractmethod
    def record_cursor(self, step: str, text: str, count: int) -> None:
        """It must not block."""

    @abstractmethod
    def wait_out(self, sleep: dict[str, Any]) -> None: ...

    @abstractmethod
    def run_children(self, name: str, calls: list[EnqueueRequest], order: list[int] | None) -> Gathered: ...

    @abstractmethod
    def read_children(self, step: StepRecord) -> Gathered: ...

    @abstractmethod
    def runs_of(self, children: list[Child], name: str) -> list[Run]: ...

    # Steps

    def step(self, name: str, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._is_to_run(name, function):
            with self._in_progress():
                self.record_start(name)
                try:
                    with self._inside(name):
                        value = function(*args, **kwargs)
                except Exception:
                    self.record_end(name, None)
                    raise
                self.record_end(name, self._keep(name, function, value))
        return self._result(name, function)

    async def astep(
        self, name: str, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        if self._is_to_run(name, function):
            with self._in_progress():
                await asyncio.to_thread(self.record_start, name)
                try:
                    with self._inside(name):
                        value = function(*args, **kwargs)
                        value = await value if inspect.isawaitable(value) else value
                except Exception:
                    await asyncio.to_thread(self.record_end, name, None)
                    raise
                await asyncio.to_thread(self.record_end, name, self._keep(name, function, value))
        return self._result(name, function)

    def _is_to_run(self, name: str, function: Function) -> bool:
        self._claim(name, "step")
        if not callable(function):
            self._refuse(
                f"Step {shown(name)} is given no function. Give the function itself, then its arguments."
            )
        if name not in self.past.results and self.is_draining():
            self.suspend()
        return name not in self.past.results

    @contextmanager
    def _in_progress(self) -> Iterator[None]:
        with self._lock:
            self._raise_if_over()
            self.in_progress += 1
        try:
            yield
        finally:
            with self._lock:
                self.in_progress -= 1

    @contextmanager
    def _inside(self, name: str) -> Iterator[None]:
        token = _inside.set((self, name))
        try:
            with in_step(name):
                yield
        finally:
            _inside.reset(token)

    def _keep(self, name: str, function: Function, value: object) -> str:
        if inspect.iscoroutine(value):
            value.close()
            self._refuse(f"Step {shown(name)} is async, so none of its body ran. Use `await run.astep(...)`.")
        if self.suspension and name in self._cut_short:
            raise Suspended
        try:
            text = dump_exactly(value, function)
        except UnfitError as error:
            self._refuse(f"The result of step {shown(name)} cannot be kept: {error}.")
        if sum(len(each.encode()) for each in (*self.past.results.values(), text)) > steps.MOST_STEP_BYTES:
            self._refuse(
                f"The result of step {shown(name)} cannot be kept: the run's results would be more than 1 MiB. "
                "Store them elsewhere, and return their ids."
            )
        self.past.results[name] = text
        self._moved.pop(name, None)
        return text

    def _result(self, name: str, function: Function) -> Any:
        """From its record even at first, so that every attempt sees the same."""
        result = load_result_for_task(self.past.results[name], function, f"The result of step {shown(name)}")
        self._hide_secrets_in(result)
        return result

    def _hide_secrets_in(self, result: Any) -> None:
        if type(result) not in (int, float, bool, type(None)) and (
            found := {*known.in_data(result_json(result))}
        ):
            self.work.hide(found)

    # Cursors

    @property
    def cursors(self) -> Cursors | None:
        """Those that this attempt has moved."""
        with self._lock:
            return Cursors(self._checkpoints, self._moved.copy()) if self._moved else None

    def _step_now(self) -> str:
        inside = _inside.get()
        return inside[1] if inside and inside[0] is self else OWN

    def cursor(self) -> Any:
        text = self.past.cursors.get(self._step_now())
        return load_result_for_task(text, known_task(self.work.task_name), "The cursor")

    def checkpoint(self, value: object) -> None:
        step = self._step_now()
        if step == OWN or step in self._cut_short:  # another step may still get on, while the attempt ends
            self._raise_if_over()
        self._refuse_a_transaction("checkpoint")
        try:
            text = dump_exactly(value, known_task(self.work.task_name), steps.MOST_CURSOR_BYTES)
        except UnfitError as error:
            self._refuse(f"The checkpoint cannot be kept: {error}.")
        with self._lock:
            self._checkpoints = count = self._checkpoints + 1
            self.past.cursors[step] = self._moved[step] = text
        self.record_cursor(step, text, count)
        if self.suspension or self.is_draining():
            self.suspend()

    # Sleeps

    def sleep(self, name: str, until: object) -> None:
        if (step := self._claim(name, "sleep")) and step["state"] == "succeeded":
            return
        try:
            moment = (as_duration if isinstance(until, int | float | timedelta) else read_moment)(
                until, "sleep"
            )
            wait = to_millis(moment) if isinstance(moment, timedelta) else moment - self.now()
            if wait > to_millis(steps.LONGEST_SLEEP):
                raise invalid("sleep", str(until), "a run can sleep for up to a year")
        except ScheduleError as error:
            self._refuse(str(error))
        end = {"wait": wait} if isinstance(moment, timedelta) else {"at": moment}
        self.wait_out({"name": name, "kind": "sleep", **end})

    # Gathers

    def gather(self, name: str, calls: Iterable[Call[Any]]) -> list[Any]:
        step = self._claim_gather(name, calls, Iterable)
        return self._gather(name, step, [] if step else list(islice(calls, steps.MOST_CHILDREN + 1)))

    async def agather(self, name: str, calls: Iterable[Call[Any]] | AsyncIterable[Call[Any]]) -> list[Any]:
        listed: list[Call[Any]] = []
        if step := self._claim_gather(name, calls, Iterable | AsyncIterable):
            pass
        elif isinstance(calls, AsyncIterable):
            async for each in calls:
                listed.append(each)
                if len(listed) > steps.MOST_CHILDREN:
                    break
        else:
            rest = islice(calls, steps.MOST_CHILDREN + 1)
            while some := list(islice(rest, _SLICE)):
                listed += some
                await asyncio.sleep(0)
        return await asyncio.to_thread(self._gather, name, step, listed)

    def _claim_gather(self, name: str, calls: object, kinds: Any) -> StepRecord | None:
        """Answers its record, if its calls have been stored."""
        step = self._claim(name, "gather")
        if isinstance(calls, str) or not isinstance(calls, kinds):
            self._refuse(f"Gather {shown(name)} takes a list of calls, not {shown(calls)}.")
        if step and step["state"] != "running":
            return step
        if self.is_draining():
            self.suspend()
        return None

    def _gather(self, name: str, step: StepRecord | None, calls: list[Call[Any]]) -> list[Any]:
        if step:
            return self._results_of(name, self.read_children(step))
        if len(calls) > steps.MOST_CHILDREN:
            self._refuse(
                f"Gather {shown(name)} has more than {steps.MOST_CHILDREN:,} calls. None was enqueued. "
                "Give each child a batch of the work."
            )
        if calls and self._level >= steps.MOST_LEVELS:
            self._refuse(
                f"Gather {shown(name)} would nest children more than {steps.MOST_LEVELS} deep. Flatten them."
            )
        try:
            requests, order = make_children(calls)
        except ScheduleError as error:
            self._refuse(f"Gather {shown(name)}: {error}")
        with self._gathering:  # a run waits for one thing at a time
            self._raise_if_over()
            return self._results_of(name, self.run_children(name, requests, order))

    def _results_of(self, name: str, gathered: Gathered) -> list[Any]:
        results = [self._result_of(child) for child in gathered.children]
        kind = PartlyKnown if any(type(each) is Unknown for each in results) else list
        results = kind(results if gathered.order is None else [results[place] for place in gathered.order])
        if undone := [child for child in gathered.children if child.standing in UNDONE]:
            failed = self.runs_of(undone, name)
            raise ChildrenFailed(_tell_of(name, failed, len(gathered.children)), results, failed)
        return results

    def _result_of(self, child: Child) -> Any:
        if child.standing != "succeeded" or child.result == "null":
            return None
        about = f"The result of run {child.id}"
        if child.result is None:
            return Unknown(
                f"{about} is not known. Either it held a call's key and has no keep_result, or the gather's results "
                "are more than 16 MiB."
            )
        try:
            function = registry.tasks.get(child.task) if child.result != NOT_KEPT else None
            result = load_result_for_task(child.result, function, about)
        except StateError as error:
            return Unknown(str(error))
        self._hide_secrets_in(result)
        return result

    # All of them

    def _claim(self, name: str, kind: StepKind) -> StepRecord | None:
        """Answers what earlier attempts have recorded under the name."""
        self._raise_if_over()
        try:
            check_name(name, kind)
        except ScheduleError as error:
            self._refuse(str(error))
        if (outer := self._step_now()) != OWN:
            self._refuse(f"The {kind} {shown(name)} is inside step {shown(outer)}. Move it out of that step.")
        self._refuse_a_transaction(f"{kind} {shown(name)}")
        with self._lock:
            again, step = name in self._used, self.past.steps.get(name)
            self._used.add(name)
            too_many = not step and len(self._used.union(self.past.steps)) > steps.MOST_STEPS
        if again:
            self._refuse(
                f"The name {shown(name)} is used twice. In a loop, put the item's id in each step's name."
            )
        if too_many:
            self._refuse(
                f"A run can have {steps.MOST_STEPS:,} steps. For a long loop, use checkpoint or gather."
            )
        if step and step.get("kind", "step") != kind:
            was = step.get("kind", "step")
            self._refuse(
                f"{shown(name)} was a {was} in an earlier attempt, and is a {kind} now. Give it another name."
            )
        return step

    def _refuse_a_transaction(self, what: str) -> None:
        if framework.in_transaction():
            self._refuse(
                f"The {what} is inside a transaction, whose rollback would undo work that is on record as done. "
                "Open the transaction inside a step, and leave it before a checkpoint."
            )

    def _refuse(self, message: str) -> NoReturn:
        error = PermanentError(message)
        self.fault = self.fault or error
        raise error from None

    def suspend(self, step: dict[str, Any] | None = None) -> NoReturn:
        """`step` is the sleep or gather that the run is to wait in. Of several, the others wait for a later attempt."""
        with self._lock:
            self.suspension = self.suspension or Outcome("suspended", step=step)
            self._cut_short.add(self._step_now())
        raise Suspended

    def _raise_if_over(self) -> None:
        if self.suspension:
            raise Suspended
        if self.fault:
            raise self.fault
        if self.work.over:
            raise StateError(
                "The attempt has ended, so this can no longer be recorded. Await it in the task."
            )

    async def let_steps_finish(self) -> None:
        """Those beside the one that has ended the attempt, which would otherwise overlap their own next try."""
        while self.in_progress:
            await asyncio.sleep(0.005)


def _tell_of(name: str, failed: list[Run], total: int) -> str:
    def cause(run: Run) -> str:
        error = run.attempts[-1].error if run.attempts and run.state == "failed" else None
        return error or f"{run.state}: {run.reason}"

    [(commonest, times)] = Counter(map(cause, failed)).most_common(1)
    cancelled = sum(run.state != "failed" for run in failed)
    how = (
        "failed"
        if not cancelled
        else "were cancelled"
        if cancelled == len(failed)
        else "failed or were cancelled"
    )
    among = "" if times == len(failed) else f", {times:,} of them"
    return f"{len(failed):,} of the {total:,} children of {shown(name)} {how}{among} with {commonest}"
