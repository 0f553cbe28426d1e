"""Command lines whose words may hold variables that only the worker's environment can fill in."""

import re
import shlex
from itertools import groupby
from typing import NamedTuple

from jobtick.errors import ScheduleError
from jobtick.model.values import MAX_ARGUMENT

SHELL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

# Prints its argument's words in quotes, for eval. Quotes and backslashes count, and nothing is expanded.
SPLIT_FUNCTION = r"""words() {
  _rest=$1 _quote=
  while [ -n "$_rest" ]; do
    _char=${_rest%"${_rest#?}"} _rest=${_rest#?}
    case $_quote$_char in
      \"\" | \'\') _quote= _char= ;;
      \" | \') _quote=$_char _char= ;;
      [[:space:]]) printf ' '; continue ;;
      *\\) _char=${_rest%"${_rest#?}"} _rest=${_rest#?} ;;
    esac
    case $_char in \') printf %s "\\'" ;; *) printf "'%s'" "$_char" ;; esac
  done
}"""


class Variable(NamedTuple):
    """Read when the command runs."""

    name: str
    split: bool = False
    """It is a whole word, and becomes as many as systemd would make of its value."""
    fallback: str = ""
    """What stands for it if it is not set."""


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
    """The command for /bin/sh, quoted so that the shell expands its variables and nothing else.

    If it `splits`, it needs `SPLIT_FUNCTION` before it.
    """
    check_size(words)
    if not splits(words):
        return " ".join(map(_quote, words))
    pieces = ["eval"]
    for split, run in groupby(words, key=lambda word: splits([word])):
        if split:
            pieces += (f'"$(words {_quote(word)})"' for word in run)
        else:
            pieces.append(shlex.quote(" ".join(map(_quote, run))))
    return " ".join(pieces)


def splits(words: list[Word]) -> bool:
    return any(isinstance(part, Variable) and part.split for word in words for part in word)


def _quote(word: Word) -> str:
    if (text := literal(word)) is not None:
        return shlex.quote(text)
    return "".join(_quote_part(part) for part in word if part)


def _quote_part(part: str | Variable) -> str:
    if isinstance(part, str):
        return shlex.quote(part)
    fallback = "-" + re.sub(r'([$`"\\}])', r"\\\1", part.fallback) if part.fallback else ""
    return f'"${{{part.name}{fallback}}}"'
