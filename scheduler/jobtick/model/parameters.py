"""The names of a task's positional parameters, which tell whether a positional argument is a secret.

Whoever has the function notes them here, and sends them to Redis for the processes that do not have it.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jobtick.model.arguments import Function, signature_of
from jobtick.model.registry import outermost, registry
from jobtick.runtime.masking import known, names

# A line for each decorator, and last the function's, such as "user password= *rest". One with "=" has a default.
Parameters = str

# By task, and only if one of them has a secret's name.
noted: dict[str, Parameters] = {}
# The function of each registered task that `of` has looked at.
_registered: dict[str, Function] = {}


def note(task: str, function: Function, supplied: int = 0) -> None:
    """`supplied` is how many of its first parameters a framework fills."""
    try:
        found = _read(function, supplied)
    except TypeError:  # it cannot be hashed
        found = _read.__wrapped__(function, supplied)
    if found:
        noted[task] = found


def of(tasks: Iterable[str]) -> dict[str, Parameters]:
    """For those of the tasks that this process knows to take a secret."""
    found = {}
    for task in tasks:
        function = registry.tasks.get(task)
        if function and _registered.get(task) is not function:
            note(task, outermost(function))
            _registered[task] = function
        if task in noted:
            found[task] = noted[task]
    return found


def secrets_in(args: Sequence[Any], kwargs: Mapping[str, Any], parameters: Parameters) -> Iterator[str]:
    """A decorator may add arguments or keep some, so behind one an argument counts under each name that it may get."""
    named_outside = 0
    for depth, line in enumerate(parameters.split("\n")):
        words = line.split()
        rest = words.pop() if words and words[-1].startswith("*") else ""
        unfilled = [word for word in words if word.rstrip("=") not in kwargs]
        kept = added = 0
        if depth:
            kept = max(named_outside, 0 if rest else len(args) - len(unfilled))
            missing = sum(not word.endswith("=") for word in unfilled) - len(args)
            added = max(missing, 1 if rest or len(args) < len(unfilled) else 0)
        for shift in range(-kept, added + 1):
            for place, value in enumerate(args, shift):
                if place >= 0:
                    name = unfilled[place] if place < len(unfilled) else rest
                    yield from known.in_data(value, name.strip("*="))
        named_outside += len(unfilled) if rest else 0


@lru_cache(maxsize=4096)
def _read(function: Function, supplied: int) -> Parameters:
    layers: list[Callable[..., Any]] = []

    def collect(layer: Callable[..., Any]) -> bool:
        layers.append(layer)
        return False

    with suppress(ValueError):  # its wrappers go round in a circle
        layers.append(inspect.unwrap(function, stop=collect))
    lines = [_words(layer) for layer in layers]
    if inspect.ismethod(function):
        supplied += len(lines) > 1  # what a bound method wraps still has `self`
    lines[-1] = [word for place, word in enumerate(lines[-1]) if place >= supplied or word.startswith("*")]
    takes_secret = any(names.is_secret_name(word.strip("*=")) for line in lines for word in line)
    return "\n".join(map(" ".join, lines)) if takes_secret else ""


def _words(function: Function) -> list[str]:
    try:
        every = signature_of(function, follow_wrapped=False).parameters.values()
    except TypeError:
        return ["*args"]
    return [
        "*" * (each.kind is each.VAR_POSITIONAL) + each.name + "=" * (each.default is not each.empty)
        for each in every
        if each.kind <= each.VAR_POSITIONAL
    ]
