"""systemd's unit files: where they and their drop-ins are, and the settings that they add up to."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

from jobtick.errors import ScheduleError
from jobtick.formats.text import read_text
from jobtick.importers.lines import joined_lines

MAX_BYTES = 1024 * 1024

# In order of precedence.
_STANDARD_FOLDERS = ("etc/systemd", "run/systemd", "usr/local/lib/systemd", "usr/lib/systemd", "lib/systemd")
_HOME_FOLDERS = (".config/systemd", ".local/share/systemd")


class Setting(NamedTuple):
    section: str
    key: str
    value: str
    line: int


@dataclass(frozen=True)
class Unit:
    """A unit with its drop-ins applied. Keys may repeat, and an empty value clears those before it."""

    name: str
    path: Path
    settings: tuple[Setting, ...]

    def values(self, section: str, key: str) -> list[str]:
        found: list[str] = []
        for setting in self.settings:
            if (setting.section, setting.key) == (section, key):
                if setting.value:
                    found.append(setting.value)
                else:
                    found.clear()
        return found

    def last(self, section: str, key: str) -> str:
        return "".join(self.values(section, key)[-1:])

    def keys_set(self) -> list[tuple[str, str]]:
        """Each section and key that ends up with a value."""
        final = {(setting.section, setting.key): setting.value for setting in self.settings}
        return [place for place, value in final.items() if value]


def search_path(path: Path) -> list[Path]:
    """Where a unit's companions may be: beside it, and in systemd's other folders under the same root."""
    folder = path.absolute().parent
    if folder.name.endswith(".wants"):
        folder = folder.parent
    folders = [folder]
    for kin in (_STANDARD_FOLDERS, _HOME_FOLDERS):
        if standard := next(filter(folder.parent.match, kin), None):
            root = folder.parents[standard.count("/") + 1]
            folders = [root / other / folder.name for other in kin]
    if path.exists() and (path.is_symlink() or folder != path.absolute().parent):
        folders.append(path.resolve().parent)
    return folders


def load_unit(name: str, folders: list[Path]) -> Unit:
    """Read the first copy of a unit, or else of its template. That one overrides or masks the others."""
    prefix, at, instance = name.partition("@")
    kind = name.rpartition(".")[2]
    names = [name, f"{prefix}@.{kind}"] if at else [name]
    path = next((f / n for n in names for f in folders if (f / n).exists()), None)
    if path is None:
        raise ScheduleError(f"{name} was not found. Put it in the same folder as the timer.")
    if not (text := _read(path)).strip():
        raise ScheduleError(f"{name} is masked by {path}, which is empty, so systemd does not run it.")

    # Of two drop-ins with one name the first counts: by folder, then from the longest prefix of the unit's name.
    for dash in reversed(list(re.finditer("-", prefix))):
        family = prefix[: dash.end()]
        names += [f"{family}@{instance}", f"{family}@.{kind}"] * bool(at) + [f"{family}.{kind}"]
    drop_ins: dict[str, Path] = {}
    for folder, owner in (*product(folders, names), *product(folders, [kind])):
        for drop_in in (folder / f"{owner}.d").glob("[!.]*.conf"):
            drop_ins.setdefault(drop_in.name, drop_in)
    settings = list(parse_unit(text, name))
    for file in sorted(drop_ins):
        settings += (setting._replace(line=0) for setting in parse_unit(_read(drop_ins[file]), file))
    for folder, owner, key in product(folders, names, ("Wants", "Requires")):
        links = sorted((folder / f"{owner}.{key.lower()}").glob("[!.]*"))
        settings += (Setting("Unit", key, link.name, 0) for link in links)
    return Unit(name, path, tuple(settings))


def enabled_timers(folders: list[Path]) -> set[str]:
    return {link.name for folder in folders for link in folder.glob("*.wants/*.timer")}


def parse_unit(text: str, name: str) -> Iterator[Setting]:
    section = ""
    for number, line in joined_lines(text, comments="#;", glue=" "):
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            section = line[1:-1]
        elif equals and section and re.fullmatch(r"[\w.-]+", key.strip()):
            yield Setting(section, key.strip(), value.strip(), number)
        else:
            raise ScheduleError(
                f"Line {number} of {name} is not Key=value under a [Section]. Fix or remove it."
            )


def _read(path: Path) -> str:
    try:
        return read_text(path, MAX_BYTES)
    except ScheduleError as error:
        raise ScheduleError(f"{path.name}: {error}") from None
