"""`export`: the stored schedules as a jobs.toml."""

import sys
from collections.abc import Iterable, Iterator

import click

from jobtick.cli.display import print_json_array, warn
from jobtick.cli.options import connect, json_option, server_options
from jobtick.errors import shown
from jobtick.model.selection import Selection
from jobtick.model.stored import StoredSchedule
from jobtick.model.work import given_fields
from jobtick.reports.wording import some


@click.command()
@click.option("--group", metavar="NAME", help="Only this group's schedules.")
@click.option("--no-state", is_flag=True, help="Leave out where each stands, as for version control.")
@json_option
@server_options
def export(group: str | None, no_state: bool, as_json: bool, url: str | None, prefix: str | None) -> None:
    """Print the stored schedules as a jobs.toml.

    It says where each stands, so that a sync to another Redis goes on from there.
    Secrets are printed whole, so that sync can read it back. Exits 1 if some schedule could not be read.

    \b
    Example:
      jobtick export > jobs.toml
    """
    from jobtick.cli.listing import Listing
    from jobtick.formats.jobs_toml import dump_manifest

    listing = Listing(connect(url, prefix), Selection(group=group))
    if as_json:
        print_json_array({"id": schedule.id, **given_fields(schedule)} for schedule in listing)
    else:
        for chunk in dump_manifest(
            listing if no_state else _warning_of_runs(listing), group, with_state=not no_state
        ):
            sys.stdout.buffer.write(chunk.encode())  # TOML is UTF-8 whatever the locale
    if listing.unreadable:
        sys.exit(1)


def _warning_of_runs(schedules: Iterable[StoredSchedule]) -> Iterator[StoredSchedule]:
    busy = []
    for each in schedules:
        if each.last_state and each.last_state.active:
            busy.append(shown(each.id))
        yield each
    if busy:
        warn(f"an export has no runs, so those of {some(busy, 10)} that have yet to end stay in this Redis.")
