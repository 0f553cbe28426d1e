"""`pause`: holds back schedules, a task or a queue."""

from typing import TYPE_CHECKING

import click

from jobtick.cli.display import echo, print_json, say, warn
from jobtick.cli.options import connect, json_option, reason_option, server_options
from jobtick.cli.selection import (
    check_alone,
    check_target,
    dry_run_option,
    report,
    select,
    selection_options,
    task_and_queue_options,
)
from jobtick.errors import printable, shown, suggestion
from jobtick.model.selection import Selection
from jobtick.reports.json_views import pause_json, schedule_json, time_json
from jobtick.timing.instants import format_time, from_ms

if TYPE_CHECKING:
    from jobtick.client.admin import AdminClient

_NO_SLOTS = 'A paused schedule has no slots. None is run later, even with missed="all", except a one-off.'


@click.command()
@click.argument("id", required=False)
@click.option("--until", metavar="DURATION|TIME", help="Resume it then. With no offset, a time is UTC.")
@reason_option
@task_and_queue_options
@selection_options
@dry_run_option
@json_option
@server_options
def pause(
    id: str | None,
    until: str | None,
    reason: str | None,
    task: str | None,
    queue: str | None,
    selection: Selection,
    dry_run: bool,
    as_json: bool,
    url: str | None,
    prefix: str | None,
) -> None:
    """Stop a schedule's slots, and hold its waiting runs; or hold all runs of a task or a queue.

    A running attempt finishes, and its retry waits. A pause survives every upsert. A second pause can extend the
    first, but never shorten it.

    \b
    Examples:
      jobtick pause orphan-files
      jobtick pause --tag db --until 2h --reason CHG-1042
      jobtick pause --task charge --until 20m
    """
    from jobtick.client.admin import new_call

    if task is not None or queue is not None:
        check_alone("queue" if task is None else "task", id=id, selection=selection, dry_run=dry_run)
        _hold(connect(url, prefix), task, queue, until, reason, as_json)
        return
    check_target(id, selection, dry_run)
    jobs, by = connect(url, prefix), new_call(reason)
    if id is not None:
        ends = jobs.end_of_pause(until)
        schedule = jobs.pause(id, until=from_ms(ends) if ends else None, reason=reason)
        end = time_json(schedule.paused_until)
        if as_json:
            print_json(schedule_json(schedule))
        else:
            echo(f"paused {id}" + f" until {end}" * bool(end))
        if until is not None:
            say(_NO_SLOTS)
        if until is not None and schedule.paused and not end:
            warn("it was paused already, with no end, and stays so.")
        elif ends and schedule.paused_until and schedule.paused_until > from_ms(ends):
            warn(f"it was paused already, until {end}, and stays so.")
        return
    jobs.end_of_pause(until)  # refuses a bad one before the wait for a long listing
    selected = select(jobs, selection)
    ends = jobs.end_of_pause(until)
    ids = [each.id for each in selected.schedules]
    longer = {
        each.id: time_json(each.paused_until)
        for each in selected.schedules
        if each.paused and ends and (not each.paused_until or each.paused_until > from_ms(ends))
    }
    end = format_time(from_ms(ends)) if ends else None
    if ids and end:
        say(f"The pause ends at {end}. {_NO_SLOTS}")
    done = ids if dry_run else jobs.pause_all(ids, ends, by, selection)
    for each, own in longer.items():
        say(
            f"{printable(each)} was paused already, {f'until {own}' if own else 'with no end'}, and stays so."
        )
    report(selected, "paused", done, dry_run=dry_run, as_json=as_json, until=end, paused_longer=longer)


def _hold(
    jobs: "AdminClient",
    task: str | None,
    queue: str | None,
    until: str | None,
    reason: str | None,
    as_json: bool,
) -> None:
    ends, found = jobs.end_of_pause(until), jobs.snapshot(jobs.prefix)
    held = jobs.pause(task=task, queue=queue, until=from_ms(ends) if ends else None, reason=reason)
    end = time_json(held.until)
    if as_json:
        print_json(pause_json(held))
    else:
        echo(f"paused {held.kind} {printable(held.name)}" + f" until {end}" * bool(end))
    if ends and held.until != from_ms(ends):
        warn(f"it was paused already, {f'until {end}' if end else 'with no end'}, and stays so.")
    if held.kind == "task":
        known = {name for each in found.processes for name in each.tasks}
        known |= {held.name} if ":" in held.name or jobs.get_task(held.name) else set()
    else:
        known = {each.name for each in found.queues} | {
            name for each in found.processes for name in each.queues
        }
    if held.name not in known:
        hint = suggestion(held.name, known) or " Check its spelling."
        warn(f"no live worker has the {held.kind} {shown(held.name)}.{hint}")
