"""`logs`: what a run's attempts printed."""

import time
from typing import TYPE_CHECKING

import click

from jobtick.cli.display import print_json, say
from jobtick.cli.options import connect, json_option, reveal_option, server_options
from jobtick.cli.output_follower import follow
from jobtick.errors import NotFoundError, shown
from jobtick.model.run import Run
from jobtick.reports.json_views import run_json

if TYPE_CHECKING:
    from jobtick.client.admin import AdminClient


@click.command()
@click.argument("id", metavar="ID|RUN")
@click.option("--attempt", type=click.IntRange(1), help="This attempt alone.")
@click.option("-f", "--follow", "wait", is_flag=True, help="Go on printing until the run ends.")
@reveal_option
@json_option
@server_options
def logs(
    id: str, attempt: int | None, wait: bool, as_json: bool, url: str | None, prefix: str | None
) -> None:
    """Print what a run's attempts printed.

    Given a schedule or a task, it takes the latest run that started.

    \b
    Example:
      jobtick logs orphan-files --follow
    """
    jobs = connect(url, prefix)
    run = _choose(jobs, id, wait)
    if attempt and not (wait and run.state.active):
        jobs.logs(run.id, attempt)  # refuses an attempt that the run never had
    run = follow(jobs, run, only=attempt, wait=wait, quiet=as_json) or run
    if as_json:
        entries = [each for each in run_json(run)["attempts"] if attempt in (None, each["number"])]
        print_json([{"run": run.id, **each, "output": jobs.logs(run.id, each["number"])} for each in entries])
    elif not run.attempts:
        say(f"Run {run.id} has not started: it is {run.state}.")


def _choose(jobs: "AdminClient", id: str, wait: bool) -> Run:
    if run := jobs.get_run(id):
        return run
    while True:
        history = jobs.require_runs(id)
        started = [run for run in history if run.attempts]
        latest = max(started, key=lambda run: run.attempts[-1].started_at, default=None)
        if wait and not (latest and latest.state.active):
            latest = next((run for run in reversed(history) if run.state.active), latest)
        if latest:
            return latest
        if not wait:
            raise NotFoundError(f"No run of {shown(id)} has started yet.")
        time.sleep(0.5)
