"""How a shape names one of the application's classes, and how another process finds that class."""

import importlib
import inspect
import sys
from collections.abc import Callable
from functools import lru_cache, reduce
from types import SimpleNamespace
from typing import Any, get_args, get_origin, get_type_hints

from jobtick.model.encoding import UnfitError
from jobtick.model.registry import SCRIPTS

Function = Callable[..., Any]


def path_of(kind: type, function: Function | None) -> str:
    path = f"{kind.__module__}:{kind.__qualname__}"
    if find_class(path, function, may_import=False) is not kind:
        raise UnfitError(
            f"another process could not find the class {kind.__name__}; move it to the top level of a module, "
            "or name it in the task's annotations"
        )
    return path


def find_class(path: str, function: Function | None, *, may_import: bool) -> type | None:
    """By its path, or else among the task's annotations, which also find one that is local or has moved."""
    module, _, name = path.partition(":")
    if module not in SCRIPTS:
        home = sys.modules.get(module) or (_imported(module) if may_import else None)
        found = reduce(lambda owner, part: getattr(owner, "__dict__", {}).get(part), name.split("."), home)
        if isinstance(found, type):
            return found
    return _annotated(function).get(name) if function else None


def _imported(module: str) -> object:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        return None


def annotations_of(owner: Any) -> dict[str, Any]:
    """Each is resolved alone, so that a name imported only for type checkers costs no other its type."""
    owner = inspect.unwrap(owner)
    if not (isinstance(owner, type) or inspect.isroutine(owner)):
        owner = type(owner).__call__
    module = sys.modules.get(getattr(owner, "__module__", ""))
    names = getattr(owner, "__globals__", None) or getattr(module, "__dict__", {})
    if sys.version_info >= (3, 14):
        from annotationlib import Format, get_annotations

        written = get_annotations(owner, format=Format.FORWARDREF)
    else:
        written = inspect.get_annotations(owner)
    resolved = {}
    for name, annotation in written.items():
        alone = SimpleNamespace(__annotations__={"it": annotation})
        try:
            resolved[name] = get_type_hints(alone, names, include_extras=True)["it"]
        except Exception:
            continue
    return resolved


@lru_cache(maxsize=1024)
def _annotated(function: Function) -> dict[str, type]:
    """The classes that a function's annotations lead to, by their qualified names."""
    found: dict[str, type] = {}
    seen: dict[int, object] = {}
    pending = list(annotations_of(function).values())
    while pending:
        if id(each := pending.pop()) in seen:
            continue
        seen[id(each)] = each
        pending += get_args(each)
        if origin := get_origin(each):
            pending.append(origin)
        elif isinstance(each, type):
            found.setdefault(each.__qualname__, each)
            if fields := getattr(each, "__pydantic_fields__", None):
                pending += [field.annotation for field in fields.values()]
            else:
                pending += [hint for base in each.__mro__ for hint in annotations_of(base).values()]
        else:  # a type alias, a NewType or a literal
            pending += [getattr(each, name, type(each)) for name in ("__value__", "__supertype__")]
    return found
