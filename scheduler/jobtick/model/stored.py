"""A schedule as Redis holds it: its definition together with where it stands."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from jobtick.model.overrides import Override
from jobtick.model.planner import Slot
from jobtick.model.run import RunState
from jobtick.model.schedule import Schedule

Status = Literal["created", "updated", "unchanged"]


class StoredSchedule(Schedule):
    """A definition read back from Redis. Its fields say what holds now.

    `declared` names those that were not given and come from its task's `@task`. `to_dict` leaves them out.
    It also leaves out any `override`, and so gives the definition that lies under that.

    `next` is the next slot, or `None` when the schedule is paused, finished or a follower. `last_run` and
    `last_success` are the `scheduled_for` of the latest entry in the history and of the latest success.
    `failing` holds from a failed or missed run until the next success. `totals` counts slots and manual runs by
    how they ended, beyond what the history keeps. `last_duration` is that of the latest attempt to end.
    `paused_until` is `None` for a pause with no end, and `silenced_until` once a silence is over.
    """

    declared: tuple[str, ...]
    created_at: datetime
    next: datetime | None
    last_state: RunState | None
    last_run: datetime | None
    last_success: datetime | None
    failing: bool
    group: str | None
    totals: dict[RunState, int]
    last_duration: timedelta | None = None
    paused_until: datetime | None = None
    pause_reason: str | None = None
    silenced_until: datetime | None = None
    silence_reason: str | None = None
    override: Override | None = None
    _overridden: dict[str, Any] | None = None  # the fields that were given, with the override laid over them
    _version: int  # it changes with the definition and the override
    _slot: Slot | None = (
        None  # the next, or the first after its pause, whether or not its override ends first
    )
    _declared_paused: Literal["yes", "unknown"] | None  # whether its latest upsert said `paused`
    _paused_since: datetime | None = None
    _claimed: datetime | None = None  # an external schedule's slots up to then are taken
    _counted: int  # runs that count towards `limit`

    @property
    def _in_force(self) -> dict[str, Any]:
        return self._overridden or self._given


def version_of(schedule: StoredSchedule) -> int:
    return schedule._version


def without_override(schedule: StoredSchedule) -> Schedule:
    return Schedule._unchecked(schedule.id, schedule._given)


@dataclass(frozen=True, kw_only=True)
class StoredTask:
    """Where a task's enqueued runs stand."""

    name: str
    active: int  # runs that have yet to end
    failures: int  # that are unresolved, the dropped ones included
    dropped: int  # unresolved failures that are no longer on record
    last_state: RunState | None
    last_run: datetime | None
    last_success: datetime | None
    totals: dict[RunState, int]
    silenced_until: datetime | None = None


@dataclass(frozen=True)
class UpsertResult:
    status: Status
    schedule: Schedule
    next: datetime | None


@dataclass(frozen=True)
class Broken:
    """A stored schedule that cannot be read. Upserting or removing it repairs that."""

    id: str
    reason: str
