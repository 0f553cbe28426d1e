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
from jobtick.cli.selection import check_alone, check_target, dry_run_option, report, select, selection_options
from jobtick.errors import NotFoundError, shown
from jobtick.model.selection import Selection
from jobtick.model.stored import StoredSchedule
from jobtick.reports.wording import count

if TYPE_CHECKING:
    from jobtick.client.admin import AdminClient


@click.command()
@click.argument("id", metavar="[ID|RUN]", required=False)
@click.option("--key", metavar="TEXT", help="The task's run that holds this key, which is then free.")
@click.option("--queue", metavar="NAME", help="In place of an id: every active run on this queue.")
@selection_options
@dry_run_option
@json_option
@server_options
def cancel(
    id: str | None,
    key: str | None,
    queue: str | None,
    selection: Selection,
    dry_run: bool,
    as_json: bool,
    url: str | None,
    prefix: str | None,
) -> None:
    """Cancel a run, or all active runs of a schedule, a task or a queue.

    A running attempt gets SIGTERM, and SIGKILL 10 s later. A run's children are cancelled with it.
    Exits 1 if nothing was active.

    \b
    Examples:
      jobtick cancel orphan-files
      jobtick cancel --queue mail --dry-run
    """
    if queue is not None:
        check_alone("queue", id=id, selection=selection, key=key)
        _cancel_queue(connect(url, prefix), queue, dry_run, as_json)
        return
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


def _cancel_queue(jobs: "AdminClient", queue: str, dry_run: bool, as_json: bool) -> None:
    found = jobs.runs_on_queue(queue)
    ids = sorted(found) if dry_run else jobs.cancel_runs(found)
    if as_json:
        print_json_array(ids)
    elif ids:
        echo("\n".join(f"{each} would be cancelled" if dry_run else f"cancelled {each}" for each in ids))
    if not ids:
        say(f"Nothing on the queue {shown(queue)} is queued, running or waiting.")
        sys.exit(1)
    say(f"{count(len(ids), 'run')} {'would be ' * dry_run}cancelled.")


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
