"""Every error that jobtick raises on purpose, and the pieces that their messages share."""

from collections.abc import Iterable, Sequence
from typing import Any


class JobtickError(Exception):
    """The base of all errors that jobtick raises."""


class Fault(str):
    """One line of a `ScheduleError`. `advice` is for whoever writes the code or runs the system."""

    field: str | None
    problem: str
    advice: str

    def __new__(cls, problem: str, field: str | None = None, advice: str = "") -> "Fault":
        fault = super().__new__(cls, f"{problem} {advice}" if advice else problem)
        fault.field, fault.problem, fault.advice = field, problem, advice
        return fault


class ScheduleError(JobtickError, ValueError):
    """A definition or other input is invalid. Nothing was stored.

    `field` names the first field at fault, if it is one field. `problem` is the message without its advice to an
    operator, for showing to a customer.
    """

    def __init__(self, *faults: str) -> None:
        super().__init__("\n".join(faults))
        self._faults = [each if isinstance(each, Fault) else Fault(each) for each in faults]
        self.field = next((each.field for each in self._faults if each.field), None)
        self.problem = "\n".join(each.problem for each in self._faults)


def faults_of(error: ScheduleError, field: str | None = None) -> list[Fault]:
    """With `field`, they are all put down to that."""
    return [Fault(each.problem, field or each.field, each.advice) for each in error._faults]


class NotFoundError(JobtickError, LookupError):
    """No schedule or run has this id."""


class StateError(JobtickError):
    """The run is not in a state that allows the request, such as a retry of a run that succeeded."""


class WaitTimeoutError(JobtickError, TimeoutError):
    """The run had not ended in the time allowed. It goes on."""


class StoreError(JobtickError):
    """Redis, or the data in it, cannot be used, and trying again will not help."""

    # What a bulk call had stored before it failed: the start of the list that it would have returned.
    stored: Sequence[Any] = ()


class UnavailableError(StoreError, ConnectionError):
    """Redis did not serve the request just now. It may or may not have been applied."""


class MissingExtraError(JobtickError):
    """A feature needs packages that are not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(
            f'{feature} needs the "{extra}" extra. In a clone of jobtick: pip install ".[{extra}]"'
        )


class PermanentError(Exception):
    """Raise this in a task to fail its run with no retry."""


class ChildrenFailed(PermanentError):
    """`gather` raises this once all its children have ended, if any has failed or was cancelled.

    `results` has `None` for those, and `failed` has their runs.
    """

    def __init__(self, message: str, results: Sequence[Any] = (), failed: Sequence[Any] = ()) -> None:
        super().__init__(message)
        self.results, self.failed = results, failed


def printable(text: str) -> str:
    """Escape line breaks and control characters, so that text can forge no line and drive no terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def valid_text(text: str) -> str:
    """With any lone surrogate escaped, since UTF-8 cannot hold one."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def shown(value: object) -> str:
    """A user's value as a message shows it: on one line, cut short, and in quotes if it is text."""
    try:
        text = value if isinstance(value, str) else repr(value)
    except (RecursionError, ValueError):
        text = f"a {type(value).__name__} too large to show"
    text = printable(text[:80]) + ("..." if len(text) > 80 else "")
    return f'"{text}"' if isinstance(value, str) else text


def suggestion(word: str, known: Iterable[str]) -> str:
    """The sentence ` Did you mean "x"?` for the nearest known word, or nothing if none is near."""
    import difflib

    by_folded = {name.casefold(): name for name in known}
    near = difflib.get_close_matches(word[:200].casefold(), by_folded, n=1, cutoff=0.7)
    return f" Did you mean {shown(by_folded[near[0]])}?" if near else ""
