"""`resume`: lets paused schedules go on."""

import click

from jobtick.cli.display import echo, print_json, say
from jobtick.cli.options import connect, json_option, server_options
from jobtick.cli.selection import check_target, dry_run_option, report, select, selection_options
from jobtick.cli.upcoming import print_upcoming
from jobtick.errors import printable
from jobtick.model.selection import Selection
from jobtick.reports.json_views import schedule_json


@click.command()
@click.argument("id", required=False)
@click.option(
    "--force", is_flag=True, help="With a selection: also end the separate pauses of its schedules."
)
@selection_options
@dry_run_option
@json_option
@server_options
def resume(
    id: str | None,
    force: bool,
    selection: Selection,
    dry_run: bool,
    as_json: bool,
    url: str | None,
    prefix: str | None,
) -> None:
    """Let a paused schedule go on from now, with the runs that were held.

    A selection leaves the schedules that a separate pause holds, and names them.

    \b
    Examples:
      jobtick resume orphan-files
      jobtick resume --tag db --dry-run
    """
    check_target(id, selection, dry_run)
    jobs = connect(url, prefix)
    if id is None:
        selected = select(jobs, selection)
        ids = [each.id for each in selected.schedules if each.paused]
        done, left = jobs.resume_all(ids, None if force else selection, dry_run)
        for each in left:
            say(f"{printable(each)} stays paused, by a separate pause. Resume it by its id, or add --force.")
        report(selected, "resumed", done, dry_run=dry_run, as_json=as_json, still_paused=left)
    elif as_json:
        print_json(schedule_json(jobs.resume(id)))
    else:
        schedule = jobs.resume(id)
        echo(f"resumed {id}")
        print_upcoming(schedule)
