"""The command line. Commands import what is heavy only when they run."""

import atexit
import gc
import sys
from collections import UserDict
from importlib import import_module
from typing import Any

import click

from jobtick import __version__
from jobtick.cli.display import echo
from jobtick.cli.options import server_options
from jobtick.errors import JobtickError, ScheduleError

_SECTIONS = {
    "Schedules": ["upsert", "next", "list", "show", "override", "pause", "resume", "remove"],
    "Runs": ["trigger", "enqueue", "runs", "logs", "cancel", "retry", "dismiss", "backfill", "exec"],
    "Files": ["sync", "export", "import"],
    "Processes": ["dev", "ticker", "worker", "watch", "web"],
    "On call": ["check", "silence", "audit", "workers"],
    "Other": ["migrate", "shell-init"],
}


class _Commands(UserDict[str, Any]):
    """Each is imported, from the module of its name, when it is first wanted."""

    def __getitem__(self, name: str) -> click.Command:
        if self.data[name] is None:
            module = import_module(f"jobtick.cli.commands.{name.replace('-', '_')}{'_' * (name == 'import')}")
            found = (each for each in vars(module).values() if isinstance(each, click.Command))
            self.data[name] = next(each for each in found if each.name == name)
        return self.data[name]  # type: ignore[no-any-return]


class _Program(click.Group):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """A short command is mostly imports, which leave no garbage. Looking for some takes a fifth of its time."""
        if not args and {*_SECTIONS["Processes"], "exec"}.isdisjoint(sys.argv):
            gc.set_threshold(200_000)
            atexit.register(gc.freeze)
        return super().__call__(*args, **kwargs)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except JobtickError as error:
            echo(f"Error: {error}", err=True)
            sys.exit(2 if isinstance(error, ScheduleError) else 1)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{name:10}", self.commands[name].get_short_help_str(66)) for name in names]
                )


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


main.commands = _Commands(dict.fromkeys(name for names in _SECTIONS.values() for name in names))
