"""Files of variables for a command, in the syntax of systemd's `EnvironmentFile`."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from jobtick.errors import ScheduleError, printable
from jobtick.formats.text import read_text
from jobtick.model.values import MAX_ARGUMENT

MAX_BYTES = 1024 * 1024
MAX_FILES = 100
MAX_VARIABLES = 1000

_NOTHING = re.compile(r"(?:[ \t\n]++|[#;][^\n]*+)*+")
_NAME = re.compile(r"(?:export[ \t]+)?([A-Za-z_][A-Za-z0-9_]*+)[ \t]*+=[ \t]*+")
# Quotes count only at the start of a value, or straight after other quotes.
_QUOTED = re.compile(r"""(?:'([^']*+)'|"((?:[^"\\]++|\\.)*+)")[ \t]*+""", re.DOTALL)
_BARE = re.compile(r"(?:[ \t]*+(?:[^\\\n \t]++|\\.?))*+", re.DOTALL)
_ESCAPE_IN_QUOTES = re.compile(r'\\(?:\n|(["\\`$]))')
_ESCAPE = re.compile(r"\\\n?((?<!\n).)?", re.DOTALL)


class Variable(NamedTuple):
    name: str
    value: str
    written: str  # the value as the file has it, with any quotes and escapes


def read_env_files(patterns: Iterable[str], folder: str | None) -> list[Variable]:
    """In order, so a later one overrides an earlier. No error shows any of a file's text."""
    variables: list[Variable] = []
    for pattern in patterns:
        for path in _files(pattern, folder):
            try:
                if path.is_fifo():
                    raise ScheduleError("It is a pipe, which cannot be read at each attempt. Give a file.")
                for variable in parse_env(read_text(path, MAX_BYTES)):
                    variables.append(variable)
                    if len(variables) > MAX_VARIABLES:
                        raise ScheduleError(
                            f"It brings the variables to over {MAX_VARIABLES:,}. Remove some."
                        )
            except ScheduleError as error:
                raise _fault(path, str(error)) from None
    return variables


def _files(pattern: str, folder: str | None) -> list[Path]:
    name = pattern.removeprefix("-")
    path = Path(folder or "", name)
    try:
        if not re.search(r"[*?[]", name):
            return [path] if name == pattern or path.exists() else []
    except OSError as error:
        raise _fault(path, f"Cannot read it: {error.strerror}. Check the path.") from None
    found = sorted(glob.glob(name, root_dir=folder))
    if not found and name == pattern:
        raise _fault(path, "No file matches. Check the path, or put - before it if there may be none.")
    if len(found) > MAX_FILES:
        raise _fault(path, f"Over {MAX_FILES} files match. Narrow it.")
    return [Path(folder or "", each) for each in found]


def _fault(path: Path, reason: str) -> ScheduleError:
    return ScheduleError(f'env_file "{printable(os.path.abspath(path))}": {reason}')


def parse_env(text: str) -> Iterator[Variable]:
    """A line that systemd would pass over or misread is an error, since a job should not run without its setting."""
    at = 0
    while (start := _end_of(_NOTHING, text, at)) < len(text):
        try:
            if not (name := _NAME.match(text, start)):
                raise ValueError(
                    "is not NAME=value. A name has letters, digits and _, and a comment starts with #"
                )
            value, at = _value(text, name.end())
        except ValueError as error:
            line = text.count("\n", 0, start) + 1
            raise ScheduleError(f"Line {line} {error}.") from None
        yield Variable(name[1], value, text[name.end() : at])


def _value(text: str, at: int) -> tuple[str, int]:
    """Answers it, and where it ends."""
    parts = []
    while quoted := _QUOTED.match(text, at):
        parts.append(_ESCAPE_IN_QUOTES.sub(r"\1", quoted[2]) if quoted[1] is None else quoted[1])
        at = quoted.end()
    if text.startswith(("'", '"'), at):
        raise ValueError("opens a quote that is never closed")
    if not parts and text.startswith(("\u2018", "\u201c"), at):
        raise ValueError("has curly quotes. Replace them with straight ones")
    end = _end_of(_BARE, text, at)
    # systemd and Docker keep it in the value, and a shell does not.
    if re.search(r"(?<!\\)[ \t]#", text[at - 1 : end]):
        raise ValueError(
            "has a # after a space. Give a comment a line of its own, or put the value in quotes"
        )
    value = "".join(parts) + _ESCAPE.sub(r"\1", text[at:end])
    if "\0" in value:
        raise ValueError("has NUL bytes, which no variable can hold. Remove them")
    if len(value.encode()) > MAX_ARGUMENT:
        raise ValueError(
            f"has a value of over {MAX_ARGUMENT:,} bytes. Have the command read that from a file"
        )
    return value, end


def _end_of(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at
