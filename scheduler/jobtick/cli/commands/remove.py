"""`remove`: removes a schedule."""

import click

from jobtick.cli.display import (
    echo,
    print_json,
)
from jobtick.cli.options import (
    connect,
    json_option,
    server_options,
)
from jobtick.errors import printable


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
