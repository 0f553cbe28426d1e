"""Enqueues the tasks of django.tasks, and reads their results."""

from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import Any

from django.apps import apps
from django.core import checks

from jobtick.django.backend import api
from jobtick.django.backend.results import Result, result_of
from jobtick.django.backend.tasks import (
    NOTES,
    AnyTask,
    TaskWithFields,
    aware,
    fields_of,
    name_of,
    note_parameters,
    notes_on,
    task_named,
)
from jobtick.django.client import client
from jobtick.errors import ScheduleError, shown, suggestion
from jobtick.model.enqueue_request import make_request
from jobtick.model.keywords import TaskKeywords
from jobtick.model.registry import registry
from jobtick.model.schedule import FIELDS
from jobtick.model.values import check_queue

# Times are cut to the millisecond, which must not make a task early.
_ROUNDING = timedelta(microseconds=999)
# The names of the tasks that have been defined for such a backend.
_seen: set[str] = set()


def _register_all() -> None:
    for name in sorted(_seen):
        if task := task_named(name, load=False):
            registry.adapt(task)


registry.before_declaring.append(_register_all)


class TaskBackend(api.BaseTaskBackend):
    """Its OPTIONS are those of jobtick's `@task`, such as `attempts`, and are defaults for all its tasks."""

    task_class = TaskWithFields
    supports_defer = True
    supports_async_task = True
    supports_get_result = True
    supports_priority = True

    def validate_task(self, task: AnyTask) -> None:
        super().validate_task(task)
        for fault in _faults(fields_of(task, {})):
            raise api.InvalidTask(fault)
        _seen.add(name_of(task))

    def enqueue(self, task: AnyTask, args: Any, kwargs: Any) -> Result:
        self.validate_task(task)
        for fault in _faults(self.options):
            raise ScheduleError(f"{self._place}: {fault}")
        note_parameters(task)
        notes = notes_on(task)
        fields = {
            **self._given(task),
            "args": api.normalize_json(args) or None,
            "kwargs": {**api.normalize_json(kwargs), **({NOTES: notes} if notes else {})} or None,
            "at": task.run_after and aware(task.run_after) + _ROUNDING,
        }
        [run] = client()._enqueue([make_request(name_of(task), fields)])
        result = result_of(run, task)
        api.signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Result:
        try:
            run = client().get_run(result_id)
        except ScheduleError:
            run = None  # no run could have such an id
        if run is None or (task := task_named(run.task, load=True)) is None:
            raise api.TaskResultDoesNotExist(result_id)
        return result_of(run, task)

    def check(self, **kwargs: Any) -> Iterator[checks.CheckMessage]:
        if not apps.is_installed("jobtick.django"):
            yield checks.Error('TaskBackend needs "jobtick.django" in INSTALLED_APPS.', id="jobtick.E004")
        for fault in _faults(self.options):
            yield checks.Error(f"{self._place}: {fault}", id="jobtick.E005")
        for queue in sorted(self.queues - {"default"}):
            try:
                check_queue(queue)
            except ScheduleError as error:
                yield checks.Error(f'TASKS[{shown(self.alias)}]["QUEUES"]: {error}', id="jobtick.E005")

    def _given(self, task: AnyTask) -> dict[str, Any]:
        """What `using` has changed. The rest is the task's declaration, which reaches the run even if it changes."""
        fields, original = self.fields_for(task), task_named(name_of(task), load=False)
        if original is None:
            return fields
        registry.adapt(original)
        declared = registry.named[name_of(task)].defaults
        if "queue" in declared:
            fields.setdefault("queue", client().prefix)
        if "priority" in declared:
            fields.setdefault("priority", "normal")
        return {name: value for name, value in fields.items() if value != declared.get(name)}

    def fields_for(self, task: AnyTask) -> dict[str, Any]:
        """Bad OPTIONS are left out, so that the project loads and its system check can name them."""
        fields = fields_of(task, {} if any(_faults(self.options)) else self.options)
        # As on jobtick's own tasks, these are for the runs that have a lock or a rate.
        for field, needed in (("lock_size", "lock"), ("rate_key", "rate")):
            if needed not in fields:
                fields.pop(field, None)
        return fields

    @property
    def _place(self) -> str:
        return f'TASKS[{shown(self.alias)}]["OPTIONS"]'


def _faults(options: object) -> Iterator[str]:
    if not isinstance(options, Mapping):
        yield f'It is of type {type(options).__name__}. Write it like {{"attempts": 3}}.'
        return
    known = TaskKeywords.__annotations__
    for name, value in options.items():
        if name not in known:
            fix = suggestion(str(name), known) or f" The options are {', '.join(known)}."
            yield f"There is no option {shown(name)}.{fix}"
        elif value is not None:
            try:
                FIELDS[name].kind.parse(value, name)
            except ScheduleError as error:
                yield str(error)
