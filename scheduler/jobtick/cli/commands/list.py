"""`list`: the schedules and enqueued tasks."""

import sys

import click

from jobtick.cli.display import echo, local, print_json_array, print_table, relative, say, warn
from jobtick.cli.options import connect, json_option, server_options
from jobtick.cli.selection import select_tasks, selection_options
from jobtick.errors import ScheduleError, shown
from jobtick.model.preview import is_following
from jobtick.model.schedule import TIMINGS
from jobtick.model.selection import Selection
from jobtick.model.stored import StoredSchedule, StoredTask
from jobtick.model.work import given_fields
from jobtick.reports.json_views import schedule_json, task_json

_SCHEDULES = ("ID", "NEXT", "LEFT", "LAST", "PASSED", "RESULT", "TIMING", "DUE")
_SCHEDULE_LAYOUTS = (
    _SCHEDULES[:-1],
    ("ID", "NEXT", "LEFT", "PASSED", "RESULT", "TIMING"),
    ("ID", "DUE", "PASSED", "RESULT", "TIMING"),
    ("ID", "DUE", "RESULT"),
)
_TASKS = ("TASK", "ACTIVE", "FAILURES", "LAST", "PASSED", "RESULT", "IN ALL")
_TASK_LAYOUTS = (_TASKS, (*_TASKS[:3], *_TASKS[4:]), (*_TASKS[:3], *_TASKS[4:6]))


@click.command("list")
@selection_options
@click.option(
    "--tasks", "only_tasks", is_flag=True, help="Only the enqueued tasks. --json has them only with this."
)
@json_option
@server_options
def list_command(
    selection: Selection, only_tasks: bool, as_json: bool, url: str | None, prefix: str | None
) -> None:
    """List schedules, and tasks that have been enqueued.

    \b
    Example:
      jobtick list --failed
    """
    from jobtick.cli.listing import Listing

    if only_tasks and not selection.covers_tasks:
        flag = "tag" if selection.tags else "group"
        raise ScheduleError(f"Both --tasks and --{flag} given. Only schedules have {flag}s, so keep one.")
    jobs = connect(url, prefix)
    listing = None if only_tasks else Listing(jobs, selection)
    tasks = select_tasks(jobs, selection)
    if not as_json:
        any_schedule = print_table(_SCHEDULES, map(_row, listing or ()), _SCHEDULE_LAYOUTS)
        if any_schedule and tasks:
            echo()
        if not (print_table(_TASKS, map(_task_row, tasks), _TASK_LAYOUTS) or any_schedule):
            say(_nothing(selection, only_tasks))
    elif listing:
        print_json_array(map(schedule_json, listing))
        if selection.failing and tasks:
            names = ", ".join(shown(task.name) for task in tasks[:20])
            warn(f"enqueued runs failed for: {names}. Add --tasks for those.")
    else:
        print_json_array(map(task_json, tasks))
    if listing and listing.unreadable:
        sys.exit(1)


def _nothing(selection: Selection, only_tasks: bool) -> str:
    failed = selection.failing
    if selection != Selection(failing=failed):
        return f"No {'task' if only_tasks else 'schedule'} matches. `jobtick list` shows all that there are."
    if only_tasks:
        return "No task has a failed run." if failed else "No task has been enqueued."
    return "No schedule is failing." if failed else "No schedules. Add one with `jobtick upsert`."


def _row(schedule: StoredSchedule) -> list[str]:
    timing = given_fields(schedule, in_force=True)
    name = next(name for name in TIMINGS if name in timing)
    written = " | ".join(timing[name]) if isinstance(timing[name], list) else timing[name]
    idle = "paused" if schedule.paused else "follows" if is_following(schedule) else "finished"
    return [
        schedule.id,
        local(schedule.next, schedule.tz) if schedule.next else idle,
        relative(schedule.next or schedule.paused_until),
        local(schedule.last_run, schedule.tz),
        relative(schedule.last_run),
        schedule.last_state or "-",
        (written if name == "cron" else f"{name} {written}")
        + " (exec)" * schedule.external
        + " (override)" * bool(schedule.override),
        relative(schedule.next) if schedule.next else idle,
    ]


def _task_row(task: StoredTask) -> list[str]:
    return [
        task.name,
        f"{task.active:,}",
        f"{task.failures:,}",
        local(task.last_run, "UTC"),
        relative(task.last_run),
        task.last_state or "-",
        ", ".join(f"{count:,} {state}" for state, count in sorted(task.totals.items())) or "-",
    ]
