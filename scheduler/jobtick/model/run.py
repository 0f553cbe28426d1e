"""Runs and attempts, as the history and a running task see them."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Literal

Origin = Literal["slot", "trigger", "backfill", "enqueue"]


class RunState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    RETRYING = "retrying"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"
    MISSED = "missed"
    CANCELLED = "cancelled"

    @property
    def active(self) -> bool:
        """Whether the run has yet to end."""
        return self in (RunState.QUEUED, RunState.RUNNING, RunState.RETRYING)


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One try at a run. `error` is one line; `traceback` is there when a task raised."""

    number: int
    worker: str
    started_at: datetime
    finished_at: datetime | None
    error: str | None
    traceback: str | None
    exit_code: int | None


@dataclass(frozen=True, kw_only=True)
class Run:
    """An entry in a schedule's history.

    A skipped or missed entry may stand for several `slots`, from `scheduled_for` to `last_slot`. When
    `at_least` is set there were more than were worth counting. For a run made by `enqueue`, `schedule_id`
    is the task's name.
    """

    id: str
    schedule_id: str
    scheduled_for: datetime
    state: RunState
    reason: str | None
    origin: Origin
    slots: int
    at_least: bool
    last_slot: datetime
    attempts: tuple[Attempt, ...]
    retry_at: datetime | None

    @property
    def manual(self) -> bool:
        """Whether someone asked for this run, rather than a slot falling due."""
        return self.origin != "slot"


@dataclass(frozen=True, kw_only=True)
class CurrentRun:
    """What a task knows of its run. `id` is the same on every attempt, so it serves as an idempotency key.

    `lateness` is how long after `scheduled_for` this attempt started. `last_success` is the
    `scheduled_for` of the schedule's latest successful run: the point up to which work is done. `task` is
    the task's name, or `None` for a command.
    """

    id: str
    schedule_id: str
    scheduled_for: datetime
    attempt: int
    lateness: timedelta
    last_success: datetime | None
    task: str | None = None
