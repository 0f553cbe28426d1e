"""A run as a `TaskResult`."""

import builtins
import re
from dataclasses import replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from jobtick import errors
from jobtick.django.backend.api import InvalidTask, TaskError, TaskResult, TaskResultStatus
from jobtick.django.backend.tasks import NOTES, AnyTask, as_django_has_it
from jobtick.model.run import Attempt, Run, RunState
from jobtick.store.upkeep.processes import host_and_pid

_STATUS = {
    RunState.QUEUED: TaskResultStatus.READY,
    RunState.RETRYING: TaskResultStatus.READY,
    RunState.RUNNING: TaskResultStatus.RUNNING,
    RunState.WAITING: TaskResultStatus.RUNNING,
    RunState.SUCCEEDED: TaskResultStatus.SUCCESSFUL,
}
# The last line of a traceback, on which a SyntaxError has its place first.
_RAISED = re.compile(r"(?:File .*? (?=\w+Error: ))?([\w<>]+(?:\.[\w<>]+)*)(?:[: ]|$)")

if TYPE_CHECKING:
    _Base = TaskResult[Any]
else:
    _Base = TaskResult


class _NotKept(NamedTuple):
    reason: str


class Result(_Base):
    @property
    def return_value(self) -> Any:
        if isinstance(value := super().return_value, _NotKept):
            raise ValueError(f"The task succeeded, but {value.reason}.")
        return value


def result_of(run: Run, declared: AnyTask) -> Result:
    kwargs = dict(run.kwargs)
    notes = kwargs.pop(NOTES, {})
    # A task that raised Skip has done all that it meant to.
    skipped = run.state == RunState.SKIPPED and run.attempts
    status = TaskResultStatus.SUCCESSFUL if skipped else _STATUS.get(run.state, TaskResultStatus.FAILED)
    started = [as_django_has_it(attempt.started_at) for attempt in run.attempts]
    finished = run.attempts[-1].finished_at if run.attempts and not run.state.active else None
    faults = [_error(attempt) for attempt in run.attempts if attempt.error]
    if status == TaskResultStatus.FAILED and not faults:
        faults = [_our_error(f"The run was {run.state}: {run.reason or 'no reason is on record'}.")]
    task = _as_enqueued(declared, notes)
    result = Result(
        task=task,
        id=run.id,
        status=status,
        enqueued_at=_time(notes.get("enqueued_at")) or as_django_has_it(run.scheduled_for),
        started_at=started[0] if started else None,
        last_attempted_at=started[-1] if started else None,
        finished_at=finished and as_django_has_it(finished),
        args=run.args,
        kwargs=kwargs,
        backend=task.backend,
        errors=faults,
        worker_ids=["{}-{}".format(*host_and_pid(attempt.worker)) for attempt in run.attempts],
    )
    lost = run.state == RunState.SUCCEEDED and (run.reason or "").startswith("its result was not kept")
    return changed(result, _return_value=_NotKept(run.reason or "") if lost else run.result)


def changed(result: Result, **values: object) -> Result:
    """In place, as Django's own backends do it."""
    for name, value in values.items():
        object.__setattr__(result, name, value)
    return result


def _as_enqueued(task: AnyTask, notes: dict[str, Any]) -> AnyTask:
    changes: dict[str, Any] = {
        name: notes[name] for name in ("backend", "queue_name", "priority") if name in notes
    }
    if "run_after" in notes:
        changes["run_after"] = _time(notes["run_after"])
    try:
        return replace(task, **changes) if changes else task
    except InvalidTask:  # its queue has since left the settings
        return task


def _time(text: str | None) -> datetime | None:
    return as_django_has_it(datetime.fromisoformat(text)) if text else None


def _error(attempt: Attempt) -> TaskError:
    """An attempt that raised nothing, such as one whose process was killed, has a sentence for its error."""
    text = attempt.error or ""
    name = found[1] if (found := _RAISED.match(text)) else ""
    if attempt.traceback:
        for home in (builtins, errors):
            if isinstance(getattr(home, name, None), type):
                return TaskError(exception_class_path=f"{home.__name__}.{name}", traceback=attempt.traceback)
        if "." in name:
            return TaskError(exception_class_path=name, traceback=attempt.traceback)
    return _our_error("\n".join(filter(None, (attempt.traceback, text))))


def _our_error(text: str) -> TaskError:
    return TaskError(exception_class_path="jobtick.errors.JobtickError", traceback=text)
