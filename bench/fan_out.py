"""The workloads of long runs: a parent that waits for many children, checkpoints, and runs that sleep."""

import sys
from collections.abc import Iterator

from bench.metrics import AllOf, AtMost, Beats, Metric, Sample
from bench.no_ops import many
from bench.rig import APPS, BenchError, Rig, fresh_rig
from bench.systems import BULLMQ, BULLMQ_2_PROCESSES, JOBTICK, NODE_NAMES, REDBEAT, Jobtick, System, TaskQueue
from bench.workload import Settings, Workload

_MANY = "jobtick's enqueue_many"
_LARGEST = 100_000

GATHER = Metric(
    "gather",
    "A parent of many no-ops, until it has their results",
    "s",
    AllOf((Beats(1 / 1.2, peer=_MANY), Beats(1, among=(*NODE_NAMES, REDBEAT.name)))),
)
SLOWEST = Metric(
    "gather-slowest", "The slowest script in the largest gather", "ms", AtMost(25), charted=False
)
CHECKPOINT = Metric("checkpoint", "A checkpoint", "µs", AtMost(20), charted=False)
SLEEPING = Metric("sleeping", "Redis's time for an idle ticker and worker", "ms a second", charted=False)


def _gather_on(rig: Rig, system: System, count: int) -> float:
    """The parent writes a last line, with the number of its results."""
    if isinstance(system, TaskQueue):
        system.start_scheduler(rig)
        system = system.in_shape(system.best)
    system.start_workers(rig)
    rig.wait_until_idle()
    rig.redis.slowlog_reset()
    began = system.fan_out(rig, count)
    runs = rig.wait_for_runs(count + 1)
    if sorted(user for _, user in runs) != list(range(count + 1)) or runs[-1][1] != count:
        raise BenchError("A task ran twice, or the parent went on too soon.")
    return runs[-1][0] - began


def gather(system: System, settings: Settings) -> Iterator[Sample]:
    """A gather, a BullMQ flow and a Celery chord, from the producer's call until the parent has every result."""
    with fresh_rig(settings.server) as rig:
        yield Sample(GATHER, system.name, _gather_on(rig, system, settings.many_count))
    if isinstance(system, Jobtick):
        for sample in many(system, settings):
            yield Sample(GATHER, _MANY, sample.value)


def largest(system: Jobtick, settings: Settings) -> Iterator[Sample]:
    """The slowest script while a parent has as many children as it may."""
    with fresh_rig(settings.server) as rig:
        seconds = _gather_on(rig, system, min(5 * settings.many_count, _LARGEST))
        slowest, script = rig.slowest_command()
    yield Sample(SLOWEST, system.name, slowest, f"{script}; {seconds:.1f} s in all")


def checkpoints(system: Jobtick, settings: Settings) -> Iterator[Sample]:
    """A loop that does nothing but checkpoint, on the default worker."""
    count = 5 * settings.many_count
    for kind in ("int", "UUID"):
        with fresh_rig(settings.server) as rig:
            system.start_workers(rig)
            rig.run([sys.executable, APPS / "jobtick_producer.py", "loop", str(count), kind])
            (began, _), (ended, _) = rig.wait_for_runs(2)
        yield Sample(CHECKPOINT, kind, (ended - began) / count * 1e6)


def sleeping(system: Jobtick, settings: Settings) -> Iterator[Sample]:
    """What Redis spends while nothing is due, with one sleeping run and with many."""
    for count in (1, 5 * settings.many_count):
        with fresh_rig(settings.server) as rig:
            system.start_scheduler(rig)
            system.in_shape(system.best).start_workers(rig)
            rig.run([sys.executable, APPS / "jobtick_producer.py", "sleep", str(count)])
            rig.wait_for_runs(count)
            yield Sample(SLEEPING, f"{count:,} sleeping", rig.idle_script_time(settings.idle_seconds))


WORKLOADS = (
    Workload("gather", gather, (JOBTICK, BULLMQ, BULLMQ_2_PROCESSES, REDBEAT), once=(REDBEAT,)),
    Workload("largest", largest, (JOBTICK,), repeats=1),
    Workload("checkpoints", checkpoints, (JOBTICK,)),
    Workload("sleeping", sleeping, (JOBTICK,), repeats=1),
)
