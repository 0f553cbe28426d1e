"""A service's Exec lines, environment and folder, as one command.

A single plain ExecStart becomes a list and needs no shell. Anything more becomes a short script for
/bin/sh, quoted so that the shell adds no globs, pipes or redirections of its own.
"""

import re
from typing import NamedTuple

from jobtick.errors import ScheduleError
from jobtick.formats.importers.entry import Draft
from jobtick.formats.importers.unit_file import Unit
from jobtick.formats.importers.unit_values import Specifiers, split_words
from jobtick.formats.importers.words import SHELL_NAME, Variable, Word, as_argv, as_shell, literal

STEP_KEYS = ("ExecCondition", "ExecStartPre", "ExecStart", "ExecStartPost")
MAX_EXEC = 100_000

_REFERENCE = re.compile(rf"\$\$|\$\{{({SHELL_NAME.pattern})\}}")
# An EnvironmentFile is not shell: with `.`, the line `FLAGS=-a -b` would run `-b`.
_LOAD_ENV = """\
load_env() {
  while read -r _line || [ -n "$_line" ]; do
    _name=${_line%%=*} _value=${_line#*=}
    case $_name in "$_line"|''|[0-9]*|*[!A-Za-z0-9_]*) continue;; esac
    case $_value in \\"*\\"|\\'*\\') _value=${_value#?}; _value=${_value%?};; esac
    export "$_name=$_value"
  done < "$1"
}"""


class _Step(NamedTuple):
    key: str
    words: list[Word]
    may_fail: bool


def carry_service_command(draft: Draft, service: Unit, specifiers: Specifiers) -> None:
    """Set `command`, `env` and `cwd`."""
    if not service.values("Service", "ExecStart"):
        raise ScheduleError(f"{service.name} has no ExecStart under [Service], so there is nothing to run.")
    env, opening = _environment(draft, service, specifiers)
    opening += _folder(draft, service, specifiers)
    files = _environment_files(draft, service, specifiers)
    known = {} if files else env  # A file may override any variable, and is read only when the job runs.
    lines = [(key, line) for key in STEP_KEYS for line in service.values("Service", key)]
    if sum(len(line) for _, line in lines) > MAX_EXEC:
        raise ScheduleError(f"Its Exec lines are over {MAX_EXEC:,} characters. Move their work to a script.")
    if sum(line.count("$") for _, line in lines) * max(map(len, known.values()), default=0) > 10**6:
        raise ScheduleError("Its variables multiply beyond any command's size. Move the work to a script.")
    steps = [step for key, line in lines for step in _steps(draft, key, line, specifiers, known)]
    codes = _success_codes(draft, service)
    if specifiers.borrowed:
        draft.warn(
            f"{' and '.join(sorted(specifiers.borrowed))} will be the worker's, not the source host's."
        )

    draft.fields["env"] = env
    plain = len(steps) == 1 and not (steps[0].may_fail or codes or opening or files)
    argv = as_argv(steps[0].words) if plain else None
    script = ["set -ef", *opening, *files, *(_script_line(step, codes) for step in steps)]
    draft.fields["command"] = argv or "\n".join(script) + "\n"


def _environment(draft: Draft, service: Unit, specifiers: Specifiers) -> tuple[dict[str, str], list[str]]:
    """The variables with a fixed value, and lines of script for those that depend on the worker."""
    written: dict[str, str] = {}
    for line in service.values("Service", "Environment"):
        for assignment in split_words("Environment", line):
            name, equals, value = assignment.partition("=")
            if equals and SHELL_NAME.fullmatch(name):
                written[name] = value
            else:
                draft.warn(
                    "A word of Environment is not NAME=value, and is ignored. Quote values with spaces."
                )
    env, exports = {}, []
    for name, value in draft.without_secrets(written).items():
        word = specifiers.word(value)
        if (text := literal(word)) is None:
            exports.append(f"export {name}={as_shell([word])}")
        else:
            env[name] = text
    return env, exports


def _folder(draft: Draft, service: Unit, specifiers: Specifiers) -> list[str]:
    written = service.last("Service", "WorkingDirectory")
    if not written:
        return []
    path = written.removeprefix("-")
    word = specifiers.word("%h" if path == "~" else path)
    if path == written and (folder := literal(word)):
        draft.fields["cwd"] = folder
        return []
    return [f"cd {as_shell([word])}" + ("" if path == written else " || true")]


def _environment_files(draft: Draft, service: Unit, specifiers: Specifiers) -> list[str]:
    lines = []
    for written in service.values("Service", "EnvironmentFile"):
        path = as_shell([specifiers.word(written.removeprefix("-"))])
        lines.append(f"[ ! -e {path} ] || load_env {path}" if written[0] == "-" else f"load_env {path}")
        draft.warn(
            f"EnvironmentFile {path} is not copied. Each run reads it on the worker, one NAME=value a line."
        )
    return [_LOAD_ENV, *lines] if lines else []


def _steps(draft: Draft, key: str, line: str, specifiers: Specifiers, known: dict[str, str]) -> list[_Step]:
    commands: list[list[str]] = [[]]
    # A lone ; parts two commands, but a lone \; or ";" is an argument. NUL, which no file holds, marks those.
    for word in split_words(key, re.sub(r"""(?<!\S)(\\;|";"|';')(?!\S)""", "\0", line)):
        if word == ";":
            commands.append([])
        else:
            commands[-1].append(word.replace("\0", ";"))

    steps = []
    for first, *arguments in filter(None, commands):
        program = first.lstrip("-@+!:")
        prefixes = first.removesuffix(program) if program else ""
        if not program or program.startswith("|"):
            raise ScheduleError(f"{key} must start with the path of a program.")
        for prefix in sorted({"+", "!"} & set(prefixes)):
            draft.warn(
                f"The {prefix} prefix of {key} gave it more privilege. It will have only the worker's."
            )
        if "@" in prefixes:
            draft.warn(f"The @ prefix of {key} gave the program another argv[0], which is dropped.")
            arguments = arguments[1:]
        if {"|", ">", ">>", "&&", "2>&1"} & set(arguments):
            draft.warn(f"{key} is not shell: |, > and && reach the program as arguments, here as in systemd.")
        words = [specifiers.word(program)]
        for argument in arguments:
            words += [specifiers.word(argument)] if ":" in prefixes else _expand(argument, specifiers, known)
        steps.append(_Step(key, words, "-" in prefixes))
    return steps


def _expand(argument: str, specifiers: Specifiers, known: dict[str, str]) -> list[Word]:
    """`$X` alone splits into words and `${X}` does not. What is not known is left to the worker."""
    if argument.startswith("$") and SHELL_NAME.fullmatch(name := argument[1:]):
        if name in known:
            return [[text] for text in split_words(argument, known[name])]
        return [[Variable(name, split=True)]]
    word: Word = []
    position = 0
    for reference in _REFERENCE.finditer(argument):
        word += specifiers.word(argument[position : reference.start()])
        word.append(known.get(reference[1], Variable(reference[1])) if reference[1] else "$")
        position = reference.end()
    return [word + specifiers.word(argument[position:])]


def _success_codes(draft: Draft, service: Unit) -> list[str]:
    codes = []
    for word in " ".join(service.values("Service", "SuccessExitStatus")).split():
        if re.fullmatch(r"[0-9]{1,3}", word):
            codes.append(str(int(word)))
        else:
            draft.warn(
                "SuccessExitStatus is carried for numbers only. A named status or signal is a failure."
            )
    return [code for code in dict.fromkeys(codes) if code != "0"]


def _script_line(step: _Step, codes: list[str]) -> str:
    line = as_shell(step.words)
    if step.may_fail:
        return f"{line} || true"
    if step.key == "ExecCondition":
        return f"{line} || exit 0"
    if step.key == "ExecStart" and codes:
        return f"{line} || {{ _status=$?; case $_status in {'|'.join(codes)}) ;; *) exit $_status;; esac; }}"
    return line
