"""A schedule's fields as keywords, typed for editors and type checkers."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence, Set
from datetime import date, datetime, timedelta, tzinfo
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, TypeVar

if TYPE_CHECKING:
    from jobtick.model.calls import Call

    Task: TypeAlias = str | Callable[..., Any] | Call
else:
    Task = str | Callable[..., Any]  # `Call` cannot be imported yet, since it needs this module

Duration = str | timedelta
Time = str | datetime | date
Zone = str | tzinfo
Overlap = Literal["skip", "allow", "replace", "queue"]
OnDayOff = Literal["skip", "next", "previous"]
Priority = Literal["high", "normal", "low"]
Missed = Literal["once", "skip", "all"]


class TaskKeywords(TypedDict, total=False):
    """The fields that `@task` can give defaults for."""

    queue: str | None
    priority: Priority | None
    fair_key: str | None
    attempts: int | None
    backoff: Duration | None
    backoff_max: Duration | None
    timeout: Duration | None
    max_duration: Duration | None
    lock: str | None
    lock_size: int | None
    rate: str | None
    rate_key: str | None
    keep_succeeded: int | None
    keep_failed: int | None
    keep_for: Duration | None
    keep_result: bool | None


class RunKeywords(TaskKeywords, total=False):
    """The fields that also apply to a run with no schedule."""

    args: Sequence[Any] | None
    kwargs: Mapping[str, Any] | None
    types: str | None


class EnqueueManyKeywords(RunKeywords, total=False):
    delay: Duration | None
    at: Time | None
    deadline: Duration | None
    replace: bool | None


class EnqueueKeywords(EnqueueManyKeywords, total=False):
    key: str | None


class DeclaredKeywords(RunKeywords, total=False):
    """A schedule's fields, but for those that say what it runs."""

    cron: str | None
    every: Duration | None
    at: Time | None
    calendar: str | Sequence[str] | None
    rrule: str | None
    follows: str | Sequence[str] | None
    days_off: Sequence[str | date] | None
    on_day_off: OnDayOff | None
    tz: Zone | None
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
    alert_failures: int | None
    min_duration: Duration | None
    ping_url: str | None
    paused: bool | None
    tags: Sequence[str] | Set[str] | None
    description: str | None


class OverrideKeywords(TypedDict, total=False):
    """The fields that an override may set. None of them says what is run, where, or with what."""

    cron: str | None
    every: Duration | None
    at: Time | None
    calendar: str | Sequence[str] | None
    rrule: str | None
    follows: str | Sequence[str] | None
    tz: Zone | None
    days_off: Sequence[str | date] | None
    on_day_off: OnDayOff | None
    jitter: Duration | None
    attempts: int | None
    backoff: Duration | None
    timeout: Duration | None
    deadline: Duration | None
    rate: str | None
    lock_size: int | None
    priority: Priority | None
    alert_after: Duration | None
    alert_failures: int | None
    min_duration: Duration | None
    max_duration: Duration | None


class ScheduleKeywords(DeclaredKeywords, total=False):
    task: Task | None
    command: str | Sequence[str] | None
    env: Mapping[str, str] | None
    env_file: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
    cwd: str | os.PathLike[str] | None
    stdin: str | None
    external: bool | None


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
