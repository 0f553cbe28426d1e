"""Schedules and runs as JSON, for `--json` and the web API. Times are UTC, ISO 8601, ending in Z."""

from dataclasses import asdict
from datetime import datetime
from typing import Any, TypedDict, cast

from jobtick.model.on_call import AuditEntry, Worker
from jobtick.model.preview import timeline_of
from jobtick.model.results import result_json
from jobtick.model.run import Attempt, Origin, Run, RunState
from jobtick.model.schedule import FIELDS, Schedule
from jobtick.model.stored import StoredSchedule, StoredTask
from jobtick.timing.describe import describe
from jobtick.timing.instants import format_time


class _StateJson(TypedDict):
    """Where a schedule stands. `StoredSchedule` explains the keys."""

    next: str | None
    last_state: RunState | None
    last_run: str | None
    last_success: str | None
    failing: bool
    group: str | None
    created_at: str
    totals: dict[RunState, int]
    last_duration: float | None  # in seconds
    paused_until: str | None
    pause_reason: str | None
    silenced_until: str | None
    silence_reason: str | None


class ScheduleJson(_StateJson):
    """It also has a key for each of `FIELDS`. Those are declared only in `Schedule`."""

    id: str


class AttemptJson(TypedDict):
    """`Attempt` explains the keys."""

    number: int
    worker: str
    started_at: str
    finished_at: str | None
    error: str | None
    traceback: str | None
    exit_code: int | None


class TaskJson(TypedDict):
    """`StoredTask` explains the keys."""

    name: str
    active: int
    failures: int
    dropped: int
    last_state: RunState | None
    last_run: str | None
    last_success: str | None
    totals: dict[RunState, int]
    silenced_until: str | None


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
    result: Any
    progress: ProgressJson | None


class RunJson(RunOutlineJson):
    attempts: list[AttemptJson]


def time_json(moment: datetime | None) -> str | None:
    return None if moment is None else format_time(moment)


def in_words(schedule: Schedule) -> str:
    return describe(timeline_of(schedule))


def schedule_json(schedule: StoredSchedule) -> ScheduleJson:
    """Every field, defaults included, and where the schedule stands."""
    fields = {}
    for name, field in FIELDS.items():
        value = getattr(schedule, name)
        fields[name] = None if value is None else field.kind.dump(value)
    standing = _StateJson(
        next=time_json(schedule.next),
        last_state=schedule.last_state,
        last_run=time_json(schedule.last_run),
        last_success=time_json(schedule.last_success),
        failing=schedule.failing,
        group=schedule.group,
        created_at=format_time(schedule.created_at),
        totals=schedule.totals,
        last_duration=None if schedule.last_duration is None else schedule.last_duration.total_seconds(),
        paused_until=time_json(schedule.paused_until),
        pause_reason=schedule.pause_reason,
        silenced_until=time_json(schedule.silenced_until),
        silence_reason=schedule.silence_reason,
    )
    return cast(ScheduleJson, {"id": schedule.id, **fields, **standing})


def task_json(task: StoredTask) -> TaskJson:
    times = {name: time_json(getattr(task, name)) for name in ("last_run", "last_success", "silenced_until")}
    return cast(TaskJson, {**asdict(task), **times})


def run_json(run: Run) -> RunJson:
    return {**run_outline_json(run), "attempts": [attempt_json(attempt) for attempt in run.attempts]}


def run_outline_json(run: Run) -> RunOutlineJson:
    return {
        "id": run.id,
        "schedule_id": run.schedule_id,
        "scheduled_for": format_time(run.scheduled_for),
        "state": run.state,
        "reason": run.reason,
        "origin": run.origin,
        "manual": run.manual,
        "slots": run.slots,
        "at_least": run.at_least,
        "last_slot": format_time(run.last_slot),
        "nominal": time_json(run.nominal),
        "released_at": time_json(run.released_at),
        "retry_at": time_json(run.retry_at),
        "task": run.task,
        "args": run.args,
        "kwargs": run.kwargs,
        "key": run.key,
        "result": result_json(run.result),
        "progress": cast(ProgressJson, asdict(run.progress)) if run.progress else None,
    }


def attempt_json(attempt: Attempt) -> AttemptJson:
    return {
        "number": attempt.number,
        "worker": attempt.worker,
        "started_at": format_time(attempt.started_at),
        "finished_at": time_json(attempt.finished_at),
        "error": attempt.error,
        "traceback": attempt.traceback,
        "exit_code": attempt.exit_code,
    }


def audit_json(entry: AuditEntry) -> dict[str, Any]:
    return {**vars(entry), "at": format_time(entry.at)}


def worker_json(worker: Worker) -> dict[str, Any]:
    running = [
        {"run": run.id, "schedule": run.schedule_id, "started_at": format_time(run.attempts[-1].started_at)}
        for run in worker.running
    ]
    return {**vars(worker), "running": running}
