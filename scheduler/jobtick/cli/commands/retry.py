"""`retry`: tries failed runs again."""

from typing import TYPE_CHECKING, NamedTuple

import click

from jobtick.cli.options import (
    connect,
    json_option,
    reveal_option,
    server_options,
    wait_option,
)
from jobtick.cli.run_outcome import report_run, tell_count
from jobtick.cli.selection import check_target, dry_run_option, report, select, selection_options
from jobtick.errors import NotFoundError, ScheduleError, StateError
from jobtick.model.moments import read_moment
from jobtick.model.run import RunState
from jobtick.model.selection import Selection

if TYPE_CHECKING:
    from jobtick.client.admin import AdminClient, Version


@click.command()
@click.argument("id", metavar="[ID|RUN]", required=False)
@click.option("--latest", is_flag=True, help="Give it the definition that its schedule has now.")
@click.option("--original", is_flag=True, help="Keep its own, though its schedule now does other work.")
@click.option("--from-start", is_flag=True, help="Forget its finished steps and its cursor.")
@click.option("--all", "every", is_flag=True, help="All the failed runs of this task or schedule.")
@click.option("--since", metavar="DURATION|TIME", help="With --all: only those that failed since then.")
@wait_option
@selection_options
@dry_run_option
@reveal_option
@json_option
@server_options
def retry(
    id: str | None,
    latest: bool,
    original: bool,
    from_start: bool,
    every: bool,
    since: str | None,
    wait: bool,
    selection: Selection,
    dry_run: bool,
    as_json: bool,
    url: str | None,
    prefix: str | None,
) -> None:
    """Try a failed run again, or all of a task's.

    Given a schedule or a task, it takes the latest that failed. A run keeps its id and slot, and gets
    its attempts afresh. If its schedule now does other work, give --latest or --original. A backoff ends at once.
    A long run goes on after its last finished step, and runs its failed children again.
    Of a selection it takes each schedule that is failing, and all the unresolved failures of each task.

    \b
    Examples:
      jobtick retry orphan-files --latest --wait
      jobtick retry send-mail --all --since 12h
    """
    from jobtick.client.admin import choose, new_call

    version = choose(latest, original)
    check_target(id, selection, dry_run, wait=wait)
    if since is not None and not every:
        raise ScheduleError("--since is given with no --all. Add --all, or remove it.")
    if every and wait:
        raise ScheduleError("Both --all and --wait given, which is for one run. Keep one.")
    if from_start and (every or id is None):
        raise ScheduleError("--from-start repeats finished work, so it is for one run. Name that run alone.")
    jobs = connect(url, prefix)
    if id is None:
        return _retry_selected(jobs, selection, _How(every, since, version), dry_run, as_json)
    if every:
        return tell_count("retried", id, jobs.retry_all(id, since, version), as_json)
    return report_run(jobs, jobs.retry_as(id, version, new_call(), from_start), wait, as_json)


class _How(NamedTuple):
    every: bool
    since: str | None
    version: "Version"


def _retry_selected(
    jobs: "AdminClient", selection: Selection, how: _How, dry_run: bool, as_json: bool
) -> None:
    from jobtick.client.admin import new_call

    if how.since is not None:
        read_moment(how.since, "since")
    selected, by, refused = select(jobs, selection, tasks=True), new_call(), []
    # Without --all, a failure that a later success has made good is left alone.
    wanted = [
        each.id
        for each in selected.schedules
        if (RunState.FAILED in each.totals if how.every else each.failing)
    ]
    tasks = {each.name for each in selected.tasks if each.failures}
    counts = dict.fromkeys([*wanted, *tasks], 0)
    for name in () if dry_run else counts:
        try:
            if name in tasks or how.every:
                counts[name] = jobs.retry_all(
                    name, how.since, "original" if name in tasks else how.version, by
                )
            else:
                jobs.retry_as(name, how.version, by)
                counts[name] = 1
        except (NotFoundError, StateError) as error:
            refused.append(str(error))
    external = {each.id for each in selected.schedules if each.external} - tasks
    done = [name for name, count in counts.items() if count or (dry_run and name not in external)]
    report(
        selected,
        "retried",
        done,
        dry_run=dry_run,
        as_json=as_json,
        refused=refused,
        count=sum(counts.values()),
    )
