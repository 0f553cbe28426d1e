"""`backfill`: runs past slots."""

import click

from jobtick.cli.display import echo, print_json_array, say
from jobtick.cli.options import (
    connect,
    json_option,
    server_options,
)
from jobtick.reports.json_views import run_json


@click.command()
@click.argument("id")
@click.option(
    "--from", "start", metavar="TIME", required=True, help="The first instant, in the schedule's zone."
)
@click.option("--to", "end", metavar="TIME", required=True, help="The last instant, or a whole day.")
@click.option("--force", is_flag=True, help="Also run the slots of which nothing is on record.")
@json_option
@server_options
def backfill(
    id: str, start: str, end: str, force: bool, as_json: bool, url: str | None, prefix: str | None
) -> None:
    """Run past slots that have not run, oldest first.

    Slots of which nothing is on record, such as those before the schedule was created, need --force.

    \b
    Example:
      jobtick backfill report --from 2026-10-01 --to 2026-10-07
    """
    made = connect(url, prefix).backfill(id, start, end, force=force)
    if as_json:
        print_json_array(map(run_json, made))
    elif made:
        echo("\n".join(f"queued {run.id} for {run_json(run)['scheduled_for']}" for run in made))
    else:
        say("That range has no past slot that has not run.")
