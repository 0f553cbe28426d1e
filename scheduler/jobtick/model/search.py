"""Finding runs by their keys and arguments."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from jobtick.model.run import Run
from jobtick.model.values import check_name, invalid

# In place of a name, it stands for the key and every argument.
ANYWHERE = ""
# A search looks at so many of the newest runs.
MOST_SEARCHED = 100_000
CUT_SHORT = f"Only the newest {MOST_SEARCHED:,} runs were searched. Narrow the search by state."


def read_conditions(words: Sequence[str]) -> dict[str, str]:
    """From words such as "order=1234"."""
    conditions: dict[str, str] = {}
    for word in words:
        name, equals, value = (part.strip() for part in word.partition("="))
        if not (name and equals):
            raise invalid("where", word, "write it as NAME=VALUE, such as order=1234")
        if conditions.setdefault(name, value) != value:
            raise invalid("where", word, f"{name} is given twice, with different values; keep one")
    return conditions


def check_conditions(where: object) -> dict[str, str]:
    if not isinstance(where, Mapping):
        raise invalid("where", where, 'give a dict, such as {"order": 1234}')
    return {check_name(name, "where"): _text(value) for name, value in where.items()}


def matches(run: Run, conditions: Mapping[str, str]) -> bool:
    """Values are compared as text, so 1234 finds both the number and the string."""
    return all(value in map(_text, _candidates(run, name)) for name, value in conditions.items())


def _candidates(run: Run, name: str) -> list[Any]:
    """Positional arguments are stored with no names, so any of them may be the one."""
    if name == ANYWHERE:
        given = [*run.args, *run.kwargs.values()]
        inner = [value for each in given if isinstance(each, dict) for value in each.values()]
        return [*given, *inner, *filter(None, [run.key])]
    if name in run.kwargs:
        return [run.kwargs[name]]
    fields = [
        each[name] for each in (*run.args, *run.kwargs.values()) if isinstance(each, dict) and name in each
    ]
    return fields or ([run.key] if name == "key" and run.key else run.args)


def _text(value: object) -> str:
    return json.dumps(value) if value is None or isinstance(value, bool | list | dict) else str(value)
