"""The memory that a daily schedule takes once it has a history."""

import time
from collections.abc import Iterator
from dataclasses import replace
from statistics import mean

from bench.metrics import OURS, AtMost, Metric, Sample
from bench.order import Order, Task
from bench.rig import BenchError, Rig, fresh_rig
from bench.systems import JOBTICK, Jobtick
from bench.workload import Settings, Workload

SILENT = Metric("days-silent", "Redis memory after ten days, silent", "bytes a schedule", AtMost(1500, OURS))
LOGGING = Metric(
    "days-logging", "Redis memory after ten days, logging three lines", "bytes a schedule", AtMost(3300, OURS)
)

_DAYS = 10
_TASKS: dict[Metric, Task] = {SILENT: "record", LOGGING: "report"}


def days(system: Jobtick, settings: Settings) -> Iterator[Sample]:
    """Daily schedules after ten runs each, on a ticker and a worker whose clock is moved to each slot."""
    for metric, task in _TASKS.items():
        order = replace(Order.at_rest(settings.days_count), task=task)
        with fresh_rig(settings.server) as rig:
            system.register(rig, order)
            for day in range(_DAYS):
                _live_through(system, rig, order.due + day * 86_400, order.count)
            size = rig.data_bytes() / order.count
            kept = system.kept_output(rig, order)
        if any(len(runs) != _DAYS for runs in kept):
            raise BenchError(f"A schedule does not have {_DAYS} successes in its history.")
        if metric is LOGGING and not all(map(all, kept)):
            raise BenchError("A run's output was not kept.")
        yield Sample(metric, system.name, size, f"{mean(map(mean, kept)):.0f} bytes of output a run")


def _live_through(system: Jobtick, rig: Rig, slot: int, count: int) -> None:
    """The programs start anew each day, since a jump of the clock would end their leases."""
    system = replace(system, ahead=slot - time.time())
    runs = rig.runs_so_far() + count
    system.start_scheduler(rig)
    system.start_workers(rig)
    rig.wait_for(lambda: rig.runs_so_far() >= runs, f"{count:,} runs")
    rig.wait_until_idle()
    rig.finish_programs()


WORKLOAD = Workload("days", days, (JOBTICK,), repeats=1)
