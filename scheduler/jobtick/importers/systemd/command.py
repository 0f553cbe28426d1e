"""A service's Exec lines, environment and folder, as one command.

A single plain ExecStart becomes a list and needs no shell. Anything more becomes a short script for
/bin/sh, quoted so that the shell adds no globs, pipes or redirections of its own.
"""

import re
from typing import NamedTuple

from jobtick.errors import ScheduleError, shown
from jobtick.importers.entry import Draft
from jobtick.importers.systemd.unit_file import Unit
from jobtick.importers.systemd.values import Specifiers, split_value, split_words
from jobtick.importers.words import (
    SHELL_NAME,
    SPLIT_FUNCTION,
    Variable,
    Word,
    as_argv,
    as_shell,
    literal,
    splits,
)

STEP_KEYS = ("ExecCondition", "ExecStartPre", "ExecStart", "ExecStartPost")
MAX_EXEC = 100_000

_REFERENCE = re.compile(rf"\$\$|\$\{{({SHELL_NAME.pattern})\}}")
_SHELL_FOLDERS = ("/etc/default/", "/etc/sysconfig/", "/etc/conf.d/")
_STATUSES = {
    name: str(number)
    for first, names in (
        (
            0,
            "SUCCESS FAILURE INVALIDARGUMENT NOTIMPLEMENTED NOPERMISSION NOTINSTALLED NOTCONFIGURED NOTRUNNING",
        ),
        (
            64,
            "USAGE DATAERR NOINPUT NOUSER NOHOST UNAVAILABLE SOFTWARE OSERR OSFILE CANTCREAT IOERR TEMPFAIL",
        ),
        (76, "PROTOCOL NOPERM CONFIG"),
    )
    for number, name in enumerate(names.split(), first)
}
# A condition fails with 255 or by a signal, which a shell reports as 128 and its number.
_FAILED_CONDITION = "129|1[345]?|255"


class _Step(NamedTuple):
    key: str
    words: list[Word]
    may_fail: bool


def carry_service_command(draft: Draft, service: Unit, specifiers: Specifiers) -> None:
    """Set `command`, `env`, `env_file` and `cwd`."""
    if not service.values("Service", "ExecStart"):
        raise ScheduleError(f"{service.name} has no ExecStart under [Service], so there is nothing to run.")
    env, opening = _environment(draft, service, specifiers)
    files = _environment_files(draft, service, specifiers)
    if files and opening:
        draft.warn(
            "A variable whose value has %h or %u overrides its EnvironmentFile. In systemd the file wins."
        )
    opening += _folder(draft, service, specifiers)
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

    draft.fields |= {"env": env, "env_file": files or None}
    if any(splits(step.words) for step in steps):
        opening.append(SPLIT_FUNCTION)
    plain = len(steps) == 1 and not (steps[0].may_fail or codes or opening)
    argv = as_argv(steps[0].words) if plain else None
    script = ["set -ef", *opening, *(_script_line(step, codes) for step in steps)]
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
    if path == "~":
        draft.fields["cwd"] = path
        return []
    word = specifiers.word(path)
    if path == written and (folder := literal(word)):
        draft.fields["cwd"] = folder
        return []
    return [f"cd {as_shell([word])}" + ("" if path == written else " || true")]


def _environment_files(draft: Draft, service: Unit, specifiers: Specifiers) -> list[str]:
    files = []
    for written in service.values("Service", "EnvironmentFile"):
        word = specifiers.word(written.removeprefix("-"))
        path = literal(["~", *word[2:]] if word[:2] == ["", Variable("HOME")] else word)
        if path is None:
            raise ScheduleError(f"EnvironmentFile {shown(written)} depends on its user. Write the path out.")
        if not (written.removeprefix("-").startswith("%") or path.startswith("/")):
            draft.warn(
                f"EnvironmentFile {shown(path)} is not an absolute path, so it is ignored, as in systemd."
            )
            continue
        files.append("-" * written.startswith("-") + path)
        draft.warn(
            f"EnvironmentFile {path[:200]} is not copied. Each attempt reads it as the worker's user, who must "
            "be allowed to. A line that is not NAME=value, or has a comment after its value, fails the "
            "attempt, where systemd would go on."
            + " Files in that folder often hold lines of shell, so check this one."
            * path.startswith(_SHELL_FOLDERS)
        )
    return files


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
            return [[text] for text in split_value(known[name])]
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
        if re.fullmatch(r"[0-9]{1,3}", code := _STATUSES.get(word, word)):
            codes.append(str(int(code)))
        elif len(draft.warnings) < 50:
            draft.warn(f"SuccessExitStatus {shown(word)} is not carried, so that ending is a failure.")
    return [code for code in dict.fromkeys(codes) if code != "0"]


def _script_line(step: _Step, codes: list[str]) -> str:
    """SuccessExitStatus holds for every step, and comes before a condition's own rule."""
    line = as_shell(step.words)
    if step.may_fail:
        return f"{line} || true"
    cases = f"{'|'.join(codes)}) ;; " if codes else ""
    if step.key == "ExecCondition":
        cases += f"{_FAILED_CONDITION}) exit $_status;; *) exit 0;;"
    elif codes:
        cases += "*) exit $_status;;"
    return f"{line} || {{ _status=$?; case $_status in {cases} esac; }}" if cases else line
