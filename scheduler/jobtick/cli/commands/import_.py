"""`import`: crontabs, systemd timers and CronJobs to jobs.toml, or a crontab to one that calls `exec`."""

import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from jobtick.cli.options import server_options
from jobtick.errors import ScheduleError, printable, shown
from jobtick.timing.instants import host_is_on_utc

if TYPE_CHECKING:
    from jobtick.importers.cron.wrapping import Reach
    from jobtick.importers.entry import Options

_FORMATS = ("crontab", "system-crontab", "anacrontab", "systemd", "kubernetes")
_NEEDS_ZONE = (
    "This host is not on UTC, and the jobs go by their host's clock. Pass --tz with that host's zone."
)


@click.command("import")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=click.Path(readable=False))
@click.option(
    "--tz",
    metavar="ZONE",
    help="The source's time zone, for entries that state none. Required on a host that is not on UTC.",
)
@click.option("--paused", is_flag=True, help="Create the schedules paused, while the originals still run.")
@click.option("--group", metavar="NAME", help="Write this group into the file.")
@click.option(
    "--machine",
    metavar="NAME",
    help="Keep the jobs on this host: NAME goes in each id, and names their queue.",
)
@click.option("--format", type=click.Choice(_FORMATS), help="By default it is told from each file's path.")
@click.option("--instance", "instances", metavar="NAME", multiple=True, help="For a NAME@.timer. Repeatable.")
@click.option("--docker", is_flag=True, help="Run every CronJob in its image, with docker run.")
@click.option("--wrap", is_flag=True, help="Print the crontab with each line under `jobtick exec`.")
@click.option(
    "--shared", is_flag=True, help="With --wrap: each slot runs on only one of the hosts that have its line."
)
@click.option(
    "--url-file", metavar="FILE", help="With --wrap: each line reads the server's URL from this file."
)
@click.option("--json", "as_json", is_flag=True, help="Print every entry as JSON, in place of jobs.toml.")
@server_options
def import_command(
    paths: tuple[str, ...],
    tz: str | None,
    paused: bool,
    group: str | None,
    machine: str | None,
    format: str | None,
    instances: tuple[str, ...],
    docker: bool,
    wrap: bool,
    shared: bool,
    url_file: str | None,
    as_json: bool,
    url: str | None,
    prefix: str | None,
) -> None:
    """Turn crontabs, systemd timers or CronJob YAML into jobs.toml.

    A PATH is a file, a folder, or - for standard input. jobs.toml goes to standard output, and what
    became of each entry to standard error. Exits 1 if some entry could not be carried. Needs no Redis:
    --url and --prefix are only written into the lines that --wrap prints.

    \b
    Examples:
      crontab -l | jobtick import - --tz Europe/Berlin > jobs.toml
      jobtick import /etc/cron.d /etc/systemd/system/report.timer --machine web1 > web1.toml
      kubectl get cronjobs,configmaps -A -o yaml | jobtick import - --docker > jobs.toml
      crontab -l | jobtick import - --wrap --tz Europe/Berlin --machine web1 > wrapped.crontab
    """
    from jobtick.importers.entry import Options
    from jobtick.model.values import check_group, check_queue
    from jobtick.timing.zones import zone

    options = Options(None if tz is None else zone(tz).key, paused, instances, machine, docker)
    if group is not None:
        check_group(group)
    if machine is not None:
        check_queue(machine, "machine")
    for flag, given in (("paused", paused), ("group", group), ("instance", instances), ("docker", docker)):
        if wrap and given:
            raise ScheduleError(f"--{flag} is for jobs.toml, and --wrap prints a crontab. Remove one.")
    for flag, given in (("url-file", url_file is not None), ("shared", shared)):
        if given and not wrap:
            raise ScheduleError(f"--{flag} is for the lines that --wrap prints. Remove it, or add --wrap.")
    if wrap and shared == (machine is not None):
        raise ScheduleError(
            "--wrap needs either --machine NAME, for work that this host must do itself, or --shared, for "
            "work that only one of the hosts with the same line should do."
        )
    if wrap:
        complete = _wrap(paths, options, format, _reach(url, prefix, url_file), as_json)
    else:
        complete = _import(paths, options, format, group, as_json)
    if not complete:
        sys.exit(1)


def _import(
    paths: tuple[str, ...], options: "Options", format: str | None, group: str | None, as_json: bool
) -> bool:
    from jobtick.importers import render
    from jobtick.importers.sources import import_paths

    report = import_paths(paths, options, format, sys.stdin.buffer if sys.stdin else None)
    if not report.entries:
        raise ScheduleError(" ".join(["No crontab line, timer or CronJob was found there.", *report.notes]))
    if report.needs_host_zone and not host_is_on_utc():
        raise ScheduleError(_NEEDS_ZONE)
    if options.machine and group and options.machine not in group:
        report.note(
            f"`sync --prune` of this file would remove other machines' schedules in the group {group}. "
            "Sync all their files as one folder, or give each machine a group."
        )
    if sys.stdout.isatty():
        report = render.for_a_screen(report)

    if as_json:
        click.echo(json.dumps(render.as_json(report), indent=2))
    else:
        # As bytes, since TOML is UTF-8 whatever the locale.
        click.echo("".join(render.as_toml(report, group)).encode(), nl=False)
    click.echo("\n".join(render.as_lines(report)), err=True)
    return all(entry.schedule for entry in report.entries)


def _wrap(
    paths: tuple[str, ...], options: "Options", format: str | None, reach: "Reach", as_json: bool
) -> bool:
    from jobtick.importers import render
    from jobtick.importers.cron import wrapping
    from jobtick.importers.sources import STDIN, read_source

    if len(paths) > 1 or os.path.isdir(paths[0]):
        raise ScheduleError("--wrap prints one crontab. Name one file, or - for standard input.")
    if options.tz is None and not host_is_on_utc():
        raise ScheduleError(_NEEDS_ZONE)
    path = None if paths[0] == STDIN else Path(paths[0])
    name = printable(str(path or "stdin"))
    try:
        source = read_source(path, sys.stdin.buffer if sys.stdin else None, format)
    except ScheduleError as error:
        raise ScheduleError(f"{name}: {error}") from None
    if source.format not in ("crontab", "system-crontab"):
        raise ScheduleError(
            f"{name}: --wrap rewrites crontabs only, and its format is {shown(source.format)}. "
            "Put `jobtick exec` before its command by hand."
        )
    wrapped = wrapping.wrap_crontab(path, source.text, source.format == "system-crontab", options, reach)
    if not wrapped.results:
        raise ScheduleError("No crontab line was found there.")
    if sys.stdout.isatty():
        wrapped = wrapping.for_a_screen(wrapped)

    if as_json:
        click.echo(json.dumps(render.wrapped_as_json(wrapped), indent=2))
    else:
        click.echo(wrapped.text.encode(), nl=False)
    click.echo("\n".join(render.wrapped_as_lines(name, wrapped)), err=True)
    return all(result.outcome != "left as it is" for result in wrapped.results)


def _reach(url: str | None, prefix: str | None, url_file: str | None) -> "Reach":
    """The program and the server of this very call."""
    from jobtick.client.admin import choose_prefix, choose_url
    from jobtick.importers.cron.wrapping import Reach

    script = Path(sys.argv[0])
    program = (
        (os.path.abspath(script),)
        if script.name in ("jobtick", "jobs")
        else (sys.executable, "-m", "jobtick")
    )
    prefix = choose_prefix(prefix)
    return Reach(
        program, choose_url(url), None if prefix == "jobs" else prefix, url_file and os.path.abspath(url_file)
    )
