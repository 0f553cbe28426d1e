"""Commands that make and stop runs."""

import sys
from collections import defaultdict
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from jobtick.cli.display import echo, print_json_array, say
from jobtick.cli.options import (
    connect,
    field_options,
    json_option,
    read_fields,
    reveal_option,
    server_options,
    wait_option,
)
from jobtick.cli.run_outcome import report_run
from jobtick.cli.selection import check_target, dry_run_option, report, select, selection_options
from jobtick.errors import NotFoundError, StateError, shown
from jobtick.model.enqueue_request import ENQUEUE_FIELDS, make_request
from jobtick.model.selection import Selection
from jobtick.model.stored import StoredSchedule
from jobtick.reports.json_views import run_json

if TYPE_CHECKING:
    from jobtick.client.admin import AdminClient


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


@click.command()
@click.argument("task")
@field_options(ENQUEUE_FIELDS, ENQUEUE_FIELDS)
@wait_option
@reveal_option
@json_option
@server_options
def enqueue(task: str, wait: bool, as_json: bool, url: str | None, prefix: str | None, **flags: Any) -> None:
    """Run a task once, with no schedule.

    TASK is a @task name, or package.module:function. The options on its @task do not apply here.

    \b
    Examples:
      jobtick enqueue send-mail --kwargs '{"user": 7}' --wait
      jobtick enqueue remind --args '[7]' --delay 3d --key user:7 --replace
    """
    request = make_request(task, read_fields(flags))
    jobs = connect(url, prefix)
    run, earlier = jobs.place(request)
    if earlier:
        say(f"Run {run.id} holds the key, so no other was made.")
    report_run(jobs, run, wait, as_json, first=1, queue=request.work.queue or jobs.prefix)


@click.command()
@click.argument("id", metavar="[ID|RUN]", required=False)
@click.option("--run", "run_id", metavar="RUN", help="This run of the schedule.")
@click.option("--key", metavar="TEXT", help="The task's run that holds this key, which is then free.")
@selection_options
@dry_run_option
@json_option
@server_options
def cancel(
    id: str | None,
    run_id: str | None,
    key: str | None,
    selection: Selection,
    dry_run: bool,
    as_json: bool,
    url: str | None,
    prefix: str | None,
) -> None:
    """Cancel a run, or all active runs of a schedule or task.

    A running attempt gets SIGTERM, and SIGKILL 10 s later. Exits 1 if nothing was active.

    \b
    Example:
      jobtick cancel orphan-files
    """
    check_target(id, selection, dry_run, run=run_id, key=key)
    if id is None:
        _cancel_selected(connect(url, prefix), selection, dry_run, as_json)
        return
    jobs = connect(url, prefix)
    ids = jobs.cancel(run_id or id, key=key)
    if as_json:
        print_json_array(ids)
    elif ids:
        echo("\n".join(f"cancelled {each}" for each in ids))
    if not ids:
        under = f" under the key {shown(key)}" if key else ""
        say(f"Nothing of {shown(run_id or id)}{under} is queued, running or waiting to retry.")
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


@click.command()
@click.argument("id")
@click.option(
    "--from", "start", metavar="TIME", required=True, help="The first instant, in the schedule's zone."
)
@click.option("--to", "end", metavar="TIME", required=True, help="The last instant, or a whole day.")
@json_option
@server_options
def backfill(id: str, start: str, end: str, as_json: bool, url: str | None, prefix: str | None) -> None:
    """Run past slots that have no run on record, oldest first.

    \b
    Example:
      jobtick backfill report --from 2026-10-01 --to 2026-10-07
    """
    made = connect(url, prefix).backfill(id, start, end)
    if as_json:
        print_json_array(map(run_json, made))
    elif made:
        echo("\n".join(f"queued {run.id} for {run_json(run)['scheduled_for']}" for run in made))
    else:
        say("That range has no past slot without a run.")
