"""What becomes of each job in a source file."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from jobtick.errors import ScheduleError, printable, shown
from jobtick.importers.shell_line import runs_under_exec
from jobtick.model.schedule import Schedule
from jobtick.runtime import masking

Outcome = Literal["carried", "carried with a warning", "not carried"]

WATCH = "alerts come from `jobtick watch --notify URL`"

# What an editor puts in place of a space, an opening quote or the dashes of an option.
_PASTED = re.compile(r"[\xa0\u200b\u202f\ufeff]|(?<![^\s=])[\u2018\u201c]|(?<!\S)[\u2013\u2014](?=\w)")


@dataclass(frozen=True)
class Options:
    """What the files cannot say for themselves."""

    tz: str | None = None
    """The source host's zone, for entries that state none."""
    paused: bool = False
    instances: tuple[str, ...] = ()
    """Names for systemd's template timers."""
    machine: str | None = None
    """The source host's name, when its jobs are to stay its own."""
    docker: bool = False
    """Run every CronJob in its image."""

    def id_of(self, name: str) -> str:
        return f"{self.machine}/{name}" if self.machine else name


class User(NamedTuple):
    """Whom a job ran as."""

    name: str
    named: bool = True
    """False if the source names nobody, and this is only its system's default."""


@dataclass(frozen=True)
class Entry:
    """One job of a source: its schedule with any warnings, or no schedule and the reason."""

    source: str
    line: int
    schedule: Schedule | None
    messages: tuple[str, ...] = ()
    user: User | None = None
    lacks: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The variables that were left out. Each has its origin, or else its value, which is never shown."""
    own_file_last: bool = False
    """Whether those override the variables of its other files."""

    def changed(self, *messages: str, id: str | None = None, **fields: Any) -> "Entry":
        """A copy of a carried entry with more warnings, and another id or other fields."""
        assert self.schedule
        schedule = Schedule(id or self.schedule.id, **self.schedule.to_dict() | fields)
        return replace(self, schedule=schedule, messages=(*self.messages, *map(safe, messages)))

    @property
    def outcome(self) -> Outcome:
        if self.schedule is None:
            return "not carried"
        return "carried with a warning" if self.messages else "carried"

    @property
    def place(self) -> str:
        return f"{printable(self.source)}:{self.line}"


@dataclass
class Report:
    """The entries found, and notes that concern a whole file or the whole import."""

    entries: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    timers: set[str] = field(default_factory=set)
    """Those met so far. systemd runs a timer once, however many of its folders have a copy."""
    needs_host_zone: bool = False
    """Whether an entry goes by its host's clock, and no zone was given for that."""

    def note(self, text: str) -> None:
        if (line := printable(text)) not in self.notes:
            self.notes.append(line)

    def refuse(self, source: str, line: int, reason: object) -> None:
        self.entries.append(Entry(source, line, None, (safe(str(reason)),)))

    def carry(self, draft: "Draft", options: Options) -> None:
        """Finish a draft. If it makes no valid schedule, it is refused."""
        fields: dict[str, Any] = {"tz": options.tz} | draft.fields
        command = fields["command"]
        if runs_under_exec(command):
            self.refuse(
                draft.source,
                draft.line,
                "It runs under jobtick exec, which keeps its schedule. A second one would run it twice.",
            )
            return
        if options.paused:
            fields["paused"] = True
        _place(draft, fields, options.machine)
        if masking.in_command(command) or masking.in_command(fields.get("stdin") or ""):
            draft.warn("The command seems to hold a secret. Move it to an env_file.")
        if pasted := _PASTED.search(" ".join(command) if isinstance(command, list) else command):
            draft.warn(
                f"The command holds a {unicodedata.name(pasted[0]).lower()}, which is kept as an ordinary "
                "character. If it came from a web page or a document, type it again."
            )
        try:
            schedule = Schedule(options.id_of(draft.id), **fields)
        except ScheduleError as error:
            self.refuse(draft.source, draft.line, " ".join(str(error).split("\n")))
            return
        schedule = Schedule(schedule.id, **schedule.to_dict())  # nobody typed the defaults among them
        if fields["tz"] is None and draft.needs_zone and "every" not in fields:
            self.note("No time zone is stated, so UTC is assumed. If the source used another, pass --tz.")
            self.needs_host_zone |= draft.on_a_host
        messages = tuple(map(safe, draft.warnings))
        self.entries.append(
            Entry(draft.source, draft.line, schedule, messages, draft.user, draft.lacks, draft.own_file_last)
        )


@dataclass
class Draft:
    """A schedule in the making."""

    source: str
    line: int
    id: str = ""
    fields: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    needs_zone: bool = True
    on_a_host: bool = True  # and not in a cluster, whose zone has nothing to do with this host's
    user: User | None = None
    lacks: dict[str, str] = field(default_factory=dict, repr=False)
    own_file_last: bool = False

    def warn(self, *texts: str) -> None:
        self.warnings += (text for text in texts if text not in self.warnings)

    def without_secrets(self, env: dict[str, str]) -> dict[str, str]:
        """The variables that may be written down. A warning names the others."""
        public = {name: value for name, value in env.items() if not masking.is_secret(name, value)}
        self.leave_out({name: value for name, value in env.items() if name not in public})
        return public

    def leave_out(self, secrets: dict[str, str]) -> None:
        if secrets:
            self.lacks |= secrets
            self.warn(f"Left out as secret: {', '.join(secrets)}.")


def _place(draft: Draft, fields: dict[str, Any], machine: str | None) -> None:
    """Choose the queue, and say what becomes of the user."""
    user = draft.user
    if machine:
        suffix = "." + re.sub(r"[^A-Za-z0-9_.-]", "_", user.name) if user and user.named else ""
        fields["queue"] = machine + suffix
    if user and machine:
        draft.warn(
            f"It ran as the user {shown(user.name)}. Run the worker of {fields['queue']} as that user."
        )
    elif user:
        draft.warn(
            f"It ran as the user {shown(user.name)} and will run as the worker's user. "
            "Pass --machine, or set queue, to choose its worker."
        )


def safe(message: str) -> str:
    return printable(masking.masked(message))
