"""Puts a script together from its files in lua/.

Redis builds each of a script's functions anew on every call, at a cost that grows faster than their number. So the
top-level functions become entries of one table, each built when it is first wanted. That also keeps a long script
within Lua's limit of 200 local names. Those listed after `--@eager` are built together, which is cheaper for each.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import sha1
from importlib.resources import files
from typing import NamedTuple

from jobtick.store import constants

_DIRECTIVE = re.compile(r"--@(include|eager) (.+)")
_CONSTANT = re.compile(r"\b(?:STATE|KIND|DEFAULT|SHARED)\.\w+")
_CONTINUES = re.compile(r" |(?:end|else|elseif|until)\b|}")
_FUNCTION = re.compile(r"local function (\w+)")
_VARIABLES = re.compile(r"local (?!function )(\w+(?:, \w+)*)( =)?")
_DECLARED = re.compile(
    r"\blocal (?=function (\w+))|\b(?:local|for) (\w+(?:, \w+)*)|\bfunction ?\w*\(([^)]*)\)"
)
# The group is a name that may be a variable's. Texts, comments, fields and methods are passed over.
_WORD = re.compile(r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|--.*|(?<=[\w\])])[.:]\w+|([A-Za-z_]\w*)""")
_PLACE = re.compile(r"@?user_script: ?(\d+)")
_PRELUDE = "includes/prelude.lua"
# Lua lets a function use 60 names from outside it. The builders also use the table.
_MOST_UPVALUES = 59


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


@dataclass
class _Statement:
    """One at the top level, with all the lines that it holds."""

    lines: list[_Line]

    @cached_property
    def function(self) -> str | None:
        found = _FUNCTION.match(self.lines[0].text)
        return found and found[1]

    @cached_property
    def variables(self) -> list[str]:
        found = _VARIABLES.match(self.lines[0].text)
        return found[1].split(", ") if found else []

    @cached_property
    def text(self) -> str:
        return "\n".join(line.text for line in self.lines)

    @cached_property
    def own_names(self) -> set[str]:
        """Those that it declares inside itself."""
        declared = _DECLARED.findall(self.text.removeprefix("local "))
        return {name for found in declared for name in "".join(found).split(", ")}

    @cached_property
    def outer_names(self) -> set[str]:
        return set(_WORD.findall(self.text)) - self.own_names

    def using_table(self, numbers: Mapping[str, int], target: str = "built") -> list[_Line]:
        """A function is assigned to `target`."""

        def entry(word: re.Match[str]) -> str:
            name = word[1]
            if name in numbers and name not in self.own_names and not text.startswith(" = ", word.end()):
                return f"F[{numbers[name]}]"
            return word[0]

        text = _FUNCTION.sub(f"{target} = function", self.text, 1) if self.function else self.text
        return list(map(_Line, _WORD.sub(entry, text).split("\n"), (line.place for line in self.lines)))


@cache
def script(name: str) -> Script:
    """The prelude and then the script, with each `--@include name` replaced, once, by includes/name.lua."""
    included: set[str] = set()
    eager: list[str] = []
    lines = _joined([*_read(_PRELUDE, included, eager), *_read(f"{name}.lua", included, eager)], eager)
    source = "\n".join(line.text for line in lines).encode()
    digest = sha1(source, usedforsecurity=False).hexdigest().encode()
    return Script(source, digest, tuple(line.place for line in lines), "includes/transaction.lua" in included)


def _read(path: str, included: set[str], eager: list[str]) -> Iterator[_Line]:
    included.add(path)
    for number, text in enumerate((files(__package__) / "lua" / path).read_text("utf-8").splitlines(), 1):
        if directive := _DIRECTIVE.fullmatch(text):
            if directive[1] == "eager":
                eager += directive[2].split()
            elif (other := f"includes/{directive[2]}.lua") not in included:
                yield from _read(other, included, eager)
        elif text and not text.lstrip().startswith("--"):
            yield _Line(
                _CONSTANT.sub(lambda found: constants.for_scripts()[found[0]], text), f"{path}:{number}"
            )


def _joined(lines: list[_Line], eager: list[str]) -> list[_Line]:
    statements: list[_Statement] = []
    for line in lines:
        if _CONTINUES.match(line.text):
            statements[-1].lines.append(line)
        else:
            statements.append(_Statement([line]))
    variables = [name for each in statements for name in each.variables]
    functions = {each.function: each for each in statements if each.function}
    _check_names(statements, variables, functions)

    used = [each for each in statements if not each.function]
    prelude = [each for each in used if each.lines[0].place.startswith(_PRELUDE)]
    body, numbers = used[len(prelude) :], {name: number for number, name in enumerate(eager, 1)}
    used += (functions[name] for name in eager)
    for statement in used:
        for name in sorted(statement.outer_names & functions.keys() - numbers.keys()):
            numbers[name] = len(numbers) + 1
            used.append(functions[name])

    # The builders must see every variable, so all are declared before them.
    hoisted = ", ".join(name for each in body for name in each.variables)
    joined = [line for each in prelude for line in each.lines]
    joined.append(joined[-1]._replace(text=f"local F, {hoisted}".removesuffix(", ")))
    place = joined[-1].place
    joined.append(_Line(f"F = {{ {'nil, ' * len(numbers)}}}", place))  # sized once, and not as it fills
    joined += _builders([functions[name] for name in numbers if name not in eager], numbers, set(variables))
    if eager:
        # From inside a function, Lua finds a variable with no search among all the others.
        joined.append(_Line("local function build_eager()", place))
        joined += (
            line for name in eager for line in functions[name].using_table(numbers, f"F[{numbers[name]}]")
        )
        joined.append(_Line("end build_eager()", place))
    for statement in body:
        first, *rest = statement.using_table(numbers)
        if found := _VARIABLES.match(first.text):
            first = first._replace(text=first.text.removeprefix("local ") if found[2] else "")
        joined += [first, *rest]
    return joined


def _check_names(statements: list[_Statement], variables: list[str], functions: Mapping[str, object]) -> None:
    """Names are resolved by statement and not by scope, so what would depend on scope is refused."""
    names = [*variables, *(each.function for each in statements if each.function)]
    if len(set(names)) < len(names):
        raise SyntaxError(f"A script declares {max(names, key=names.count)} twice at its top level.")
    for statement in statements:
        for name in statement.own_names & functions.keys() - {statement.function}:
            if re.search(rf"(?<![\w.:]){name}\(", statement.text):
                raise SyntaxError(
                    f"{statement.lines[0].place} hides the function {name}, and calls that name."
                )


def _builders(
    functions: list[_Statement], numbers: Mapping[str, int], variables: set[str]
) -> Iterator[_Line]:
    if not functions:
        return
    groups: list[list[_Statement]] = []
    seen: set[str] = set()
    for function in functions:
        seen |= function.outer_names & variables
        if not groups or len(seen) > _MOST_UPVALUES:
            groups.append([])
            seen = function.outer_names & variables
        groups[-1].append(function)

    place = functions[0].lines[0].place
    for index, group in enumerate(groups):
        passing = (
            f"if number < {numbers[group[0].function or '']} then return build{index - 1}(table_, number) end"
        )
        yield _Line(f"local function build{index}(table_, number) {passing * bool(index)} local built", place)
        yield from _choice(group, numbers)
        yield _Line("table_[number] = built return built end", place)
    yield _Line(f"setmetatable(F, {{ __index = build{len(groups) - 1} }})", place)


def _choice(functions: Sequence[_Statement], numbers: Mapping[str, int]) -> Iterator[_Line]:
    """A binary search for the function that has this `number`."""
    if len(functions) == 1:
        yield from functions[0].using_table(numbers)
        return
    middle = len(functions) // 2
    place = functions[middle].lines[0].place
    yield _Line(f"if number < {numbers[functions[middle].function or '']} then", place)
    yield from _choice(functions[:middle], numbers)
    yield _Line("else", place)
    yield from _choice(functions[middle:], numbers)
    yield _Line("end", place)


def script_names() -> list[str]:
    folders = (each for each in (files(__package__) / "lua").iterdir() if each.name != "includes")
    return sorted(
        f"{each.name}/{file.name.removesuffix('.lua')}" for each in folders for file in each.iterdir()
    )
