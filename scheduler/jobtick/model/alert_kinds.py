"""The kinds of trouble that `check` reports and the watchdog sends. The scripts read this table too."""

from enum import Enum, StrEnum, auto
from typing import Self


class Source(Enum):
    """Who finds trouble of a kind."""

    RUN = auto()  # a script, as a run starts or ends
    SURVEY = auto()  # anyone who takes one look at Redis
    PROCESS = auto()  # a ticker, worker or watchdog, which remembers what Redis had
    WATCHDOG = auto()  # only a watchdog, which remembers its earlier looks


class AlertKind(StrEnum):
    """Causes come before their effects, which is the order in which they are shown."""

    source: Source
    # Ends the sentence that tells of a schedule's recovery. None for kinds that concern no one schedule.
    recovery: str | None
    # While it is open, its schedule counts as failing.
    fails: bool
    # It comes and goes in any deploy, so a watchdog sends it only after seeing it twice in a row.
    fleeting: bool

    def __new__(
        cls,
        name: str,
        source: Source,
        recovery: str | None = None,
        fails: bool = False,
        fleeting: bool = False,
    ) -> Self:
        kind = str.__new__(cls, name)
        kind._value_, kind.source, kind.recovery, kind.fails, kind.fleeting = (
            name,
            source,
            recovery,
            fails,
            fleeting,
        )
        return kind

    REDIS_DOWN = "redis-down", Source.WATCHDOG, None, False, True
    EMPTIED = "emptied", Source.PROCESS
    CLOCK_STEP = "clock-step", Source.SURVEY
    UNANNOUNCED = "unannounced", Source.SURVEY
    MISMATCHED = "mismatched", Source.SURVEY, None, False, True
    NO_TICKER = "no-ticker", Source.SURVEY, None, False, True
    WORKER_REFUSED = "worker-refused", Source.SURVEY, None, False, True
    NO_WORKER = "no-worker", Source.SURVEY, None, False, True
    UNKNOWN_TASK = "unknown-task", Source.SURVEY, "no longer waits for a worker that has it", False, True
    OUTBOX = "outbox", Source.SURVEY
    PAUSED = "paused", Source.SURVEY
    FAILED = "failed", Source.RUN, "is no longer failing", True
    MISSED = "missed", Source.RUN, "is no longer missing runs", True
    BROKEN = "broken", Source.SURVEY, "is no longer unreadable"
    DANGLING = "dangling", Source.SURVEY, "no longer follows a schedule that does not exist", False, True
    CALENDAR_ENDS = "calendar-ends", Source.SURVEY, "no longer outruns its holidays"
    OVERDUE = "overdue", Source.SURVEY, "is no longer overdue"
    SLOW = "slow", Source.SURVEY, "no longer has a slow run"
    SKIPPING = "skipping", Source.RUN, "is no longer skipping slots"
    FAST = "fast", Source.RUN, "is no longer succeeding too soon"
    LATE = "late", Source.RUN, "is no longer late"


# Stored incidents name their kind as text, and a later release may have kinds that this one lacks.
KINDS: dict[str, AlertKind] = {kind.value: kind for kind in AlertKind}
