"""From paths to entries: finding the files, and telling their formats."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

from jobtick.errors import ScheduleError, shown
from jobtick.formats.text import decode_text, read_text
from jobtick.importers.cron import files as cron_files
from jobtick.importers.cron.anacrontab import import_anacrontab
from jobtick.importers.cron.crontab import import_crontab
from jobtick.importers.entry import Options, Report
from jobtick.importers.kubernetes import yaml_tree
from jobtick.importers.kubernetes.cronjobs import import_cronjobs, load_objects
from jobtick.importers.kubernetes.env import Catalog, catalog_of
from jobtick.importers.systemd import unit_file
from jobtick.importers.systemd.timers import import_timer
from jobtick.importers.together import settle
from jobtick.reports.wording import some

STDIN = "-"
MAX_LINES = 10_000

_LOOKS_LIKE_YAML = re.compile(
    r"""^(?:- )?["']?(?:apiVersion|kind)["']?[ \t]*:|\A\s*[{]|\A\s*\[\s*[{]""", re.M
)
_LOOKS_LIKE_UNIT = re.compile(r"^\[(?:Unit|Timer|Service)\]", re.M)


class Source(NamedTuple):
    """A file that has been read."""

    path: Path | None
    format: str
    text: str
    objects: list[yaml_tree.Mapping]  # if it is YAML


def import_paths(
    paths: Iterable[str], options: Options, format: str | None = None, stdin: BinaryIO | None = None
) -> Report:
    """Import files and folders, and `-` from `stdin`. With no `format`, each file's is told from its path."""
    report = Report()
    files: list[tuple[Path | None, Options, Source | ScheduleError]] = []
    for path, chosen, named in list(_files(report, paths, options, format)):
        if path and path.suffix == ".service":
            report.note("A .service file is read through the timer that starts it. Name the .timer file.")
            continue
        try:
            files.append((path, chosen, read_source(path, stdin, format, named)))
        except ScheduleError as error:
            files.append((path, chosen, error))

    # A CronJob's ConfigMaps may be in any of the files.
    catalog = catalog_of(
        each for *_, source in files if isinstance(source, Source) for each in source.objects
    )
    for path, chosen, source in files:
        try:
            if isinstance(source, ScheduleError):
                raise source
            _import(report, source, catalog, chosen)
        except ScheduleError as error:
            report.refuse(str(path or "stdin"), 1, error)
        except OSError as error:
            report.refuse(str(path or "stdin"), 1, f"Cannot read {error.filename}: {error.strerror}.")
    settle(report, options)
    return report


def read_source(path: Path | None, stdin: BinaryIO | None, forced: str | None, named: bool = True) -> Source:
    """It is not `named` if it was found in a folder."""
    if path and not (forced and named):
        cron_files.check_is_read(path, strictly=not forced)
    format = forced or (_format_of(path) if path else None)
    limit = yaml_tree.MAX_BYTES if format in (None, "kubernetes") else unit_file.MAX_BYTES
    text = read_text(path, limit) if path else decode_text(stdin.read(limit + 1) if stdin else b"", limit)
    format = format or _guess(text)
    if format != "kubernetes" and len(text) > unit_file.MAX_BYTES:
        raise ScheduleError("It is larger than the limit of 1 MiB. Split it into several files.")
    if format != "kubernetes" and text.count("\n") > MAX_LINES:
        raise ScheduleError(f"It has more than {MAX_LINES:,} lines. Split it into several files.")
    return Source(path, format, text, load_objects(text) if format == "kubernetes" else [])


def _files(
    report: Report, paths: Iterable[str], options: Options, format: str | None
) -> Iterator[tuple[Path | None, Options, bool]]:
    """Each file with its options, and whether it was named."""
    for name in dict.fromkeys(paths):
        if name == STDIN:
            yield None, options, True
        elif os.path.isdir(name):
            yield from ((path, options, False) for path in _walk(report, Path(name), format))
        elif os.path.exists(name):
            yield Path(name), options, True
        elif (instance := re.fullmatch(r"(.*@)([^/]+)\.timer", name)) and os.path.exists(
            f"{instance[1]}.timer"
        ):
            yield Path(f"{instance[1]}.timer"), replace(options, instances=(instance[2],)), True
        else:
            raise ScheduleError(f"No such file or folder: {shown(name)}. For standard input, give -.")


def _walk(report: Report, top: Path, format: str | None) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        report.refuse(str(error.filename), 1, f"Cannot list the folder: {error.strerror}.")

    passed_over = []
    for folder, folders, files in os.walk(top, onerror=unreadable):
        if elsewhere := _enabled_elsewhere(Path(folder), folders, files):
            report.note(
                f"{folder}: Enabled here, but kept in another folder: {elsewhere}. To read one, name it."
            )
        folders[:] = sorted(
            name for name in folders if not name.startswith(".") and not name.endswith(".wants")
        )
        for path in (Path(folder, name) for name in sorted(files) if not name.startswith(".")):
            if path.suffix in (".service", ".conf") or not path.is_file():
                continue
            if _format_of(path) or format not in (None, "systemd"):
                yield path
            else:
                passed_over.append(path.name)
    if passed_over:
        report.note(
            f"{top}: Passed over, as of no known format: {some(passed_over, 5)}. To read one, name it."
        )


def _enabled_elsewhere(folder: Path, inner: list[str], files: list[str]) -> str:
    enabled = unit_file.enabled_timers([folder]) if "timers.target.wants" in inner else set()
    return some(sorted(name for name in enabled - {*files} if re.sub("@.*", "@.timer", name) not in files), 5)


def _format_of(path: Path) -> str | None:
    folder = path.absolute().parent.name
    if (
        folder == "cron.d"
        or (folder, path.name) == ("etc", "crontab")
        or path.suffixes[-2:] == [".cron", ".d"]
    ):
        return "system-crontab"
    if path.suffix == ".timer":
        return "systemd"
    if path.suffix.lower() in (".yaml", ".yml"):
        return "kubernetes"
    if "anacrontab" in path.name:
        return "anacrontab"
    if path.name == "crontab" or path.suffix in (".crontab", ".cron") or cron_files.in_spool(path):
        return "crontab"
    return None


def _import(report: Report, source: Source, catalog: Catalog, options: Options) -> None:
    path, format, text, objects = source
    first = len(report.entries)
    if format == "kubernetes":
        import_cronjobs(report, str(path or "stdin"), objects, catalog, options)
        return
    if format == "anacrontab":
        import_anacrontab(report, str(path or "stdin"), text, options)
    elif format != "systemd":
        import_crontab(report, path, text, options, system=format == "system-crontab")
    elif path and path.suffix == ".timer":
        import_timer(report, path, options)
    else:
        raise ScheduleError("A timer is read from a file named NAME.timer, with its service beside it.")
    if not options.machine and any(entry.schedule for entry in report.entries[first:]):
        report.note(
            "A job that ran on each host becomes one run, on any worker's host. For jobs that need this "
            "host or its files, pass --machine NAME, or leave them in place under `jobtick exec`."
        )


def _guess(text: str) -> str:
    if text.startswith("#!"):
        raise ScheduleError(
            "It is a script, not a crontab. Give it a schedule with `jobtick upsert --command`."
        )
    if _LOOKS_LIKE_YAML.search(text):
        return "kubernetes"
    return "systemd" if _LOOKS_LIKE_UNIT.search(text) else "crontab"
