"""Puts a script together: the prelude, each module that it can `require`, and its own file, all as they are written.

Redis builds a script's functions anew on every call. So a module's source runs only when it is first required, and the
path of a success requires little. A module that only some calls need is required where it is used.
"""

import re
from dataclasses import dataclass
from functools import cache
from hashlib import sha1
from importlib.resources import files

from jobtick.store import constants

_REQUIRE = re.compile(r"\brequire\('([\w/]+)'\)")
_PLACE = re.compile(r"@?user_script: ?(\d+)")

_BEFORE_MODULES = """\
local loaded, require = {}, nil
local function load_module(name)
if not name then
"""
_AFTER_MODULES = """\
end
end
require = function(name)
  local module = loaded[name] or load_module(name)
  loaded[name] = module
  return module
end
"""


@dataclass(frozen=True)
class Script:
    source: bytes
    digest: bytes
    parts: tuple[tuple[str | None, int], ...]  # each file that the source has, and how many lines that takes
    has_receipts: bool  # see core/transaction.lua

    def with_places(self, error: str) -> str:
        """One of Redis's errors, with each line of the source that it names turned into a file and line."""
        return _PLACE.sub(lambda found: self._place(int(found[1])), error)

    def _place(self, line: int) -> str:
        for file, size in self.parts:
            if line <= size:
                return f"{file}:{line}" if file else "loader.py"
            line -= size
        return "loader.py"


@cache
def script(name: str) -> Script:
    """`runs/enqueue` is runs/scripts/enqueue.lua."""
    own = name.replace("/", "/scripts/")
    modules = [own]
    for module in modules:
        modules += (each for each in _required_by(module) if each not in modules)
    parts: list[tuple[str | None, str]] = [(None, constants.for_prelude())]
    parts += [("core/prelude.lua", source_of("core/prelude")), (None, _BEFORE_MODULES)]
    for module in modules[1:]:
        parts += [(None, f"elseif name == '{module}' then\n"), (f"{module}.lua", source_of(module))]
    parts += [(None, _AFTER_MODULES), (f"{own}.lua", source_of(own))]
    source = "".join(text for _, text in parts).encode()
    digest = sha1(source, usedforsecurity=False).hexdigest().encode()
    sizes = tuple((file, text.count("\n")) for file, text in parts)
    return Script(source, digest, sizes, "core/transaction" in modules)


@cache
def source_of(module: str) -> str:
    return constants.as_module(module) or (files(__package__) / f"{module}.lua").read_text("utf-8")


@cache
def _required_by(module: str) -> list[str]:
    return _REQUIRE.findall(source_of(module))


def script_names() -> list[str]:
    folders = (each for each in files(__package__).iterdir() if (each / "scripts").is_dir())
    return sorted(
        f"{each.name}/{file.name.removesuffix('.lua')}"
        for each in folders
        for file in (each / "scripts").iterdir()
    )
