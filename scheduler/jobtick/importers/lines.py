"""The logical lines of a file in which a backslash continues a line."""

from collections.abc import Iterator


def joined_lines(text: str, comments: str, glue: str) -> Iterator[tuple[int, str]]:
    """Each line that is not blank or a comment, with its number. A final backslash continues it."""
    parts: list[str] = []
    first = 0
    for number, written in enumerate([*text.split("\n"), ""], 1):
        line = written.rstrip()
        if line and line.lstrip()[0] in comments:
            continue
        first = first if parts else number
        if (len(line) - len(line.rstrip("\\"))) % 2:
            parts.append(line[:-1])
            continue
        if whole := glue.join([*parts, line]).strip():
            yield first, whole
        parts = []
