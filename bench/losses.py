"""What a ticker's copy of the schedules costs, and how soon it puts them back."""

import time
from collections.abc import Iterator

import jobtick
from bench import procfs
from bench.metrics import Metric, Sample
from bench.order import Order
from bench.rig import fresh_rig
from bench.systems import JOBTICK, Jobtick
from bench.workload import Settings, Workload
from jobtick.store.losses.copy import MOST_SCHEDULES, PASS_EVERY

MEMORY = Metric("copy.memory", "A ticker's peak memory", "MB", charted=False)
REDIS_TIME = Metric("copy.redis", "Redis's time for a ticker", "ms a second", charted=False)
RESTORE = Metric("copy.restore", "From FLUSHALL until all the schedules are back", "s", charted=False)


def copy(system: Jobtick, settings: Settings) -> Iterator[Sample]:
    """One ticker with no schedules and with as many as it copies, and then a loss of them all."""
    full = f"{MOST_SCHEDULES:,}"
    with fresh_rig(settings.server) as rig, jobtick.Scheduler(rig.url) as jobs:
        (ticker,) = system.start_scheduler(rig)
        yield Sample(REDIS_TIME, "0", rig.idle_script_time(settings.idle_seconds))
        yield Sample(MEMORY, "0", procfs.peak_megabytes(ticker))

        system.register(rig, Order.at_rest(MOST_SCHEDULES))
        yield Sample(REDIS_TIME, full, rig.idle_script_time(settings.idle_seconds))

        # Any one run makes the ticker read all the states, once in that span.
        jobs.trigger("digest:user:0")
        system.start_workers(rig)
        rig.wait_for_runs(1)
        rig.finish_programs(but=ticker)
        yield Sample(REDIS_TIME, f"{full}, after a run", rig.idle_script_time(PASS_EVERY / 1000))
        yield Sample(MEMORY, full, procfs.peak_megabytes(ticker))

        rig.redis.flushall()
        lost = time.monotonic()
        rig.wait_for(lambda: rig.redis.hlen("jobs:states") == MOST_SCHEDULES, "the schedules")
        yield Sample(RESTORE, full, time.monotonic() - lost)


WORKLOAD = Workload("copy", copy, (JOBTICK,), repeats=1)
