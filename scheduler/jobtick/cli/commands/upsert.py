"""Commands that define and show schedules."""

import json
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import click

from jobtick.cli.display import (
    echo,
    for_people,
    local,
    print_json,
    print_json_array,
    print_slots,
    print_table,
    warn,
)
from jobtick.cli.env_warnings import warn_of_references
from jobtick.cli.options import (
    connect,
    field_options,
    json_option,
    read_fields,
    reveal_option,
    server_options,
)
from jobtick.errors import printable, shown, suggestion
from jobtick.model.preview import explained, is_following, next_runs, upcoming
from jobtick.model.run import RunState
from jobtick.model.schedule import Schedule
from jobtick.model.stored import StoredSchedule
from jobtick.reports.json_views import in_words, schedule_json, time_json
from jobtick.reports.masked import without_types
from jobtick.timing.instants import parse_time

if TYPE_CHECKING:
    from jobtick.client.admin import AdminClient


@click.command()
@click.argument("id")
@field_options()
@json_option
@server_options
def upsert(id: str, as_json: bool, url: str | None, prefix: str | None, **flags: Any) -> None:
    """Create a schedule, or replace its whole definition.

    Give one of --cron, --every, --at, --calendar, --rrule and --follows. The same definition again changes nothing.

    \b
    Examples:
      jobtick upsert orphan-files --cron "30 3 * * *" --tz Asia/Tashkent
      jobtick upsert backup --every 6h --command "pg_dump app > app.sql" --timeout 30m
    """
    definition = Schedule(id, **read_fields(flags))
    jobs = connect(url, prefix)
    status = jobs.upsert_schedules([definition])[0].status
    schedule = jobs.require_schedule(id)
    if as_json:
        print_json({"status": status, **schedule_json(schedule)})
    else:
        echo(f"{status} {id}: {in_words(schedule)}")
        print_upcoming(schedule)
    if definition.paused and not schedule.paused:
        warn("--paused applies only at creation. Use `jobtick pause` for a schedule that exists.")
    if status == "updated" and schedule.at and not schedule.next and schedule.last_state == RunState.SKIPPED:
        warn(
            "its time is already past, so it is skipped. Run it with `jobtick trigger`. For work whose time can move, "
            "use `jobtick enqueue` with --at, --key and --replace."
        )
    warn_of_references([definition])
    _warn_if_it_cannot_run(jobs, schedule)


def _warn_if_it_cannot_run(jobs: "AdminClient", schedule: StoredSchedule) -> None:
    found = jobs.survey(schedule.queue)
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


@click.command("next")
@field_options(("cron", "every", "at", "calendar", "rrule", "days_off", "on_day_off", "tz", "start", "end"))
@click.option("--after", metavar="TIME", help="Show the slots later than this. [default: now]")
@click.option("-n", "--count", type=int, default=5, show_default=True, help="How many.")
@json_option
def next_command(after: str | None, count: int, as_json: bool, **flags: Any) -> None:
    """Preview the slots of a timing, with no Redis.

    \b
    Example:
      jobtick next --cron "*/15 9-17 * * 1-5" --tz Asia/Tashkent -n 10
    """
    fields = read_fields(flags)
    schedule = Schedule("preview", **fields)
    moment = datetime.now(UTC) if after is None else parse_time(after, "after", schedule.tz)
    slots = next_runs(**fields, after=None if after is None else moment, count=count)
    if as_json:
        print_json_array(map(time_json, slots))
        return
    echo(in_words(schedule))
    print_slots(explained(schedule, slots, moment), schedule.tz)
    if not slots:
        echo("  No slot remains.")


@click.command()
@click.argument("id")
@reveal_option
@json_option
@server_options
def show(id: str, as_json: bool, url: str | None, prefix: str | None) -> None:
    """Show a schedule's definition and where it stands.

    \b
    Example:
      jobtick show orphan-files
    """
    jobs = connect(url, prefix)
    schedule = jobs.require_schedule(id)
    if as_json:
        print_json(schedule_json(schedule))
        return
    echo(f"{id}: {in_words(schedule)}")
    facts = {
        **without_types(schedule.to_dict()),
        "task": schedule.task,
        "queue": schedule.queue,
        "attempts": schedule.attempts,
        "overlap": schedule.overlap,
        "missed": None if schedule.external else schedule.missed,
        "group": schedule.group,
        "last run": schedule.last_state
        and f"{schedule.last_state}, for {local(schedule.last_run, schedule.tz)}",
        "silenced": schedule.silenced_until
        and _until(schedule.silenced_until, schedule.silence_reason, schedule.tz).strip(),
        "last success": local(schedule.last_success, schedule.tz) if schedule.last_success else "never",
        "totals": ", ".join(f"{count:,} {state}" for state, count in sorted(schedule.totals.items())) or None,
    }
    text = {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in for_people(facts, jobs).items()
        if value is not None
    }
    print_table((), (("", name, value) for name, value in text.items()))
    print_upcoming(schedule)


@click.command()
@click.argument("id")
@json_option
@server_options
def remove(id: str, as_json: bool, url: str | None, prefix: str | None) -> None:
    """Remove a schedule, and cancel its waiting runs.

    A running attempt finishes, with no retry. Exits 1 if there is no such schedule.

    \b
    Example:
      jobtick remove orphan-files
    """
    jobs = connect(url, prefix)
    if not jobs.remove_schedule(id):
        raise jobs.not_found(id)
    if as_json:
        print_json({"id": id, "removed": True})
    else:
        echo(f"removed {printable(id)}")


def _until(end: datetime | None, reason: str | None, tz: str) -> str:
    return f" until {local(end, tz)}" * bool(end) + (f" ({printable(reason)})" if reason else "")


def print_upcoming(schedule: StoredSchedule) -> None:
    if is_following(schedule):
        echo("It runs when what it follows has succeeded.")
    elif schedule.next is None:
        reason = for_people({**schedule.to_dict(), "reason": schedule.pause_reason})["reason"]
        echo(
            f"It is paused{_until(schedule.paused_until, reason, schedule.tz)}."
            if schedule.paused
            else "No slot remains."
        )
    else:
        echo("Next:")
        print_slots(explained(schedule, upcoming(schedule, 3), datetime.now(UTC)), schedule.tz)
