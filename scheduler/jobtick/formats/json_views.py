"""Schedules and runs as JSON, for `--json` and the web API. Times are UTC, ISO 8601, ending in Z."""

from datetime import datetime
from typing import Any

from jobtick.model.preview import timeline_of
from jobtick.model.run import Run
from jobtick.model.schedule import FIELDS, Schedule
from jobtick.model.stored import StoredSchedule
from jobtick.runtime.masking import MASK, url_outline
from jobtick.timing.describe import describe
from jobtick.timing.instants import format_time


def time_json(moment: datetime | None) -> str | None:
    return None if moment is None else format_time(moment)


def in_words(schedule: Schedule) -> str:
    return describe(timeline_of(schedule))


def hidden(name: str, value: Any) -> Any:
    """A field's JSON value with what is often a secret masked."""
    if name == "env" and value:
        return dict.fromkeys(value, MASK)
    return url_outline(value) if name == "ping_url" and value else value


def schedule_json(schedule: StoredSchedule) -> dict[str, Any]:
    """Every field, defaults included, and where the schedule stands."""
    fields = {}
    for name, field in FIELDS.items():
        value = getattr(schedule, name)
        fields[name] = None if value is None else field.kind.dump(value)
    return {
        "id": schedule.id,
        **fields,
        "next": time_json(schedule.next),
        "last_state": schedule.last_state,
        "last_run": time_json(schedule.last_run),
        "last_success": time_json(schedule.last_success),
        "failing": schedule.failing,
        "group": schedule.group,
        "created_at": time_json(schedule.created_at),
        "totals": schedule.totals,
    }


def run_json(run: Run) -> dict[str, Any]:
    return {
        "id": run.id,
        "schedule_id": run.schedule_id,
        "scheduled_for": time_json(run.scheduled_for),
        "state": run.state,
        "reason": run.reason,
        "origin": run.origin,
        "manual": run.manual,
        "slots": run.slots,
        "at_least": run.at_least,
        "last_slot": time_json(run.last_slot),
        "retry_at": time_json(run.retry_at),
        "attempts": [
            {
                **vars(attempt),
                "started_at": time_json(attempt.started_at),
                "finished_at": time_json(attempt.finished_at),
            }
            for attempt in run.attempts
        ],
    }
