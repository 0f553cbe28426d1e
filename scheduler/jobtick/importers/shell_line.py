"""What can be told from a line of shell without running it: a name, a lock, and habits that go wrong here."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from jobtick.runtime import masking

_TOKEN = re.compile(r"""(?<!\S)#.*|[0-9]?[<>]+&?\s*[^\s;&|]*|[;&|]+|(?:'[^']*'|"[^"]*"|[^\s;&|<>])+""")
_ASSIGNMENT = re.compile(r"""([A-Za-z_]\w*)=('[^']*'|"[^"$`\\]*"|[^\s;&|<>()$`'"\\]*)(?=\s)\s+""")
_PREAMBLES = frozenset(
    {"cd", "test", "[", "[[", "if", "fi", "sleep", ".", "source", "export", "command", "umask"}
)
_WRAPPER = re.compile(
    r"nice|ionice|nohup|env|exec|time|timeout|flock|sudo|chronic|cronic|run-one|run-parts|then|bundle|uv|run"
    r"|(?:ba|da|z)?sh|python[0-9.]*|php[0-9.]*|perl|ruby|node"
)
_EXEC = re.compile(r"""\b(?:jobtick|jobs)['"]?\s+(?:--(?:url|prefix)[=\s]\s*+\S++\s++){0,2}exec\b""")
_EXEC_TIMING = re.compile(r"\s--(?:cron|calendar|every|rrule|at)[=\s]")
_FLOCK_OPTIONS_WITH_VALUE = frozenset({"-w", "--wait", "--timeout", "-E", "--conflict-exit-code"})


class Flock(NamedTuple):
    """An exclusive `flock` around a command."""

    path: str
    waits: bool


def program_name(line: str) -> str:
    """A readable name for what a line runs, such as `manage-clearsessions`."""
    for words in _commands(line):
        if words[0] in _PREAMBLES:
            continue
        lock = _flock_in(words)
        words = [part for word in words for part in _unquoted(word) if not lock or word != lock.path]
        names = [PurePosixPath(word).name for word in words if not re.match(r"[-$`0-9]|\w+=", word)]
        names = [name for name in names if name and not _WRAPPER.fullmatch(name)]
        if names and names[0] not in _PREAMBLES:
            name = re.sub(r"\.(sh|py|php|pl|rb|js)$", "", names[0])
            following = words[[PurePosixPath(word).name for word in words].index(names[0]) + 1 :]
            if following and re.fullmatch(r"[a-z][a-z_:-]{2,30}", following[0]):
                name += f"-{following[0]}"
            if slug := re.sub(r"[\W_]+", "-", name.lower())[:50].strip("-"):
                return slug
    return "job"


def find_flock(line: str) -> Flock | None:
    return next(filter(None, map(_flock_in, _commands(line))), None)


def leading_secrets(line: str) -> tuple[dict[str, str], str]:
    """Part `PGPASSWORD=x` from the front of a line. Answers each such value as written, and the rest."""
    kept, secrets, position = "", {}, 0
    while assignment := _ASSIGNMENT.match(line, position):
        if masking.is_secret(assignment[1], assignment[2]):
            secrets[assignment[1]] = assignment[2]
        else:
            kept += assignment[0]
        position = assignment.end()
    return secrets, kept + line[position:]


def without_leading_secrets(line: str) -> tuple[dict[str, str], str]:
    """The same, unless they are a command by themselves, as in `TOKEN=x && job`, which needs them there."""
    secrets, rest = leading_secrets(line)
    return ({}, line) if rest.startswith((";", "&", "|")) else (secrets, rest)


def runs_under_exec(command: str | list[str]) -> bool:
    line = command if isinstance(command, str) else " ".join(command)
    call = _EXEC.search(line)
    return bool(call and _EXEC_TIMING.search(line, call.end()))


def may_have_pipeline(line: str) -> bool:
    """Quotes are not looked at, since "$(a | b)" has one too."""
    return bool(re.search(r"(?<!\|)\|(?!\|)", line))


def habits(line: str) -> Iterator[str]:
    """A warning for each."""
    tokens = _tokens(line)
    if "|" in tokens or "|&" in tokens:
        yield (
            "It runs with no pipefail, as under cron, so only the last program of a pipeline can fail it. "
            "To count every program, run the line with bash -o pipefail -c."
        )
    guarded = bool(tokens) and tokens[0] in ("test", "[", "[[", "command")
    if "/run/systemd/system" in line:
        yield (
            "It tests for systemd: on a host with systemd it does nothing and may still exit 0. "
            "Import its twin timer in its place, if it has one."
        )
    elif guarded and "&&" in tokens and "||" not in tokens:
        yield (
            "When its opening test is false the line exits 1, which is a failed run and raises an alert. "
            "Write: if TEST; then JOB; fi"
        )
    if re.search(r"\brun-parts\b", line):
        yield "run-parts runs a folder's many jobs as one, with one history. Give each its own schedule."


def _tokens(line: str) -> list[str]:
    return [token for token in _TOKEN.findall(line) if not token.startswith("#")]


def _commands(line: str) -> list[list[str]]:
    """The words of each simple command, without redirections and comments."""
    commands: list[list[str]] = [[]]
    for token in _TOKEN.findall(line):
        if token[0] in ";&|":
            commands.append([])
        elif not re.match(r"#|[0-9]?[<>]", token) and (word := token.strip("(){}!")):
            commands[-1].append(word)
    return [words for words in commands if words]


def _unquoted(word: str) -> list[str]:
    return word.strip("'\"").split() if word[0] in "'\"" else [word]


def _flock_in(words: list[str]) -> Flock | None:
    programs = [word.rpartition("/")[2] for word in words]
    if "flock" not in programs:
        return None
    waits = True
    rest = iter(words[programs.index("flock") + 1 :])
    for word in rest:
        if word in _FLOCK_OPTIONS_WITH_VALUE:
            if next(rest, "") == "0" and word not in ("-E", "--conflict-exit-code"):
                waits = False
        elif re.fullmatch(r"--shared|-[a-z]*s[a-z]*", word):
            return None
        elif re.fullmatch(r"--nb|--nonblock(ing)?|-[a-zA-Z]*n[a-zA-Z]*|(-w|--wait=|--timeout=)0", word):
            waits = False
        elif not word.startswith("-"):
            return Flock(word, waits)
    return None
