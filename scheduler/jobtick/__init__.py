"""A job scheduler on Redis and RQ. The names here and in `jobtick.testing` are the public interface."""

from typing import TYPE_CHECKING

from jobtick.runtime.lazy import on_first_use

if TYPE_CHECKING:
    from jobtick.client.asynchronous import AsyncScheduler
    from jobtick.client.blocking import Scheduler, upsert_schedule
    from jobtick.client.sync import SyncResult
    from jobtick.errors import (
        ChildrenFailed,
        JobtickError,
        NotFoundError,
        PermanentError,
        ScheduleError,
        StateError,
        StoreError,
        UnavailableError,
    )
    from jobtick.model.calls import Call, call
    from jobtick.model.declaring import declared_schedules, scheduled, task
    from jobtick.model.on_call import AuditEntry, Pause, Worker
    from jobtick.model.overrides import Override
    from jobtick.model.preview import describe, next_runs
    from jobtick.model.registry import (
        around_attempt,
        current_run,
        on_final_failure,
        on_worker_start,
        on_worker_stop,
    )
    from jobtick.model.requests import RetryAfter, Skip
    from jobtick.model.run import Attempt, CurrentRun, Progress, Run, RunState
    from jobtick.model.schedule import Schedule
    from jobtick.model.steps import Step
    from jobtick.model.stored import StoredSchedule, UpsertResult
    from jobtick.monitoring.health import Problem
    from jobtick.runner import Runner

__version__ = "0.2.0"

__all__ = [
    "AsyncScheduler",
    "Attempt",
    "AuditEntry",
    "Call",
    "ChildrenFailed",
    "CurrentRun",
    "JobtickError",
    "NotFoundError",
    "Override",
    "Pause",
    "PermanentError",
    "Problem",
    "Progress",
    "RetryAfter",
    "Run",
    "RunState",
    "Runner",
    "Schedule",
    "ScheduleError",
    "Scheduler",
    "Skip",
    "StateError",
    "Step",
    "StoreError",
    "StoredSchedule",
    "SyncResult",
    "UnavailableError",
    "UpsertResult",
    "Worker",
    "around_attempt",
    "call",
    "current_run",
    "declared_schedules",
    "describe",
    "next_runs",
    "on_final_failure",
    "on_worker_start",
    "on_worker_stop",
    "scheduled",
    "task",
    "upsert_schedule",
]

# Each is imported at its first use, so that a program pays only for what it needs.
_HOMES = {
    "client.asynchronous": "AsyncScheduler",
    "client.blocking": "Scheduler upsert_schedule",
    "client.sync": "SyncResult",
    "errors": "ChildrenFailed JobtickError NotFoundError PermanentError ScheduleError "
    "StateError StoreError UnavailableError",
    "model.calls": "Call call",
    "model.declaring": "declared_schedules scheduled task",
    "model.on_call": "AuditEntry Pause Worker",
    "model.overrides": "Override",
    "model.preview": "describe next_runs",
    "model.registry": "around_attempt current_run on_final_failure on_worker_start on_worker_stop",
    "model.requests": "RetryAfter Skip",
    "model.run": "Attempt CurrentRun Progress Run RunState",
    "model.schedule": "Schedule",
    "model.steps": "Step",
    "model.stored": "StoredSchedule UpsertResult",
    "monitoring.health": "Problem",
    "runner": "Runner",
}

if not TYPE_CHECKING:
    __getattr__ = on_first_use(
        __name__, {name: f"{home}:" for home, names in _HOMES.items() for name in names.split()}
    )

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
