"""Finds the function that a task's name stands for."""

import importlib
import re
import sys
from collections.abc import Callable
from functools import reduce
from typing import Any

from jobtick.errors import shown, suggestion
from jobtick.model.registry import outermost, registry

_IMPORT_PATH = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*:[^\W\d]\w*(\.[^\W\d]\w*)*")
_imported: dict[str, Callable[..., Any]] = {}


class UnknownTaskError(LookupError):
    pass


def known_task(name: str) -> Callable[..., Any] | None:
    """The function, if finding it takes no import."""
    return outermost(function) if (function := registry.tasks.get(name)) else _imported.get(name)


def may_be_imported(name: str) -> bool:
    return bool(_IMPORT_PATH.fullmatch(name))


def find_task(name: str) -> Callable[..., Any]:
    if function := known_task(name):
        return function
    detail = ""
    if may_be_imported(name):
        module, _, attribute = name.partition(":")
        try:
            imported: Any = importlib.import_module(module)
        except ModuleNotFoundError as error:
            if not f"{module}.".startswith(f"{error.name}."):
                raise  # the module is there, and something that it needs is not
            detail = f" There is no module {shown(module)}."
        else:
            found = reduce(lambda owner, part: getattr(owner, part, None), attribute.split("."), imported)
            if callable(found := registry.adapt(found)):
                return _imported.setdefault(name, found)
            detail = f" Module {shown(module)} has no function {shown(attribute)}."
    raise unknown(name, detail)


def unknown(name: str, detail: str = "") -> UnknownTaskError:
    known = ", ".join(sorted(registry.tasks)) or "none (start the worker with --import MODULE)"
    return UnknownTaskError(
        f"Unknown task {shown(name)}.{detail}{suggestion(name, registry.tasks)} Known tasks: {known}"
    )


def green_threads() -> str | None:
    """What to tell the user, if a library has put its own threads and sockets in place of Python's."""
    gevent, eventlet = sys.modules.get("gevent.monkey"), sys.modules.get("eventlet.patcher")
    name = (
        "gevent" if gevent and gevent.saved else "eventlet" if eventlet and eventlet.already_patched else None
    )
    return name and (
        f"{name} has patched the standard library, and the worker needs real threads and sockets to keep its "
        "timeouts. Do not patch in modules that the worker imports; use --per-process for concurrency."
    )
