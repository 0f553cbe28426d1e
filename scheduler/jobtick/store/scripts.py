"""The Lua scripts, and the requests that operations yield."""

import re
from collections import Counter
from collections.abc import Callable, Generator
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any, NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")

_FUNCTION = re.compile(r"^local function (\w+)\(.*?^end$", re.MULTILINE | re.DOTALL)


class Call(NamedTuple):
    """A run of a script. Lua reads a JSON null as true, so a request leaves out what it does not set."""

    script: str
    request: dict[str, Any]
    texts: tuple[str, ...] = ()
    # Work for the client to do while the server runs the script. It may be called any number of times, or never.
    meanwhile: Callable[[], object] | None = None


class Info:
    """A request for the server's INFO, answered with a dict, which is empty if the user may not ask."""


Operation: TypeAlias = Generator[Call | Info, Any, T]


def present(**fields: object) -> dict[str, Any]:
    """The fields that are not `None`."""
    return {name: value for name, value in fields.items() if value is not None}


@cache
def source(script: str) -> str:
    """A script with the prelude before it, and each `--@include name` replaced, once, by includes/name.lua."""
    folder = files(__package__) / "lua"
    included: set[str] = set()

    def expand(text: str) -> str:
        return re.sub(r"^--@include (\w+)$", lambda match: include(match[1]), text, flags=re.MULTILINE)

    def include(name: str) -> str:
        if name in included:
            return ""
        included.add(name)
        return expand((folder / "includes" / f"{name}.lua").read_text("utf-8"))

    return _without_unused(include("prelude") + expand((folder / f"{script}.lua").read_text("utf-8")))


def _without_unused(text: str) -> str:
    """Redis builds each of a script's functions anew on every call, so those that it never names are dropped."""
    names = Counter(re.findall(r"\w+", re.sub(r"^\s*--.*", "", text, flags=re.MULTILINE)))
    lean = _FUNCTION.sub(lambda match: match[0] if names[match[1]] > 1 else "", text)
    return text if lean == text else _without_unused(lean)


@cache
def digest(script: str) -> str:
    return sha1(source(script).encode(), usedforsecurity=False).hexdigest()


def script_names() -> list[str]:
    folders = (each for each in (files(__package__) / "lua").iterdir() if each.name != "includes")
    return sorted(
        f"{each.name}/{file.name.removesuffix('.lua')}" for each in folders for file in each.iterdir()
    )
