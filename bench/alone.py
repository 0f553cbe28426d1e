"""What a run costs with one attempt to a process."""

from collections.abc import Iterator
from dataclasses import replace

from bench import procfs
from bench.burst import Burst, burst
from bench.metrics import Metric, Sample
from bench.rig import BenchError
from bench.systems import JOBTICK, Jobtick
from bench.workload import Settings, Workload


def alone(system: Jobtick, settings: Settings) -> Iterator[Sample]:
    """Plain no-op tasks from a full queue, on one process and on two."""
    for processes in (1, 2):
        key, title = f"alone-{processes}", f"At --concurrency {processes}"
        with burst(system, settings.count, settings.server, workers=False) as trial:
            trial.seconds_until_enqueued()
            replace(system, processes=processes).start_workers(trial.rig)
            rate, redis, worker = _drain(trial)
        runs = Metric(key, f"{title}, runs from a full queue", "a second", more_is_better=True)
        yield Sample(runs, system.name, rate)
        yield Sample(
            Metric(f"{key}-redis", f"{title}, Redis's processor time", "µs a run"), system.name, redis
        )
        yield Sample(
            Metric(f"{key}-worker", f"{title}, the worker's processor time", "µs a run"), system.name, worker
        )


def _drain(trial: Burst) -> tuple[float, float, float]:
    """Runs a second, and the microseconds that Redis and the worker compute for each. Start-up is left out."""
    rig, count = trial.rig, trial.order.count
    server = rig.redis.info("server")["process_id"]

    def computed() -> tuple[float, float]:
        pids = procfs.with_descendants(trial.worker_pids)
        return procfs.cpu_seconds(server), sum(map(procfs.cpu_seconds, pids))

    rig.wait_for(lambda: rig.runs_so_far() > count // 10, "the first runs", pause=0.002)
    before, left = computed(), count - rig.runs_so_far()
    if left < count / 2:
        raise BenchError("The queue was half empty before it could be watched. Raise --count.")
    rig.wait_for(lambda: rig.runs_so_far() >= count, f"{count:,} runs")
    redis, worker = ((late - early) / left * 1e6 for early, late in zip(before, computed(), strict=True))
    times = trial.run_times()[-left:]
    return (left - 1) / (times[-1] - times[0]), redis, worker


WORKLOAD = Workload("alone", alone, (JOBTICK,))
