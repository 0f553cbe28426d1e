"""User crontabs, /etc/crontab and the files in cron.d."""

import hashlib
import re
from collections import Counter

from jobtick.errors import ScheduleError, shown
from jobtick.formats.importers import shell_line
from jobtick.formats.importers.cron_env import carry_command, read_setting
from jobtick.formats.importers.cron_times import carry_cron_times
from jobtick.formats.importers.entry import Draft, Options, Report
from jobtick.timing.cron import check_cron
from jobtick.timing.zones import zone

_USER = re.compile(r"[A-Za-z_][\w.-]{0,31}\$?")
_SYSTEM_USERS = frozenset({"root", "www-data", "nobody", "apache", "postgres"})
_ESCAPE_OR_PERCENT = re.compile(r"\\.|%")


def import_crontab(report: Report, source: str, text: str, options: Options, *, system: bool) -> None:
    """Add an entry for each job. A `system` crontab has a user's name between the time and the command."""
    settings: dict[str, str] = {}
    drafts: list[tuple[Draft, shell_line.Flock | None]] = []
    first = len(report.entries)
    for number, written in enumerate(text.split("\n"), 1):
        line = written.strip()
        try:
            if line and not line.startswith("#") and not read_setting(line, settings):
                draft = Draft(source, number)
                command = _read_job(draft, line, settings, system)
                drafts.append((draft, shell_line.find_flock(command)))
        except ScheduleError as error:
            report.refuse(source, number, error)
            if not re.search(r"@reboot|never fire", str(error)):
                report.note(
                    f"{source}: cron itself rejects a file with a bad line, so its jobs may never have run."
                )

    sharers = Counter(lock.path for _, lock in drafts if lock)
    for draft, lock in drafts:
        if lock:
            _carry_flock(draft, lock, shared=sharers[lock.path] > 1)
        report.carry(draft, options)
    report.entries[first:] = sorted(report.entries[first:], key=lambda entry: entry.line)

    if drafts:
        report.note("As under cron, a crontab line gets one attempt, no timeout, and no run after an outage.")
        if not text.rstrip(" \t").endswith("\n"):
            report.note(
                f"{source}: There is no final newline, so cron may have ignored the last line, or all."
            )
    if any("cwd" not in draft.fields for draft, _ in drafts):
        report.note(
            "cron starts a command in its user's home, with a bare environment. Here it starts in the "
            "worker's folder, with the worker's environment. Set cwd if it uses relative paths."
        )


def _read_job(draft: Draft, line: str, settings: dict[str, str], system: bool) -> str:
    times, rest = _split_times(line)
    if len(times) == 1:
        draft.fields["cron"] = check_cron(times[0]).lower()
    else:
        carry_cron_times(draft, times)
    user, rest = _split_user(draft, rest) if system else ("", rest)
    command, stdin = _split_at_percent(rest)
    _check_command(draft, command, system)
    command = shell_line.without_leading_secrets(draft, command)

    draft.fields |= {"attempts": 1, "overlap": "allow", "missed": "skip"}
    carry_command(draft, command, settings)
    if stdin is not None:
        draft.fields["stdin"] = stdin
        draft.warn(
            r"A bare % (percent) ends the command, and the rest is its input. For a percent sign write \%."
        )
    if settings.get("CRON_TZ"):
        draft.fields["tz"] = zone(settings["CRON_TZ"]).key
        draft.warn("CRON_TZ gives the zone, as in cronie. Debian's cron ignores it and uses the host's.")
    shell_line.warn_of_habits(draft, command)

    # Neither the file's name nor the line's number goes in, so an id survives a move.
    identity = [*map(str.lower, times), draft.fields.get("tz", ""), user, *command.split(), stdin or ""]
    digest = hashlib.sha256("\0".join(identity).encode()).hexdigest()
    draft.id = f"{shell_line.program_name(command)}-{digest[:6]}"
    return command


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


def _split_user(draft: Draft, rest: str) -> tuple[str, str]:
    words = rest.split(maxsplit=1)
    if len(words) < 2 or not _USER.fullmatch(words[0]) or words[1].startswith("-"):
        raise ScheduleError(
            "The user column is missing: in a system crontab a user's name comes before the command. "
            "If this is a user's crontab, pass --format crontab."
        )
    draft.warn_of_user(words[0])
    return words[0], words[1]


def _split_at_percent(text: str) -> tuple[str, str | None]:
    # A line never holds a line feed, so that can stand for each bare percent sign.
    marked = _ESCAPE_OR_PERCENT.sub(lambda found: {"%": "\n", r"\%": "%"}.get(found[0], found[0]), text)
    command, cut, stdin = marked.partition("\n")
    return command, stdin.removesuffix("\n") + "\n" if cut else None


def _check_command(draft: Draft, command: str, system: bool) -> None:
    words = command.split()
    if not words or words[0].startswith("#"):
        raise ScheduleError("There is no command after the time.")
    if re.fullmatch(r"[*?][/0-9]*|[0-9][0-9,-]*", words[0]):
        raise ScheduleError(
            "It has more than 5 time fields. A crontab has no seconds and no year: remove one."
        )
    if not system and words[0] in _SYSTEM_USERS and len(words) > 1:
        draft.warn(f"{shown(words[0])} looks like a user column. If it is, pass --format system-crontab.")


def _carry_flock(draft: Draft, lock: shell_line.Flock, shared: bool) -> None:
    overlap = draft.fields["overlap"] = "queue" if lock.waits else "skip"
    draft.warn(
        f'flock protects one host only. It stays in the command, and overlap "{overlap}" covers all hosts.'
    )
    if shared:
        draft.fields["lock"] = f"flock:{lock.path}"[:200]
        draft.warn("Other lines use the same lock file, so they share a lock, and each waits its turn.")
