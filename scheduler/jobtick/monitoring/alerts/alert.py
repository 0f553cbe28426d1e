"""What an alert says."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from jobtick.errors import printable, shown
from jobtick.model.alert_kinds import KINDS
from jobtick.monitoring.health import tell
from jobtick.store.alerts import Announcement
from jobtick.timing.instants import format_time, from_ms

# More alerts of one kind than this, in one round, become a single one.
MOST_OF_A_KIND = 10


@dataclass(frozen=True, kw_only=True)
class Alert:
    kind: str
    state: str  # "firing" or "resolved"
    schedule: str | None
    message: str
    at: str
    incident: str
    count: int = 1
    run: str | None = None
    error: str | None = None
    exit_code: int | None = None
    log_tail: str | None = None
    schedules: list[str] = field(default_factory=list)  # some of them, when `count` is more than 1

    @property
    def title(self) -> str:
        subject = f": {printable(self.schedule)}" if self.schedule else f" ({self.count})" * (self.count > 1)
        return f"jobtick {'resolved ' * (self.state == 'resolved')}{self.kind}{subject}"

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))


def alerts_for(announcements: Sequence[Announcement]) -> list[Alert]:
    """One for each announcement, in order, except that a flood of one kind is told as one."""
    alike: dict[tuple[str, str], list[Announcement]] = defaultdict(list)
    for each in announcements:
        alike[each.incident.kind, each.state].append(each)
    alerts = []
    for each in announcements:
        group = alike[each.incident.kind, each.state]
        if len(group) <= MOST_OF_A_KIND:
            alerts.append(_single(each))
        # Floods open at their first and close at their last, so that no recovery comes before its alert.
        elif each is group[0 if each.state == "firing" else -1]:
            alerts.append(_flood(group))
    return alerts


def _single(announcement: Announcement) -> Alert:
    incident, firing = announcement.incident, announcement.state == "firing"
    if firing:
        message = tell(incident) + (f"\n\n{incident.log_tail.rstrip()}" if incident.log_tail else "")
    elif incident.schedule is not None:
        kind = KINDS.get(incident.kind)
        message = f"{shown(incident.schedule)} {(kind and kind.recovery) or 'has recovered'}."
    else:
        message = f"This is over: {tell(incident)}"
    return Alert(
        kind=incident.kind,
        state=announcement.state,
        schedule=incident.schedule,
        message=message,
        at=format_time(from_ms(announcement.at)),
        incident=incident.id,
        run=incident.run,
        error=incident.error if firing else None,
        exit_code=incident.exit_code if firing else None,
        log_tail=incident.log_tail if firing else None,
    )


def _flood(group: list[Announcement]) -> Alert:
    first = _single(group[0])
    names = list(dict.fromkeys(each.incident.schedule for each in group if each.incident.schedule))[:20]
    verb = "began" if first.state == "firing" else "ended"
    return Alert(
        kind=first.kind,
        state=first.state,
        schedule=None,
        message=f'{len(group):,} incidents of the kind "{first.kind}" {verb}. The first: {first.message}',
        at=first.at,
        incident=first.incident,
        count=len(group),
        schedules=names,
    )
