"""Prints when a stored schedule runs next, or why it does not."""

import json
from datetime import UTC, datetime

from jobtick.cli.display import (
    echo,
    for_people,
    local,
    print_slots,
)
from jobtick.errors import printable
from jobtick.model.overrides import Override
from jobtick.model.preview import explained, is_following, upcoming
from jobtick.model.stored import StoredSchedule


def until_when(end: datetime | None, reason: str | None, tz: str) -> str:
    return f" until {local(end, tz)}" * bool(end) + (f" ({printable(reason)})" if reason else "")


def override_in_words(override: Override, tz: str) -> str:
    fields = ", ".join(
        f"{name} {json.dumps(value, ensure_ascii=False)}" for name, value in override.fields.items()
    )
    return printable(f"by {override.actor}{until_when(override.until, override.reason, tz)}: {fields}")


def print_upcoming(schedule: StoredSchedule) -> None:
    if schedule.override:
        echo(f"Overridden {override_in_words(schedule.override, schedule.tz)}", fg="yellow")
    if is_following(schedule):
        echo("It runs when what it follows has succeeded.")
    elif schedule.next is None:
        reason = for_people({**schedule.to_dict(), "reason": schedule.pause_reason})["reason"]
        echo(
            f"It is paused{until_when(schedule.paused_until, reason, schedule.tz)}."
            if schedule.paused
            else "No slot remains."
        )
    else:
        echo("Next:")
        print_slots(explained(schedule, upcoming(schedule, 3), datetime.now(UTC)), schedule.tz)
