"""`ticker`: enqueues what is due."""

import click

from jobtick.cli.options import log_option, server_options
from jobtick.runtime.log import EventLog, LogFormat
from jobtick.runtime.modules import set_up_django


@click.command()
@log_option
@server_options
def ticker(log_format: LogFormat, url: str | None, prefix: str | None) -> None:
    """Enqueue due runs and retries, and recover lost ones.

    Run two or more, on different machines: each slot is still enqueued once.

    \b
    Example:
      jobtick ticker --log-format json
    """
    from jobtick.services.lifetime import Stop
    from jobtick.services.ticker import run_ticker

    set_up_django()
    run_ticker(url, prefix, EventLog("ticker", log_format), Stop.on_signals())
