"""The result of an import, as jobs.toml, as lines for a person, and as JSON."""

import textwrap
from collections import Counter
from collections.abc import Iterator
from typing import TypedDict, get_args

from jobtick.errors import printable
from jobtick.formats.jobs_toml import dump_manifest
from jobtick.importers.cron.wrapping import Outcome, Wrapped
from jobtick.importers.entry import Entry, Report
from jobtick.runtime import masking


class EntryJson(TypedDict):
    source: str
    line: int
    outcome: str
    messages: list[str]
    schedule: dict[str, object] | None  # its id, and the fields that are not at their defaults


class WrappedJson(TypedDict):
    crontab: str
    lines: list[dict[str, object]]


def as_toml(report: Report, group: str | None) -> Iterator[str]:
    """Each entry keeps its place and warnings as a comment, so that a reviewer of the file sees them too."""
    gap = "" if group is None else "\n"
    yield from dump_manifest([], group)
    for entry in report.entries:
        yield f"{gap}# {entry.place}{'' if entry.schedule else ': NOT CARRIED'}\n"
        for message in entry.messages:
            lines = textwrap.wrap(message, 96, break_long_words=False, break_on_hyphens=False)
            yield "# - " + "\n#   ".join(lines) + "\n"
        yield from dump_manifest([entry.schedule] if entry.schedule else [])
        gap = "\n"


def as_json(report: Report) -> list[EntryJson]:
    return [
        {
            "source": entry.source,
            "line": entry.line,
            "outcome": entry.outcome,
            "messages": list(entry.messages),
            "schedule": {"id": entry.schedule.id, **entry.schedule.to_dict()} if entry.schedule else None,
        }
        for entry in report.entries
    ]


def as_lines(report: Report) -> Iterator[str]:
    for entry in report.entries:
        yield f"{entry.place}: {entry.outcome}" + (f": {entry.schedule.id}" if entry.schedule else "")
        yield from (f"  - {message}" for message in entry.messages)
    yield ""
    yield from (f"Note: {note}" for note in report.notes)
    if any(entry.schedule and not entry.schedule.paused for entry in report.entries):
        yield "Note: While an original is still enabled, its job runs twice. Disable it, or pass --paused."
    counts = Counter(entry.outcome for entry in report.entries)
    yield (
        f"{counts['carried']} carried, {counts['carried with a warning']} carried with a warning, "
        f"{counts['not carried']} not carried."
    )


def wrapped_as_json(wrapped: Wrapped) -> WrappedJson:
    return {"crontab": wrapped.text, "lines": [result._asdict() for result in wrapped.results]}


def wrapped_as_lines(source: str, wrapped: Wrapped) -> Iterator[str]:
    for result in wrapped.results:
        yield printable(f"{source}:{result.line}: {result.outcome}" + (f": {result.id}" if result.id else ""))
        yield from (f"  - {message}" for message in result.messages)
    yield ""
    yield from (f"Note: {note}" for note in wrapped.notes)
    counts = Counter(result.outcome for result in wrapped.results)
    yield ", ".join(f"{counts[outcome]} {outcome}" for outcome in get_args(Outcome)) + "."


def for_a_screen(report: Report) -> Report:
    """The same report with the secrets inside commands hidden. Those commands would no longer work."""
    entries = [_hide(entry) for entry in report.entries]
    if entries == report.entries:
        return report
    note = f"A terminal shows {masking.HIDDEN} for a secret in a command. Redirect the output to a file."
    return Report(entries, [*report.notes, note])


def _hide(entry: Entry) -> Entry:
    if entry.schedule is None:
        return entry
    fields = entry.schedule.to_dict()
    for key in fields.keys() & {"command", "stdin"}:
        fields[key] = masking.masked_command(fields[key])
    return entry.changed(**fields)
