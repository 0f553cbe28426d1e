"""The workloads on which jobtick is compared with its peers."""

import time
from collections.abc import Iterator
from statistics import median

from bench.async_peers import SCHEDULING_PEERS, TASKIQ
from bench.burst import burst
from bench.metrics import Beats, Metric, Sample
from bench.order import Order
from bench.rig import fresh_rig
from bench.systems import (
    APSCHEDULER,
    BULLMQ,
    BULLMQ_2_PROCESSES,
    BULLMQ_4_PROCESSES,
    JOBTICK,
    JOBTICK_4_PROCESSES,
    NODE_NAMES,
    REDBEAT,
    RQ,
    RQ_SIMPLE,
    StockRq,
    System,
)
from bench.workload import Settings, Workload

SINGLE = Metric("single", "Single upserts", "a second", Beats(1.5), more_is_better=True)
BULK = Metric("bulk", "Bulk upsert", "a second", Beats(8), more_is_better=True)
MEMORY = Metric("memory", "Redis memory for a new schedule", "bytes", Beats(2.5, BULLMQ.name))
ENQUEUE = Metric("enqueue", "A burst, until all are enqueued", "s", Beats(10))
RUN = Metric("run", "A burst of plain tasks, until all have run", "s", Beats(1.5, among=NODE_NAMES))
DELAY = Metric("delay", "Median delay from slot to task", "ms", Beats(10, BULLMQ.name))
DRAIN = Metric("drain", "Runs from a full queue, on two processes", "a second", more_is_better=True)

# A stock worker would need minutes for the whole count, and a rate does not depend on it.
_STOCK_RQ_RUNS = 300


def single(system: System, settings: Settings) -> Iterator[Sample]:
    """New schedules, each awaited before the next."""
    order = Order.at_rest(settings.count, bulk=False)
    with fresh_rig(settings.server) as rig:
        yield Sample(SINGLE, system.name, (order.count - order.warm_up) / system.register(rig, order))


def bulk(system: System, settings: Settings) -> Iterator[Sample]:
    """New schedules by the fastest way that the system has, and the memory that they take."""
    order = Order.at_rest(settings.count)
    with fresh_rig(settings.server) as rig:
        yield Sample(BULK, system.name, (order.count - order.warm_up) / system.register(rig, order))
        yield Sample(MEMORY, system.name, rig.data_bytes() / order.count)


def enqueue(system: System, settings: Settings) -> Iterator[Sample]:
    """All due at one instant, until all are enqueued. BullMQ and Docket have no such step."""
    with burst(system, settings.count, settings.server, workers=False) as trial:
        yield Sample(ENQUEUE, system.name, trial.seconds_until_enqueued())


def run(system: System, settings: Settings) -> Iterator[Sample]:
    """All due at one instant, until the last task has written its line."""
    with burst(system, settings.count, settings.server, workers=True) as trial:
        yield Sample(RUN, system.name, trial.run_times()[-1])


def delay(system: System, settings: Settings) -> Iterator[Sample]:
    """One schedule, due each second: from the slot to the task's first line."""
    with fresh_rig(settings.server) as rig:
        system.register(rig, Order(1, "each-second", int(time.time())))
        system.start_scheduler(rig)
        system.start_workers(rig)
        rig.wait_for_runs(1)
        rig.wait_until_idle()
        # The runs so far are cold, or make up for slots that passed during start-up.
        runs = rig.wait_for_runs(rig.runs_so_far() + settings.slots)[-settings.slots :]
        yield Sample(DELAY, system.name, median(moment % 1 for moment, _ in runs) * 1000)


def drain(system: System, settings: Settings) -> Iterator[Sample]:
    """jobtick's worker and stock `rq worker` on a full queue of jobtick's jobs."""
    count = min(settings.count, _STOCK_RQ_RUNS) if isinstance(system, StockRq) else settings.count
    with burst(JOBTICK, count, settings.server, workers=False) as trial:
        trial.seconds_until_enqueued()
        system.start_workers(trial.rig)
        times = trial.run_times()
        yield Sample(DRAIN, system.name, (count - 1) / (times[-1] - times[0]), f"{count:,} runs")


WORKLOADS = (
    Workload("single", single, (JOBTICK, BULLMQ, REDBEAT, APSCHEDULER)),
    Workload("bulk", bulk, (JOBTICK, BULLMQ, *SCHEDULING_PEERS, REDBEAT, APSCHEDULER)),
    Workload("enqueue", enqueue, (JOBTICK, TASKIQ, REDBEAT, APSCHEDULER)),
    Workload(
        "run",
        run,
        (JOBTICK, JOBTICK_4_PROCESSES, BULLMQ, BULLMQ_2_PROCESSES, BULLMQ_4_PROCESSES, REDBEAT, APSCHEDULER),
    ),
    Workload("delay", delay, (JOBTICK, BULLMQ, REDBEAT, APSCHEDULER)),
)
STOCK_RQ = Workload("drain", drain, (JOBTICK, RQ, RQ_SIMPLE))
