"""The `@task` and `@scheduled` decorators."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar, Unpack, overload

from jobtick.errors import ScheduleError, shown, suggestion
from jobtick.model.keywords import DeclaredKeywords, TaskKeywords, spelled_out
from jobtick.model.registry import SCRIPTS, Declared, declaration_of, registry
from jobtick.model.schedule import FIELDS, Schedule
from jobtick.model.values import check_name, invalid

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")
Errors = type[BaseException] | Sequence[type[BaseException]]


@overload
def task(name: F) -> F: ...
@overload
def task(
    name: str | None = None,
    *,
    aliases: Sequence[str] = (),
    retry_on: Errors | None = None,
    **options: Unpack[TaskKeywords],
) -> Callable[[F], F]: ...
@spelled_out(TaskKeywords)
def task(
    name: Any = None,
    *,
    aliases: Sequence[str] = (),
    retry_on: Errors | None = None,
    **options: Unpack[TaskKeywords],
) -> Any:
    """Register a function, plain or async, under a name; by default its own. It stays an ordinary function.

    It also answers to its `aliases`. The options fill what a call or a schedule does not give, however that names
    the task. With `retry_on`, any other exception fails the run at once.
    """
    if not isinstance(aliases, list | tuple | set | frozenset):
        raise invalid("aliases", aliases, 'give a list of names, such as ["old"]')
    retried = None if retry_on is None else _check_errors(retry_on)
    defaults = {option: value for option, value in options.items() if value is not None}
    for option, value in defaults.items():
        if option not in TaskKeywords.__annotations__:
            near = suggestion(option, TaskKeywords.__annotations__)
            raise ScheduleError(
                f"@task takes no {shown(option)}.{near or ' Give that to enqueue or the schedule.'}"
            )
        FIELDS[option].kind.parse(value, option)

    def register(function: F) -> F:
        own = _own_names(function) if name is None or callable(name) else [name]
        names = [check_name(each, "task") for each in own] + [check_name(each, "aliases") for each in aliases]
        for each in names:
            if _clashes(earlier := registry.tasks.get(each, function), function):
                raise ScheduleError(
                    f"Task {shown(each)} is already {_origin(earlier)}. Give {_origin(function)} another name, "
                    f"such as @task({shown(_full_name(function, each))})."
                )
        registry.tasks.update(dict.fromkeys(names, function))
        declared = Declared(
            names[0], defaults, retried, tuple(each for each in names[len(own) :] if each not in own)
        )
        registry.named.update(dict.fromkeys(names, declared))
        _declare(function, declared)
        if defaults and "<" not in (path := _origin(function)) and function.__module__ not in SCRIPTS:
            registry.paths[path] = function
        return function

    return register(name) if callable(name) else register


def _check_errors(retry_on: object) -> tuple[type[BaseException], ...]:
    kinds = tuple(retry_on) if isinstance(retry_on, list | tuple | set | frozenset) else (retry_on,)
    for kind in kinds:
        if not (isinstance(kind, type) and issubclass(kind, BaseException)):
            raise invalid("retry_on", kind, "give classes of exceptions, such as (OSError, TimeoutError)")
    return kinds


def _declare(function: Callable[..., Any], declared: Declared) -> None:
    registry.declared[id(function)] = function, declared


def _own_names(function: Callable[..., Any]) -> list[str]:
    """Once two share a name it goes to neither, so that no run reaches the wrong one."""
    bare = function.__name__
    if registry.namesakes is None or function.__module__ in SCRIPTS:
        return [bare]
    full, namesakes = _full_name(function, bare), registry.namesakes.setdefault(bare, {})
    namesakes[full] = function
    if len(namesakes) == 1:
        return [bare, full]
    for name, other in namesakes.items():
        if registry.tasks.get(bare) is other:
            del registry.tasks[bare]
            declared = registry.declared[id(other)][1]._replace(name=name)
            registry.named.update(dict.fromkeys((name, *declared.aliases), declared))
            _declare(other, declared)
    return [full]


def _full_name(function: Callable[..., Any], name: str) -> str:
    return f"{str(function.__module__).removesuffix('.tasks')}.{name}"


@spelled_out(DeclaredKeywords)
def scheduled(id: str, **fields: Unpack[DeclaredKeywords]) -> Callable[[T], T]:
    """Declare a task and a schedule for it, which `declared_schedules` then lists. It touches no Redis.

    The task takes the schedule's id as its name, unless it has one from `@task` or another `@scheduled`.
    """
    if callable(id):
        raise ScheduleError(
            '@scheduled needs an id and a timing, such as @scheduled("report", cron="0 7 * * *").'
        )
    if extra := sorted(fields.keys() & {"task", "command", "external"}):
        raise ScheduleError(
            f"@scheduled takes no {extra[0]}, since it runs the function under it. Remove that."
        )

    def declare(marked: T) -> T:
        function = registry.adapt(marked)
        earlier, _ = registry.scheduled.get(check_name(id, "id"), (function, {}))
        if _clashes(earlier, function):
            raise ScheduleError(
                f"Schedule {shown(id)} is already declared on {_origin(earlier)}. Give {_origin(function)} another id."
            )
        if declared := declaration_of(function):
            _declare(function, declared)  # it may be a wrapper, which its module has yet to name
        else:
            task(id)(function)
        Schedule(id, task=function, **fields)  # so that a fault is reported from the line that has it
        registry.scheduled[id] = function, dict(fields)
        return marked

    return declare


def declared_schedules() -> list[Schedule]:
    """What `@scheduled` has declared in the modules imported so far, for `sync`."""
    return [Schedule(id, task=function, **fields) for id, (function, fields) in registry.scheduled.items()]


def _clashes(earlier: Callable[..., Any], function: Callable[..., Any]) -> bool:
    """A script that is also imported by its name defines each of its tasks twice."""
    return _origin(earlier) != _origin(function) and earlier.__module__ not in SCRIPTS


def _origin(function: Callable[..., Any]) -> str:
    return f"{function.__module__}:{getattr(function, '__qualname__', type(function).__qualname__)}"
