"""Operations that enqueue runs of tasks, and that read where those stand."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from jobtick.model import parameters
from jobtick.model.enqueue_request import EnqueueRequest
from jobtick.model.registry import registry
from jobtick.model.run import Run, RunState
from jobtick.model.stored import StoredTask
from jobtick.model.tracing import Trace
from jobtick.store import definitions
from jobtick.store.constants import BATCH_BYTES
from jobtick.store.declarations import entries
from jobtick.store.definitions import Described
from jobtick.store.records import RunRecord, StateRecord
from jobtick.store.scripts import Call, Operation, present, reporting_stored
from jobtick.timing.durations import to_millis
from jobtick.timing.instants import to_ms

BATCH = 200
PAGE = 500


class Enqueued(NamedTuple):
    run: Run
    earlier: bool  # it held the key, and no run was made or changed


_Batch = tuple[list[dict[str, Any]], list[str]]  # the requests, and their definitions


def enqueue(orders: Sequence[EnqueueRequest], trace: Trace | None = None) -> Operation[list[Enqueued]]:
    """While Redis stores a batch, the one before is decoded and the one after is encoded."""
    made: list[Enqueued] = []
    undecoded: list[Described] = []
    maker = any(order.key for order in orders) and registry.find_run()
    unsent = batches(orders)
    shared = facts_of_tasks(orders) | present(trace=trace or None, maker=maker.id if maker else None)

    def decode() -> None:
        made.extend([Enqueued(definitions.decode_described(each), False) for each in undecoded])
        undecoded.clear()

    def meanwhile() -> _Batch | None:
        decode()
        return next(unsent, None)

    def stored() -> list[Run]:
        decode()
        return [each.run for each in made]

    batch = next(unsent, None)
    with reporting_stored(stored, len(orders), "runs"):
        while batch:
            (requests, texts), following = batch, cache(meanwhile)
            answer = yield Call("runs/enqueue", {"orders": requests, **shared}, tuple(texts), following)
            batch = following()
            undecoded += _described(answer, (requests, texts))
            if answer["earlier"]:
                from jobtick.store.history.reading import read_runs

                earlier = {
                    len(made) + place - 1: answer["runs"][place - 1]["run"] for place in answer["earlier"]
                }
                decode()
                # Their arguments are not those of the order.
                for place, record in earlier.items():
                    made[place] = Enqueued(definitions.decode_outline(record), True)
                ids = {record["id"] for record in earlier.values()}
                read = {run.id: run for run in (yield from read_runs(list(ids)))}
                for place, record in earlier.items():
                    made[place] = Enqueued(read.get(record["id"]) or made[place].run, True)
    decode()
    return made


def _described(answer: dict[str, Any], batch: _Batch) -> Iterator[Described]:
    now, queued, prefix = answer["now"], RunState.QUEUED, answer["prefix"]
    for found, order, text in zip(answer["runs"], *batch, strict=True):
        if type(found) is str:
            task = order["task"]
            run: RunRecord = {"id": found, "task": task, "slot": now, "state": queued}
            yield {"run": run, "definition": text, "queue": answer["queues"].get(task, prefix)}
        else:
            found["definition"], found["queue"] = text, found["run"].get("policy", {}).get("queue", prefix)
            yield found


def facts_of_tasks(orders: Sequence[EnqueueRequest]) -> dict[str, Any]:
    """What this process knows of their tasks, for a request that stores them."""
    named = parameters.of({order.work.id for order in orders if order.work._given.get("args")})
    declared = entries.known({order.work.id for order in orders})
    return present(parameters=named or None, declarations=declared or None)


def batches(orders: Sequence[EnqueueRequest]) -> Iterator[_Batch]:
    requests: list[dict[str, Any]] = []
    texts: list[str] = []
    size = 0
    for order in orders:
        if len(texts) == BATCH or size > BATCH_BYTES:
            yield requests, texts
            requests, texts, size = [], [], 0
        definition, policy = definitions.encode_enqueued(order.work)
        request: dict[str, Any] = {"task": order.work.id}
        if policy:
            request["policy"] = policy
        if order.delay:
            request["delay"] = to_millis(order.delay)
        if order.at:
            request["at"] = to_ms(order.at)
        if order.deadline:
            request["deadline"] = to_millis(order.deadline)
        if order.key:
            request["key"] = order.key
        if order.replace:
            request["replace"] = True
        requests.append(request)
        texts.append(definition)
        size += len(definition)
    if texts:
        yield requests, texts


def read_tasks(names: Sequence[str]) -> Operation[list[StoredTask]]:
    """Those of the tasks that have been enqueued."""
    found: list[StoredTask] = []
    for offset in range(0, len(names), PAGE):
        answer = yield Call("runs/read_tasks", {"names": names[offset : offset + PAGE]})
        found += (_task(each, answer["now"]) for each in answer["tasks"])
    return found


def page_of_tasks(offset: int, count: int) -> Operation[tuple[list[StoredTask], int]]:
    """Some of the tasks that have been enqueued, in order of name, and how many there are in all."""
    answer = yield Call("runs/read_tasks", {"offset": offset, "count": count})
    return [_task(each, answer["now"]) for each in answer["tasks"]], answer["total"]


def _task(found: dict[str, Any], now: int) -> StoredTask:
    state: StateRecord = found["state"]
    return StoredTask(
        name=state["task"],
        active=found["active"],
        failures=state.get("failures", 0) + state.get("dropped", 0),
        dropped=state.get("dropped", 0),
        last_state=RunState(state["last"]) if "last" in state else None,
        last_run=definitions.time_or_none(state.get("last_at")),
        last_success=definitions.time_or_none(state.get("success")),
        totals={RunState(name): count for name, count in state.get("totals", {}).items() if count},
        silenced_until=definitions.silence_end(state, now),
    )
