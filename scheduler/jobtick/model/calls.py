"""A task given as a function, or as a call of one, in place of its name."""

from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Self, TypeVar, Unpack, overload

from jobtick.errors import ScheduleError, shown
from jobtick.model import arguments, parameters
from jobtick.model.keywords import EnqueueKeywords, spelled_out
from jobtick.model.registry import SCRIPTS, declaration_of, named_as, outermost, registry
from jobtick.model.typed import convert_arguments, would_convert
from jobtick.model.values import invalid

if TYPE_CHECKING:
    import typing_extensions

    Result = typing_extensions.TypeVar("Result", covariant=True, default=Any)
else:
    Result = TypeVar("Result", covariant=True)  # it can have a default only from Python 3.13

P = ParamSpec("P")
T = TypeVar("T")
Function = Callable[..., Any]


class Call(Generic[Result]):
    """A function with its arguments, as `call` makes it, for `enqueue`, `gather` and a schedule's `task`."""

    __slots__ = ("_arguments", "_function", "_options")

    def __init__(self, function: Function, arguments: dict[str, Any], options: Mapping[str, Any]) -> None:
        self._function, self._arguments, self._options = function, arguments, options

    @spelled_out(EnqueueKeywords)
    def options(self, **fields: Unpack[EnqueueKeywords]) -> Self:
        """The same call, with these fields of `enqueue`."""
        return type(self)(self._function, self._arguments, {**self._options, **_given(fields)})

    def __repr__(self) -> str:
        return f"<Call of {getattr(self._function, '__qualname__', self._function)}>"


@overload
def call(function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> Call[T]: ...
@overload
def call(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Call[T]: ...
def call(function: Callable[P, object], /, *args: P.args, **kwargs: P.kwargs) -> Call:
    """A call for a worker to make. The function gets what a direct call would give it, or this raises."""
    if not callable(function):
        raise invalid("call", function, "give the function itself, and then its arguments")
    if type(function).__hash__ is None:
        raise invalid("call", type(function).__name__, "a task must be hashable; call it from a function")
    _check_signature(function, len(args), *kwargs.keys())
    dumped = arguments.dump_arguments(args, kwargs, function)
    if dumped and would_convert(outermost(function), args, kwargs):
        dumped = arguments.mark_exact(dumped)
    return Call(function, dumped, {})


def as_call(function: Function, args: object, kwargs: object) -> Call:
    """For a function with `args` and `kwargs`, in which a JSON value stands for what its annotation makes of it."""
    values, named = arguments.check_args(args, "args"), arguments.check_kwargs(kwargs, "kwargs")
    if values or named:
        arguments.dump_arguments(values, named, function)  # refuses what is too large to look through
        values, named = convert_arguments(function, values, named, check_all=True)
    return call(function, *values, **named)


@lru_cache(maxsize=1024)
def _check_signature(function: Function, count: int, /, *names: str) -> None:
    """Only a decorator's own signature says what it takes, since it may add arguments or keep some for itself."""
    try:
        arguments.signature_of(function, follow_wrapped=False).bind(*range(count), **dict.fromkeys(names))
    except TypeError as error:
        title = getattr(function, "__name__", type(function).__name__)
        raise ScheduleError(f"Invalid arguments for {title}(): {error} (match its signature)") from None


def spell_out(task: Call | Function, fields: Mapping[str, Any]) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """The task's name, its fields, and its arguments in their stored form.

    A field is the one given here, else the call's option.
    """
    given = _given(fields)
    if not isinstance(task, Call):
        task = as_call(task, given.pop("args", ()), given.pop("kwargs", {}))
    given = {**task._options, **given}
    if twice := sorted(given.keys() & arguments.FIELDS):
        raise ScheduleError(f"Both a call and {twice[0]} given. Put all the arguments in call().")
    name = _name_for_workers(task._function)
    if name not in registry.tasks:
        parameters.note(name, task._function)
    return name, given, task._arguments


def name_of(task: str | Call | Function) -> str:
    function = task._function if isinstance(task, Call) else task
    if not callable(function):
        return function
    declared = declaration_of(function)
    return declared.name if declared else _import_path(function)


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _name_for_workers(function: Function) -> str:
    if not (declared := declaration_of(function)):
        return _import_path(function)
    if id(function) not in registry.declared and outermost(registry.tasks[declared.name]) is not function:
        raise ScheduleError(
            f"Invalid value for task: {shown(declared.name)} in a wrapper (a worker would run the task without it; "
            "mark the wrapper with @task, under a name of its own)"
        )
    return declared.name


def _import_path(function: Function) -> str:
    module, name = getattr(function, "__module__", ""), getattr(function, "__qualname__", "")
    if named_as(function) != function or module in SCRIPTS:
        raise ScheduleError(
            f"Invalid value for task: {shown(name or function)} (a worker could not find it; mark it with @task, "
            "or move it to the top level of a module that workers can import)"
        )
    return f"{module}:{name}"
