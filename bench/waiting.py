"""The workloads whose tasks are async, and spend their time waiting."""

import itertools
from collections.abc import Iterator, Sequence

from bench import procfs
from bench.async_peers import ASYNC_PEERS
from bench.burst import Burst, Span, burst
from bench.footprint import Footprint
from bench.metrics import OURS, AtMost, Beats, Metric, Sample
from bench.rig import BenchError
from bench.systems import BULLMQ, JOBTICK, Shape, TaskQueue
from bench.workload import Settings, Workload
from jobtick import Scheduler

TIME = Metric("waiting", "A waiting burst, until all have run", "s", Beats(2.5, BULLMQ.name))
PSS = Metric("waiting-pss", "A waiting burst, the worker's peak PSS", "MB", AtMost(150, OURS))
RSS = Metric("waiting-rss", "A waiting burst, the worker's peak RSS", "MB", AtMost(150, OURS), charted=False)

CROWD_STARTED = Metric("crowd-started", "A crowd, until all are in flight", "s")
CROWD_RUN = Metric("crowd-run", "A crowd, until all have run, less the wait", "s")
CROWD_PSS = Metric("crowd-pss", "A crowd, the worker's peak PSS", "MB")
CROWD_RSS = Metric("crowd-rss", "A crowd, the worker's peak RSS", "MB")
CROWD_CONNECTIONS = Metric("crowd-connections", "A crowd, the worker's connections to Redis", "at the peak")

_WAIT_SECONDS = 0.2
# A look costs a few milliseconds, of a processor that the systems need.
_LOOK_EVERY_SECONDS = 0.2


def waiting(system: TaskQueue, settings: Settings) -> Iterator[Sample]:
    """All due at one instant, each awaiting 200 ms, in one process, until the last has ended."""
    system = system.in_shape(Shape(1, settings.in_flight))
    with burst(
        system,
        settings.waiting_count,
        settings.server,
        workers=True,
        task="wait",
        waits=_WAIT_SECONDS,
    ) as trial:
        footprint = Footprint(trial.worker_pids)
        spans = _watch(trial, footprint)
        ticker = sum(map(procfs.peak_megabytes, trial.scheduler_pids))
    if (together := most_together(spans)) > settings.in_flight:
        raise BenchError(
            f"{together:,} runs were in flight at once, and the limit is {settings.in_flight:,}."
        )
    yield Sample(TIME, system.name, max(span.ended for span in spans), f"{together:,} in flight")
    yield Sample(PSS, system.name, footprint.pss_megabytes)
    yield Sample(
        RSS, system.name, footprint.rss_megabytes, f"its scheduler has {ticker:.0f} more" if ticker else ""
    )


def crowd(system: TaskQueue, settings: Settings) -> Iterator[Sample]:
    """All due at one instant, and all waiting at once in one process."""
    count, seconds = settings.crowd_count, settings.crowd_seconds
    with burst(
        system.in_shape(Shape(1, count)),
        count,
        settings.server,
        workers=True,
        task="wait",
        waits=seconds,
    ) as trial:
        footprint = Footprint(trial.worker_pids, trial.rig.port)
        spans = _watch(trial, footprint)
        if (together := most_together(spans)) != count:
            raise BenchError(f"Only {together:,} of {count:,} runs were in flight at once.")
        _require_one_success_each(trial)
        footprint.look()
    yield Sample(CROWD_STARTED, system.name, max(span.began for span in spans), f"{together:,} in flight")
    yield Sample(CROWD_RUN, system.name, max(span.ended for span in spans) - seconds)
    yield Sample(CROWD_PSS, system.name, footprint.pss_megabytes)
    yield Sample(CROWD_RSS, system.name, footprint.rss_megabytes)
    yield Sample(CROWD_CONNECTIONS, system.name, footprint.connections)


def most_together(spans: Sequence[Span]) -> int:
    changes = sorted([*((span.began, 1) for span in spans), *((span.ended, -1) for span in spans)])
    return max(itertools.accumulate(change for _, change in changes))


def _watch(trial: Burst, footprint: Footprint) -> list[Span]:
    def all_ended() -> bool:
        ended = trial.rig.runs_so_far() >= 2 * trial.order.count
        footprint.look()
        return ended

    trial.rig.wait_for(all_ended, f"{trial.order.count:,} runs to end", pause=_LOOK_EVERY_SECONDS)
    return trial.spans()


def _require_one_success_each(trial: Burst) -> None:
    with Scheduler(trial.rig.url, "jobs") as jobs:

        def all_recorded() -> bool:
            if trial.rig.runs_so_far() > 2 * trial.order.count:
                raise BenchError("A schedule ran twice.")
            return sum(each.last_state == "succeeded" for each in jobs.get_schedules()) == trial.order.count

        trial.rig.wait_for(all_recorded, "every success to be recorded")


WAITING = Workload("waiting", waiting, (JOBTICK, BULLMQ, *ASYNC_PEERS))
CROWD = Workload("crowd", crowd, (JOBTICK,))
