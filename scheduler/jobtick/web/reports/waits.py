"""What a run waits for, and where a lock, a rate or a queue stands, as the reports tell them."""

from typing import Any, NotRequired, TypedDict

from jobtick.client.admin import LimitKind, LimitStatus, Obstacle, ObstacleKind, Outline
from jobtick.model.run import RunState
from jobtick.runtime.masking import Masker
from jobtick.timing.instants import format_time, from_ms


class RunName(TypedDict):
    id: str
    schedule_id: str
    state: RunState
    # In the lists of locks and rates.
    task: NotRequired[str | None]
    args: NotRequired[list[Any]]
    kwargs: NotRequired[dict[str, Any]]


class LimitReport(TypedDict):
    """`LimitStatus` explains the keys."""

    kind: LimitKind
    name: str
    masked: bool  # a secret in the name was, so no link can lead to it
    size: int
    span: float | None  # in seconds
    taken: int
    holders: list[RunName]
    waiting: int
    first: list[RunName]
    opens: str | None
    held_until: str | None


class WaitReport(TypedDict):
    kind: ObstacleKind
    queue: str | None  # the one that it is in or will enter. An external run has none
    workers: int | None  # the processes that take runs from it
    at: str | None  # for its time or a retry; or when its lease ran out
    limit: LimitReport | None  # for a lock or a rate
    ahead: int | None  # the runs that wait for that, or for their turn, and will go first
    behind: RunName | None  # for its turn or its key
    paused: str | None  # for a hold: "task" or "queue"


def time_of(ms: int | None) -> str | None:
    return format_time(from_ms(ms)) if ms else None


def limit_report(found: LimitStatus) -> LimitReport:
    name = found.name if found.kind == "queue" else Masker().text(found.name)
    return {
        "kind": found.kind,
        "name": name,
        "masked": name != found.name,
        "size": found.size,
        "span": found.span / 1000 if found.span else None,
        "taken": found.taken,
        "holders": [*map(_run_name, found.holders)],
        "waiting": found.waiting,
        "first": [*map(_run_name, found.first)],
        "opens": time_of(found.opens),
        "held_until": time_of(found.held_until),
    }


def wait_report(found: Obstacle) -> WaitReport:
    return {
        "kind": found.kind,
        "queue": found.queue,
        "workers": found.workers,
        "at": time_of(found.at),
        "limit": limit_report(found.limit) if found.limit else None,
        "ahead": found.ahead,
        "behind": _run_name(found.behind) if found.behind else None,
        "paused": found.paused,
    }


def _run_name(run: Outline) -> RunName:
    return {"id": run.id, "schedule_id": run.schedule_id, "state": run.state}
