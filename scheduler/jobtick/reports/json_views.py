"""Schedules and runs as JSON, for `--json` and the web API. Times are UTC, ISO 8601, ending in Z."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, TypedDict, cast

import msgspec

from jobtick.model.on_call import AuditEntry, Pause, Worker
from jobtick.model.overrides import Override
from jobtick.model.preview import timeline_of
from jobtick.model.results import result_json
from jobtick.model.run import Attempt, Origin, Run, RunState
from jobtick.model.schedule import FIELDS, Schedule
from jobtick.model.steps import Standing, StepKind, StepState
from jobtick.model.stored import StoredSchedule, StoredTask
from jobtick.timing.describe import describe
from jobtick.timing.instants import format_time

ScheduleJson = dict[str, Any]  # every field of a `StoredSchedule`
TaskJson = dict[str, Any]  # every field of a `StoredTask`
_SCHEDULE_STATE = [name for name in StoredSchedule.__annotations__ if not name.startswith("_")]


class AttemptJson(TypedDict):
    """`Attempt` explains the keys."""

    number: int
    worker: str
    started_at: str
    finished_at: str | None
    error: str | None
    traceback: str | None
    exit_code: int | None
    suspended: bool


class StepJson(TypedDict):
    """`Step` explains the keys."""

    name: str
    kind: StepKind
    state: StepState
    started_at: str
    finished_at: str | None
    wakes_at: str | None
    children: dict[Standing, int]


class ProgressJson(TypedDict):
    done: float
    total: float | None
    message: str | None


class RunOutlineJson(TypedDict):
    """A run without its attempts. `Run` explains the keys."""

    id: str
    schedule_id: str
    scheduled_for: str
    state: RunState
    reason: str | None
    origin: Origin
    manual: bool
    slots: int
    at_least: bool
    last_slot: str
    nominal: str | None
    released_at: str | None
    retry_at: str | None
    task: str | None
    args: list[Any]
    kwargs: dict[str, Any]
    key: str | None
    queue: str | None
    result: Any
    progress: ProgressJson | None
    steps: list[StepJson]
    parent: str | None


class RunJson(RunOutlineJson):
    attempts: list[AttemptJson]


def time_json(moment: datetime | None) -> str | None:
    return None if moment is None else format_time(moment)


def in_words(schedule: Schedule) -> str:
    return describe(timeline_of(schedule))


def _view(record: object, names: Iterable[str]) -> Any:
    """msgspec would write times with microseconds, and durations as text."""
    view = {name: getattr(record, name) for name in names}
    for name, value in view.items():
        if isinstance(value, datetime):
            view[name] = format_time(value)
        elif isinstance(value, timedelta):
            view[name] = value.total_seconds()
    return view


def schedule_json(schedule: StoredSchedule) -> ScheduleJson:
    """Every field, defaults included, and where the schedule stands."""
    view: ScheduleJson = {"id": schedule.id}
    for name, field in FIELDS.items():
        value = getattr(schedule, name)
        view[name] = None if value is None else field.kind.dump(value)
    return {**view, **_view(schedule, _SCHEDULE_STATE), "override": override_json(schedule.override)}


def override_json(override: Override | None) -> dict[str, Any] | None:
    return _view(override, vars(override)) if override else None


def task_json(task: StoredTask) -> TaskJson:
    return cast(TaskJson, _view(task, vars(task)))


def run_json(run: Run) -> RunJson:
    return {**run_outline_json(run), "attempts": [attempt_json(attempt) for attempt in run.attempts]}


def run_outline_json(run: Run) -> RunOutlineJson:
    view: RunOutlineJson = _view(run, RunOutlineJson.__annotations__)
    view["result"], view["progress"] = result_json(run.result), msgspec.to_builtins(run.progress)
    view["steps"] = [_view(step, StepJson.__annotations__) for step in run.steps]
    return view


def attempt_json(attempt: Attempt) -> AttemptJson:
    return cast(AttemptJson, _view(attempt, AttemptJson.__annotations__))


def audit_json(entry: AuditEntry) -> dict[str, Any]:
    return {**_view(entry, vars(entry))}


def pause_json(pause: Pause) -> dict[str, Any]:
    return {**_view(pause, vars(pause))}


def worker_json(worker: Worker) -> dict[str, Any]:
    running = [
        {"run": run.id, "schedule": run.schedule_id, "started_at": format_time(run.attempts[-1].started_at)}
        for run in worker.running
    ]
    return {**vars(worker), "running": running}
