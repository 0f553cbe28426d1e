"""What becomes of each job in a source file."""

from dataclasses import dataclass, field
from typing import Any, Literal

from jobtick.errors import ScheduleError, printable, shown
from jobtick.model.schedule import Schedule
from jobtick.runtime import masking

Outcome = Literal["carried", "carried with a warning", "not carried"]

WATCH = "alerts come from `jobtick watch --notify URL`"


@dataclass(frozen=True)
class Options:
    """What the files cannot say for themselves."""

    tz: str | None = None
    """The source host's zone, for entries that state none."""
    paused: bool = False
    instances: tuple[str, ...] = ()
    """Names for systemd's template timers."""


@dataclass(frozen=True)
class Entry:
    """One job of a source: its schedule with any warnings, or no schedule and the reason."""

    source: str
    line: int
    schedule: Schedule | None
    messages: tuple[str, ...] = ()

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

    def note(self, text: str) -> None:
        if (line := printable(text)) not in self.notes:
            self.notes.append(line)

    def refuse(self, source: str, line: int, reason: object) -> None:
        self.entries.append(Entry(source, line, None, (_safe(str(reason)),)))

    def carry(self, draft: "Draft", options: Options) -> None:
        """Finish a draft. If it makes no valid schedule, it is refused."""
        fields: dict[str, Any] = {"tz": options.tz} | draft.fields
        if options.paused:
            fields["paused"] = True
        if masking.in_command(fields.get("command", "")) or masking.in_command(fields.get("stdin", "")):
            draft.warn("The command seems to hold a secret. Move it to the worker's environment.")
        try:
            schedule = Schedule(draft.id, **fields)
        except ScheduleError as error:
            self.refuse(draft.source, draft.line, " ".join(str(error).split("\n")))
            return
        if fields["tz"] is None and draft.needs_zone and "every" not in fields:
            self.note("No time zone is stated, so UTC is assumed. If the source used another, pass --tz.")
        self.entries.append(Entry(draft.source, draft.line, schedule, tuple(map(_safe, draft.warnings))))


@dataclass
class Draft:
    """A schedule in the making."""

    source: str
    line: int
    id: str = ""
    fields: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    needs_zone: bool = True

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def warn_of_user(self, user: str) -> None:
        self.warn(
            f"It ran as the user {shown(user)} and will run as the worker's user. Set queue to choose one."
        )

    def without_secrets(self, env: dict[str, str]) -> dict[str, str]:
        """The variables that may be written down. A warning names the others."""
        public = {name: value for name, value in env.items() if not masking.is_secret(name, value)}
        self.warn_of_secrets([name for name in env if name not in public])
        return public

    def warn_of_secrets(self, names: list[str]) -> None:
        if names:
            self.warn(f"Left out as secret: {', '.join(names)}. Set that in the worker's environment.")


def _safe(message: str) -> str:
    return printable(masking.masked(message))
