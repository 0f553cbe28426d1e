"""The Lua scripts, and the requests that operations yield."""

import re
from collections.abc import Generator
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any, NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")


class Call(NamedTuple):
    """A run of a script. Lua reads a JSON null as true, so a request leaves out what it does not set."""

    script: str
    request: dict[str, Any]
    texts: tuple[str, ...] = ()


class Info:
    """A request for the server's INFO, answered with a dict, which is empty if the user may not ask."""


Operation: TypeAlias = Generator[Call | Info, Any, T]


def present(**fields: object) -> dict[str, Any]:
    """The fields that are not `None`."""
    return {name: value for name, value in fields.items() if value is not None}


@cache
def source(script: str) -> str:
    """A script with the prelude before it, and each `--@include name` replaced, once, by lib/name.lua."""
    folder = files(__package__) / "lua"
    included: set[str] = set()

    def expand(text: str) -> str:
        return re.sub(r"^--@include (\w+)$", lambda match: include(match[1]), text, flags=re.MULTILINE)

    def include(name: str) -> str:
        if name in included:
            return ""
        included.add(name)
        return expand((folder / "lib" / f"{name}.lua").read_text("utf-8"))

    return include("prelude") + expand((folder / f"{script}.lua").read_text("utf-8"))


@cache
def digest(script: str) -> str:
    return sha1(source(script).encode(), usedforsecurity=False).hexdigest()
