"""The workloads whose tasks are async and do nothing, with each system's workers in their best shape."""

from collections.abc import Iterator

from bench.async_peers import ASYNC_PEERS, DOCKET, SAQ
from bench.burst import burst
from bench.metrics import AllOf, Beats, Metric, Sample
from bench.rig import BenchError, fresh_rig
from bench.systems import BULLMQ, BULLMQ_2_PROCESSES, JOBTICK, NODE_NAMES, TaskQueue
from bench.workload import Settings, Workload

_PYTHON_NAMES = tuple(peer.name for peer in ASYNC_PEERS)

BURST = Metric(
    "async",
    "A burst of async no-ops, until all have run",
    "s",
    Beats(3, among=NODE_NAMES),
)
MANY = Metric(
    "many",
    "Many enqueued at once, until all have run",
    "s",
    AllOf((Beats(1.3, among=NODE_NAMES), Beats(1, among=_PYTHON_NAMES))),
)


def async_burst(system: TaskQueue, settings: Settings) -> Iterator[Sample]:
    """Async no-ops, all due at one instant, until the last has written its line."""
    shaped = system.in_shape(system.best)
    with burst(shaped, settings.count, settings.server, workers=True, task="no_op") as trial:
        yield Sample(BURST, system.name, trial.run_times()[-1], str(system.best))


def many(system: TaskQueue, settings: Settings) -> Iterator[Sample]:
    """Async no-ops for idle workers, from the start of the producer's bulk call until the last has run."""
    count = settings.many_count
    with fresh_rig(settings.server) as rig:
        system.start_scheduler(rig)
        system.in_shape(system.best).start_workers(rig)
        rig.wait_until_idle()
        began = system.enqueue_many(rig, count)
        runs = rig.wait_for_runs(count)
    if sorted(user for _, user in runs) != list(range(count)):
        raise BenchError("A task ran twice.")
    yield Sample(MANY, system.name, runs[-1][0] - began, f"{count:,} runs; {system.best}")


_SYSTEMS = (JOBTICK, BULLMQ, BULLMQ_2_PROCESSES, *ASYNC_PEERS)
WORKLOADS = (
    Workload("async", async_burst, _SYSTEMS, once=(DOCKET, SAQ)),
    Workload("many", many, _SYSTEMS, once=(DOCKET, SAQ)),
)
