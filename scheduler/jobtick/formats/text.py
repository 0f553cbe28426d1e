"""Turns the bytes of a user's file into text. Every reader of such files goes through here."""

import json
import re
from pathlib import Path

from jobtick.errors import ScheduleError

_NUL_BYTES = "It holds NUL bytes, so it is binary, or UTF-16 with no BOM. Save it as UTF-8."
# What a BOM names, and UTF-8 when there is none. Any other answer is a guess made from NUL bytes.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-32")


def read_text(path: Path, limit: int) -> str:
    """The text of a file of at most `limit` bytes. The caller adds the file's name to any error."""
    try:
        with path.open("rb") as file:
            return decode_text(file.read(limit + 1), limit)
    except OSError as error:
        raise ScheduleError(f"Cannot read it: {error.strerror}. Check the path.") from None


def decode_text(data: bytes, limit: int) -> str:
    """Text with plain line feeds, from bytes as any editor saves them."""
    if len(data) > limit:
        raise ScheduleError(
            f"It is larger than the limit of {limit // 2**20} MiB. Split it into several files."
        )
    encoding = json.detect_encoding(data)
    if encoding not in _ENCODINGS:
        raise ScheduleError(_NUL_BYTES)
    try:
        text = data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line, name = error.object.count(b"\n", 0, error.start) + 1, encoding.removesuffix("-sig").upper()
        raise ScheduleError(f"Line {line} is not valid {name}. Save the file as UTF-8.") from None
    if "\0" in text:
        raise ScheduleError(_NUL_BYTES)
    if text.startswith("```"):
        raise ScheduleError("It starts with a Markdown fence. Remove the ``` lines.")
    if re.search(r"^\x1b\[[0-9;]*m", text, re.MULTILINE):
        raise ScheduleError("It holds a terminal's colour codes. Save it again with colour off.")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
