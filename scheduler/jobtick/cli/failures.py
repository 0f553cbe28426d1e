"""Commands that deal with failed runs."""

import click

from jobtick.cli.display import print_json, say, warn
from jobtick.cli.options import connect, json_option, server_options, wait_option
from jobtick.cli.reporting import report_run
from jobtick.errors import ScheduleError, printable, shown


@click.command()
@click.argument("id", metavar="ID|RUN")
@click.option("--run", "run_id", metavar="RUN", help="This run of the schedule.")
@click.option("--latest", is_flag=True, help="Give it the definition that its schedule has now.")
@click.option("--all", "every", is_flag=True, help="All the failed runs of this task or schedule.")
@click.option("--since", metavar="DURATION|TIME", help="With --all: only those that failed since then.")
@wait_option
@json_option
@server_options
def retry(
    id: str,
    run_id: str | None,
    latest: bool,
    every: bool,
    since: str | None,
    wait: bool,
    as_json: bool,
    url: str | None,
    prefix: str | None,
) -> None:
    """Try a failed run again, or all of a task's.

    Given a schedule or a task, it takes the latest that failed. A run keeps its id, slot and definition, and gets
    its attempts afresh. A backoff ends at once.

    \b
    Examples:
      jobtick retry orphan-files --latest --wait
      jobtick retry send-mail --all --since 12h
    """
    if since is not None and not every:
        raise ScheduleError("--since is given with no --all. Add --all, or remove it.")
    if every and (run_id or wait):
        raise ScheduleError(
            f"Both --all and {'--run' if run_id else '--wait'} given, which is for one run. Keep one."
        )
    jobs = connect(url, prefix)
    if every:
        return _tell_count("retried", id, jobs.retry_all(id, since, latest), as_json)
    run, outdated = jobs.retry_with_notes(run_id or id, latest)
    if outdated:
        warn(
            f"{shown(run.schedule_id)} has been changed since, and this run keeps its old definition. "
            "Retry it with --latest to give it the new one."
        )
    return report_run(jobs, run, wait, as_json)


@click.command()
@click.argument("id", metavar="ID|RUN")
@json_option
@server_options
def dismiss(id: str, as_json: bool, url: str | None, prefix: str | None) -> None:
    """Stop counting failures as a problem.

    It takes one run, or all the failures of a task or schedule. They stay in the history, and can still be retried.

    \b
    Example:
      jobtick dismiss send-mail
    """
    _tell_count("dismissed", id, connect(url, prefix).dismiss(id), as_json)


def _tell_count(what: str, id: str, count: int, as_json: bool) -> None:
    if as_json:
        print_json({"id": id, what: count})
    elif count:
        click.echo(f"{what} {count:,} failure{'s' * (count > 1)} of {printable(id)}")
    else:
        say(f"{shown(id)} has no such failure, so none was {what}.")
