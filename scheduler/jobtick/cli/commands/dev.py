"""`dev`: everything in one command, for a laptop."""

from pathlib import Path

import click

from jobtick.cli.options import import_option, log_option, seconds
from jobtick.runtime.log import LogFormat


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path, readable=False))
@import_option
@click.option("--reload", is_flag=True, help="Start the workers afresh when a Python file here changes.")
@click.option("--for", "duration", metavar="DURATION", help="Stop by itself after this long.")
@click.option(
    "--concurrency", type=click.IntRange(1, 256), default=4, show_default=True, help="Worker processes."
)
@click.option(
    "--port", type=click.IntRange(1, 65535), help="The dashboard's. [default: 8377, or any free one]"
)
@click.option("--prefix", metavar="NAME", help="The key prefix. [default: JOBS_PREFIX, jobs]")
@log_option
@click.pass_context
def dev(
    context: click.Context,
    file: Path | None,
    modules: tuple[str, ...],
    reload: bool,
    duration: str | None,
    concurrency: int,
    port: int | None,
    prefix: str | None,
    log_format: LogFormat,
) -> None:
    """Run a private Redis, ticker, worker, watchdog and dashboard.

    Data is kept in .jobtick/, and other commands in this folder find the server. FILE is a jobs.toml or a
    folder of them, synced again at each change. The schedules that the imported modules declare are stored too.

    \b
    Example:
      jobtick dev jobs.toml --import tasks --reload
    """
    from jobtick.cli.dev_stack import Stack
    from jobtick.client.admin import choose_prefix

    outer = context.find_root().params
    if outer.get("url"):
        raise click.UsageError("dev runs a server of its own. Leave out --url.")
    lifetime = None if duration is None else seconds(duration, "for", "1ms")
    Stack(file, choose_prefix(prefix or outer.get("prefix")), modules, concurrency, port, log_format).run(
        lifetime, reload
    )
