"""`remove`: removes a schedule."""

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
from jobtick.errors import StateError, printable, shown
from jobtick.model.run import RunState
from jobtick.model.stored import StoredSchedule
from jobtick.reports.wording import count

if TYPE_CHECKING:
    from jobtick.client.admin import AdminClient


@click.command()
@click.argument("id")
@click.option("--force", is_flag=True, help="Even if that gives up waiting runs or unresolved failures.")
@json_option
@server_options
def remove(id: str, force: bool, as_json: bool, url: str | None, prefix: str | None) -> None:
    """Remove a schedule, or the history of an enqueued task.

    If runs wait or failures are unresolved, it needs --force. A running attempt finishes, with no retry.
    Exits 1 if there is no such schedule.

    \b
    Example:
      jobtick remove orphan-files
    """
    jobs = connect(url, prefix)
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


def _undone_work(jobs: "AdminClient", id: str) -> str:
    if schedule := jobs.look_up([id])[0].schedule:
        if isinstance(schedule, StoredSchedule) and schedule.failing and schedule.missed == "all":
            return 'slots that are not done, which missed="all" asks for'
        runs = jobs.get_runs(jobs.active_runs(id, task=False))
        waiting = sum(run.state != RunState.RUNNING for run in runs)
        return count(waiting, "waiting run") if waiting else ""
    task = jobs.get_task(id)
    return count(task.failures, "unresolved failure") if task and task.failures else ""
