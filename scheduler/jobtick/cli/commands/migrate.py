"""`migrate`: brings stored data up to this release's format."""

import click

from jobtick.cli.display import echo, print_json, progress
from jobtick.cli.options import connect, json_option, server_options


@click.command()
@click.option("--dry-run", is_flag=True, help="Say what would be migrated, or what is in the way.")
@json_option
@server_options
def migrate(dry_run: bool, as_json: bool, url: str | None, prefix: str | None) -> None:
    """Bring the stored data up to this release's format.

    Stop all older tickers and workers first. If it is interrupted, run it again. A ticker or worker migrates too, as
    it starts.

    \b
    Example:
      jobtick migrate --dry-run
    """
    jobs = connect(url, prefix)
    found = jobs.stored_format()
    if not (found.current or dry_run):
        with progress("Migrating", found.records) as advance:
            jobs.migrate(advance)
    status = "current" if found.current else "pending" if dry_run else "migrated"
    if as_json:
        print_json({"status": status, "found_format": found.format, "records": found.records})
    elif found.current:
        echo("Nothing to migrate.")
    else:
        verb = "would migrate" if dry_run else "migrated"
        echo(f"{verb} {found.records:,} records from format {found.format}")
