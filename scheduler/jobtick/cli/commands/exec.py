"""`exec`: wraps a job that stays under cron, a timer or a CronJob."""

from typing import Any

import click

from jobtick.cli.display import say
from jobtick.cli.options import field_options, read_fields, seconds, server_options
from jobtick.errors import JobtickError, valid_text
from jobtick.model import external
from jobtick.model.field import Field
from jobtick.model.schedule import FIELDS, Schedule

_FIELDS = {name: field for name, field in FIELDS.items() if name not in ("command", "external")}
for _name, _default in (("attempts", external.ATTEMPTS), ("deadline", external.DEADLINE)):
    _FIELDS[_name] = Field(FIELDS[_name].kind, _default, FIELDS[_name].help)
    _FIELDS[_name].name = _name


class _Wrapper(click.Command):
    """Nothing after `--` can be taken for an option or for the id, and bad usage is a failure of its own."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        try:
            rest = super().parse_args(ctx, args[:split])
            if not (args[split + 1 :] or ctx.resilient_parsing):
                raise click.UsageError("No command given. End the line with -- and the command.", ctx)
        except click.UsageError as error:
            error.exit_code = external.OWN_FAILURE  # type: ignore[misc]
            raise
        ctx.params["argv"] = args[split + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return ["ID", "[OPTIONS]", "--", "COMMAND..."]


@click.command("exec", cls=_Wrapper)
@click.argument("id")
@field_options(_FIELDS, _FIELDS)
@click.option(
    "--run-if-down", is_flag=True, help="If Redis is unreachable, run it with no claim and no record."
)
@click.option("--quiet", is_flag=True, help="Say nothing when there is nothing to run.")
@click.option(
    "--lease",
    metavar="DURATION",
    default="15s",
    show_default=True,
    help="How long a silent exec keeps its run.",
)
@server_options
def exec_command(
    id: str,
    argv: list[str],
    run_if_down: bool,
    quiet: bool,
    lease: str,
    url: str | None,
    prefix: str | None,
    **flags: Any,
) -> None:
    """Run a command here, once for each slot over all hosts.

    For a job that cron, a timer or a CronJob starts: give the same timing and zone as that has. It registers the
    schedule, claims the nearest slot and records the run. Output, exit status and signals pass through. It exits 0 if
    another host has the slot, and 125 if it fails by itself and so runs nothing.

    \b
    Example:
      jobtick exec backup --cron "0 4 * * *" --tz Europe/Berlin -- /usr/local/bin/backup --full
    """
    from jobtick_workers.external.caller import Caller, Options
    from jobtick_workers.external.host import exit_as

    try:
        schedule = Schedule(id, **read_fields(flags), command=[*map(valid_text, argv)], external=True)
        options = Options(url, prefix, int(seconds(lease, "lease", "2s") * 1000), run_if_down, quiet)
        status = Caller(schedule, argv, options).call()
    except JobtickError as error:
        say(f"Error: {error}")
        status = external.OWN_FAILURE
    exit_as(status)


for _option in exec_command.params:
    # These are taken only so that the schedule can say why it refuses them.
    if isinstance(_option, click.Option) and _option.name in external.UNFIT:
        _option.hidden = True
