"""What an attempt reads of its run's steps and children, and adds to them."""

import json
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, Literal, NamedTuple, cast

from jobtick.model.enqueue_request import EnqueueRequest
from jobtick.model.run import Run, RunState
from jobtick.model.steps import Standing
from jobtick.store import definitions
from jobtick.store.history.reading import read_runs
from jobtick.store.records import RunRecord, StepRecord
from jobtick.store.runs import tasks
from jobtick.store.runs.attempts import Cursors
from jobtick.store.runs.leases import Held
from jobtick.store.scripts import Call, Confirm, Operation, present

PLACES = 1000  # that one call reads


class Recorder(NamedTuple):
    """The attempt that records."""

    held: Held
    attempt: int

    def fields(self) -> dict[str, Any]:
        return {**self.held._asdict(), "attempt": self.attempt}


class Child(NamedTuple):
    standing: Standing
    id: str
    task: str  # if it has a result, or is undone
    result: str | None  # if it has succeeded and that is known


class Gathered(NamedTuple):
    children: list[Child]
    order: list[int] | None  # where calls share a key: the child that answers each


def record(
    by: Recorder,
    name: str,
    state: Literal["running", "succeeded", "failed"],
    cursors: Cursors | None,
    result: str | None = None,
    kind: Literal["gather"] | None = None,
) -> Operation[bool]:
    """Answers whether the attempt may go on."""
    request = present(**by.fields(), name=name, kind=kind, state=state, cursors=cursors and cursors._asdict())
    confirm = None if state == "succeeded" else Confirm.NEVER
    answer = yield Call("steps/record", request, (result,) if result else (), confirm=confirm)
    return not ("lost" in answer or "stop" in answer)


def store_calls(
    by: Recorder, name: str, calls: Sequence[EnqueueRequest], order: list[int] | None
) -> Operation[bool]:
    """Answers whether the attempt may go on."""
    shared, offset = {**by.fields(), "name": name, **tasks.facts_of_tasks(calls)}, 0
    unsent = tasks.batches(calls)
    batch = next(unsent, None)
    while batch:
        (orders, texts), following = batch, cache(partial(next, unsent, None))
        first = {"order": json.dumps(order, separators=(",", ":"))} if order and not offset else {}
        request = {**shared, **first, "offset": offset, "orders": orders}
        if "lost" in (yield Call("steps/store_calls", request, tuple(texts), following)):
            return False
        offset, batch = offset + len(orders), following()
    return True


def read_gathered(by: Recorder, step: StepRecord) -> Operation[Gathered | None]:
    """Answers nothing if the attempt may not go on."""
    children: list[Child] = []
    order, end = None, step["first"] + step["size"]
    while (first := step["first"] + len(children)) < end:
        request = {**by.fields(), "first": first, "last": min(first + PLACES, end) - 1, "results": True}
        answer = yield Call("steps/read_children", request)
        if "lost" in answer:
            return None
        order = json.loads(answer["order"]) if "order" in answer and not children else order
        for place, (entry, result) in enumerate(
            zip(answer["entries"], answer["results"], strict=True), first
        ):
            standing, _, id = (entry or "cancelled").partition(" ")
            task, _, text = (result or "").partition("\t")
            if not result and (call := answer["calls"].get(str(place))):
                task = json.loads(call)["task"]
            children.append(Child(cast(Standing, standing), id, task, text or None if result else "null"))
    return Gathered(children, order)


def runs_of(children: Sequence[Child], since: int) -> Operation[list[Run]]:
    """One that has left the history has only its outline."""
    found = {run.id: run for run in (yield from read_runs([each.id for each in children]))}

    def outline(child: Child) -> Run:
        record = RunRecord(id=child.id, task=child.task, slot=since, state=RunState(child.standing))
        return definitions.decode_run({**record, "reason": "it is no longer on record"})

    return [found.get(each.id) or outline(each) for each in children]
