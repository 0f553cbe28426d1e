"""The executor: every attempt goes through it, on our worker, on a stock RQ worker and in `jobtick.testing`."""

import asyncio
import inspect
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack
from contextvars import Context, copy_context
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, cast

import psutil

from jobtick.errors import JobtickError, PermanentError
from jobtick.model.arguments import Arguments, is_exact, load_arguments
from jobtick.model.registry import declared_as, registry
from jobtick.model.run import CurrentRun, Reporting, Run, outside_its_attempt
from jobtick.model.tracing import Trace
from jobtick.model.typed import convert_arguments
from jobtick.model.work import Work
from jobtick.reports.masked import secrets_of
from jobtick.store.declarations import entries
from jobtick.store.runs.attempts import Assignment, Outcome
from jobtick_workers.executor.command import Home, run_command
from jobtick_workers.executor.endings import CommandError, Ending, is_among, outcome_of
from jobtick_workers.executor.hooks import HostedHook
from jobtick_workers.executor.journal import Journal, Suspended
from jobtick_workers.executor.loop import Loop
from jobtick_workers.executor.programs import end_programs, programs_of, send_signal
from jobtick_workers.executor.results import with_result
from jobtick_workers.executor.secrets import given_to
from jobtick_workers.executor.tasks import (
    UnknownTaskError,
    find_task,
    green_threads,
    known_task,
    may_be_imported,
    unknown,
)
from jobtick_workers.executor.work import RunningWork, SoleWork, current, current_work

Function = Callable[..., Any]
OnEnd = Callable[[Ending], object]
_SUCCEEDED = Ending(Outcome("succeeded"))
# Most results are of these types, which spares the slower tests for anything to await.
_PLAIN = frozenset((type(None), bool, int, str, list, dict))
_submit = ThreadPoolExecutor.submit  # as it is before a worker makes it carry the caller's work


class Attempt(RunningWork):
    run: CurrentRun
    prefix = ""
    trace: Trace | None = None  # from the code that enqueued it
    version: str | None = None  # of the declaration that the run has
    checked = True  # against the one that its task has here
    leaves_unknown = False  # a task that this process lacks is left for another worker, and does not fail
    begun = False  # its task or command may have started
    has_parent = False
    journal: Journal | None = None  # once its task has used a step or a cursor
    open_journal: Callable[["Attempt"], Journal]

    def __init__(self, run: CurrentRun, definition: Work, damage: str | None = None) -> None:
        super().__init__(run)
        self.made_at = time.monotonic()
        self.damage = damage  # why its definition cannot be read
        self.definition = definition
        self.import_error: BaseException | None = None
        self.warned: list[psutil.Process] = []  # its programs that have been sent SIGTERM
        self._is_async: bool | None = None

    @classmethod
    def of(cls, work: Assignment, prefix: str, leaves_unknown: bool = False) -> "Attempt":
        attempt = cls(work.run, work.definition, work.damage)
        attempt.prefix, attempt.trace = prefix, work.trace
        attempt.checked = bool(work.damage) or work.definition.task is None
        attempt.version, attempt.leaves_unknown = work.version, leaves_unknown
        attempt.has_parent = bool(work.level)
        return attempt

    def objection(self) -> Outcome | None:
        """Why the run is to be handed back, as far as that is known with no import."""
        if self.checked:
            return None
        name = self.definition.task or ""
        if function := known_task(name):
            self.checked = True
            if entries.entry_of(name, function).get("version") != self.version:
                return Outcome("undeclared", task=name, declarations=entries.with_aliases(name, function))
        elif self.leaves_unknown:
            error = self.import_error if may_be_imported(name) else unknown(name)
            if type(error) is UnknownTaskError:
                return outcome_of(error)[0]._replace(result="unknown", task=name)
        return None

    @property
    def is_async(self) -> bool:
        """Whether it is known to need no thread."""
        if self._is_async is None:
            function = known_task(self.definition.task or "")
            self._is_async = self.checked and not self.damage and inspect.iscoroutinefunction(function)
        return self._is_async


def _journal_of(run: CurrentRun) -> Journal:
    attempt = current_work()
    if not (isinstance(attempt, Attempt) and attempt.run is run):
        return cast(Journal, outside_its_attempt(run))
    if attempt.journal is None:
        with _opening:
            attempt.journal = attempt.journal or attempt.open_journal(attempt)
    return attempt.journal


_opening = threading.Lock()
Reporting.journal = _journal_of


class Start(NamedTuple):
    attempt: Attempt
    on_end: OnEnd


class Executor:
    """`perform` runs one attempt, on the caller's thread. `start` runs many together, once `loop` is running."""

    def __init__(
        self,
        threads: int = 1,
        on_command: Callable[[RunningWork, int], object] = lambda *_: None,
        loop: Loop | None = None,
    ) -> None:
        self.loop = loop or Loop()
        self.home = Home()
        # Each piece of work gets a copy, so that it sees what start hooks have set, and nothing of other work.
        self.context = copy_context()
        # Called on a thread of the pool before each piece of work.
        self.prepare_thread: Callable[[], object] = lambda: None
        self._on_command = on_command
        self._threads = ThreadPoolExecutor(threads, "jobtick-task")

    def close(self) -> None:
        self._threads.shutdown(wait=False)
        self.loop.close()

    # One at a time

    def call(self, attempt: Attempt, function: Function | None = None) -> object:
        """What the task returns or raises reaches the caller."""
        return self.call_as(attempt, partial(self._call_with_hooks, attempt, function))

    def perform(self, attempt: Attempt) -> Ending:
        if attempt.damage:
            return Ending(
                Outcome("permanent", f"The definition cannot be read ({attempt.damage}). Upsert it again.")
            )
        if not attempt.checked and (objection := self._import_and_check(attempt)):
            return Ending(objection)
        try:
            return _success(attempt, self.call(attempt))
        except BaseException as error:
            return _ending(attempt, error)

    def call_as(self, work: RunningWork, function: Callable[[], object]) -> object:
        """Call a function with all that it does counted as this work's."""
        if self.loop.running:
            return self._context_of(work).run(function)
        SoleWork.work = work
        try:
            return self._context_of(work).run(function)
        finally:
            SoleWork.work = None
            self.loop.go_on()

    def call_plain_or_async(self, work: RunningWork, function: Function, /, *args: Any, **kwargs: Any) -> Any:
        result = work.call_stoppably(function, *args, **kwargs)
        return (
            self.loop.wait(result, work)
            if type(result) not in _PLAIN and inspect.isawaitable(result)
            else result
        )

    def call_failure_hooks(
        self,
        work: RunningWork,
        run: Run,
        error: BaseException | None,
        on_fault: Callable[[BaseException], object],
    ) -> None:
        work.hide(secrets_of(vars(run)))
        for hook in registry.on_failure:
            try:
                with registry.around_failure_hook():
                    self.call_plain_or_async(work, hook, run, error)
            except BaseException as fault:
                if work.stopping:
                    return
                on_fault(fault)

    # Many together

    def start(self, starts: Iterable[Start], on_started: Callable[[], object] = lambda: None) -> None:
        """From any thread. Each `on_end` is called once, on some thread, when the attempt's code has really ended."""
        on_loop = []
        for start in starts:
            if start.attempt.is_async:
                on_loop.append(start)
            else:
                self.start_thread(partial(self._perform_on_thread, start), start.on_end)
        self.loop.get().call_soon_threadsafe(self._start_on_loop, on_loop, on_started)

    def start_thread(self, function: Callable[[], Ending | None], on_end: OnEnd) -> None:
        """A function that answers no ending has seen to `on_end` in some other way."""
        unclaimed = [function]

        def claim() -> bool:
            try:
                return bool(unclaimed.pop())
            except IndexError:
                return False

        def run() -> None:
            self.prepare_thread()
            if claim() and (ending := function()):
                on_end(ending)

        try:
            _submit(self._threads, run)
        except RuntimeError as error:
            if claim():  # the pool has queued it all the same
                reason = f"The worker could not start it: {error}."
                on_end(Ending(Outcome("interrupted", reason, evicted=True, unbegun=True)))

    def stop(self, work: RunningWork, grace: float) -> None:
        """Its programs are signalled too, since a thread that waits for one cannot be interrupted."""
        work.stop(grace)
        if isinstance(work, Attempt) and work.programs:
            work.warned = programs_of(work)
            send_signal(work.warned, signal.SIGTERM)

    def _start_on_loop(self, starts: list[Start], on_started: Callable[[], object]) -> None:
        for attempt, on_end in starts:
            done = partial(self._after_task, attempt, on_end)
            self.loop.start(self._perform_on_loop(attempt), self._context_of(attempt), attempt, done)
        on_started()

    async def _perform_on_loop(self, attempt: Attempt) -> Ending:
        try:
            managers = (hook(attempt.run) for hook in registry.around)
            result = await _await_with_hooks(attempt, find_task(attempt.definition.task or ""), managers)
            return _success(attempt, result)
        except BaseException as error:
            return _ending(attempt, error)

    def _after_task(self, attempt: Attempt, on_end: OnEnd, task: "asyncio.Task[Ending]") -> None:
        ending = _ending(attempt, asyncio.CancelledError()) if task.cancelled() else task.result()
        if attempt.programs:
            self.start_thread(partial(_without_programs, attempt, ending), lambda _: on_end(ending))
        else:
            on_end(ending)

    def _perform_on_thread(self, start: Start) -> Ending | None:
        attempt = start.attempt
        # Only importing a task shows whether it is async.
        if attempt.definition.task and not attempt.damage:
            if objection := self._import_and_check(attempt):
                return Ending(objection)
            if attempt.import_error is None and inspect.iscoroutinefunction(
                known_task(attempt.definition.task)
            ):
                if attempt.on_loop:
                    attempt.on_loop()
                self.loop.get().call_soon_threadsafe(self._start_on_loop, [start], lambda: None)
                return None
        return _without_programs(attempt, self.perform(attempt))

    # Both

    def _import_and_check(self, attempt: Attempt) -> Outcome | None:
        try:
            self.call_as(attempt, partial(self._find, attempt))
        except BaseException as error:
            attempt.import_error = error
        objection, attempt.checked = attempt.objection(), True
        return objection

    def _context_of(self, work: RunningWork) -> Context:
        context = self.context.copy()
        context.run(current.set, work)
        return context

    def _call_with_hooks(self, attempt: Attempt, function: Function | None) -> object:
        if not registry.around:
            return self._call_bare(attempt, function)
        raised = None
        with ExitStack() as hooks:
            managers = (hook(attempt.run) for hook in registry.around)
            for manager in managers:
                if hasattr(manager, "__enter__"):
                    hooks.enter_context(manager)
                    continue
                task = function or (attempt.definition.task and self._find(attempt))
                if task and inspect.iscoroutinefunction(task):
                    body = partial(
                        self.loop.wait, _await_with_hooks(attempt, task, chain([manager], managers)), attempt
                    )
                    break
                hooks.enter_context(HostedHook(manager, self.loop, attempt))
            else:
                body = partial(self._call_bare, attempt, function)
            try:
                return body()
            except BaseException as error:
                raised = error
                raise
        raise raised  # a hook may see an error, but it cannot turn it into a success

    def _call_bare(self, attempt: Attempt, function: Function | None) -> object:
        definition = attempt.definition
        if definition.task is None:
            attempt.begun = True
            outcome = run_command(
                definition, attempt.run, attempt, self.home, self.loop.running, self._on_command
            )
            if outcome.result != "succeeded":
                raise CommandError(outcome)
            return None
        function = function or self._find(attempt)
        args, kwargs = _arguments(attempt, function)
        try:
            result = self.call_plain_or_async(attempt, function, *args, **kwargs)
        except BaseException as error:
            result = _raise_unless_suspended(attempt, error)
        finally:
            if attempt.journal and attempt.journal.in_progress and not attempt.stopping:
                self.loop.wait(attempt.journal.let_steps_finish(), attempt)
        if attempt.journal and attempt.journal.fault:
            raise attempt.journal.fault
        if type(result) not in _PLAIN and (inspect.isgenerator(result) or inspect.isasyncgen(result)):
            raise PermanentError("The task is a generator, so none of its body ran. Remove its `yield`.")
        return result

    def _find(self, attempt: Attempt) -> Function:
        if attempt.import_error is not None:
            raise attempt.import_error  # here, where the hooks see it
        name = attempt.definition.task or ""
        try:
            return known_task(name) or attempt.call_stoppably(find_task, name)
        finally:  # patching beside other threads breaks the import itself
            if self.loop.running and (refusal := green_threads()):
                raise JobtickError(refusal)


async def _await_with_hooks(attempt: Attempt, function: Function, managers: Iterator[Any]) -> object:
    raised = None
    if not registry.around:
        return await _await_bare(attempt, function)
    async with AsyncExitStack() as hooks:
        for manager in managers:
            if hasattr(manager, "__aenter__"):
                await hooks.enter_async_context(manager)
            else:
                hooks.enter_context(manager)
        try:
            return await _await_bare(attempt, function)
        except BaseException as error:
            raised = error
            raise
    raise raised


async def _await_bare(attempt: Attempt, function: Function) -> object:
    args, kwargs = _arguments(attempt, function)
    try:
        result = await function(*args, **kwargs)
    except BaseException as error:
        result = _raise_unless_suspended(attempt, error)
    finally:
        if attempt.journal and not attempt.stopping:
            await attempt.journal.let_steps_finish()
    if attempt.journal and attempt.journal.fault:
        raise attempt.journal.fault
    return result


def _raise_unless_suspended(attempt: Attempt, error: BaseException) -> object:
    """To the hooks, a suspension is a return, so that a transaction around the attempt commits its steps."""
    if not (attempt.journal and attempt.journal.suspension) or type(error) is KeyboardInterrupt:
        raise error
    if not is_among(error, (Suspended,)):
        attempt.say(outcome_of(error, attempt.masked)[1])
    return None


def _arguments(attempt: Attempt, function: Function) -> Arguments:
    definition = attempt.definition
    attempt.hide(given_to(definition, function))
    args, kwargs = definition.args, definition.kwargs
    if definition.types:
        args, kwargs = load_arguments(args, kwargs, definition.types, function)
    if (args or kwargs) and not is_exact(definition.types):
        args, kwargs = convert_arguments(function, args, kwargs)
    attempt.begun = True
    return args, kwargs


def _success(attempt: Attempt, result: object) -> Ending:
    if attempt.definition.command is not None:
        return Ending(Outcome("succeeded", exit_code=0))
    if (journal := attempt.journal) and journal.suspension:
        return Ending(journal.suspension._replace(cursors=journal.cursors))
    keep = attempt.definition.keep_result
    wanted = keep or (attempt.has_parent and result is not None)
    if not (wanted or attempt.progress):
        return _SUCCEEDED
    outcome = _SUCCEEDED.outcome
    if wanted:
        outcome = with_result(result, known_task(attempt.task_name), attempt.secrets)
    return Ending(outcome._replace(progress=attempt.progress, unkept=not keep))


def _ending(attempt: Attempt, error: BaseException) -> Ending:
    journal = attempt.journal
    error = (journal and journal.fault) or error
    outcome, lines = outcome_of(error, attempt.masked)
    if lines:
        attempt.say(lines)
    if journal:
        outcome = outcome._replace(cursors=journal.cursors)
    if outcome.result == "failed" and not _is_retried(attempt, error):
        outcome = outcome._replace(result="permanent")
    return Ending(outcome._replace(progress=attempt.progress, unbegun=not attempt.begun), error)


def _is_retried(attempt: Attempt, error: BaseException) -> bool:
    if type(error) is UnknownTaskError and not attempt.begun:
        return False
    name = attempt.definition.task or ""
    declared = declared_as(name, known_task(name))
    return not declared or declared.retry_on is None or is_among(error, declared.retry_on)


def _without_programs(attempt: Attempt, ending: Ending) -> Ending:
    if attempt.programs and (attempt.stopping or not ending.outcome.done):
        end_programs(attempt, programs_of(attempt), attempt.warned)
    return ending
