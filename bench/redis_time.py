"""The processor time that a run costs Redis."""

import time
from collections.abc import Iterator

from bench import procfs
from bench.burst import burst
from bench.metrics import Metric, Sample
from bench.systems import JOBTICK, Jobtick
from bench.workload import Settings, Workload

RUN = Metric("redis", "Redis's processor time, from a full queue", "µs a run")
WHOLE = Metric("redis-whole", "Redis's processor time, with the enqueueing", "µs a run")


def redis_time(system: Jobtick, settings: Settings) -> Iterator[Sample]:
    """Redis's processor time for async no-ops in batches."""
    with burst(system, settings.count, settings.server, workers=False, task="no_op") as trial:
        server = trial.rig.redis.info("server")["process_id"]
        time.sleep(max(0, trial.order.due - time.time() - 0.15))
        at_rest = procfs.cpu_seconds(server)
        trial.seconds_until_enqueued()
        enqueued = procfs.cpu_seconds(server)
        system.in_shape(system.best).start_workers(trial.rig)
        trial.run_times()
        trial.rig.wait_until_idle()  # the last outcomes are recorded after their tasks' lines
        ended = procfs.cpu_seconds(server)
    yield Sample(RUN, system.name, (ended - enqueued) / settings.count * 1e6, str(system.best))
    yield Sample(WHOLE, system.name, (ended - at_rest) / settings.count * 1e6)


WORKLOAD = Workload("redis", redis_time, (JOBTICK,))
