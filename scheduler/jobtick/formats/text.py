"""Turns the bytes of a user's file into text. Every reader of such files goes through here."""

import json
from pathlib import Path

from jobtick.errors import ScheduleError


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
    try:
        text = data.decode(encoding).lstrip("\ufeff")
    except UnicodeDecodeError as error:
        line, name = error.object.count(b"\n", 0, error.start) + 1, encoding.removesuffix("-sig").upper()
        raise ScheduleError(f"Line {line} is not valid {name}. Save the file as UTF-8.") from None
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
