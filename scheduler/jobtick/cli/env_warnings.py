"""Warnings about definitions that are valid, and unlikely to do what was meant."""

import re
from collections.abc import Iterable

from jobtick.cli.display import warn
from jobtick.errors import shown
from jobtick.model.schedule import Schedule
from jobtick.reports.wording import some

# Without braces it has to stand as a part of a path would, since passwords and their hashes hold dollar signs too.
_REFERENCE = re.compile(r"\$\{[A-Za-z_][^{}]*\}|(?<![^\s:/=])\$[A-Z_][A-Z0-9_]*(?![^\s:/])")
_MOST_NAMED = 10


def warn_of_references(schedules: Iterable[Schedule]) -> None:
    found = [
        f"{shown(name)} of {shown(schedule.id)}"
        for schedule in schedules
        for name, value in schedule.env.items()
        if _REFERENCE.search(value)
    ]
    if found:
        warn(
            f"env is not expanded, so the $ in {some(found, _MOST_NAMED)} reaches the command as it is. "
            "For a value that only the worker has, use env_file."
        )
