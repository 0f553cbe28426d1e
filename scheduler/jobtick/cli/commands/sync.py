"""`sync`: makes Redis match a jobs.toml or an application."""

import sys
from pathlib import Path

import click

from jobtick.cli.display import echo, print_json, progress
from jobtick.cli.env_warnings import warn_of_references
from jobtick.cli.options import connect, json_option, reveal_option, server_options
from jobtick.errors import ScheduleError, printable, shown
from jobtick.model.schedule import Schedule
from jobtick.reports.wording import count


@click.command()
@click.argument("file", required=False, type=click.Path(path_type=Path, readable=False))
@click.option(
    "--import",
    "modules",
    metavar="MODULE",
    multiple=True,
    help="Also sync what its @scheduled declare. Repeatable.",
)
@click.option("--prune", is_flag=True, help="Remove what the group created and the file no longer has.")
@click.option("--group", metavar="NAME", help="In place of the file's group.")
@click.option("--adopt", is_flag=True, help="Take over its schedules from other groups, or from none.")
@click.option(
    "--generation", type=int, metavar="N", help="Change nothing if the group has had a higher number."
)
@click.option("--dry-run", is_flag=True, help="Print the diff and change nothing.")
@click.option("--exit-code", is_flag=True, help="With --dry-run: exit 3 if it would change anything.")
@click.option("--check", is_flag=True, help="Only validate the file, with no Redis.")
@click.option("--force", is_flag=True, help="Let a file or module with no schedules prune.")
@reveal_option
@json_option
@server_options
def sync(
    file: Path | None,
    modules: tuple[str, ...],
    prune: bool,
    group: str | None,
    adopt: bool,
    generation: int | None,
    dry_run: bool,
    exit_code: bool,
    check: bool,
    force: bool,
    as_json: bool,
    url: str | None,
    prefix: str | None,
) -> None:
    """Make Redis match a jobs.toml or an application, and print the diff.

    FILE may be a folder, whose .toml files are synced as one. Everything is validated before anything is written.

    \b
    Examples:
      jobtick sync jobs.toml --prune
      jobtick sync jobs/ --prune --dry-run --exit-code
      jobtick sync --import app --group api --prune --generation 42
    """
    from jobtick.cli.sync_report import report
    from jobtick.client.sync import Options, check_request, merged

    if not (file or modules):
        raise click.UsageError("Give a FILE, or --import MODULE.")
    if exit_code and (check or not dry_run):
        raise click.UsageError("--exit-code is for a dry run. Give it with --dry-run, and without --check.")
    by_group = _load(file, modules, group, may_declare_none=force or bool(file and not prune))
    schedules = [schedule for each in by_group.values() for schedule in each]
    check_request(schedules, Options())
    # Beside the schedules of groups, those of none are only upserted.
    parts = [
        (
            each,
            Options(name, prune, dry_run, force, adopt, generation)
            if name or len(by_group) == 1
            else Options(dry_run=dry_run),
        )
        for name, each in by_group.items()
    ]
    for each, options in parts:
        check_request(each, options)
    warn_of_references(schedules)
    if check:
        if as_json:
            print_json({"valid": True, "schedules": len(schedules)})
        else:
            source = " with ".join(map(str, filter(None, (file, *modules))))
            echo(f"{printable(source)} is valid: {count(len(schedules), 'schedule')}.")
        return
    jobs, results = connect(url, prefix), []
    for each, options in parts[1:] if not dry_run else ():  # so that a refusal comes before any change
        jobs.sync_with_progress(each, options._replace(dry_run=True), lambda _: None)
    for each, options in parts:
        with progress("Syncing", len(each)) as advance:
            results.append((options, jobs.sync_with_progress(each, options, advance)))
    whole = merged(result for _, result in results)
    report(jobs, schedules, whole, results, dry_run, as_json)
    if exit_code and (whole.created or whole.updated or whole.removed or whole.adopted):
        sys.exit(3)


def _load(
    file: Path | None, modules: tuple[str, ...], group: str | None, may_declare_none: bool
) -> dict[str | None, list[Schedule]]:
    from jobtick.cli.declared import load_declared
    from jobtick.formats.jobs_folder import load_files
    from jobtick.formats.jobs_toml import Manifest

    manifest = load_files(file, group) if file else Manifest(group, ())
    by_group: dict[str | None, list[Schedule]] = {} if manifest.owners else {manifest.group: []}
    for schedule in manifest.schedules:
        by_group.setdefault(manifest.owners.get(schedule.id, manifest.group), []).append(schedule)
    if modules and (declared := load_declared(modules)):
        by_group.setdefault(manifest.group, []).extend(declared)
    elif modules and not may_declare_none:
        raise ScheduleError(
            f"Nothing in {', '.join(map(shown, modules))} is marked @scheduled. Check --import. "
            "To have --prune remove all that it once declared, add --force."
        )
    return by_group
