"""Sets up a burst: schedules that all fall due at one instant, which comes after everything is ready."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from bench.order import Order, Timing
from bench.rig import BenchError, Rig, fresh_rig
from bench.systems import System

_TRIES = 4
_MARGIN_SECONDS = 0.2

# What each set-up took last time: the seconds to register one schedule, and the seconds for all else.
_pace: dict[tuple[System, Timing, bool], tuple[float, float]] = {}


@dataclass(frozen=True)
class Burst:
    rig: Rig
    system: System
    order: Order
    scheduler_pids: list[int]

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
        runs = self.rig.wait_for_runs(self.order.count)
        if sorted(user for _, user in runs) != list(range(self.order.count)):
            raise BenchError("A schedule ran twice.")
        if runs[0][0] < self.order.due - 0.01:
            raise BenchError("A task ran before it was due.")
        return [moment - self.order.due for moment, _ in runs]


@contextlib.contextmanager
def burst(
    system: System, count: int, server_options: Sequence[str], *, workers: bool, timing: Timing = "burst"
) -> Iterator[Burst]:
    """The instant must be chosen first, so this guesses how long it needs, and starts again if it is late."""
    key = (system, timing, workers)
    for _ in range(_TRIES):
        with fresh_rig(server_options) as rig:
            each, fixed = _pace.get(key, (min(0.0006, 10 / count), 2.5))
            began = time.time()
            order = Order(count, timing, math.ceil(began + 1.2 * (each * count + fixed) + _MARGIN_SECONDS))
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
