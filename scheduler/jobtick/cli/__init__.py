"""The command line. Commands import what is heavy only when they run."""

import sys
from typing import Any

import click

from jobtick import __version__
from jobtick.cli.commands.audit import audit
from jobtick.cli.commands.backfill import backfill
from jobtick.cli.commands.cancel import cancel
from jobtick.cli.commands.check import check
from jobtick.cli.commands.dev import dev
from jobtick.cli.commands.dismiss import dismiss
from jobtick.cli.commands.enqueue import enqueue
from jobtick.cli.commands.exec import exec_command
from jobtick.cli.commands.export import export
from jobtick.cli.commands.import_ import import_command
from jobtick.cli.commands.list import list_command
from jobtick.cli.commands.logs import logs
from jobtick.cli.commands.migrate import migrate
from jobtick.cli.commands.next import next_command
from jobtick.cli.commands.override import override
from jobtick.cli.commands.pause import pause
from jobtick.cli.commands.remove import remove
from jobtick.cli.commands.resume import resume
from jobtick.cli.commands.retry import retry
from jobtick.cli.commands.runs import runs
from jobtick.cli.commands.shell_init import shell_init
from jobtick.cli.commands.show import show
from jobtick.cli.commands.silence import silence
from jobtick.cli.commands.sync import sync
from jobtick.cli.commands.ticker import ticker
from jobtick.cli.commands.trigger import trigger
from jobtick.cli.commands.upsert import upsert
from jobtick.cli.commands.watch import watch
from jobtick.cli.commands.web import web_command
from jobtick.cli.commands.worker import worker
from jobtick.cli.commands.workers import workers
from jobtick.cli.display import echo
from jobtick.cli.options import server_options
from jobtick.errors import JobtickError, ScheduleError

_SECTIONS = {
    "Schedules": [upsert, next_command, list_command, show, override, pause, resume, remove],
    "Runs": [
        trigger,
        enqueue,
        runs,
        logs,
        cancel,
        retry,
        dismiss,
        backfill,
        exec_command,
    ],
    "Files": [sync, export, import_command],
    "Processes": [dev, ticker, worker, watch, web_command],
    "On call": [check, silence, audit, workers],
    "Other": [migrate, shell_init],
}


class _Program(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except JobtickError as error:
            echo(f"Error: {error}", err=True)
            sys.exit(2 if isinstance(error, ScheduleError) else 1)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{each.name:10}", each.get_short_help_str(66)) for each in commands])


@click.group(cls=_Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="jobtick", message="%(prog)s %(version)s")
@server_options
def main(url: str | None, prefix: str | None) -> None:
    """Schedule jobs on Redis, and run them with RQ.

    Exit status: 0 done, 1 failed or unhealthy, 2 bad input.

    \b
    Example:
      jobtick upsert orphan-files --cron "30 3 * * *"
    """


for _commands in _SECTIONS.values():
    for _command in _commands:
        main.add_command(_command)
