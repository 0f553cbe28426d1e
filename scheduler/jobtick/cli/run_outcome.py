"""Tells of the runs that a command has made, retried or dismissed, and waits for one if asked to."""

import json
import sys
from dataclasses import replace
from typing import TYPE_CHECKING

from jobtick.cli.display import echo, for_people, print_json, say, warn
from jobtick.cli.output_follower import follow
from jobtick.errors import printable, shown
from jobtick.model.alert_kinds import AlertKind
from jobtick.model.results import result_json
from jobtick.model.run import Run, RunState, attempts_made
from jobtick.reports.json_views import run_json

if TYPE_CHECKING:
    from jobtick.client.admin import AdminClient


def report_run(jobs: "AdminClient", run: Run, wait: bool, as_json: bool, *, first: int = 0) -> None:
    """It prints attempts from the `first`, by default the next. It exits unless the run is or may be a success."""
    if wait and run.state.active:
        _warn_of_idle_queue(jobs, run)
        ended = follow(jobs, run, quiet=as_json, first=first or attempts_made(run) + 1)
        run = ended or _last_seen(jobs, run)
    if as_json:
        print_json(run_json(run))
    else:
        run = for_people(run, jobs)
        # With --wait, stdout is the run's own output.
        echo(f"{run.state} {run.id}" + (f": {printable(run.reason)}" if run.reason else ""), err=wait)
        if run.result is not None:
            say(f"result: {printable(json.dumps(result_json(run.result), ensure_ascii=False))}")
    if run.state == RunState.SKIPPED and run.attempts:
        return  # the task found nothing to do
    if run.state == RunState.SKIPPED:
        say("Use --force to run it all the same.")
    if run.state != RunState.SUCCEEDED and (wait or not run.state.active):
        sys.exit(1)


def _last_seen(jobs: "AdminClient", run: Run) -> Run:
    """For a run that left the history as it ended: its schedule was removed, or keeps no such runs."""
    for each in jobs.runs(run.schedule_id):
        if each.id == run.id:
            return each
    owner = (jobs.get_task if run.origin == "enqueue" else jobs.get_schedule)(run.schedule_id)
    if owner and owner.last_state and owner.last_run == run.scheduled_for:
        return replace(run, state=owner.last_state)
    return replace(run, reason="it left the history before its end was seen")


def _warn_of_idle_queue(jobs: "AdminClient", run: Run) -> None:
    obstacle = jobs.obstacles([run.id]).get(run.id)
    for problem in jobs.check():
        if problem.kind == AlertKind.NO_WORKER and obstacle and problem.queue == obstacle.queue:
            warn(problem.message)


def tell_count(what: str, id: str, count: int, as_json: bool) -> None:
    if as_json:
        print_json({"id": id, what: count})
    elif count:
        echo(f"{what} {count:,} failure{'s' * (count > 1)} of {printable(id)}")
    else:
        say(f"{shown(id)} has no such failure, so none was {what}.")
