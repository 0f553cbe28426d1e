"""A ticker's steps after a loss: it waits for the others to report, and then puts its copy back."""

import random
from collections import Counter
from contextlib import suppress
from typing import Any

from jobtick.store import definitions
from jobtick.store.constants import FENCE_LEASES, ROLL_CALL
from jobtick.store.losses.copy import Copy
from jobtick.store.losses.marks import Mark, Marked
from jobtick.store.losses.merging import Horizon, merge
from jobtick.store.records import Process
from jobtick.store.scripts import Call, Operation, present

_BATCH, _BATCH_BYTES = 200, 500_000
# How often a schedule is tried that keeps changing meanwhile.
_TRIES = 100


class Restore:
    """One for each loss. A step that fails can be taken again."""

    def __init__(self, copy: Copy, mark: Mark, process: Process) -> None:
        self.waiting = True
        self.done = False
        self._copy, self._mark, self._process = copy, mark, process
        self._horizon: Horizon | None = None
        self._removals = [{"id": id, "time": time} for id, time in copy.removals.items()]
        # Tickers that restore together start at different places, and so share the work.
        ids = copy.ids
        start = random.randrange(len(ids) + 1)
        self._ids = ids[start:] + ids[:start]
        self._tries = Counter[str]()

    def step(self, now: int) -> Operation[None]:
        if self._horizon is None:
            yield from self._call_roll(now)
        elif self._removals:
            answer = yield from self._send(removals=self._removals[:_BATCH])
            del self._removals[: answer.get("removed", 0)]
        elif self._ids:
            yield from self._put_back(self._horizon)
        else:
            yield from self._send(done=True)
            self.done = True

    def _send(self, **request: object) -> Operation[dict[str, Any]]:
        def call() -> Operation[dict[str, Any]]:
            fields = present(process=present(**vars(self._process)), **request)
            answer: dict[str, Any] = yield Call("losses/restore", fields)
            return answer

        return self._mark.send_with(call())

    def _call_roll(self, now: int) -> Operation[None]:
        processes = self._copy.processes
        answer = yield from self._send(roll_call=list(processes), fence=now + 500)
        if "since" not in answer or 0 <= answer["now"] - answer["since"] < ROLL_CALL:
            return
        since, seen = answer["since"], answer.get("seen", self._mark.seen or 0)
        unsure, fence = seen, 0
        for name in answer["silent"]:
            silent, last_report = Marked.parse(name), processes[name]
            if silent.role == "ticker" and not last_report:
                unsure = max(seen, since)
            elif silent.role == "worker":
                fence = max(fence, (last_report or since) + (FENCE_LEASES + 1) * silent.patience)
        yield from self._send(fence=fence, groups=self._copy.groups or None)
        self._horizon, self.waiting = Horizon(seen, unsure, since), False

    def _put_back(self, horizon: Horizon) -> Operation[None]:
        ids = self._ids[-_BATCH:][::-1]
        found = yield Call("losses/read_records", {"mark": self._mark.fields(), "ids": ids, "whole": True})
        changes: list[dict[str, Any]] = []
        size = count = 0
        for id, state, definition in zip(
            ids, found.get("states", ()), found.get("definitions", ()), strict=False
        ):
            copied = self._copy.get(id)
            with suppress(*definitions.DAMAGE):  # it could not have run before the loss either
                change = merge(id, copied, (state, definition) if state and definition else None, horizon)
                changes += [change | {"seen": state}] if change else []
            size, count = size + len(copied[1]), count + 1
            if size > _BATCH_BYTES:
                break
        answer = yield from self._send(schedules=changes or None, copied=self._mark.seen)
        del self._ids[len(self._ids) - count :]
        self._tries.update(again := list(answer.get("again", ())))
        self._ids += [id for id in again if self._tries[id] < _TRIES]
