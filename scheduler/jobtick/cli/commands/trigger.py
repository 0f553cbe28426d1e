"""`trigger`: runs a schedule now."""

import click

from jobtick.cli.options import (
    connect,
    json_option,
    reveal_option,
    server_options,
    wait_option,
)
from jobtick.cli.run_outcome import report_run
from jobtick.cli.selection import check_target, dry_run_option, report, select, selection_options
from jobtick.errors import NotFoundError, StateError, shown
from jobtick.model.selection import Selection


@click.command()
@click.argument("id", required=False)
@click.option("--force", is_flag=True, help="Ignore the overlap policy. A lock still applies.")
@wait_option
@selection_options
@dry_run_option
@reveal_option
@json_option
@server_options
def trigger(
    id: str | None,
    force: bool,
    wait: bool,
    selection: Selection,
    dry_run: bool,
    as_json: bool,
    url: str | None,
    prefix: str | None,
) -> None:
    """Run a schedule now, even a paused one. No slot moves.

    Exits 1 if the overlap policy skips the run.

    \b
    Example:
      jobtick trigger orphan-files --wait
    """
    from jobtick.client.admin import new_call

    check_target(id, selection, dry_run, wait=wait)
    jobs = connect(url, prefix)
    if id is not None:
        return report_run(jobs, jobs.trigger(id, force=force), wait, as_json)
    selected, by, made, refused = select(jobs, selection), new_call(), {}, []
    for schedule in () if dry_run else selected.schedules:
        try:
            run = jobs.trigger_as(schedule.id, force, by)
        except NotFoundError:
            continue  # it has been removed meanwhile
        except StateError as error:
            refused.append(str(error))
        else:
            if run.state.active:
                made[schedule.id] = run.id
            else:
                refused.append(
                    f"{shown(schedule.id)} was skipped: {run.reason}. Use --force to run it all the same."
                )
    done = [each.id for each in selected.schedules if not each.external] if dry_run else made
    return report(
        selected, "triggered", done, dry_run=dry_run, as_json=as_json, refused=refused, runs=[*made.values()]
    )
