"""What a deep backlog costs: memory, the taking of a run among many tenants, and Redis's time while it is idle."""

import sys
from collections.abc import Iterator

from bench.metrics import AtMost, Flat, Metric, Sample
from bench.rig import APPS, Rig, fresh_rig
from bench.systems import JOBTICK, Jobtick
from bench.workload import Settings, Workload

BYTES = Metric("backlog", "Redis's memory for a run in a deep backlog", "bytes", AtMost(600), charted=False)
TAKING = Metric("tenants", "Redis's time for a run, as tenants grow", "µs", Flat(1.1), charted=False)
IDLE = Metric("idle-backlog", "Redis's time while runs wait for rates", "ms a second", Flat(2), charted=False)


def _produce(rig: Rig, *arguments: object) -> None:
    rig.run([sys.executable, APPS / "jobtick_producer.py", *map(str, arguments)])


def memory(system: Jobtick, settings: Settings) -> Iterator[Sample]:
    """Runs of one task, each with one argument, and no worker."""
    count = 5 * settings.many_count
    with fresh_rig(settings.server) as rig:
        _produce(rig, "many", count)
        yield Sample(BYTES, system.name, rig.data_bytes() / count)


def tenants(system: Jobtick, settings: Settings) -> Iterator[Sample]:
    """The first tenth of equal backlogs, on the default worker."""
    count = 5 * settings.many_count
    for keys in (10, count // 10):
        with fresh_rig(settings.server) as rig:
            _produce(rig, "tenants", count, keys)
            before = rig.script_microseconds()
            system.start_workers(rig)
            rig.wait_for(lambda: rig.runs_so_far() >= count // 10, "a tenth of the runs")
            yield Sample(
                TAKING, f"{keys:,} tenants", (rig.script_microseconds() - before) / rig.runs_so_far()
            )


def idle(system: Jobtick, settings: Settings) -> Iterator[Sample]:
    """Each rate key has had its one start of the day, and a ticker and a worker are idle."""
    for keys in (1, settings.many_count):
        with fresh_rig(settings.server) as rig:
            system.start_scheduler(rig)
            system.in_shape(system.best).start_workers(rig)
            _produce(rig, "rates", settings.many_count + keys, keys)
            rig.wait_for_runs(keys)
            yield Sample(IDLE, f"{keys:,} rate keys", rig.idle_script_time(settings.idle_seconds))


WORKLOADS = (
    Workload("depth", memory, (JOBTICK,), repeats=1),
    Workload("tenants", tenants, (JOBTICK,)),
    Workload("rate-keys", idle, (JOBTICK,), repeats=1),
)
