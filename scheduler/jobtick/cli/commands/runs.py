"""`runs`: the history of a schedule or a task, or of all."""

import json
from dataclasses import astuple
from typing import TYPE_CHECKING

import click

from jobtick.cli.display import echo, for_people, local, print_json_array, print_table, roughly, say
from jobtick.cli.options import connect, json_option, reveal_option, server_options
from jobtick.cli.selection import check_alone, check_target, select, selection_options
from jobtick.errors import NotFoundError, ScheduleError, printable, shown
from jobtick.model import search
from jobtick.model.results import result_json
from jobtick.model.run import Run, RunState, attempts_made, duration_of
from jobtick.model.selection import Selection
from jobtick.model.steps import Step
from jobtick.model.stored import StoredSchedule
from jobtick.model.values import check_choice, check_count
from jobtick.reports import wording
from jobtick.reports.json_views import run_json
from jobtick.timing.instants import from_ms

if TYPE_CHECKING:
    from jobtick.client.admin import AdminClient

_MOST = 5000
_HEADINGS = ("SCHEDULED FOR", "STATE", "ATTEMPTS", "TOOK", "RUN", "NOTE")


@click.command()
@click.argument("id", required=False)
@click.option("--since", metavar="DURATION|TIME", help="Leave out runs that had ended before then.")
@click.option("-n", "--limit", type=int, default=_MOST, help="Show only this many.")
@click.option("--state", metavar="STATE", help=f"Only runs in this state: {', '.join(RunState)}.")
@click.option("--parent", metavar="RUN", help="Show this run's steps, and its children.")
@click.option("--queue", metavar="NAME", help="Show the runs that are queued there, by what they wait for.")
@click.option(
    "--waits-for", metavar="WHAT", help="With --queue: only worker, lock, rate, time, key or pause."
)
@click.option(
    "--where",
    metavar="NAME=VALUE",
    multiple=True,
    help="Only runs with this argument, or key=KEY. Repeatable.",
)
@selection_options
@reveal_option
@json_option
@server_options
def runs(
    id: str | None,
    since: str | None,
    limit: int,
    state: str | None,
    parent: str | None,
    queue: str | None,
    waits_for: str | None,
    where: tuple[str, ...],
    selection: Selection,
    as_json: bool,
    url: str | None,
    prefix: str | None,
) -> None:
    """Show what became of each slot or call, newest first.

    ID names a schedule, or a task that has been enqueued. With no ID it shows the runs of all, or of a selection.

    \b
    Examples:
      jobtick runs orphan-files
      jobtick runs --since 12h --state failed
      jobtick runs --parent RUN --state failed
      jobtick runs charge --where order=1234
      jobtick runs --queue mail --waits-for lock
    """
    if id is not None:
        check_target(id, selection)
    if queue is not None:
        check_alone("queue", id=id, selection=selection, since=since, state=state, parent=parent)
    elif waits_for is not None:
        raise ScheduleError("--waits-for is given with no --queue. Name the queue.")
    conditions, most = search.read_conditions(where), check_count(limit, "limit", 1, 1_000_000)
    jobs, limit = connect(url, prefix), search.MOST_SEARCHED + 1 if conditions else limit
    if parent is not None:
        if selection:
            raise ScheduleError("Both --parent and a selection given. Keep one.")
        history = jobs.runs(id, limit=limit, state=state, since=since, parent=parent)
        _print_steps(jobs, parent, quiet=as_json)
    elif queue is not None:
        history = _queued(jobs, queue, waits_for, limit)
    elif id is not None and since is None:
        history = jobs.require_runs(id, limit, state)
    else:
        history = _recent(jobs, id, selection, since, state, limit)
    if conditions:
        if len(history) == limit:
            say(search.CUT_SHORT)
        history = [run for run in history if search.matches(run, conditions)][:most]
    if len(history) == most == _MOST:
        say(f"These are the {'first' if parent or queue else 'newest'} {most:,}. Use --limit for more.")
    if as_json:
        print_json_array(map(run_json, history))
        return
    history = for_people(history, jobs)
    if id is None:
        printed = print_table(("ID", *_HEADINGS), ([run.schedule_id, *_row(run, "UTC")] for run in history))
    else:
        schedule = jobs.look_up([id])[0].schedule  # the history of an unreadable one is still worth seeing
        tz = schedule.tz if isinstance(schedule, StoredSchedule) else "UTC"
        printed = print_table(_HEADINGS, (_row(run, tz) for run in history))
    if not printed:
        say(
            "No run matches."
            if conditions
            else f"No run is {printable(state.lower())}."
            if state
            else "No runs in that time."
            if since
            else "None is queued."
            if queue
            else "It has no children on record."
            if parent
            else "No runs yet."
        )


def _queued(jobs: "AdminClient", queue: str, wait: str | None, limit: int) -> list[Run]:
    from jobtick.client.admin import WAITS
    from jobtick.client.listing import Paging

    wait = wait and check_choice(wait, "waits-for", ("worker", *WAITS))
    found = jobs.queued_on(queue, wait, Paging(page=1, size=limit))
    if counts := found.queue.counts:
        say("Waiting for: " + ", ".join(f"{each} {count:,}" for each, count in counts.items()) + ".")
    return found.runs


def _print_steps(jobs: "AdminClient", id: str, quiet: bool) -> None:
    if not (run := jobs.get_run(id)):
        raise NotFoundError(f"No run {shown(id)}. It may have left the history.")
    rows = map(_step_row, () if quiet else for_people(run, jobs).steps)
    if print_table(("STEP", "STATE", "STARTED", "TOOK", "NOTE"), rows):
        echo("")


def _step_row(step: Step) -> list[str]:
    took = roughly(step.finished_at - step.started_at) if step.finished_at else "-"
    note = f"sleeps until {local(step.wakes_at, 'UTC')}" if step.wakes_at else wording.children(step.children)
    return [step.name, step.state, local(step.started_at, "UTC"), took, note]


def _recent(
    jobs: "AdminClient",
    id: str | None,
    selection: Selection,
    since: str | None,
    state: str | None,
    limit: int,
) -> list[Run]:
    if id is not None:
        jobs.require_runs(id, 1)
    names = [id] if id is not None else select(jobs, selection, tasks=True).names if selection else None
    found = jobs.runs_since(names, since, state, limit)
    start = local(from_ms(found.whole_since), "UTC")
    if found.whole_since > found.since:
        say(f"The record is whole back to {start}. Before that, some runs may have left their histories.")
    elif since is not None and len(found.runs) < limit:
        say(f"The record is whole back to {start}, as asked.")
    return found.runs


def _row(run: Run, tz: str) -> list[str]:
    last = run.attempts[-1] if run.attempts else None
    notes = (
        _call(run) if run.origin == "enqueue" else run.manual and f"manual ({run.origin})",
        run.nominal and f"for {local(run.nominal, tz)}",
        run.key and f"key {run.key}",
        run.steps and _steps(run.steps),
        run.state.active and run.progress and f"at {wording.progress(*astuple(run.progress))}",
        run.slots > 1 and f"{'at least ' * run.at_least}{run.slots:,} slots, to {local(run.last_slot, tz)}",
        run.retry_at and f"next attempt at {local(run.retry_at, tz)}",
        run.reason,
        last and last.error and _cut(last.error),
        run.result is not None
        and f"returned {_cut(json.dumps(result_json(run.result), ensure_ascii=False))}",
    )
    took = "-" if (duration := duration_of(run)) is None else roughly(duration)
    return [
        local(run.scheduled_for, tz),
        run.state,
        str(attempts_made(run) or "-"),
        took,
        run.id,
        "; ".join(note for note in notes if note and isinstance(note, str)),
    ]


def _steps(steps: tuple[Step, ...]) -> str:
    done = sum(step.state == "succeeded" for step in steps)
    open_steps = [
        f"{shown(step.name)} {step.state}" for step in steps if step.state not in ("succeeded", "waiting")
    ]
    return ", ".join([f"{wording.count(done, 'step')} done"] * bool(done) + open_steps[-3:])


def _call(run: Run) -> str:
    return f"{run.schedule_id}({_cut(wording.arguments(run.args, run.kwargs))})"


def _cut(text: str) -> str:
    return text if len(text) <= 160 else text[:157] + "..."
