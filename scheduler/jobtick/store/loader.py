"""Pastes all the Lua files, as they are written, into the one text that Redis is sent. An argument names the script.

Redis builds a text's functions anew on every call. So a file's source runs only when it is first required, and the
path of a success requires little. A module that only some calls need is required where it is used.

Redis also collects garbage every 50 calls, over all the code that it holds. A text for each script, with its own copy
of the modules, would cost a lone run a fifth more.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from hashlib import sha1
from itertools import groupby

from jobtick.store import constants

_PRELUDE = "core/prelude"
_PLACE = re.compile(r"@?user_script: ?(\d+)")

# A file is found by a binary search for the length of its name, and then by the name.
_BEFORE_FILES = """\
local loaded, require = {}, nil
local function run_file(name)
local size = #name
"""
_AFTER_FILES = """\
error('no file ' .. name)
end
require = function(name)
  local module = loaded[name] or run_file(name)
  loaded[name] = module
  return module
end
return run_file(ARGV[7])
"""


@dataclass(frozen=True)
class Bundle:
    source: bytes
    digest: bytes
    parts: tuple[tuple[str | None, int], ...]  # each file that the source has, and how many lines that takes

    def with_places(self, error: str) -> str:
        """One of Redis's errors, with each line of the source that it names turned into a file and line."""
        return _PLACE.sub(lambda found: self._place(int(found[1])), error)

    def _place(self, line: int) -> str:
        for file, size in self.parts:
            if line <= size:
                return f"{file}.lua:{line}" if file else "loader.py"
            line -= size
        return "loader.py"


@cache
def bundle() -> Bundle:
    texts = sources().copy()
    parts: list[tuple[str | None, str]] = [(None, constants.for_prelude())]
    parts += [(_PRELUDE, texts.pop(_PRELUDE)), (None, _BEFORE_FILES)]
    parts += _by_size([[*names] for _, names in groupby(sorted(sorted(texts), key=len), len)], texts)
    parts.append((None, _AFTER_FILES))
    source = "".join(text for _, text in parts).encode()
    digest = sha1(source, usedforsecurity=False).hexdigest().encode()
    return Bundle(source, digest, tuple((file, text.count("\n")) for file, text in parts))


def _by_size(groups: list[list[str]], texts: dict[str, str]) -> Iterator[tuple[str | None, str]]:
    """Each group has the names of one length, shortest first."""
    if half := len(groups) // 2:
        yield None, f"if size < {len(groups[half][0])} then\n"
        yield from _by_size(groups[:half], texts)
        yield None, "else\n"
        yield from _by_size(groups[half:], texts)
        yield None, "end\n"
    else:
        for name in groups[0]:
            yield from ((None, f"if name == '{name}' then\n"), (name, texts[name]), (None, "end\n"))


@cache
def sources() -> dict[str, str]:
    """Each file's text, by its path with no ending."""
    texts, root = {"alert_kinds": constants.alert_kinds()}, os.path.dirname(__file__)
    for folder, folders, names in os.walk(root):
        folders[:] = (each for each in folders if each != "__pycache__")
        for path in (f"{folder}/{name}" for name in names if name.endswith(".lua")):
            with open(path, "rb", buffering=0) as file:
                texts[path[len(root) + 1 : -len(".lua")]] = file.read().decode()
    return texts


@cache
def file_of(script: str) -> bytes:
    """`runs/enqueue` is runs/scripts/enqueue.lua."""
    return script.replace("/", "/scripts/").encode()


@cache
def has_receipts(script: str) -> bool:
    return "require('core/transaction')" in sources()[file_of(script).decode()]


def script_names() -> list[str]:
    return sorted(name.replace("/scripts/", "/") for name in sources() if "/scripts/" in name)
