"""`override`: changes a schedule without a deploy."""

from typing import Any

import click

from jobtick.cli.display import echo, print_json, say
from jobtick.cli.options import (
    connect,
    field_options,
    json_option,
    read_fields,
    reason_option,
    server_options,
)
from jobtick.cli.selection import check_alone
from jobtick.cli.upcoming import print_upcoming
from jobtick.model.overrides import OVERRIDABLE
from jobtick.reports.json_views import in_words, schedule_json


@click.command()
@click.argument("id")
@field_options(OVERRIDABLE, defaults=False)
@click.option(
    "--until", metavar="TIME|DURATION", help="When it ends by itself. [default: as before, else never]"
)
@reason_option
@click.option("--clear", is_flag=True, help="End the override now.")
@click.option("--dry-run", is_flag=True, help="Show the next slots, and change nothing.")
@json_option
@server_options
def override(
    id: str,
    until: str | None,
    reason: str | None,
    clear: bool,
    dry_run: bool,
    as_json: bool,
    url: str | None,
    prefix: str | None,
    **flags: Any,
) -> None:
    """Change a schedule's timing or limits, in a way that survives deploys.

    It adds to any earlier override. It ends at --until, with --clear, or when the definition says the same.

    \b
    Examples:
      jobtick override orphan-files --cron "0 5 * * *" --until 7d --reason INC-7
      jobtick override orphan-files --clear
    """
    from jobtick.client.admin import OverrideRequest

    fields = read_fields(flags)
    if clear:
        check_alone("clear", until=until, dry_run=dry_run, **fields)
    jobs = connect(url, prefix)
    before = jobs.require_schedule(id).override
    if clear:
        schedule = jobs.clear_override(id, reason=reason)
    else:
        schedule = jobs.set_override(OverrideRequest(id, fields, until, reason), dry_run=dry_run)
    if as_json:
        print_json(schedule_json(schedule))
    else:
        verb = "overridden" if schedule.override else "reverted" if before else "unchanged"
        echo(
            f"{id} would be {verb}: {in_words(schedule)}" if dry_run else f"{verb} {id}: {in_words(schedule)}"
        )
        print_upcoming(schedule)
    if not (clear or schedule.override):
        say("Its definition says the same, so it needs no override.")
