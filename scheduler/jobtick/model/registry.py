"""Tasks and hooks, as an application declares them, and what a running task can ask."""

import inspect
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
    nullcontext,
)
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

from jobtick.errors import StateError
from jobtick.model.run import CurrentRun, Run

Start = TypeVar("Start", bound=Callable[[], Awaitable[object] | object])
Manager = AbstractContextManager[object] | AbstractAsyncContextManager[object]
Around = TypeVar("Around", bound=Callable[[CurrentRun], Iterator[object] | AsyncIterator[object] | Manager])
Failure = TypeVar("Failure", bound=Callable[[Run, BaseException | None], Awaitable[object] | object])

# The modules that another process cannot import by name.
SCRIPTS = ("__main__", "__mp_main__")


class Declared(NamedTuple):
    name: str
    defaults: dict[str, Any]
    retry_on: tuple[type[BaseException], ...] | None = None  # with none, any exception is retried
    aliases: tuple[str, ...] = ()


@dataclass
class Registry:
    tasks: dict[str, Callable[..., Any]] = field(default_factory=dict)
    named: dict[str, Declared] = field(default_factory=dict)  # what was declared under each of those names
    paths: dict[str, Callable[..., Any]] = field(
        default_factory=dict
    )  # those that declare options, by import path
    # By the function's `id`, which no other gets while it is kept here.
    declared: dict[int, tuple[Callable[..., Any], Declared]] = field(default_factory=dict)
    scheduled: dict[str, tuple[Callable[..., Any], dict[str, Any]]] = field(default_factory=dict)  # by id
    on_start: list[Callable[[], object]] = field(default_factory=list)
    on_stop: list[Callable[[], object]] = field(default_factory=list)
    on_flush: list[Callable[[], object]] = field(default_factory=list)  # integrations', after `on_stop`
    around: list[Callable[[CurrentRun], Any]] = field(default_factory=list)  # each gives a `Manager`
    on_failure: list[Callable[[Run, BaseException | None], object]] = field(default_factory=list)
    # The executor puts its own here: it knows which run the calling code belongs to.
    find_run: Callable[[], CurrentRun | None] = lambda: None

    # For a framework to set.
    before_fork: list[Callable[[], object]] = field(default_factory=list)  # once a worker has imported all
    before_declaring: list[Callable[[], object]] = field(default_factory=list)  # registers its own tasks
    around_failure_hook: Callable[[], AbstractContextManager[object]] = nullcontext
    # Gives the function that runs one of the framework's own task objects, and anything else as it is.
    adapt: Callable[[Any], Any] = lambda thing: thing
    # When set, functions that share a name, and were given no other, are told apart by their modules.
    namesakes: dict[str, dict[str, Callable[..., Any]]] | None = None


registry = Registry()


def declaration_of(function: Callable[..., Any]) -> Declared | None:
    """What `@task` said of this function, or of one that it wraps."""
    marked = inspect.unwrap(function, stop=lambda each: id(each) in registry.declared)
    return registry.declared[id(marked)][1] if id(marked) in registry.declared else None


def declared_as(name: str, function: Callable[..., Any] | None = None) -> Declared | None:
    """What `@task` said of the task with this name. For an import path, give its function if you have it."""
    if name in registry.tasks and name in registry.named:
        return registry.named[name]
    function = function or registry.paths.get(name)
    return declaration_of(function) if function else None


def outermost(function: Callable[..., Any]) -> Callable[..., Any]:
    """With any decorators above its `@task`, as a direct call by its name would find it."""
    found = named_as(function)
    if found is not function and inspect.unwrap(found, stop=lambda each: each is function) is function:
        return cast(Callable[..., Any], found)
    return function


def named_as(function: Callable[..., Any]) -> Any:
    """What its module has under its name."""
    found = sys.modules.get(getattr(function, "__module__", ""))
    for part in getattr(function, "__qualname__", "").split("."):
        found = getattr(found, part, None)
    return found


def current_run() -> CurrentRun:
    """The run that this task is an attempt of."""
    if (run := registry.find_run()) is None:
        raise StateError("current_run() was called outside a run. In a test, use jobtick.testing.run_task.")
    return run


def on_worker_start(hook: Start) -> Start:
    """Call `hook()` in each worker process after its fork and before its first run. Open connections here."""
    registry.on_start.append(hook)
    return hook


def on_worker_stop(hook: Start) -> Start:
    """Call `hook()` in each worker process as it ends cleanly, before `atexit` and the flush of logging."""
    registry.on_stop.append(hook)
    return hook


def around_attempt(hook: Around) -> Around:
    """Wrap each attempt in `hook(run)`: a generator that yields once, or a function that gives a context manager.

    Either may be async.
    """
    if inspect.isgeneratorfunction(hook):
        registry.around.append(contextmanager(hook))
    elif inspect.isasyncgenfunction(hook):
        registry.around.append(asynccontextmanager(hook))
    else:
        registry.around.append(hook)
    return hook


def on_final_failure(hook: Failure) -> Failure:
    """Call `hook(run, error)` when a run has failed for good. `error` is what the task raised, if it raised."""
    registry.on_failure.append(hook)
    return hook
