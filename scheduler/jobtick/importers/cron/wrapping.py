"""A crontab rewritten so that each line runs under `jobtick exec`, where it is.

A command is put in quotes as it was written, with cron's own escapes, so each cron goes on reading it in its own way.
"""

import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

from jobtick.errors import ScheduleError, shown
from jobtick.importers import shell_line
from jobtick.importers.cron import files as cron_files
from jobtick.importers.cron.crontab import identify
from jobtick.importers.cron.env import read_setting
from jobtick.importers.cron.job_line import CronLine, split_line, unescaped
from jobtick.importers.cron.times import doubts
from jobtick.importers.entry import Draft, Options, safe
from jobtick.importers.together import SAME_ID, distinct
from jobtick.model import external
from jobtick.model.schedule import Schedule
from jobtick.runtime import masking
from jobtick.timing.durations import format_duration, parse_duration

MAX_COMMAND = 998
"""In bytes. Debian's cron rejects a whole crontab that has a longer one."""

_BOURNE_SHELLS = frozenset({"sh", "ash", "dash", "bash", "ksh", "mksh", "zsh"})
# With nothing after it that could close a quote or a substitution, a # is certain to start a comment.
_COMMENT = re.compile(r"""(?<![\\ \t])[ \t]+#[^'"`)}]*$""")
_WRAPPED_ID = re.compile(r"\sexec\s+(\S+)")

Outcome = Literal["wrapped", "wrapped with a warning", "already wrapped", "left as it is"]


@dataclass(frozen=True)
class Reach:
    """How a line finds jobtick and Redis, with cron's bare PATH and environment."""

    program: tuple[str, ...]
    url: str
    prefix: str | None = None
    url_file: str | None = None

    @property
    def has_login(self) -> bool:
        return "@" in self.url or "password" in self.url.lower()


class Result(NamedTuple):
    """What became of a line that is not blank, a comment or a variable."""

    line: int
    outcome: Outcome
    id: str | None = None
    messages: tuple[str, ...] = ()


class Wrapped(NamedTuple):
    text: str
    results: list[Result]
    notes: list[str]


class _Plan(NamedTuple):
    draft: Draft
    job: CronLine
    settings: dict[str, str]


def wrap_crontab(path: Path | None, text: str, system: bool, options: Options, reach: Reach) -> Wrapped:
    lines = text.removesuffix("\n").split("\n")
    owner = cron_files.owner(path) if options.machine and not system else None
    settings: dict[str, str] = {}
    results: list[Result] = []
    plans: list[_Plan] = []
    for number, written in enumerate(lines, 1):
        line = written.strip()
        try:
            if not line or line.startswith("#") or read_setting(line, settings):
                continue
            draft, job = Draft(str(path), number), split_line(line, system)
            if shell_line.runs_under_exec(job.command):
                named = _WRAPPED_ID.search(job.command)
                results.append(Result(number, "already wrapped", named and named[1].strip("'\"")))
                continue
            identify(draft, job, settings, owner)
            if not written.rstrip().removesuffix(job.command + job.input).isascii():
                raise ScheduleError("It has a no-break or other odd space before its command. Type it again.")
            _check(job, settings, cron_files.is_for_busybox(path))
            plans.append(_Plan(draft, job, settings.copy()))
        except ScheduleError as error:
            results.append(Result(number, "left as it is", None, (safe(str(error)),)))

    ids = [options.id_of(plan.draft.id) for plan in plans]
    in_use = [result.id for result in results if result.id]
    for plan, wanted, id in zip(plans, ids, distinct(ids, in_use), strict=True):
        number, job = plan.draft.line, plan.job
        try:
            command = _command(plan, id, options, reach)
        except ScheduleError as error:
            results.append(Result(number, "left as it is", None, (safe(str(error)),)))
            continue
        lines[number - 1] = lines[number - 1].rstrip().removesuffix(job.command + job.input) + command
        warnings = (*_warnings(plan, options), *[SAME_ID.format(shown(wanted))] * (id != wanted))
        outcome: Outcome = "wrapped with a warning" if warnings else "wrapped"
        results.append(Result(number, outcome, id, tuple(map(safe, warnings))))

    changed = any(result.outcome.startswith("wrapped") for result in results)
    notes = [*_notes(options, reach)] if changed else []
    if not text.endswith("\n"):
        notes.append("A final newline is added. Without it cron may have ignored the last line, or all.")
    return Wrapped(
        "\n".join(lines) + "\n", sorted(results, key=lambda result: result.line), [*map(safe, notes)]
    )


def for_a_screen(wrapped: Wrapped) -> Wrapped:
    """The same with its secrets hidden. That crontab would no longer work."""
    lines = []
    for line in wrapped.text.split("\n"):
        name, _, value = line.partition("=")
        is_secret = re.fullmatch(r"""[#\s"']*(?:export\s+)?\w+["']?\s*""", name) and masking.is_secret(
            name.strip(), value
        )
        lines.append(f"{name}={masking.HIDDEN}" if is_secret else masking.masked(line))
    if (text := "\n".join(lines)) == wrapped.text:
        return wrapped
    note = f"A terminal shows {masking.HIDDEN} for a secret. Redirect the output to a file."
    return wrapped._replace(text=text, notes=[*wrapped.notes, note])


def _check(job: CronLine, settings: dict[str, str], busybox: bool) -> None:
    """Refuse a line that would do something else once wrapped."""
    command = unescaped(job.command)
    if PurePosixPath(shell := settings.get("SHELL") or "sh").name not in _BOURNE_SHELLS:
        raise ScheduleError(f"Its SHELL, {shown(shell)}, may not quote as sh does. Wrap it by hand.")
    if user := job.seeming_user:
        raise ScheduleError(
            f"{shown(user)} looks like a user column. If it is, pass --format system-crontab."
        )
    if any("~" in text for text in job.times[1:]):
        raise ScheduleError("cron picks its hour or day at random, and exec has to know them. Choose them.")
    if doubt := next(doubts(job.times if job.times[1:] else []), None):
        raise ScheduleError(f"{doubt} exec has to agree with cron, so list the values.")
    if job.input and (busybox or not _is_whole(command)):
        raise ScheduleError(
            "BusyBox takes % as an ordinary character. Wrap it by hand."
            if busybox
            else r"A bare % cuts the command short inside quotes or brackets. For a percent sign write \%."
        )
    if busybox and job.times[1:]:
        days, weekdays = job.times[2], job.times[4]
        if "*/" in days or (weekdays.startswith("*/") and days != "*"):
            raise ScheduleError("BusyBox reads */ in a day field in a way of its own. List the days.")


def _is_whole(command: str) -> bool:
    try:
        shlex.split(command)
    except ValueError:
        return False
    return command.count("(") == command.count(")") and command.count("`") % 2 == 0


def _command(plan: _Plan, id: str, options: Options, reach: Reach) -> str:
    """All of the line after its time, user and options."""
    draft, job, settings = plan
    # Outside the quotes a secret is in the environment of exec, and not among the words that it stores.
    secrets, written = shell_line.without_leading_secrets(job.command)
    comment = _COMMENT.search(written)
    written = written[: comment.start()] if comment else written
    lock = shell_line.find_flock(written)
    timing = "calendar" if "calendar" in draft.fields else "cron"
    flags = {
        timing: draft.fields[timing],
        "tz": draft.fields.get("tz") or options.tz or "UTC",
        "overlap": "skip" if lock and not lock.waits else "allow",
    }
    if delay := _random_delay(draft, settings):
        flags["deadline"] = format_duration(external.DEADLINE + delay)
    Schedule(id, **flags, external=True)

    words = [*reach.program, "exec", id]
    opening = [f"{name}={value}" for name, value in secrets.items()]
    if "JOBS_REDIS_URL" not in settings:
        if reach.url_file:
            opening.append(f'JOBS_REDIS_URL="$(cat {_quoted(reach.url_file)})"')
        elif reach.has_login:
            raise ScheduleError(
                "The URL of Redis has a login, which is never printed. Pass --url-file, or set "
                "JOBS_REDIS_URL at the top of the crontab, and wrap again."
            )
        else:
            flags["url"] = reach.url
    if reach.prefix and "JOBS_PREFIX" not in settings:
        flags["prefix"] = reach.prefix
    words += (word for name, value in flags.items() for word in (f"--{name}", value))
    words += [
        "--quiet",
        *["--run-if-down"] * bool(options.machine),
        "--",
        settings.get("SHELL") or "/bin/sh",
        "-c",
    ]
    command = " ".join([*opening, *map(_quoted, words), shlex.quote(written)])
    command += (comment[0] if comment else "") + job.input
    if len(command.encode()) > MAX_COMMAND:
        raise ScheduleError(
            f"Wrapped, it would be over the {MAX_COMMAND} bytes that Debian's cron allows. Move it to a script."
        )
    return command


def _quoted(word: str) -> str:
    """One of our own words, for cron and then the shell."""
    if "\\" in word or not word.isprintable():
        raise ScheduleError(f"{shown(word)} cannot be written in a crontab, where a backslash is special.")
    return shlex.quote(word).replace("%", r"\%")


def _random_delay(draft: Draft, settings: dict[str, str]) -> timedelta:
    """How long after its slot cronie may call."""
    minutes = settings.get("RANDOM_DELAY", "")
    delay = timedelta(minutes=int(minutes) if re.fullmatch(r"[0-9]{1,5}", minutes) else 0)
    return delay + parse_duration(draft.fields.get("jitter", "0s"), "jitter")


def _warnings(plan: _Plan, options: Options) -> Iterator[str]:
    draft, job, _ = plan
    _, command = shell_line.without_leading_secrets(unescaped(job.command))
    if (tz := draft.fields.get("tz")) and tz != (options.tz or "UTC"):
        yield (
            f"CRON_TZ gives the zone {tz}, as in cronie. Debian's cron ignores it: there, change --tz to the "
            "host's zone, or exec will find no slot and run nothing."
        )
    if "calendar" in draft.fields:
        yield (
            "A day field starts with *, so the date and the weekday must both match, as in Debian's cron and "
            "cronie. BusyBox's crond takes either, and exec would not run on its other days."
        )
    if job.input:
        yield r"A bare % (percent) still ends the command, and the rest is its input. For a percent sign write \%."
    if masking.in_command(command):
        yield "The command seems to hold a secret, and exec stores its words in Redis. Move it to a variable."
    yield from shell_line.habits(command)


def _notes(options: Options, reach: Reach) -> Iterator[str]:
    if options.machine:
        yield (
            f"The ids are those of {options.machine} alone. Wrap another host's crontab with its own name. "
            "If Redis is down, each line still runs, with no record."
        )
    else:
        yield (
            "All hosts and users that have one of these lines share it: each slot runs on only one, and on none "
            "while Redis is down."
        )
    if options.tz is None:
        yield "No time zone is stated, so UTC is assumed. On a host in another zone exec would run nothing: pass --tz."
    yield f"Each line's user must be able to run {' '.join(reach.program)}" + (
        f" and to read {reach.url_file}." if reach.url_file else "."
    )
    if not (reach.url_file or reach.has_login):
        yield f"Unless the crontab sets JOBS_REDIS_URL, its lines use {reach.url}. For another server, pass --url."
    yield "Run a ticker and `jobtick watch` to hear of a slot that nobody calls for."
