"""Sets up a burst: schedules that all fall due at one instant, which comes after everything is ready."""

import contextlib
import math
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from bench.order import Order, Task, Timing
from bench.rig import BenchError, Rig, Server, fresh_rig
from bench.systems import System

_TRIES = 4
_MARGIN_SECONDS = 0.2

# What each set-up took last time: the seconds to register one schedule, and the seconds for all else.
_pace: dict[tuple[System, Timing, bool], tuple[float, float]] = {}


class Span(NamedTuple):
    """The life of a task that waits, in seconds after the slot."""

    began: float
    ended: float


@dataclass(frozen=True)
class Burst:
    rig: Rig
    system: System
    order: Order
    scheduler_pids: list[int]

    @property
    def worker_pids(self) -> list[int]:
        return [pid for pid in self.rig.pids if pid not in self.scheduler_pids]

    def seconds_until_enqueued(self) -> float:
        count, due = self.order.count, self.order.due
        if self.system.enqueued(self.rig, due):
            raise BenchError("Runs were enqueued before they were due.")
        time.sleep(max(0, due - time.time()))
        self.rig.wait_for(lambda: self.system.enqueued(self.rig, due) >= count, "a full queue", pause=0.005)
        seconds = time.time() - due
        if (found := self.system.enqueued(self.rig, due)) != count:
            raise BenchError(f"{count:,} slots became {found:,} runs.")
        return seconds

    def run_times(self) -> list[float]:
        """When each task began, in seconds after the slot, earliest first."""
        return [began for (began,) in self._lines_by_user(1)]

    def spans(self) -> list[Span]:
        spans = [Span(*moments) for moments in self._lines_by_user(2)]
        if min(span.ended - span.began for span in spans) < self.order.waits * 0.9:
            raise BenchError("A task did not wait for as long as it was asked to.")
        return spans

    def _lines_by_user(self, each: int) -> list[list[float]]:
        lines = self.rig.wait_for_runs(self.order.count * each)
        if sorted(user for _, user in lines) != sorted(list(range(self.order.count)) * each):
            raise BenchError("A schedule ran twice.")
        if lines[0][0] < self.order.due - 0.01:
            raise BenchError("A task ran before it was due.")
        moments = defaultdict(list)
        for moment, user in lines:
            moments[user].append(moment - self.order.due)
        return list(moments.values())


@contextlib.contextmanager
def burst(
    system: System,
    count: int,
    server: Server,
    *,
    workers: bool,
    timing: Timing = "burst",
    task: Task = "record",
    waits: float = 0,
) -> Iterator[Burst]:
    """The instant must be chosen first, so this guesses how long it needs, and starts again if it is late."""
    key = (system, timing, workers)
    for _ in range(_TRIES):
        with fresh_rig(server) as rig:
            each, fixed = _pace.get(key, (min(0.0006, 10 / count), 2.5))
            began = time.time()
            due = math.ceil(began + 1.2 * (each * count + fixed) + _MARGIN_SECONDS)
            order = Order(count, timing, due, task=task, waits=waits)
            registering = system.register(rig, order)
            pids = system.start_scheduler(rig)
            if workers:
                system.start_workers(rig)
            rig.wait_until_idle()
            ready = time.time()
            _pace[key] = (registering / count, ready - began - registering)
            if ready < order.due - _MARGIN_SECONDS:
                yield Burst(rig, system, order, pids)
                return
    raise BenchError(f"The set-up was not ready before the slot in {_TRIES} tries. Is the machine busy?")
