"""Finds the secrets that an attempt is given, so that what it prints and raises can be masked."""

import inspect
from collections.abc import Callable, Iterator
from typing import Any

from jobtick.formats.masked import secrets_of
from jobtick.model.schedule import Schedule
from jobtick.runtime.masking import known, names

# By task, and empty unless one of them has a secret's name.
_parameters: dict[str | None, list[inspect.Parameter]] = {}


def given_to(schedule: Schedule, function: Callable[..., Any] | None = None) -> Iterator[str]:
    """Call it before the task starts, since a task may change its arguments."""
    if schedule.command or schedule.ping_url:
        yield from secrets_of(
            {name: getattr(schedule, name) for name in ("command", "stdin", "env", "ping_url")}
        )
    if schedule.kwargs:
        yield from known.in_data(schedule.kwargs)
    if schedule.args:
        yield from known.in_data(schedule.args)
        if function and (parameters := _parameters_of(schedule.task, function)):
            unfilled = [each for each in parameters if each.name not in schedule.kwargs]
            # Any that are required and not given come from a decorator, which passes them first.
            skipped = max(sum(each.default is each.empty for each in unfilled) - len(schedule.args), 0)
            for parameter, value in zip(unfilled[skipped:], schedule.args, strict=False):
                yield from known.in_data(value, parameter.name)


def _parameters_of(task: str | None, function: Callable[..., Any]) -> list[inspect.Parameter]:
    if task not in _parameters:
        try:
            every = [*inspect.signature(function).parameters.values()]
        except (TypeError, ValueError):  # some built-in functions have no signature
            every = []
        positional = [each for each in every if each.kind <= each.POSITIONAL_OR_KEYWORD]
        _parameters[task] = positional if any(names.is_secret_name(each.name) for each in positional) else []
    return _parameters[task]
