"""The requests that operations yield, and how a script is assembled from its files."""

import re
from collections import Counter
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import Any, NamedTuple, TypeAlias, TypeVar

from jobtick.store import constants

T = TypeVar("T")

_INCLUDE = re.compile(r"--@include (\w+)")
_CONSTANT = re.compile(r"\b(?:STATE|KIND|DEFAULT|SHARED)\.\w+")
_FUNCTION = re.compile(r"^local function (\w+)\(.*?^end$", re.MULTILINE | re.DOTALL)
_PLACE = re.compile(r"@?user_script: ?(\d+)")


class Call(NamedTuple):
    """A run of a script. Lua reads a JSON null as true, so a request leaves out what it does not set."""

    script: str
    request: dict[str, Any]
    texts: tuple[str, ...] = ()
    # Work for the client to do while the server runs the script. It may be called any number of times, or never.
    meanwhile: Callable[[], object] | None = None


class Info:
    """A request for the server's INFO, answered with a dict, which is empty if the user may not ask."""


class Sleep(NamedTuple):
    seconds: float


Operation: TypeAlias = Generator[Call | Info | Sleep, Any, T]


def present(**fields: object) -> dict[str, Any]:
    """The fields that are not `None`."""
    return {name: value for name, value in fields.items() if value is not None}


@dataclass(frozen=True)
class Script:
    source: bytes
    digest: bytes
    places: tuple[str, ...]  # the file and line that each line of the source came from
    has_receipts: bool  # see lua/includes/transaction.lua

    def with_places(self, error: str) -> str:
        """One of Redis's errors, with each line of the source that it names turned into a file and line."""
        return _PLACE.sub(lambda found: self.places[min(int(found[1]), len(self.places)) - 1], error)


@cache
def script(name: str) -> Script:
    """The prelude and then the script, with each `--@include name` replaced, once, by includes/name.lua."""
    lines: list[str] = []
    places: list[str] = []
    included: set[str] = set()

    def add(path: str) -> None:
        if path in included:
            return
        included.add(path)
        for number, line in enumerate((files(__package__) / "lua" / path).read_text("utf-8").splitlines(), 1):
            if include := _INCLUDE.fullmatch(line):
                add(f"includes/{include[1]}.lua")
            elif not line.lstrip().startswith("--"):
                lines.append(_CONSTANT.sub(lambda found: constants.for_scripts()[found[0]], line))
                places.append(f"{path}:{number}")

    add("includes/prelude.lua")
    add(f"{name}.lua")
    source = _without_unused("\n".join(lines)).encode()
    digest = sha1(source, usedforsecurity=False).hexdigest().encode()
    return Script(source, digest, tuple(places), "includes/transaction.lua" in included)


def _without_unused(text: str) -> str:
    """Redis builds each of a script's functions anew on every call, so those that it never names become blank lines."""
    names = Counter(re.findall(r"\w+", text))
    lean = _FUNCTION.sub(lambda match: match[0] if names[match[1]] > 1 else "\n" * match[0].count("\n"), text)
    return text if lean == text else _without_unused(lean)


def script_names() -> list[str]:
    folders = (each for each in (files(__package__) / "lua").iterdir() if each.name != "includes")
    return sorted(
        f"{each.name}/{file.name.removesuffix('.lua')}" for each in folders for file in each.iterdir()
    )
