"""`dismiss`: stops counting failures as a problem."""

import click

from jobtick.cli.options import connect, json_option, server_options
from jobtick.cli.run_outcome import tell_count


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
    tell_count("dismissed", id, connect(url, prefix).dismiss(id), as_json)
