"""`remove`: removes schedules."""

from typing import TYPE_CHECKING

import click

from jobtick.cli.display import (
    echo,
    print_json,
)
from jobtick.cli.options import (
    connect,
    json_option,
    server_options,
)
from jobtick.cli.selection import check_target, dry_run_option, report, select, selection_options
from jobtick.errors import StateError, printable, shown
from jobtick.model.run import RunState
from jobtick.model.selection import Selection
from jobtick.model.stored import StoredSchedule
from jobtick.reports.wording import count

if TYPE_CHECKING:
    from jobtick.client.admin import AdminClient


@click.command()
@click.argument("id", required=False)
@click.option("--force", is_flag=True, help="Even if that gives up waiting runs or unresolved failures.")
@selection_options
@dry_run_option
@json_option
@server_options
def remove(
    id: str | None,
    force: bool,
    selection: Selection,
    dry_run: bool,
    as_json: bool,
    url: str | None,
    prefix: str | None,
) -> None:
    """Remove a schedule or a selection of them, or the history of an enqueued task.

    If runs wait or failures are unresolved, it needs --force. A running attempt finishes, with no retry.
    Exits 1 if there is no such schedule.

    \b
    Examples:
      jobtick remove orphan-files
      jobtick remove --tag tenant-7 --dry-run
    """
    check_target(id, selection, dry_run)
    jobs = connect(url, prefix)
    if id is None:
        _remove_selected(jobs, selection, force, dry_run, as_json)
        return
    if not force and (lost := _undone_work(jobs, id)):
        raise StateError(
            f"Removing {shown(id)} would give up {lost}. See `jobtick runs {printable(id)}`, and add --force to do so."
        )
    if not jobs.remove_schedule(id):
        raise jobs.not_found(id)
    if as_json:
        print_json({"id": id, "removed": True})
    else:
        echo(f"removed {printable(id)}")


def _remove_selected(
    jobs: "AdminClient", selection: Selection, force: bool, dry_run: bool, as_json: bool
) -> None:
    """All or none."""
    from jobtick.client.admin import new_call

    selected, by = select(jobs, selection), new_call()
    refused = [
        f"Removing {shown(id)} would give up {lost}. Add --force to do so."
        for id in selected.names
        if not force and (lost := _undone_work(jobs, id))
    ]
    done = [id for id in selected.names if not refused and (dry_run or jobs.remove_as(id, by))]
    report(selected, "removed", done, dry_run=dry_run, as_json=as_json, refused=refused)


def _undone_work(jobs: "AdminClient", id: str) -> str:
    if schedule := jobs.look_up([id])[0].schedule:
        if isinstance(schedule, StoredSchedule) and schedule.failing and schedule.missed == "all":
            return 'slots that are not done, which missed="all" asks for'
        runs = jobs.get_runs(jobs.active_runs(id, task=False))
        waiting = sum(run.state != RunState.RUNNING for run in runs)
        return count(waiting, "waiting run") if waiting else ""
    task = jobs.get_task(id)
    return count(task.failures, "unresolved failure") if task and task.failures else ""
