"""Printing for people and for programs. Results go to stdout, all else to stderr.

All text is searched for secrets here, unless the command has `--reveal`. JSON is data, and is printed whole.
"""

import json
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import chain, islice
from typing import TYPE_CHECKING, TypeVar

import click

from jobtick.errors import printable
from jobtick.model.preview import PreviewRow
from jobtick.reports import wording
from jobtick.reports.masked import masked
from jobtick.reports.state_looks import LOOKS
from jobtick.runtime.masking import Masker
from jobtick.timing.zones import zone

if TYPE_CHECKING:
    from jobtick.client.admin import AdminClient

T = TypeVar("T")

_COLOURS = {state.value: look.colour for state, look in LOOKS.items() if look.colour}
_LEAST_TEXT = 16


def _revealing() -> bool:
    context = click.get_current_context(silent=True)
    return bool(context and context.meta.get("reveal"))


def for_people(report: T, jobs: "AdminClient | None" = None) -> T:
    """Records as the dashboard has them. Call it before making text of them, which loses their names."""
    return report if _revealing() else masked(report, jobs.secret_sources if jobs else None)


def _searched(text: str) -> str:
    return text if _revealing() else _by_patterns(text)


@lru_cache(maxsize=1024)  # most cells of a long table repeat
def _by_patterns(text: str) -> str:
    """Not by known values, since a password such as "postgres" would blot out ids that are there to be copied."""
    return Masker(own=False).text(text)


def echo(text: str = "", *, err: bool = False, fg: str | None = None) -> None:
    click.echo(click.style(_searched(text), fg=fg) if fg else _searched(text), err=err)


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def print_json_array(items: Iterable[object]) -> None:
    """One array, written as its items come."""
    opening = "[\n"
    for item in items:
        sys.stdout.write(opening + json.dumps(item))
        opening = ",\n"
    click.echo("[]" if opening == "[\n" else "\n]")


def say(text: str) -> None:
    echo(text, err=True)


def warn(text: str) -> None:
    click.echo(f"{click.style('Warning:', fg='yellow')} {_searched(text)}", err=True)


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], layouts: Sequence[Sequence[str]] = ()
) -> bool:
    """Columns fit the first rows, so that a long listing streams. Answers whether there was any row.

    `layouts` are choices of the headings, widest first. A terminal gets the first that fits it, and any other reader
    the first of all, whole.
    """
    from rich.cells import cell_len

    safe: Iterator[list[str]] = ([printable(_searched(cell)) for cell in row] for row in rows)
    first = list(islice(safe, 500))
    if not first:
        return False
    top = [list(headings)] if headings else []
    widths = [max(map(cell_len, column)) for column in zip(*top, *first, strict=True)]
    if layouts:
        room = shutil.get_terminal_size().columns if sys.stdout.isatty() or "COLUMNS" in os.environ else None
        chosen = _fit(dict(zip(headings, widths, strict=True)), layouts, room)
        places, headings, widths = [*map(headings.index, chosen)], [*chosen], [*chosen.values()]
        every = chain(first, safe)
        top, first, safe = (
            [[*headings]],
            [],
            (
                [
                    _shortened(row[place], width) if room else row[place]
                    for place, width in zip(places, widths, strict=True)
                ]
                for row in every
            ),
        )
    coloured = [heading in ("STATE", "RESULT") for heading in headings] or [False] * len(widths)
    for number, row in enumerate(chain(top, first, safe)):
        cells = [
            (click.style(cell, fg=_COLOURS[cell]) if colour and cell in _COLOURS else cell)
            + " " * (width - cell_len(cell))
            for cell, width, colour in zip(row, widths, coloured, strict=True)
        ]
        line = "  ".join(cells).rstrip()
        click.echo(click.style(line, bold=True) if top and number == 0 else line)
    return True


def _fit(widths: dict[str, int], layouts: Sequence[Sequence[str]], room: int | None) -> dict[str, int]:
    """The last column is free text, so it gives way first. An id is there to be copied, so it gives way last."""
    for layout in layouts:
        chosen, last = {name: widths[name] for name in layout}, layout[-1]
        excess = 0 if room is None else sum(chosen.values()) + 2 * (len(chosen) - 1) - room
        given = max(min(excess, chosen[last] - _LEAST_TEXT), 0)
        chosen[last] -= given
        if excess <= given:
            return chosen
    widest = max(chosen, key=chosen.__getitem__)
    return chosen | {widest: max(chosen[widest] - (excess - given), _LEAST_TEXT)}


def _shortened(text: str, width: int) -> str:
    """In the middle, since imported ids share their starts."""
    from rich.cells import cell_len, set_cell_size

    if cell_len(text) <= width:
        return text
    end = set_cell_size(text[::-1], (width - 1) // 2)[::-1]
    return f"{set_cell_size(text, width // 2)}\u2026{end}"


def print_output(text: str) -> None:
    """What a job printed. On a terminal its control characters are escaped."""
    text = _searched(text)
    if sys.stdout.isatty():
        lines = text.replace("\r\n", "\n").split("\n")
        text = "\n".join("\t".join(map(printable, line.split("\t"))) for line in lines)
    click.echo(text.encode(), nl=False)


def local(moment: datetime | None, tz: str) -> str:
    return "-" if moment is None else f"{moment.astimezone(zone(tz)):%a %Y-%m-%d %H:%M:%S %Z}"


def roughly(span: timedelta) -> str:
    return wording.span(span.total_seconds(), wording.TERMINAL)


def relative(moment: datetime | None) -> str:
    if moment is None:
        return "-"
    return wording.relative((moment - datetime.now(UTC)).total_seconds(), wording.TERMINAL)


def print_slots(lines: Sequence[PreviewRow], tz: str) -> None:
    zones = dict.fromkeys((tz, "UTC"))
    rows = (
        ["", *(local(at, each) for each in zones), relative(at) if runs else "-", note]
        for at, note, runs in lines
    )
    print_table((), rows)


@contextmanager
def progress(what: str, total: int) -> Iterator[Callable[[int], None]]:
    """Gives a function to call with the count done. A bar shows only for long work, on a terminal."""
    if total < 2000 or not sys.stderr.isatty():
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(what, total=total)
        yield lambda done: bar.update(task, completed=done)
