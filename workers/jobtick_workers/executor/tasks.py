"""Finds and calls a Python task, plain or async, inside the application's hooks."""

import asyncio
import importlib
import inspect
import re
import sys
import traceback
from collections.abc import Awaitable, Callable
from functools import cache, reduce
from typing import Any

from jobtick.errors import PermanentError, shown, suggestion
from jobtick.model.registry import registry
from jobtick.store.attempts import Outcome

MAX_ERROR = 1000
MAX_TRACEBACK = 8000
_IMPORT_PATH = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*(\.[^\W\d]\w*)*")


class UnknownTaskError(LookupError):
    pass


def find_task(name: str) -> Callable[..., Any]:
    return registry.tasks.get(name) or _imported(name)


@cache
def _imported(name: str) -> Callable[..., Any]:
    detail = ""
    if _IMPORT_PATH.fullmatch(name):
        module, _, attribute = name.partition(":")
        try:
            imported = importlib.import_module(module)
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise  # the module is there, and something that it needs is not
            detail = f" There is no module {shown(module)}."
        else:
            function = reduce(lambda owner, part: getattr(owner, part, None), attribute.split("."), imported)  # type: ignore[arg-type,return-value]
            if callable(function):
                return function
            detail = f" Module {shown(module)} has no function {shown(attribute)}."
    known = ", ".join(sorted(registry.tasks)) or "none (start the worker with --import MODULE)"
    raise UnknownTaskError(
        f"Unknown task {shown(name)}.{detail}{suggestion(name, registry.tasks)} Known tasks: {known}"
    )


class Caller:
    """Calls functions, and awaits async ones on one event loop, so that pools opened on it stay usable."""

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None

    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        if result is None or not inspect.isawaitable(result):
            return result
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
        return self._loop.run_until_complete(result)

    def call_task(self, function: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        result = function(*args, **kwargs)
        if result is None:
            return None
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise PermanentError("The task is a generator, so none of its body ran. Remove its `yield`.")
        return self.call(_tidily, result) if inspect.isawaitable(result) else result

    def close(self) -> None:
        if self._loop is not None:
            self._loop.close()


async def _tidily(work: Awaitable[Any]) -> Any:
    """Cancel what the attempt started and left, which would otherwise wake up during some later attempt."""
    earlier = asyncio.all_tasks()
    try:
        return await work
    finally:
        if left := asyncio.all_tasks() - earlier:
            for task in left:
                task.cancel()
            await asyncio.wait(left, timeout=5)


def outcome_of(error: BaseException) -> Outcome:
    if isinstance(error, SystemExit) and error.code in (None, 0):
        return Outcome("succeeded")
    if isinstance(error, UnknownTaskError):
        return Outcome("failed", _cut(str(error), MAX_TRACEBACK))
    frames = error.__traceback__
    while (
        frames
        and frames.tb_next
        and frames.tb_frame.f_globals.get("__name__", "").startswith("jobtick_workers")
    ):
        frames = frames.tb_next
    lines = "".join(traceback.format_exception(type(error), error, frames))
    if sys.stderr and not sys.stderr.closed:
        print(lines, end="", file=sys.stderr)
    summary = " ".join("".join(traceback.format_exception_only(error)).split())
    return Outcome(
        "permanent" if isinstance(error, PermanentError) else "failed",
        _cut(summary.removeprefix("jobtick.errors."), MAX_ERROR),
        _cut(lines, MAX_TRACEBACK),
        error.code if isinstance(error, SystemExit) and isinstance(error.code, int) else None,
    )


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 3]} [...] {text[-most * 2 // 3 :]}"
