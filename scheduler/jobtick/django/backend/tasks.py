"""A task of django.tasks in jobtick's terms: its name, its fields, and what a run remembers of `using`."""

import importlib
import sys
from collections.abc import Mapping
from dataclasses import make_dataclass
from datetime import datetime
from functools import reduce
from typing import TYPE_CHECKING, Any, TypeAlias

from django.conf import settings
from django.utils import timezone

from jobtick.django.backend.api import Task
from jobtick.django.recognising import is_django_task
from jobtick.model import parameters
from jobtick.model.keywords import TaskKeywords

AnyTask: TypeAlias = "Task[..., Any]"

# A run keeps under this keyword what Django knows of it and jobtick does not. No parameter can have such a name.
NOTES = "django.tasks"
# A task has its `queue_name` in place of `queue`, and a number as its `priority`.
_OWN_FIELDS = [name for name in TaskKeywords.__annotations__ if name not in ("queue", "priority")]

if TYPE_CHECKING:
    TaskWithFields = Task
else:
    TaskWithFields = make_dataclass(
        "TaskWithFields",
        [(name, Any, None) for name in _OWN_FIELDS],
        bases=(Task,),
        frozen=True,
        kw_only=True,
    )
    TaskWithFields.__module__ = __name__


def name_of(task: AnyTask) -> str:
    """Its import path, by which a worker finds it in any module."""
    return f"{task.func.__module__}:{task.func.__qualname__}"


def note_parameters(task: AnyTask) -> None:
    """The function that jobtick runs for it takes any arguments, so that one does not tell their names."""
    parameters.note(name_of(task), task.func, supplied=int(task.takes_context))


def task_named(name: str | None, *, load: bool) -> "AnyTask | None":
    """Without `load`, only in the modules that are imported already."""
    module, colon, path = (name or "").partition(":")
    if not (colon and all(map(str.isidentifier, module.split(".")))):
        return None
    try:
        found: Any = importlib.import_module(module) if load else sys.modules.get(module)
    except ModuleNotFoundError:
        return None
    found = reduce(lambda owner, part: getattr(owner, part, None), path.split("."), found)
    return found if is_django_task(found) else None


def fields_of(task: AnyTask, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The queue that Django calls "default" is the one in `defaults`, or else jobtick's own default."""
    own = {name: getattr(task, name, None) for name in _OWN_FIELDS}
    own["queue"] = None if task.queue_name == "default" else task.queue_name
    own["priority"] = "high" if task.priority > 0 else "low" if task.priority < 0 else None
    fields = {"keep_result": True}
    for layer in (defaults, own):
        fields |= {name: value for name, value in layer.items() if value is not None}
    return fields


def notes_on(task: AnyTask) -> dict[str, Any]:
    """How it differs from the task as declared, which for most is not at all."""
    declared = task_named(name_of(task), load=False)
    notes = {
        name: getattr(task, name)
        for name in ("backend", "queue_name", "priority")
        if getattr(task, name) != getattr(declared, name, 0 if name == "priority" else None)
    }
    if task.run_after:
        notes |= {
            "run_after": aware(task.run_after).isoformat(),
            "enqueued_at": aware(timezone.now()).isoformat(),
        }
    return notes


def aware(moment: datetime) -> datetime:
    return (
        moment if timezone.is_aware(moment) else timezone.make_aware(moment, timezone.get_default_timezone())
    )


def as_django_has_it(moment: datetime) -> datetime:
    """Without USE_TZ, a project's times are naive and local."""
    return moment if settings.USE_TZ else timezone.make_naive(moment, timezone.get_default_timezone())
