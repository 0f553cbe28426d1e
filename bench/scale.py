"""The workloads that show how jobtick's costs grow."""

import time
from collections.abc import Callable, Iterator
from statistics import median

import jobtick
from bench import procfs
from bench.burst import burst
from bench.metrics import AtMost, Flat, KeepsUp, Metric, Sample
from bench.order import Order
from bench.rig import BenchError, Rig, fresh_rig
from bench.systems import JOBTICK, JOBTICK_3_TICKERS, System
from bench.workload import Settings, Workload

REGISTER = Metric("sizes.register", "Bulk upsert", "µs a schedule", Flat())
MEMORY = Metric("sizes.memory", "Redis memory", "bytes a schedule", Flat())
IDLE_COMMANDS = Metric("sizes.idle-commands", "An idle ticker's commands", "a second", Flat())
IDLE_CPU = Metric("sizes.idle-cpu", "An idle ticker's processor time", "ms a second", Flat(floor=1))
CHECK = Metric("sizes.check", "A watchdog's round when all is well", "ms", Flat(floor=2))
LISTING = Metric("sizes.listing", "Listing every schedule", "µs a schedule", Flat())
SLOWEST_AT_REST = Metric("sizes.slowest-at-rest", "Slowest command: upsert, check, list", "ms", AtMost(25))
ENQUEUE = Metric("sizes.enqueue", "A burst, until all are enqueued", "µs a schedule", Flat())
QUEUED_MEMORY = Metric("sizes.queued-memory", "Redis memory with a run queued", "bytes a schedule", Flat())
TICKER_MEMORY = Metric("sizes.ticker-memory", "The ticker's peak memory in a burst", "MB", Flat())
SLOWEST_IN_BURST = Metric("sizes.slowest-in-burst", "Slowest command: burst", "ms", AtMost(25))
VARIED = Metric("varied", "Many expressions and zones, until all are enqueued", "s")
TICKERS = Metric(
    "tickers", "A burst on three tickers, until all are enqueued", "s", KeepsUp(JOBTICK_3_TICKERS.name)
)


def sizes(system: System, settings: Settings) -> Iterator[Sample]:
    """Time and memory at each of --sizes, at rest and in a burst."""
    for size in sorted(settings.sizes):
        yield from _at_rest(system, settings, size)
        yield from _in_a_burst(system, settings, size)


def varied(system: System, settings: Settings) -> Iterator[Sample]:
    """A burst in which no two expressions are alike, beside one in which all are."""
    count, options = settings.varied_count, settings.server
    with burst(system, count, options, workers=False) as trial:
        yield Sample(VARIED, "1 expression", trial.seconds_until_enqueued(), f"{count:,} schedules")
    with burst(system, count, options, workers=False, timing="varied") as trial:
        yield Sample(VARIED, f"{count:,} expressions", trial.seconds_until_enqueued())


def tickers(system: System, settings: Settings) -> Iterator[Sample]:
    """The same burst on one ticker and on three."""
    count = settings.varied_count
    with burst(system, count, settings.server, workers=False) as trial:
        yield Sample(TICKERS, system.name, trial.seconds_until_enqueued(), f"{count:,} schedules")


def _at_rest(system: System, settings: Settings, size: int) -> Iterator[Sample]:
    subject = f"{size:,}"
    order = Order.at_rest(size)
    with fresh_rig(settings.server) as rig, jobtick.Scheduler(rig.url) as jobs:
        yield Sample(REGISTER, subject, system.register(rig, order) / (size - order.warm_up) * 1e6)
        slowest_upsert = rig.slowest_command()
        yield Sample(MEMORY, subject, rig.data_bytes() / size)

        (ticker,) = system.start_scheduler(rig)
        rig.wait_until_idle()
        commands, cpu = _commands(rig), procfs.cpu_seconds(ticker)
        time.sleep(settings.idle_seconds)
        # Less one, for the INFO that took the first reading.
        yield Sample(IDLE_COMMANDS, subject, (_commands(rig) - commands - 1) / settings.idle_seconds)
        yield Sample(IDLE_CPU, subject, (procfs.cpu_seconds(ticker) - cpu) / settings.idle_seconds * 1000)

        system.start_workers(rig)
        rig.wait_until_idle()
        yield Sample(CHECK, subject, median(_seconds(jobs.check) for _ in range(9)) * 1000)

        began = time.perf_counter()
        listed = sum(1 for _ in jobs.get_schedules())
        seconds = time.perf_counter() - began
        if listed != size:
            raise BenchError(f"The listing had {listed:,} of {size:,} schedules.")
        yield Sample(LISTING, subject, seconds / size * 1e6, f"{seconds:.2f} s in all")
        yield Sample(SLOWEST_AT_REST, subject, *max(slowest_upsert, rig.slowest_command()))


def _in_a_burst(system: System, settings: Settings, size: int) -> Iterator[Sample]:
    subject = f"{size:,}"
    with burst(system, size, settings.server, workers=False) as trial:
        trial.rig.redis.slowlog_reset()
        seconds = trial.seconds_until_enqueued()
        yield Sample(ENQUEUE, subject, seconds / size * 1e6, f"{seconds:.2f} s in all")
        yield Sample(TICKER_MEMORY, subject, procfs.peak_megabytes(trial.scheduler_pids[0]))
        yield Sample(SLOWEST_IN_BURST, subject, *trial.rig.slowest_command())
        yield Sample(QUEUED_MEMORY, subject, trial.rig.data_bytes() / size)


def _commands(rig: Rig) -> int:
    """All the commands that Redis has run, those inside scripts too."""
    return int(rig.redis.info("stats")["total_commands_processed"])


def _seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


WORKLOADS = (
    Workload("sizes", sizes, (JOBTICK,), repeats=1),
    Workload("varied", varied, (JOBTICK,)),
    Workload("tickers", tickers, (JOBTICK, JOBTICK_3_TICKERS)),
)
