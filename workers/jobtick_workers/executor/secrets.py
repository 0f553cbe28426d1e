"""Finds the secrets that an attempt is given, so that what it prints and raises can be masked."""

from collections.abc import Callable, Iterator
from typing import Any

from jobtick.formats.masked import secrets_of
from jobtick.model import parameters
from jobtick.model.schedule import Schedule
from jobtick.runtime.masking import known


def given_to(schedule: Schedule, function: Callable[..., Any] | None = None) -> Iterator[str]:
    """Call it before the task starts, since a task may change its arguments."""
    if schedule.command or schedule.ping_url:
        yield from secrets_of(
            {name: getattr(schedule, name) for name in ("command", "stdin", "env", "ping_url")}
        )
    if kwargs := schedule.kwargs:
        yield from known.in_data(kwargs)
    if args := schedule.args:
        yield from known.in_data(args)
        if function and schedule.task:
            parameters.note(schedule.task, function)
            if named := parameters.noted.get(schedule.task):
                yield from parameters.secrets_in(args, kwargs, named)
