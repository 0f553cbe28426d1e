"""Command lines whose words may hold variables that only the worker's environment can fill in."""

import re
import shlex
from typing import NamedTuple

from jobtick.errors import ScheduleError
from jobtick.model.values import MAX_ARGUMENT

SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Variable(NamedTuple):
    """Read when the command runs."""

    name: str
    split: bool = False


Word = list[str | Variable]


def literal(word: Word) -> str | None:
    """The text of a word, unless it holds a variable."""
    texts = [part for part in word if isinstance(part, str)]
    return "".join(texts) if len(texts) == len(word) else None


def check_size(words: list[Word]) -> None:
    """Stop an expansion before it is joined up: a few variables can multiply into gigabytes."""
    if sum(len(part) + 1 for word in words for part in word) > MAX_ARGUMENT:
        raise ScheduleError(
            f"With its variables filled in it is over {MAX_ARGUMENT:,} characters. Use a script."
        )


def as_argv(words: list[Word]) -> list[str] | None:
    """The command as a list that needs no shell, if it can be one."""
    check_size(words)
    texts = [text for word in words if (text := literal(word)) is not None]
    return texts if len(texts) == len(words) else None


def as_shell(words: list[Word]) -> str:
    """The command for /bin/sh, quoted so that the shell expands its variables and nothing else."""
    check_size(words)
    return " ".join(map(_quote, words))


def _quote(word: Word) -> str:
    if (text := literal(word)) is not None:
        return shlex.quote(text)
    return "".join(_quote_part(part) for part in word if part)


def _quote_part(part: str | Variable) -> str:
    if isinstance(part, str):
        return shlex.quote(part)
    return f"${part.name}" if part.split else f'"${{{part.name}}}"'
