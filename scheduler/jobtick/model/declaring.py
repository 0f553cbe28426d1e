"""The `@task` decorator."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, Unpack, overload

from jobtick.errors import ScheduleError, shown, suggestion
from jobtick.model.keywords import TaskKeywords, spelled_out
from jobtick.model.registry import Declared, registry
from jobtick.model.schedule import FIELDS
from jobtick.model.values import check_name, invalid

F = TypeVar("F", bound=Callable[..., Any])


@overload
def task(name: F) -> F: ...
@overload
def task(
    name: str | None = None, *, aliases: Sequence[str] = (), **options: Unpack[TaskKeywords]
) -> Callable[[F], F]: ...
@spelled_out(TaskKeywords)
def task(name: Any = None, *, aliases: Sequence[str] = (), **options: Unpack[TaskKeywords]) -> Any:
    """Register a function, plain or async, under a name; by default its own. It stays an ordinary function.

    It also answers to its `aliases`. The options are defaults for a run that is given the function or a `call`.
    """
    if not isinstance(aliases, list | tuple | set | frozenset):
        raise invalid("aliases", aliases, 'give a list of names, such as ["old"]')
    defaults = {option: value for option, value in options.items() if value is not None}
    for option, value in defaults.items():
        if option not in TaskKeywords.__annotations__:
            near = suggestion(option, TaskKeywords.__annotations__)
            raise ScheduleError(
                f"@task takes no {shown(option)}.{near or ' Give that to enqueue or the schedule.'}"
            )
        FIELDS[option].kind.parse(value, option)

    def register(function: F) -> F:
        own = check_name(function.__name__ if name is None or callable(name) else name, "task")
        names = [own, *(check_name(alias, "aliases") for alias in aliases)]
        for each in names:
            earlier = registry.tasks.get(each, function)
            # A script that is also imported by its name defines each of its tasks twice.
            twice = earlier.__module__ in ("__main__", "__mp_main__")
            if _origin(earlier) != _origin(function) and not twice:
                raise ScheduleError(
                    f"Task {shown(each)} is already {_origin(earlier)}. Give {_origin(function)} another name."
                )
        registry.tasks.update(dict.fromkeys(names, function))
        registry.declared[id(function)] = function, Declared(own, defaults)
        return function

    return register(name) if callable(name) else register


def _origin(function: Callable[..., Any]) -> str:
    return f"{function.__module__}:{getattr(function, '__qualname__', type(function).__qualname__)}"
