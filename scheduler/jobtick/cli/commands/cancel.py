"""`cancel`: stops runs."""

import sys
from collections import defaultdict
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from jobtick.cli.display import echo, print_json_array, say
from jobtick.cli.options import (
    connect,
    json_option,
    server_options,
)
from jobtick.cli.selection import check_target, dry_run_option, report, select, selection_options
from jobtick.errors import NotFoundError, shown
from jobtick.model.selection import Selection
from jobtick.model.stored import StoredSchedule

if TYPE_CHECKING:
    from jobtick.client.admin import AdminClient


@click.command()
@click.argument("id", metavar="[ID|RUN]", required=False)
@click.option("--key", metavar="TEXT", help="The task's run that holds this key, which is then free.")
@selection_options
@dry_run_option
@json_option
@server_options
def cancel(
    id: str | None,
    key: str | None,
    selection: Selection,
    dry_run: bool,
    as_json: bool,
    url: str | None,
    prefix: str | None,
) -> None:
    """Cancel a run, or all active runs of a schedule or task.

    A running attempt gets SIGTERM, and SIGKILL 10 s later. A run's children are cancelled with it.
    Exits 1 if nothing was active.

    \b
    Example:
      jobtick cancel orphan-files
    """
    check_target(id, selection, dry_run, key=key)
    if id is None:
        _cancel_selected(connect(url, prefix), selection, dry_run, as_json)
        return
    jobs = connect(url, prefix)
    ids = jobs.cancel(id, key=key)
    if as_json:
        print_json_array(ids)
    elif ids:
        echo("\n".join(f"cancelled {each}" for each in ids))
    if not ids:
        under = f" under the key {shown(key)}" if key else ""
        say(f"Nothing of {shown(id)}{under} is queued, running or waiting.")
        if (
            isinstance(schedule := jobs.look_up([id])[0].schedule, StoredSchedule)
            and schedule.at
            and schedule.next
        ):
            say("Its slot has yet to come. To call that off, use `jobtick remove`.")
        sys.exit(1)


def _cancel_selected(jobs: "AdminClient", selection: Selection, dry_run: bool, as_json: bool) -> None:
    from jobtick.client.admin import new_call

    selected, by = select(jobs, selection, tasks=True), new_call()
    runs: dict[str, list[str]] = defaultdict(list)
    for name, task in [
        *((each.id, False) for each in selected.schedules),
        *((each.name, True) for each in selected.tasks),
    ]:
        with suppress(NotFoundError):  # it has been removed meanwhile
            runs[name] += (
                jobs.active_runs(name, task=task) if dry_run else jobs.cancel_as(name, by, task=task)
            )
    done, ids = [name for name in runs if runs[name]], [id for each in runs.values() for id in each]
    report(selected, "cancelled", done, dry_run=dry_run, as_json=as_json, runs=ids)
