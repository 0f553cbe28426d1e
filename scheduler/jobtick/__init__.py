"""A job scheduler on Redis and RQ. The names here and in `jobtick.testing` are the public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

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

# Names are loaded at first use, lightest module first, so that `jobs --help` imports no Redis client.
_HOMES = (
    "errors",
    "model.run",
    "model.on_call",
    "model.requests",
    "model.registry",
    "model.calls",
    "model.declaring",
    "model.stored",
    "model.preview",
    "client.blocking",
    "client.asynchronous",
    "runner",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name in __all__:
            for home in _HOMES:
                if value := getattr(import_module(f"jobtick.{home}"), name, None):
                    globals()[name] = value
                    return value
        raise AttributeError(f"module 'jobtick' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
