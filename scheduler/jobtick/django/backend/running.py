"""Runs a task of django.tasks on a worker, with its context and its signals."""

import inspect
import os
from collections.abc import Callable
from functools import partial
from typing import Any

from asgiref.sync import sync_to_async
from django.utils import timezone

from jobtick.django.backend import api
from jobtick.django.backend.results import Result, changed, result_of
from jobtick.django.backend.task_backend import TaskBackend
from jobtick.django.backend.tasks import AnyTask, fields_of, name_of, note_parameters, task_named
from jobtick.django.client import client
from jobtick.errors import JobtickError, PermanentError
from jobtick.model import declaring
from jobtick.model.registry import current_run, on_final_failure, registry
from jobtick.model.requests import Skip
from jobtick.model.run import Attempt, Run, RunState
from jobtick.store.upkeep.processes import host_name


class ReturnValueError(PermanentError, TypeError):
    """Django fails a task that returns what JSON cannot hold. Its work is done, so it is not tried again."""


def function_for(task: AnyTask) -> Callable[..., Any]:
    """The function that jobtick runs for it, which is registered under its import path."""
    if known := registry.tasks.get(name_of(task)):
        return known

    def plain(*args: Any, **kwargs: Any) -> Any:
        result = _start(task, args, kwargs)
        try:
            value = _bound(result)()
            if inspect.isawaitable(value):  # an async task under a plain decorator
                return to_its_end(result, lambda: value)
        except Skip:
            _finish(result, None)
            raise
        return _finish(result, value)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        # Receivers of the signals may use the ORM, which is barred on the loop.
        result = await sync_to_async(_start)(task, args, kwargs)
        return await to_its_end(result, _bound(result))

    async def to_its_end(result: Result, start: Callable[[], Any]) -> Any:
        try:
            value = await start()
        except Skip:
            await sync_to_async(_finish)(result, None)
            raise
        return await sync_to_async(_finish)(result, value)

    function: Callable[..., Any] = awaited if inspect.iscoroutinefunction(task.func) else plain
    function.__module__, function.__qualname__ = task.func.__module__, task.func.__qualname__
    note_parameters(task)
    backend = task.get_backend()
    fields = backend.fields_for(task) if isinstance(backend, TaskBackend) else fields_of(task, {})
    return declaring.task(name_of(task), **fields)(function)


def _bound(result: Result) -> Callable[[], Any]:
    context = [api.TaskContext(task_result=result)] if result.task.takes_context else []
    return partial(result.task.func, *context, *result.args, **result.kwargs)


def _start(task: AnyTask, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Result:
    run = current_run()
    # A first attempt has no past to read from Redis.
    stored = client().get_run(run.id) if run.attempt > 1 else None
    own = Attempt(
        number=run.attempt,
        worker=f"{host_name()}-{os.getpid()}-0",
        started_at=run.scheduled_for + run.lateness,
        finished_at=None,
        error=None,
        traceback=None,
        exit_code=None,
    )
    standing = Run(
        id=run.id,
        schedule_id=run.schedule_id,
        scheduled_for=run.scheduled_for,
        state=RunState.RUNNING,
        reason=None,
        origin="enqueue",
        slots=1,
        at_least=False,
        last_slot=run.scheduled_for,
        attempts=stored.attempts if stored else (own,) * run.attempt,
        retry_at=None,
        args=list(args),
        kwargs=kwargs,
    )
    return _announce(api.signals.task_started, result_of(standing, task))


def _finish(result: Result, value: object) -> Any:
    try:
        value = api.normalize_json(value)
    except (TypeError, ValueError) as error:
        raise ReturnValueError(f"What it returned cannot be kept as JSON. {error}") from None
    changed(result, status=api.TaskResultStatus.SUCCESSFUL, finished_at=timezone.now(), _return_value=value)
    _announce(api.signals.task_finished, result)
    return value


@on_final_failure
def _announce_failure(run: Run, error: BaseException | None) -> None:
    if task := task_named(run.task, load=False):
        result = result_of(run, task)
        # Django's own receiver logs the exception that is being handled.
        try:
            raise error or JobtickError(result.errors[-1].traceback)
        except BaseException:
            _announce(api.signals.task_finished, result)


def _announce(signal: Any, result: Result) -> Result:
    """Django logs a receiver's error, which must not fail the task or make it run again."""
    signal.send_robust(type(result.task.get_backend()), task_result=result)
    return result
