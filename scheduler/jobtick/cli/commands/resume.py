"""`resume`: lets paused schedules, a task or a queue go on."""

import click

from jobtick.cli.display import echo, print_json, say
from jobtick.cli.options import connect, json_option, server_options
from jobtick.cli.selection import (
    check_alone,
    check_target,
    dry_run_option,
    report,
    select,
    selection_options,
    task_and_queue_options,
)
from jobtick.cli.upcoming import print_upcoming
from jobtick.errors import printable, shown
from jobtick.model.selection import Selection
from jobtick.reports.json_views import schedule_json


@click.command()
@click.argument("id", required=False)
@click.option(
    "--force", is_flag=True, help="With a selection: also end the separate pauses of its schedules."
)
@task_and_queue_options
@selection_options
@dry_run_option
@json_option
@server_options
def resume(
    id: str | None,
    force: bool,
    task: str | None,
    queue: str | None,
    selection: Selection,
    dry_run: bool,
    as_json: bool,
    url: str | None,
    prefix: str | None,
) -> None:
    """Let a paused schedule, task or queue go on from now, with the runs that were held.

    A selection leaves the schedules that a separate pause holds, and names them.

    \b
    Examples:
      jobtick resume orphan-files
      jobtick resume --tag db --dry-run
      jobtick resume --queue mail
    """
    if task is not None or queue is not None:
        kind, name = ("queue", queue) if task is None else ("task", task)
        check_alone(kind, id=id, selection=selection, dry_run=dry_run, force=force)
        ended = connect(url, prefix).resume(task=task, queue=queue)
        if as_json:
            print_json({"kind": kind, "name": name, "resumed": bool(ended)})
        elif ended:
            echo(f"resumed {kind} {printable(ended.name)}")
        if not ended:
            say(f"The {kind} {shown(name)} was not paused. `jobtick check` names those that are.")
        return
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
