"""Finds the secrets that an attempt is given, so that what it prints and raises can be masked."""

from collections.abc import Callable, Iterator
from typing import Any

from jobtick.model import parameters
from jobtick.model.work import Work
from jobtick.reports.masked import secrets_of
from jobtick.runtime.masking import known


def given_to(definition: Work, function: Callable[..., Any] | None = None) -> Iterator[str]:
    """Call it before the task starts, since a task may change its arguments."""
    given = vars(definition)  # its attributes would be copies
    args, kwargs = given.get("args"), given.get("kwargs", {})
    if given.get("command") or definition.ping_url:
        yield from secrets_of(
            {name: getattr(definition, name) for name in ("command", "stdin", "env", "ping_url")}
        )
    if kwargs:
        yield from known.in_data(kwargs)
    if args:
        yield from known.in_data(args)
        if function and definition.task:
            parameters.note(definition.task, function)
            if named := parameters.noted.get(definition.task):
                yield from parameters.secrets_in(args, kwargs, named)
