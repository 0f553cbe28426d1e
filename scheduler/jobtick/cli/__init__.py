"""The command line. Commands import what is heavy only when they run."""

import sys
from typing import Any

import click

from jobtick import __version__
from jobtick.cli.commands import audit as oversight
from jobtick.cli.commands import cancel as runs
from jobtick.cli.commands import dev, web
from jobtick.cli.commands import exec as external
from jobtick.cli.commands import import_ as importing
from jobtick.cli.commands import list as overview
from jobtick.cli.commands import migrate as upgrading
from jobtick.cli.commands import pause as pausing
from jobtick.cli.commands import retry as failures
from jobtick.cli.commands import runs as history
from jobtick.cli.commands import shell_init as shell
from jobtick.cli.commands import sync as files
from jobtick.cli.commands import upsert as schedules
from jobtick.cli.commands import watch as monitoring
from jobtick.cli.commands import worker as services
from jobtick.cli.display import echo
from jobtick.cli.options import server_options
from jobtick.errors import JobtickError, ScheduleError

_SECTIONS = {
    "Schedules": [
        schedules.upsert,
        schedules.next_command,
        overview.list_command,
        schedules.show,
        pausing.pause,
        pausing.resume,
        schedules.remove,
    ],
    "Runs": [
        runs.trigger,
        runs.enqueue,
        history.runs,
        history.logs,
        runs.cancel,
        failures.retry,
        failures.dismiss,
        runs.backfill,
        external.exec_command,
    ],
    "Files": [files.sync, files.export, importing.import_command],
    "Processes": [dev.dev, services.ticker, services.worker, monitoring.watch, web.web_command],
    "On call": [monitoring.check, pausing.silence, oversight.audit, oversight.workers],
    "Other": [upgrading.migrate, shell.shell_init],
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
