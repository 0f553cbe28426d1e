"""An override: a few fields that lie over a schedule's definition, and so outlast its upserts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from jobtick.errors import Fault, ScheduleError, shown, suggestion
from jobtick.model.keywords import OverrideKeywords
from jobtick.model.schedule import FIELDS, TIMINGS, Schedule
from jobtick.model.work import given_fields

OVERRIDABLE = tuple(OverrideKeywords.__annotations__)
# No rule ties these to a field that an override sets, and they can be large.
_PAYLOAD = ("args", "kwargs", "types", "env", "stdin")


@dataclass(frozen=True, kw_only=True)
class Override:
    """`fields` has JSON values. With no `until`, it lasts until it is cleared or the definition says the same."""

    fields: dict[str, Any] = field(hash=False)
    until: datetime | None = None
    actor: str
    reason: str | None = None


def check_names(fields: Mapping[str, object]) -> None:
    given = (name for name, value in fields.items() if value is not None)
    if faults := [_refusal(name) for name in given if name not in OVERRIDABLE]:
        raise ScheduleError(*faults)


def check_fields(fields: Mapping[str, object]) -> dict[str, object]:
    """Answers those that have a value."""
    check_names(fields)
    if not (given := {name: value for name, value in fields.items() if value is not None}):
        raise ScheduleError("No field given. An override sets at least one, such as cron or attempts.")
    return given


def added_to(earlier: Mapping[str, object], fields: Mapping[str, object]) -> dict[str, object]:
    """These fields, and those of the earlier ones that they do not displace."""
    displaced = [*(() if fields.keys().isdisjoint(TIMINGS) else TIMINGS)]
    if fields.get("days_off") in ([], ()):
        displaced.append("on_day_off")
    return {**{name: value for name, value in earlier.items() if name not in displaced}, **fields}


def _refusal(name: str) -> Fault:
    if name in FIELDS:
        return Fault(f"An override cannot set {name}.", name, "Change that in the definition.")
    return Fault(f"Unknown field {shown(name)}.{suggestion(name, OVERRIDABLE)}")


def laid_over(schedule: Schedule, fields: Mapping[str, object]) -> Schedule:
    """The schedule as it then is. It raises `ScheduleError` if the fields do not fit the rest."""
    fields = check_fields(fields)
    rest = {name: value for name, value in given_fields(schedule).items() if name not in _PAYLOAD}
    checked = Schedule(schedule.id, **added_to(rest, fields))._given  # type: ignore[arg-type]
    kept = {name: value for name, value in schedule._given.items() if name not in OVERRIDABLE}
    return Schedule._unchecked(
        schedule.id, kept | {name: checked[name] for name in OVERRIDABLE if name in checked}
    )
