"""Commands that make and stop runs."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from jobtick.cli.display import print_json, print_json_array, say, warn
from jobtick.cli.following import follow
from jobtick.cli.options import connect, json_option, server_options
from jobtick.errors import printable, shown
from jobtick.formats.json_views import run_json
from jobtick.model.alert_kinds import AlertKind
from jobtick.model.run import Run, RunState

if TYPE_CHECKING:
    from jobtick.client.admin import AdminClient

_wait_option = click.option("--wait", is_flag=True, help="Print its output, and exit 0 only if it succeeds.")


@click.command()
@click.argument("id")
@click.option("--force", is_flag=True, help="Ignore the overlap policy. A lock still applies.")
@_wait_option
@json_option
@server_options
def trigger(id: str, force: bool, wait: bool, as_json: bool, url: str | None, prefix: str | None) -> None:
    """Run a schedule now, even a paused one. No slot moves.

    Exits 1 if the overlap policy skips the run.

    \b
    Example:
      jobtick trigger orphan-files --wait
    """
    jobs = connect(url, prefix)
    _report(jobs, jobs.trigger(id, force=force), wait, as_json)


@click.command()
@click.argument("id", metavar="ID|RUN")
@click.option("--run", "run_id", metavar="RUN", help="This run of the schedule.")
@_wait_option
@json_option
@server_options
def retry(
    id: str, run_id: str | None, wait: bool, as_json: bool, url: str | None, prefix: str | None
) -> None:
    """Try a run again, or a schedule's latest failed run.

    It keeps its id, slot and definition, and gets its attempts afresh. A backoff ends at once.

    \b
    Example:
      jobtick retry orphan-files --wait
    """
    jobs = connect(url, prefix)
    _report(jobs, jobs.retry(run_id or id), wait, as_json)


def _report(jobs: "AdminClient", run: Run, wait: bool, as_json: bool) -> None:
    if wait and run.state.active:
        _warn_of_idle_queues(jobs, run)
        ended = follow(jobs, run, quiet=as_json, first=len(run.attempts) + 1)
        run = ended or _last_seen(jobs, run)
    if as_json:
        print_json(run_json(run))
    else:
        # With --wait, stdout is the run's own output.
        click.echo(f"{run.state} {run.id}" + (f": {printable(run.reason)}" if run.reason else ""), err=wait)
    if run.state == RunState.SKIPPED:
        say("Use --force to run it all the same.")
    if run.state != RunState.SUCCEEDED and (wait or not run.state.active):
        sys.exit(1)


def _last_seen(jobs: "AdminClient", run: Run) -> Run:
    """For a run that left the history as it ended: its schedule was removed, or keeps no such runs."""
    for each in jobs.runs(run.schedule_id):
        if each.id == run.id:
            return each
    schedule = jobs.get_schedule(run.schedule_id)
    if schedule and schedule.last_state and schedule.last_run == run.scheduled_for:
        return replace(run, state=schedule.last_state)
    return replace(run, reason="it left the history before its end was seen")


def _warn_of_idle_queues(jobs: "AdminClient", run: Run) -> None:
    schedule = jobs.get_schedule(run.schedule_id)
    for problem in jobs.check():
        if problem.kind == AlertKind.NO_WORKER and schedule and problem.queue == schedule.queue:
            warn(problem.message)


@click.command()
@click.argument("id", metavar="ID|RUN")
@click.option("--run", "run_id", metavar="RUN", help="This run of the schedule.")
@json_option
@server_options
def cancel(id: str, run_id: str | None, as_json: bool, url: str | None, prefix: str | None) -> None:
    """Cancel a run, or all of a schedule's active runs.

    A running attempt gets SIGTERM, and SIGKILL 10 s later. Exits 1 if nothing was active.

    \b
    Example:
      jobtick cancel orphan-files
    """
    ids = connect(url, prefix).cancel(run_id or id)
    if as_json:
        print_json_array(ids)
    elif ids:
        click.echo("\n".join(f"cancelled {each}" for each in ids))
    if not ids:
        say(f"Nothing of {shown(run_id or id)} is queued, running or waiting to retry.")
        sys.exit(1)


@click.command()
@click.argument("id")
@click.option(
    "--from", "start", metavar="TIME", required=True, help="The first instant, in the schedule's zone."
)
@click.option("--to", "end", metavar="TIME", required=True, help="The last instant, inclusive.")
@json_option
@server_options
def backfill(id: str, start: str, end: str, as_json: bool, url: str | None, prefix: str | None) -> None:
    """Run past slots that have no run on record, oldest first.

    \b
    Example:
      jobtick backfill report --from 2026-10-01 --to 2026-10-07T23:59
    """
    made = connect(url, prefix).backfill(id, start, end)
    if as_json:
        print_json_array(map(run_json, made))
    elif made:
        click.echo("\n".join(f"queued {run.id} for {run_json(run)['scheduled_for']}" for run in made))
    else:
        say("That range has no past slot without a run.")
