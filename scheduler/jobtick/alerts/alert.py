"""An alert, as a route gets it."""

from dataclasses import dataclass, field
from typing import Any, Self

from jobtick.errors import printable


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
    schedules: list[str] = field(default_factory=list)  # some of them, when it stands for several incidents
    tags: list[str] = field(default_factory=list)
    group: str | None = None
    queue: str | None = None
    host: str | None = None  # of the worker that had the run
    link: str | None = None
    reminder: bool = False  # this incident has been sent as firing before

    @property
    def title(self) -> str:
        subject = f": {printable(self.schedule)}" if self.schedule else f" ({self.count})" * (self.count > 1)
        return f"jobtick {'resolved ' * (self.state == 'resolved')}{self.kind}{subject}"

    def to_json(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> Self:
        """Fields from a later release are passed over."""
        return cls(**{name: record[name] for name in record.keys() & cls.__dataclass_fields__})
