"""A schedule's fields as keywords, typed for editors and type checkers."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, Literal, TypedDict, TypeVar

Duration = str | timedelta
Time = str | datetime
Overlap = Literal["skip", "allow", "replace", "queue"]
Missed = Literal["once", "skip", "all"]


class RunKeywords(TypedDict, total=False):
    """The fields that also apply to a run with no schedule."""

    args: Sequence[Any] | None
    kwargs: Mapping[str, Any] | None
    queue: str | None
    attempts: int | None
    backoff: Duration | None
    backoff_max: Duration | None
    timeout: Duration | None
    lock: str | None
    keep_succeeded: int | None
    keep_failed: int | None


class ScheduleKeywords(RunKeywords, total=False):
    cron: str | None
    every: Duration | None
    at: Time | None
    calendar: str | Sequence[str] | None
    tz: str | None
    task: str | None
    command: str | Sequence[str] | None
    env: Mapping[str, str] | None
    cwd: str | None
    stdin: str | None
    overlap: Overlap | None
    missed: Missed | None
    deadline: Duration | None
    jitter: Duration | None
    start: Time | None
    end: Time | None
    limit: int | None
    immediately: bool | None
    forget_after: Duration | None
    alert_after: Duration | None
    ping_url: str | None
    paused: bool | None
    description: str | None


F = TypeVar("F", bound=Callable[..., Any])


def spelled_out(keywords: type) -> Callable[[F], F]:
    """Make `help()` and `inspect` show each keyword in place of `**fields`, as a type checker does."""

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        *named, _ = signature.parameters.values()
        named += (
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            for name, annotation in keywords.__annotations__.items()
        )
        function.__signature__ = signature.replace(parameters=named)  # type: ignore[attr-defined]
        return function

    return decorate
