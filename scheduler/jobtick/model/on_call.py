"""What a person on call is shown: who did what, what is paused, and who runs what."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from jobtick.model.roles import Role
from jobtick.model.run import Run


@dataclass(frozen=True, kw_only=True)
class AuditEntry:
    """One call that changed something.

    `schedule` is a schedule's id or a task's name, and `changes` gives each changed field's old and new JSON
    value, masked, with `None` for the default. If the call concerned several, `schedule` is `None`, `schedules`
    names up to 20 of the `count`, and `changes` has those fields under each of their ids.
    """

    at: datetime
    actor: str
    action: str
    schedule: str | None
    reason: str | None = None
    changes: dict[str, Any] = field(default_factory=dict, hash=False)
    run: str | None = None
    count: int = 1
    schedules: tuple[str, ...] = ()


PauseKind = Literal["task", "queue"]


@dataclass(frozen=True, kw_only=True)
class Pause:
    """The pause of a task or a queue. With no `until`, it lasts until it is resumed."""

    kind: PauseKind
    name: str
    since: datetime
    until: datetime | None = None
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Worker:
    """A live process: a worker, or by its `role` a ticker or a watchdog, which has no queues.

    `concurrency` counts its processes that take runs. `plain_jobs` has the ids of the RQ jobs that it runs.
    """

    name: str
    role: Role
    host: str
    pid: int
    queues: tuple[str, ...] = ()
    concurrency: int = 0
    per_process: int = 1
    draining: bool = False
    running: tuple[Run, ...] = ()
    plain_jobs: tuple[str, ...] = ()
