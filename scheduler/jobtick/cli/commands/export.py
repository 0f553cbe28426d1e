"""`export`: the stored schedules as a jobs.toml."""

import sys

import click

from jobtick.cli.display import print_json_array
from jobtick.cli.options import connect, json_option, server_options
from jobtick.model.selection import Selection
from jobtick.model.work import given_fields


@click.command()
@click.option("--group", metavar="NAME", help="Only this group's schedules.")
@json_option
@server_options
def export(group: str | None, as_json: bool, url: str | None, prefix: str | None) -> None:
    """Print the stored schedules as a jobs.toml.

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
        for chunk in dump_manifest(listing, group):
            sys.stdout.buffer.write(chunk.encode())  # TOML is UTF-8 whatever the locale
    if listing.unreadable:
        sys.exit(1)
