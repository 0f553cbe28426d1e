"""What commands share that take a selection in place of an id."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from jobtick.cli.display import echo, print_json, say
from jobtick.errors import ScheduleError, printable
from jobtick.model.selection import Selection
from jobtick.model.stored import StoredSchedule, StoredTask
from jobtick.model.values import invalid

if TYPE_CHECKING:
    from jobtick.client.admin import AdminClient

Command = Callable[..., Any]
FLAGS = "--tag, --group, --match or --failed"
_OPTIONS = (
    click.option(
        "--tag", metavar="NAME", multiple=True, help="Select by tag. Repeatable: all must be there."
    ),
    click.option("--group", metavar="NAME", multiple=True, help="Select what this group's sync created."),
    click.option(
        "--match", metavar="GLOB", multiple=True, help="Select by a pattern for the id: 'report-*'."
    ),
    click.option(
        "--failed", is_flag=True, help="Select those with a failure or miss that is still a problem."
    ),
)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="With a selection: list it, and change nothing."
)


def selection_options(function: Command) -> Command:
    """The command gets them as one argument, `selection`."""

    @wraps(function)
    def command(
        tag: tuple[str, ...], group: tuple[str, ...], match: tuple[str, ...], failed: bool, **rest: Any
    ) -> Any:
        tags = tuple(name for each in tag for name in each.split(","))
        selection = Selection(
            tags=tags, group=_one(group, "group"), match=_one(match, "match"), failing=failed
        )
        return function(selection=selection, **rest)

    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def task_and_queue_options(function: Command) -> Command:
    function = click.option(
        "--queue", metavar="NAME", help="In place of a schedule: every run on this queue."
    )(function)
    return click.option("--task", metavar="NAME", help="In place of a schedule: every run of this task.")(
        function
    )


def check_alone(flag: str, **others: object) -> None:
    for other, value in others.items():
        if value:
            what = {"id": "an id", "selection": "a selection"}.get(other, f"--{other.replace('_', '-')}")
            raise ScheduleError(f"Both {what} and --{flag} given. Keep one.")


def _one(given: tuple[str, ...], flag: str) -> str | None:
    if len(given) > 1:
        raise invalid(flag, given[-1], "the flag is given more than once; keep one")
    return next(iter(given), None)


def check_target(id: str | None, selection: Selection, dry_run: bool = False, **for_one: object) -> None:
    """`for_one` has the flags that make no sense with a selection."""
    if id is None and not selection:
        raise ScheduleError(f"Nothing is named. Give an id, or select with {FLAGS}.")
    if id is not None and selection:
        raise ScheduleError(
            "Both an id and a selection given. Keep one. Put a pattern in quotes, or the shell expands it."
        )
    if id is not None and dry_run:
        raise ScheduleError(
            f"--dry-run is given with an id. It is for a selection: use {FLAGS}, or remove it."
        )
    for flag, value in for_one.items():
        if selection and value:
            raise ScheduleError(f"Both a selection and --{flag} given, which is for one id. Keep one.")


class Selected(NamedTuple):
    schedules: list[StoredSchedule]
    tasks: list[StoredTask]
    unreadable: int  # each has had its warning

    @property
    def names(self) -> list[str]:
        return sorted({each.id for each in self.schedules} | {each.name for each in self.tasks})


def select(jobs: "AdminClient", selection: Selection, *, tasks: bool = False) -> Selected:
    from jobtick.cli.listing import Listing

    listing = Listing(jobs, selection)
    return Selected(list(listing), select_tasks(jobs, selection) if tasks else [], listing.unreadable)


def select_tasks(jobs: "AdminClient", selection: Selection) -> list[StoredTask]:
    return list(filter(selection.has_task, jobs.all_tasks())) if selection.covers_tasks else []


def report(
    selected: Selected,
    verb: str,
    done: Iterable[str],
    *,
    dry_run: bool,
    as_json: bool,
    refused: Sequence[str] = (),
    **facts: object,
) -> None:
    """`verb` is in the past. It exits with 1 if nothing was selected, or anything was refused or unreadable."""
    done = dict.fromkeys(sorted(done))
    rest = [name for name in selected.names if name not in done]
    if as_json:
        print_json({verb: list(done), "unchanged": rest, "dry_run": dry_run, **facts})
    else:
        for name in done:
            echo(f"{printable(name)} would be {verb}" if dry_run else f"{verb} {printable(name)}")
        if done or rest:
            say(
                f"{len(done):,} {'would be ' * dry_run}{verb}"
                + f"; {len(rest):,} left unchanged" * bool(rest)
                + "."
            )
    for reason in refused:
        say(reason)
    if not (done or rest):
        say("Nothing is selected. `jobtick list` takes the same flags.")
    if refused or selected.unreadable or not (done or rest):
        sys.exit(1)
