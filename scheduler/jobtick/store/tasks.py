"""Operations that enqueue runs of tasks, and that read where those stand."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from jobtick.model.order import Order
from jobtick.model.run import Run, RunState
from jobtick.model.stored import StoredTask
from jobtick.store import definitions
from jobtick.store.constants import BATCH_BYTES
from jobtick.store.history import read_runs
from jobtick.store.records import StateRecord, public_id
from jobtick.store.scripts import Call, Operation, present
from jobtick.timing.durations import to_millis
from jobtick.timing.instants import to_ms

BATCH = 200
PAGE = 500


class Enqueued(NamedTuple):
    run: Run
    earlier: bool  # it held the key, and no run was made or changed


def enqueue(orders: Sequence[Order]) -> Operation[list[Enqueued]]:
    made: list[Enqueued] = []
    for requests, texts in _batches(orders):
        answer = yield Call("runs/enqueue", {"orders": requests}, tuple(texts))
        # Their arguments are not those of the order.
        earlier = {place - 1: answer["runs"][place - 1]["id"] for place in answer["earlier"]}
        read = {run.id: run for run in (yield from read_runs(list(set(earlier.values()))))}
        for place, (record, text) in enumerate(zip(answer["runs"], texts, strict=True)):
            if place in earlier:
                made.append(Enqueued(read.get(record["id"]) or definitions.decode_run(record), True))
            else:
                made.append(Enqueued(definitions.decode_run(record, text), False))
    return made


def _batches(orders: Sequence[Order]) -> Iterator[tuple[list[dict[str, Any]], list[str]]]:
    requests: list[dict[str, Any]] = []
    texts: list[str] = []
    size = 0
    for order in orders:
        if len(texts) == BATCH or size > BATCH_BYTES:
            yield requests, texts
            requests, texts, size = [], [], 0
        definition, policy = definitions.encode_order(order)
        requests.append(
            present(
                task=order.work.id,
                policy=policy,
                delay=to_millis(order.delay) if order.delay else None,
                at=order.at and to_ms(order.at),
                key=order.key,
                replace=order.replace or None,
            )
        )
        texts.append(definition)
        size += len(definition)
    if texts:
        yield requests, texts


def read_tasks(names: Sequence[str]) -> Operation[list[StoredTask]]:
    """Those of the tasks that have been enqueued."""
    found: list[StoredTask] = []
    for offset in range(0, len(names), PAGE):
        found += map(_task, (yield Call("tasks/read", {"names": names[offset : offset + PAGE]}))["tasks"])
    return found


def page_of_tasks(offset: int, count: int) -> Operation[tuple[list[StoredTask], int]]:
    """Some of the tasks that have been enqueued, in order of name, and how many there are in all."""
    answer = yield Call("tasks/read", {"offset": offset, "count": count})
    return [_task(each) for each in answer["tasks"]], answer["total"]


def _task(found: dict[str, Any]) -> StoredTask:
    state: StateRecord = found["state"]
    return StoredTask(
        name=public_id(found["id"]),
        active=found["active"],
        failures=state.get("failures", 0) + state.get("dropped", 0),
        dropped=state.get("dropped", 0),
        last_state=RunState(state["last"]) if "last" in state else None,
        last_run=definitions.time_or_none(state.get("last_at")),
        last_success=definitions.time_or_none(state.get("success")),
        totals={RunState(name): count for name, count in state.get("totals", {}).items() if count},
    )
