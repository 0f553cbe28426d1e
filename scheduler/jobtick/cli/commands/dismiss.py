"""`dismiss`: stops counting failures as a problem."""

import click

from jobtick.cli.display import echo, print_json, say
from jobtick.cli.options import connect, json_option, server_options
from jobtick.cli.run_outcome import tell_count


@click.command()
@click.argument("id", metavar="[ID|RUN]", required=False)
@click.option("--kind", metavar="emptied", help="In place of an id: dismiss a loss of data.")
@json_option
@server_options
def dismiss(id: str | None, kind: str | None, as_json: bool, url: str | None, prefix: str | None) -> None:
    """Stop counting failures, or a loss of data, as a problem.

    It takes one run, or all the failures of a task or schedule. They stay in the history, and can still be retried.

    \b
    Examples:
      jobtick dismiss send-mail
      jobtick dismiss --kind emptied
    """
    if (id is None) == (kind is None):
        raise click.UsageError("Give either an ID or a RUN, or --kind emptied.")
    count = connect(url, prefix).dismiss(id, kind=kind)
    if id is not None:
        tell_count("dismissed", id, count, as_json)
    elif as_json:
        print_json({"kind": kind, "dismissed": count})
    elif count:
        echo("dismissed the loss of data")
    else:
        say("No loss of data is open, so none was dismissed.")
