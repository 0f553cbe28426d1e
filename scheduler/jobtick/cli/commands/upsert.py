"""`upsert`: creates or replaces a schedule."""

from typing import TYPE_CHECKING, Any

import click

from jobtick.cli.display import (
    echo,
    print_json,
    warn,
)
from jobtick.cli.env_warnings import warn_of_references
from jobtick.cli.options import (
    connect,
    field_options,
    json_option,
    read_fields,
    server_options,
)
from jobtick.cli.upcoming import print_upcoming
from jobtick.errors import shown, suggestion
from jobtick.model.run import RunState
from jobtick.model.schedule import Schedule
from jobtick.model.stored import StoredSchedule
from jobtick.reports.json_views import in_words, schedule_json

if TYPE_CHECKING:
    from jobtick.client.admin import AdminClient


@click.command()
@click.argument("id")
@field_options()
@click.option("--replace", is_flag=True, help="Even if that drops fields, or a program or sync stored it.")
@json_option
@server_options
def upsert(id: str, replace: bool, as_json: bool, url: str | None, prefix: str | None, **flags: Any) -> None:
    """Create a schedule, or replace its whole definition.

    Give one of --cron, --every, --at, --calendar, --rrule and --follows. The same definition again changes nothing.
    Dropping a field, or changing a schedule that a program or a sync stored, needs --replace.

    \b
    Examples:
      jobtick upsert orphan-files --cron "30 3 * * *" --tz Asia/Tashkent
      jobtick upsert backup --every 6h --command "pg_dump app > app.sql" --timeout 30m
    """
    definition = Schedule(id, **read_fields(flags))
    jobs = connect(url, prefix)
    status = jobs.upsert_by_hand(definition, replace).status
    schedule = jobs.require_schedule(id)
    if as_json:
        print_json({"status": status, **schedule_json(schedule)})
    else:
        echo(f"{status} {id}: {in_words(schedule)}")
        print_upcoming(schedule)
    if definition.paused and not schedule.paused:
        warn("--paused has not paused it, since it has been resumed or has finished. Use `jobtick pause`.")
    if status == "updated" and schedule.at and not schedule.next and schedule.last_state == RunState.SKIPPED:
        warn(
            "its time is already past, so it is skipped. Run it with `jobtick trigger`. For work whose time can move, "
            "use `jobtick enqueue` with --at, --key and --replace."
        )
    warn_of_references([definition])
    _warn_if_it_cannot_run(jobs, schedule)


def _warn_if_it_cannot_run(jobs: "AdminClient", schedule: StoredSchedule) -> None:
    found = jobs.snapshot(schedule.queue)
    for id in found.dangling.get(schedule.id, ()):
        warn(f"it follows {shown(id)}, which does not exist yet.")
    if not any(process.role == "ticker" for process in found.processes):
        loss = "no missed slot will be noticed" if schedule.external else "nothing will be enqueued"
        warn(f"no ticker is alive, so {loss}. Start `jobtick ticker`, or `jobtick dev`.")
    if schedule.external:
        return
    known = {
        task for process in found.processes if schedule.queue in process.queues for task in process.tasks
    }
    module, colon, function = (schedule.task or "").partition(":")
    importable = (
        colon and f"{module}{function}".replace(".", "").isidentifier() and not function[:1].isdigit()
    )
    if not any(queue.workers for queue in found.queues if queue.name == schedule.queue):
        warn(
            f"no worker is alive for queue {shown(schedule.queue)}. Start `jobtick worker {schedule.queue}`."
        )
    elif schedule.task and not importable and schedule.task not in known:
        fix = (
            suggestion(schedule.task, known) or " Start one with --import MODULE, or set --task or --command."
        )
        warn(f"no worker on queue {shown(schedule.queue)} knows the task {shown(schedule.task)}.{fix}")
