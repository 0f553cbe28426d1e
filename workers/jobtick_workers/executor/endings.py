"""Turns what a task raised into an outcome. The exception is the application's, so nothing about it is trusted."""

import traceback
from collections.abc import Callable
from contextlib import suppress
from types import TracebackType
from typing import NamedTuple

from jobtick.errors import PermanentError, valid_text
from jobtick.model.requests import RetryAfter, Skip
from jobtick.runtime.masking import known
from jobtick.store.runs.attempts import Outcome
from jobtick.timing.durations import format_duration, to_millis
from jobtick_workers.executor.tasks import UnknownTaskError

MAX_ERROR = 1000
MAX_TRACEBACK = 8000
_OUR_FRAMES = ("jobtick_workers", "asyncio", "concurrent.futures")


class Ending(NamedTuple):
    outcome: Outcome
    error: BaseException | None = None


class CommandError(Exception):
    """Shows a command's failure to the hooks around its attempt."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome.error)
        self.outcome = outcome


def outcome_of(error: BaseException, mask: Callable[[str], str] = known.hide) -> tuple[Outcome, str]:
    """With the whole traceback, for the output. Texts are masked before they are cut."""
    kind, code = type(error), None
    if type(error) is CommandError:  # `isinstance` would ask the exception for its class
        return error.outcome, ""
    if issubclass(kind, SystemExit):
        code = SystemExit.code.__get__(error)  # type: ignore[union-attr]
        if code is None or (isinstance(code, int | float) and code == 0):
            return Outcome("succeeded"), ""
    if issubclass(kind, RetryAfter | Skip) and (asked := _request(error, mask)):
        return asked, ""
    if issubclass(kind, UnknownTaskError):
        return Outcome("failed", _cut(str(error), MAX_TRACEBACK)), ""
    summary, lines = map(mask, describe(error))
    outcome = Outcome(
        "permanent" if issubclass(kind, PermanentError) else "failed",
        _cut(" ".join(summary.split()).removeprefix("jobtick.errors."), MAX_ERROR),
        _cut(lines, MAX_TRACEBACK),
        # Lua holds numbers as floats, and cannot write back one that is too large.
        int(code) if isinstance(code, int) and abs(code) < 10**14 else None,
    )
    return outcome, lines


def is_among(error: BaseException, kinds: tuple[type[BaseException], ...]) -> bool:
    """A group of exceptions is, if all its members are."""
    if issubclass(type(error), kinds):
        return True
    is_group = issubclass(type(error), BaseExceptionGroup)
    members = BaseExceptionGroup.exceptions.__get__(error) if is_group else ()
    return is_group and all(is_among(each, kinds) for each in members)


def _request(error: BaseException, mask: Callable[[str], str]) -> Outcome | None:
    """A subclass that has left out what it should set is an ordinary error."""
    with suppress(Exception):
        if isinstance(error, Skip):
            return Outcome(
                "skipped",
                reason=_cut(" ".join(mask(str(error.reason)).split()), MAX_ERROR) or "the task skipped it",
            )
        if isinstance(error, RetryAfter):
            text = f"It asked to be run again after {format_duration(error.duration)}."
            return Outcome("later", text, wait=to_millis(error.duration))
    return None


def describe(error: BaseException) -> tuple[str, str]:
    """Its last lines alone, and its traceback from the application's first frame."""
    frames: TracebackType | None = BaseException.__traceback__.__get__(error)  # type: ignore[union-attr]
    while (
        frames and frames.tb_next and str(frames.tb_frame.f_globals.get("__name__")).startswith(_OUR_FRAMES)
    ):
        frames = frames.tb_next
    try:
        report = traceback.TracebackException(type(error), error, frames, compact=True)
        return "".join(report.format_exception_only()), "".join(report.format())
    except BaseException:
        summary = f"{type(error).__qualname__}: {text_of(error)}\n"
        return summary, f"Traceback (most recent call last):\n{''.join(traceback.format_tb(frames))}{summary}"


def text_of(error: BaseException) -> str:
    try:
        return str(error)
    except BaseException:
        return "(its text cannot be read)"


def _cut(text: str, most: int) -> str:
    text = valid_text(text)
    return text if len(text) <= most else f"{text[: most // 3]} [...] {text[-most * 2 // 3 :]}"
