"""Puts a script together from its files in lua/.

Redis builds each of a script's functions anew on every call, at a cost that grows faster than their number. So those
that a script never names are left out, and those that it lists after `--@rare` are built only when first called.
"""

import re
from dataclasses import dataclass
from functools import cache
from hashlib import sha1
from importlib.resources import files
from typing import NamedTuple

from jobtick.store import constants

_DIRECTIVE = re.compile(r"--@(include|rare) (.+)")
_CONSTANT = re.compile(r"\b(?:STATE|KIND|DEFAULT|SHARED)\.\w+")
_FUNCTION = re.compile(r"local function (\w+)\(")
_NAME = re.compile(r"(?<![\w'])(?<![\w\])]\.)\w+")
_PLACE = re.compile(r"@?user_script: ?(\d+)")


@dataclass(frozen=True)
class Script:
    source: bytes
    digest: bytes
    places: tuple[str, ...]  # the file and line that each line of the source came from
    has_receipts: bool  # see lua/includes/transaction.lua

    def with_places(self, error: str) -> str:
        """One of Redis's errors, with each line of the source that it names turned into a file and line."""
        return _PLACE.sub(lambda found: self.places[min(int(found[1]), len(self.places)) - 1], error)


class _Line(NamedTuple):
    text: str
    place: str
    function: str | None  # the top-level function that it is part of


@cache
def script(name: str) -> Script:
    """The prelude and then the script, with each `--@include name` replaced, once, by includes/name.lua."""
    lines: list[_Line] = []
    included: set[str] = set()
    rare: set[str] = set()

    def add(path: str) -> None:
        included.add(path)
        function = None
        for number, text in enumerate((files(__package__) / "lua" / path).read_text("utf-8").splitlines(), 1):
            if directive := _DIRECTIVE.fullmatch(text):
                if directive[1] == "rare":
                    rare.update(directive[2].split())
                elif (other := f"includes/{directive[2]}.lua") not in included:
                    add(other)
            elif text and not text.lstrip().startswith("--"):
                function = start[1] if (start := _FUNCTION.match(text)) else function
                filled = _CONSTANT.sub(lambda found: constants.for_scripts()[found[0]], text)
                lines.append(_Line(filled, f"{path}:{number}", function))
                function = None if text == "end" else function

    add("includes/prelude.lua")
    # From an inner function, Lua finds the prelude's names with no search among all the others.
    lines.append(_Line("return (function()", lines[-1].place, None))
    add(f"{name}.lua")
    lines.append(_Line("end)()", lines[-1].place, None))
    lines = _lean(lines, rare)
    source = "\n".join(line.text for line in lines).encode()
    digest = sha1(source, usedforsecurity=False).hexdigest().encode()
    return Script(source, digest, tuple(line.place for line in lines), "includes/transaction.lua" in included)


def _lean(lines: list[_Line], rare: set[str]) -> list[_Line]:
    names: dict[str | None, set[str]] = {}
    for line in lines:
        names.setdefault(line.function, set()).update(_NAME.findall(line.text.partition(" -- ")[0]))

    def reached(without: set[str]) -> set[str | None]:
        found: list[str | None] = [None]
        for function in found:
            found += (name for name in names[function] - without if name in names and name not in found)
        return set(found)

    common, used = reached(rare), reached(set())
    late = [line for line in lines if line.function in used - common]
    lines = [line for line in lines if line.function in common]
    if not late:
        return lines
    lines = [
        line._replace(text=_NAME.sub(lambda name: "rare()." * (name[0] in rare) + name[0], line.text))
        for line in lines
    ]
    # They go just before the script's last statement, so that they see all that is declared.
    end = max(place for place, line in enumerate(lines) if line.text.startswith("return "))
    table = ", ".join(f"{name} = {name}" for name in sorted(rare) if name in used)
    before, opening, closing = (
        _Line(text, lines[end].place, None)
        for text in (
            "local rare",
            "rare = function()",
            f"local all = {{ {table} }} rare = function() return all end return all end",
        )
    )
    return [before, *lines[:end], opening, *late, closing, *lines[end:]]


def script_names() -> list[str]:
    folders = (each for each in (files(__package__) / "lua").iterdir() if each.name != "includes")
    return sorted(
        f"{each.name}/{file.name.removesuffix('.lua')}" for each in folders for file in each.iterdir()
    )
