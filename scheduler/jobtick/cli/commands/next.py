"""`next`: previews a timing."""

from datetime import UTC, datetime
from typing import Any

import click

from jobtick.cli.display import (
    echo,
    print_json_array,
    print_slots,
)
from jobtick.cli.options import (
    field_options,
    json_option,
    read_fields,
)
from jobtick.model.preview import explained, next_runs
from jobtick.model.schedule import Schedule
from jobtick.reports.json_views import in_words, time_json
from jobtick.timing.instants import parse_time


@click.command("next")
@field_options(("cron", "every", "at", "calendar", "rrule", "days_off", "on_day_off", "tz", "start", "end"))
@click.option("--after", metavar="TIME", help="Show the slots later than this. [default: now]")
@click.option("-n", "--count", type=int, default=5, show_default=True, help="How many.")
@json_option
def next_command(after: str | None, count: int, as_json: bool, **flags: Any) -> None:
    """Preview the slots of a timing, with no Redis.

    \b
    Example:
      jobtick next --cron "*/15 9-17 * * 1-5" --tz Asia/Tashkent -n 10
    """
    fields = read_fields(flags)
    schedule = Schedule("preview", **fields)
    moment = datetime.now(UTC) if after is None else parse_time(after, "after", schedule.tz)
    slots = next_runs(**fields, after=None if after is None else moment, count=count)
    if as_json:
        print_json_array(map(time_json, slots))
        return
    echo(in_words(schedule))
    print_slots(explained(schedule, slots, moment), schedule.tz)
    if not slots:
        echo("  No slot remains.")
