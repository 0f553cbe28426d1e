"""One job's line in a crontab: its parts, and its id."""

import hashlib
import re
from typing import NamedTuple

from jobtick.errors import ScheduleError
from jobtick.importers import shell_line
from jobtick.importers.cron.files import USER

_SYSTEM_USERS = frozenset({"root", "www-data", "nobody", "apache", "postgres"})
_OPTIONS = re.compile(r"(?:-[nq]\s+)*")
_UP_TO_PERCENT = re.compile(r"(?:\\.?|[^%\\])*+")
_ESCAPE_OR_PERCENT = re.compile(r"\\.|%")


class CronLine(NamedTuple):
    """Each part is as it was written, with cron's escapes. The last three, joined, are the end of the line."""

    times: list[str]
    user: str
    options: str  # cronie's -n and FreeBSD's -q
    command: str
    input: str  # from the first bare percent sign on

    @property
    def stdin(self) -> str | None:
        return unescaped(self.input[1:]).removesuffix("\n") + "\n" if self.input[1:] else None

    @property
    def seeming_user(self) -> str | None:
        """The first word, if it suggests a system crontab that was read as a user's."""
        first, *others = self.command.split()
        return first if not self.user and others and first in _SYSTEM_USERS else None

    def id(self, tz: str, owner: str | None = None) -> str:
        """What goes in must never change: importing again would then give a line a second schedule.

        Neither the file's name nor the line's number does, so an id survives a move.
        """
        _, command = shell_line.leading_secrets(self.options + unescaped(self.command))
        stdin = self.stdin or "\n" * len(self.input)
        identity = [*map(str.lower, self.times), tz, self.user or owner or "", *command.split(), stdin]
        digest = hashlib.sha256("\0".join(identity).encode()).hexdigest()
        return f"{shell_line.program_name(command)}-{digest[:6]}"


def split_line(line: str, system: bool) -> CronLine:
    """A `system` crontab has a user's name between the time and the command."""
    times, rest = _split_times(line)
    user, rest = _split_user(rest) if system else ("", rest)
    options = _start(_OPTIONS, rest)
    command = _start(_UP_TO_PERCENT, rest.removeprefix(options))
    return CronLine(times, user, options, command, rest[len(options + command) :])


def check_command(job: CronLine) -> None:
    words = job.command.split()
    if not words or words[0].startswith("#") or words in (["-n"], ["-q"]):
        raise ScheduleError("There is no command after the time.")
    if re.fullmatch(r"[*?][/0-9]*|[0-9][0-9,-]*", words[0]):
        raise ScheduleError(
            "It has more than 5 time fields. A crontab has no seconds and no year: remove one."
        )
    if words[0].startswith("-"):
        raise ScheduleError("Its command starts with -, and cron's only options are -n and -q. Remove it.")


def unescaped(text: str) -> str:
    return _ESCAPE_OR_PERCENT.sub(lambda found: {"%": "\n", r"\%": "%"}.get(found[0], found[0]), text)


def _start(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.match(text)
    return found[0] if found else ""


def _split_times(line: str) -> tuple[list[str], str]:
    line = re.sub(r"^-(?=[0-9*@])", "", line)  # cronie's mark for "do not log".
    if not re.match(r"[0-9*@~]", line):
        # It is not shown, since it may be a mistyped setting with a secret.
        raise ScheduleError(
            "The line is neither a job nor NAME=value. To make it a comment, start it with #."
        )
    count = 1 if line.startswith("@") else 5
    words = line.split(maxsplit=count)
    found = next((place for place, word in enumerate(words) if re.match(r"[./$]", word)), len(words))
    if found < count:
        raise ScheduleError(f"It has {found} time fields, and needs 5: minute, hour, day, month and weekday.")
    return words[:count], "".join(words[count:])


def _split_user(rest: str) -> tuple[str, str]:
    words = rest.split(maxsplit=1)
    if (
        len(words) < 2
        or not USER.fullmatch(words[0])
        or re.match(r"-(?![nq]\s+[^\s-]|[nq]\s+-[nq]\s)", words[1])
    ):
        raise ScheduleError(
            "The user column is missing: in a system crontab a user's name comes before the command. "
            "If this is a user's crontab, pass --format crontab."
        )
    return words[0], words[1]
