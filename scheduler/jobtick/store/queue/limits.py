"""Operations that read what waits on what: locks, rates, queues, and the obstacle of a run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from jobtick.model.run import Run, RunState
from jobtick.store.history.reading import read_runs
from jobtick.store.records import Block, Wait
from jobtick.store.scripts import Call, Operation

LimitKind = Literal["lock", "rate", "queue"]
# Besides a `Wait` or a `Block`: a worker to take it, the end of its backoff, the `jobtick exec` that has claimed it,
# a worker that has its task, or somebody to take it back from a worker that is gone.
ObstacleKind = Wait | Block | Literal["queue", "retry", "caller", "task", "lapse"]

_LOOKED_AT = 500
_MOST_HOLDERS = 50
_BATCH = 20


class Outline(NamedTuple):
    id: str
    schedule_id: str
    state: RunState


@dataclass(frozen=True, kw_only=True)
class LimitStatus:
    """Where a lock, a rate or a queue stands. Times are in ms."""

    kind: LimitKind
    name: str
    size: int  # a lock's permits, a rate's starts in each `span`, or a queue's worker processes
    taken: int  # permits
    holders: list[Outline]  # some of the runs that have those
    waiting: int
    first: list[Outline]  # the next few to go
    span: int | None = None
    opens: int | None = None  # when a rate lets the next run go, if that is known
    held_until: int | None = None  # by `RetryAfter`


@dataclass(frozen=True, kw_only=True)
class Obstacle:
    kind: ObstacleKind
    queue: str | None = None
    workers: int | None = None
    at: int | None = None
    limit: LimitStatus | None = None
    ahead: int | None = None
    behind: Outline | None = None
    paused: Literal["task", "queue"] | None = None


class Limits(NamedTuple):
    listed: list[LimitStatus]  # the longest wait queues first
    total: int  # at least


class WaitQueue(NamedTuple):
    now: int
    status: LimitStatus
    runs: list[Run]


def limits(most: int) -> Operation[dict[LimitKind, Limits]]:
    answer = yield Call("queue/list_limits", {"most": _LOOKED_AT})
    found: dict[LimitKind, Limits] = {}
    for kind in ("lock", "rate"):
        waiting, listed = answer[kind]["waiting"], list[LimitStatus]()
        names = sorted(waiting, key=lambda name: (-waiting[name], name))[:most]
        for offset in range(0, len(names), _BATCH):
            read = yield Call("queue/read_status", {"kind": kind, "names": names[offset : offset + _BATCH]})
            listed += map(_status, read["found"])
        found[kind] = Limits(listed, max(answer[kind]["known"], len(waiting)))
    return found


def wait_queue(kind: LimitKind, name: str, offset: int, count: int) -> Operation[WaitQueue]:
    request = {"kind": kind, "names": [name], "offset": offset, "count": count, "holders": _MOST_HOLDERS}
    answer = yield Call("queue/read_status", request)
    runs = yield from read_runs(list(answer["ids"]), RunState.QUEUED)
    return WaitQueue(answer["now"], _status(answer["found"][0]), runs)


def obstacles(run_ids: Sequence[str]) -> Operation[dict[str, Obstacle]]:
    """For those of the runs that are queued or retrying, or running with no lease."""
    found = {}
    for offset in range(0, len(run_ids), _BATCH):
        answer = yield Call("queue/read_obstacles", {"ids": run_ids[offset : offset + _BATCH]})
        for id, each in answer["found"].items():
            each["limit"] = _status(each["limit"]) if "limit" in each else None
            each["behind"] = _outline(each["behind"]) if "behind" in each else None
            found[id] = Obstacle(**each)
    return found


def _status(found: dict[str, Any]) -> LimitStatus:
    found.update({name: [*map(_outline, found[name])] for name in ("holders", "first")})
    return LimitStatus(**found)


def _outline(found: dict[str, str]) -> Outline:
    return Outline(found["id"], found["name"], RunState(found["state"]))
