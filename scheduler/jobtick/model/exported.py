"""Where a schedule stood when it was exported, so that another Redis can go on from there."""

from datetime import datetime
from typing import Any, Self, TypedDict

from jobtick.model.schedule import Schedule
from jobtick.model.stored import StoredSchedule


class ExportedState(TypedDict, total=False):
    created: datetime  # where an `every` grid begins
    next: datetime
    count: int  # runs that count towards `limit`
    last_success: datetime
    claimed: datetime  # an external schedule's slots up to then are taken
    paused: bool
    paused_since: datetime
    paused_until: datetime
    pause_reason: str
    resumed: bool  # its definition says `paused`, and it has been resumed since
    silenced_until: datetime
    silence_reason: str
    override: dict[str, Any]
    override_until: datetime
    override_actor: str
    override_reason: str


class ExportedSchedule(Schedule):
    """Its state applies only where it is created."""

    state: ExportedState

    @classmethod
    def of(cls, schedule: Schedule, state: ExportedState) -> Self:
        exported = cls._unchecked(schedule.id, schedule._given)
        vars(exported)["state"] = state
        return exported


def says_paused(schedule: StoredSchedule) -> bool:
    """Whether `paused` is part of its definition, and not only where it stands."""
    return schedule._declared_paused == "yes" or (schedule._declared_paused == "unknown" and schedule.paused)


def state_of(schedule: StoredSchedule) -> dict[str, object]:
    """The fields of an `ExportedState` that apply."""
    state: dict[str, object] = {
        "created": schedule.created_at,
        "next": schedule.next,
        "count": schedule._counted,
        "last_success": schedule.last_success,
        "claimed": schedule._claimed,
        "paused": schedule.paused,
        "paused_since": schedule._paused_since,
        "paused_until": schedule.paused_until,
        "pause_reason": schedule.pause_reason,
        "resumed": says_paused(schedule) and not schedule.paused,
        "silenced_until": schedule.silenced_until,
        "silence_reason": schedule.silence_reason,
    }
    if override := schedule.override:
        state |= {f"override_{name}": getattr(override, name) for name in ("until", "actor", "reason")}
        state["override"] = override.fields
    return {name: value for name, value in state.items() if value}
