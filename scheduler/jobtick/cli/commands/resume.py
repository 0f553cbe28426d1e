"""`resume`: lets paused schedules go on."""

import click

from jobtick.cli.display import echo, print_json
from jobtick.cli.options import connect, json_option, server_options
from jobtick.cli.selection import check_target, dry_run_option, report, select, selection_options
from jobtick.cli.upcoming import print_upcoming
from jobtick.model.selection import Selection
from jobtick.reports.json_views import schedule_json


@click.command()
@click.argument("id", required=False)
@selection_options
@dry_run_option
@json_option
@server_options
def resume(
    id: str | None, selection: Selection, dry_run: bool, as_json: bool, url: str | None, prefix: str | None
) -> None:
    """Let a paused schedule go on from now.

    \b
    Examples:
      jobtick resume orphan-files
      jobtick resume --tag db --dry-run
    """
    from jobtick.client.admin import new_call

    check_target(id, selection, dry_run)
    jobs = connect(url, prefix)
    if id is None:
        selected = select(jobs, selection)
        ids = [each.id for each in selected.schedules if each.paused]
        done = ids if dry_run else jobs.set_paused(ids, False, None, new_call()).changed
        report(selected, "resumed", done, dry_run=dry_run, as_json=as_json)
    elif as_json:
        print_json(schedule_json(jobs.resume(id)))
    else:
        schedule = jobs.resume(id)
        echo(f"resumed {id}")
        print_upcoming(schedule)
