"""From paths to entries: finding the files, telling their formats, and keeping ids apart."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from jobtick.errors import ScheduleError, shown
from jobtick.formats.importers import unit_file, yaml_tree
from jobtick.formats.importers.anacrontab import import_anacrontab
from jobtick.formats.importers.crontab import import_crontab
from jobtick.formats.importers.entry import Entry, Options, Report
from jobtick.formats.importers.kubernetes import import_cronjobs
from jobtick.formats.importers.systemd import import_timer
from jobtick.formats.text import decode_text, read_text
from jobtick.model.schedule import Schedule

STDIN = "-"
MAX_LINES = 10_000

_LOOKS_LIKE_YAML = re.compile(
    r"""^(?:- )?["']?(?:apiVersion|kind)["']?[ \t]*:|\A\s*[{]|\A\s*\[\s*[{]""", re.M
)
_LOOKS_LIKE_UNIT = re.compile(r"^\[(?:Unit|Timer|Service)\]", re.M)


def import_paths(
    paths: Iterable[str], options: Options, format: str | None = None, stdin: BinaryIO | None = None
) -> Report:
    """Import files and folders, and `-` from `stdin`. With no `format`, each file's is told from its path."""
    report = Report()
    for name in dict.fromkeys(paths):
        if name == STDIN and stdin:
            _import_file(report, None, stdin, options, format)
        elif os.path.isdir(name):
            for path in _walk(report, Path(name), format):
                _import_file(report, path, None, options, format)
        elif os.path.exists(name):
            _import_file(report, Path(name), None, options, format)
        elif (instance := re.fullmatch(r"(.*@)([^/]+)\.timer", name)) and os.path.exists(
            f"{instance[1]}.timer"
        ):
            chosen = replace(options, instances=(instance[2],))
            _import_file(report, Path(f"{instance[1]}.timer"), None, chosen, format)
        else:
            raise ScheduleError(f"No such file or folder: {shown(name)}. For standard input, give -.")
    report.entries[:] = _with_distinct_ids(report.entries)
    return report


def _walk(report: Report, top: Path, format: str | None) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        report.refuse(str(error.filename), 1, f"Cannot list the folder: {error.strerror}.")

    passed_over = []
    for folder, folders, files in os.walk(top, onerror=unreadable):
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
        names = ", ".join(passed_over[:5]) + (
            f" and {len(passed_over) - 5:,} more" if passed_over[5:] else ""
        )
        report.note(f"{top}: Passed over, as of no known format: {names}. To read one, name it.")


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
    if path.name == "crontab" or path.suffix in (".crontab", ".cron") or folder == "crontabs":
        return "crontab"
    return None


def _import_file(
    report: Report, path: Path | None, stdin: BinaryIO | None, options: Options, forced: str | None
) -> None:
    source = str(path or "stdin")
    if path and path.suffix == ".service":
        report.note("A .service file is read through the timer that starts it. Name the .timer file.")
        return
    try:
        format = forced or (_format_of(path) if path else None)
        if path and not forced and path.absolute().parent.name == "cron.d" and "." in path.name:
            raise ScheduleError(
                "Debian's cron ignores a file in cron.d whose name has a dot. "
                "To import it anyway, name it and pass --format system-crontab."
            )
        limit = yaml_tree.MAX_BYTES if format in (None, "kubernetes") else unit_file.MAX_BYTES
        text = read_text(path, limit) if path else decode_text(stdin.read(limit + 1) if stdin else b"", limit)
        format = format or _guess(text)
        if format == "kubernetes":
            import_cronjobs(report, source, text, options)
        elif len(text) > unit_file.MAX_BYTES:
            raise ScheduleError("It is larger than the limit of 1 MiB. Split it into several files.")
        elif text.count("\n") > MAX_LINES:
            raise ScheduleError(f"It has more than {MAX_LINES:,} lines. Split it into several files.")
        elif format == "anacrontab":
            import_anacrontab(report, source, text, options)
        elif format != "systemd":
            import_crontab(report, source, text, options, system=format == "system-crontab")
        elif path and path.suffix == ".timer":
            import_timer(report, path, text, options)
        else:
            raise ScheduleError("A timer is read from a file named NAME.timer, with its service beside it.")
    except ScheduleError as error:
        report.refuse(source, 1, error)
    except OSError as error:
        report.refuse(source, 1, f"Cannot read {error.filename}: {error.strerror}.")


def _guess(text: str) -> str:
    if text.startswith("#!"):
        raise ScheduleError(
            "It is a script, not a crontab. Give it a schedule with `jobtick upsert --command`."
        )
    if _LOOKS_LIKE_YAML.search(text):
        return "kubernetes"
    return "systemd" if _LOOKS_LIKE_UNIT.search(text) else "crontab"


def _with_distinct_ids(entries: list[Entry]) -> Iterator[Entry]:
    taken = {entry.schedule.id for entry in entries if entry.schedule}
    uses: Counter[str] = Counter()
    for entry in entries:
        if entry.schedule is None:
            yield entry
            continue
        id = entry.schedule.id
        uses[id] += 1
        if uses[id] == 1:
            yield entry
            continue
        while (other := f"{id[:190]}-{uses[id]}") in taken:
            uses[id] += 1
        taken.add(other)
        warning = f"An earlier entry has the id {shown(id)}. If they are the same job, delete one."
        yield replace(
            entry, schedule=Schedule(other, **entry.schedule.to_dict()), messages=(*entry.messages, warning)
        )
