"""`silence`: holds back alerts."""

import click

from jobtick.cli.display import echo, print_json
from jobtick.cli.options import connect, json_option, reason_option, server_options
from jobtick.cli.selection import check_target, dry_run_option, report, select, selection_options
from jobtick.errors import printable
from jobtick.model.selection import Selection
from jobtick.model.values import check_name
from jobtick.timing.instants import format_time, from_ms


@click.command()
@click.argument("id", required=False)
@click.option("--for", "duration", metavar="DURATION", required=True, help="How long. 0s lifts a silence.")
@reason_option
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
        done = selected.names if dry_run else jobs.set_silence(selected.names, ends, by, selection)
        report(selected, verb, done, dry_run=dry_run, as_json=as_json, until=end)
    elif not jobs.set_silence([check_name(id, "id")], ends, by, selection):
        raise jobs.not_found(id)
    elif as_json:
        print_json({"id": id, "silenced_until": end})
    else:
        echo(f"{verb} {printable(id)}" + f" until {end}" * bool(end))
