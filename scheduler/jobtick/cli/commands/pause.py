"""Commands that hold back schedules, or their alerts."""

import click

from jobtick.cli.commands.upsert import print_upcoming
from jobtick.cli.display import echo, print_json, say, warn
from jobtick.cli.options import connect, json_option, server_options
from jobtick.cli.selection import check_target, dry_run_option, report, select, selection_options
from jobtick.errors import printable
from jobtick.model.selection import Selection
from jobtick.model.values import check_name
from jobtick.reports.json_views import schedule_json, time_json
from jobtick.timing.instants import format_time, from_ms

_reason_option = click.option("--reason", metavar="TEXT", help="Why, for the audit.")
_NO_SLOTS = 'A paused schedule has no slots. None is run later, even with missed="all".'


@click.command()
@click.argument("id", required=False)
@click.option(
    "--until", metavar="DURATION|TIME", help="A ticker resumes it then. With no offset, a time is UTC."
)
@_reason_option
@selection_options
@dry_run_option
@json_option
@server_options
def pause(
    id: str | None,
    until: str | None,
    reason: str | None,
    selection: Selection,
    dry_run: bool,
    as_json: bool,
    url: str | None,
    prefix: str | None,
) -> None:
    """Stop a schedule's slots, and cancel its waiting runs.

    A running attempt finishes, with no retry. A pause survives every upsert. What was paused before stays paused,
    and a pause with no --until removes the end of an earlier one.

    \b
    Examples:
      jobtick pause orphan-files
      jobtick pause --tag db --until 2h --reason CHG-1042
    """
    from jobtick.client.admin import new_call, would_change

    check_target(id, selection, dry_run)
    jobs, by = connect(url, prefix), new_call(reason)
    if id is not None:
        schedule = jobs.pause(id, until=until, reason=reason)
        end = time_json(schedule.paused_until)
        if as_json:
            print_json(schedule_json(schedule))
        else:
            echo(f"paused {id}" + f" until {end}" * bool(end))
        if until is not None:
            say(_NO_SLOTS)
        if until is not None and schedule.paused and not end:
            warn("it was paused already, with no end, and stays so.")
        return
    jobs.end_of_pause(until)  # refuses a bad one before the wait for a long listing
    selected = select(jobs, selection)
    ends = jobs.end_of_pause(until)
    ids = [each.id for each in selected.schedules if would_change(each, True, ends)]
    end = format_time(from_ms(ends)) if ends else None
    if ids and end:
        say(f"The pause ends at {end}. {_NO_SLOTS}")
    done = ids if dry_run else jobs.set_paused(ids, True, ends, by).changed
    report(selected, "paused", done, dry_run=dry_run, as_json=as_json, until=end)


@click.command()
@click.argument("id", required=False)
@selection_options
@dry_run_option
@json_option
@server_options
def resume(
    id: str | None, selection: Selection, dry_run: bool, as_json: bool, url: str | None, prefix: str | None
) -> None:
    """Let a paused schedule go on from now.

    \b
    Examples:
      jobtick resume orphan-files
      jobtick resume --tag db --dry-run
    """
    from jobtick.client.admin import new_call

    check_target(id, selection, dry_run)
    jobs = connect(url, prefix)
    if id is None:
        selected = select(jobs, selection)
        ids = [each.id for each in selected.schedules if each.paused]
        done = ids if dry_run else jobs.set_paused(ids, False, None, new_call()).changed
        report(selected, "resumed", done, dry_run=dry_run, as_json=as_json)
    elif as_json:
        print_json(schedule_json(jobs.resume(id)))
    else:
        schedule = jobs.resume(id)
        echo(f"resumed {id}")
        print_upcoming(schedule)


@click.command()
@click.argument("id", required=False)
@click.option("--for", "duration", metavar="DURATION", required=True, help="How long. 0s lifts a silence.")
@_reason_option
@selection_options
@dry_run_option
@json_option
@server_options
def silence(
    id: str | None,
    duration: str,
    reason: str | None,
    selection: Selection,
    dry_run: bool,
    as_json: bool,
    url: str | None,
    prefix: str | None,
) -> None:
    """Send no alerts of a schedule or task for a while.

    It still runs, and `check` still shows what is wrong. Whatever is still wrong at the end is told then.

    \b
    Example:
      jobtick silence backup --for 2h --reason "disk being replaced"
    """
    from jobtick.client.admin import new_call

    check_target(id, selection, dry_run)
    jobs, by = connect(url, prefix), new_call(reason)
    ends = jobs.end_of_silence(duration)
    verb, end = ("silenced", format_time(from_ms(ends))) if ends else ("unsilenced", None)
    if id is None:
        selected = select(jobs, selection, tasks=True)
        done = selected.names if dry_run else jobs.set_silence(selected.names, ends, by)
        report(selected, verb, done, dry_run=dry_run, as_json=as_json, until=end)
    elif not jobs.set_silence([check_name(id, "id")], ends, by):
        raise jobs.not_found(id)
    elif as_json:
        print_json({"id": id, "silenced_until": end})
    else:
        echo(f"{verb} {printable(id)}" + f" until {end}" * bool(end))
