"""What every user meets first: a single enqueue, a program's start, and a listing at the shell."""

import resource
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench import peers
from bench.metrics import Beats, Metric, Sample
from bench.order import Order
from bench.rig import APPS, Command, Rig, fresh_rig
from bench.systems import JOBTICK, REDBEAT, RQ, System
from bench.workload import Settings, Workload

CALLS = Metric("calls", "Single enqueue calls", "a second", Beats(2), more_is_better=True)
START = Metric("start", "Processor time of a program that enqueues once", "ms", Beats(1, RQ.name))
LIST = Metric("list", "Processor time of `jobtick list` and `rq info`", "ms", Beats(1, RQ.name))

_STARTS = 7


def calls(system: System, settings: Settings) -> Iterator[Sample]:
    """Runs that are enqueued one by one, with no worker."""
    with fresh_rig(settings.server) as rig:
        yield Sample(
            CALLS, _name(system), (settings.count - 1) / float(rig.run(_producer(system, settings.count)))
        )


def start(system: System, settings: Settings) -> Iterator[Sample]:
    """A new interpreter that enqueues one run, and exits."""
    with fresh_rig(settings.server) as rig:
        yield Sample(START, _name(system), _processor_time(rig, _producer(system, 1)))


def listing(system: System, settings: Settings) -> Iterator[Sample]:
    """The command, with ten schedules or one queue to list."""
    programs = Path(sys.executable).parent
    with fresh_rig(settings.server) as rig:
        if system is RQ:
            rig.run(_producer(system, 10))
            command: Command = [programs / "rq", "info", "--url", rig.url]
        else:
            system.register(rig, Order.at_rest(10))
            command = [programs / "jobtick", "list"]
        yield Sample(LIST, system.name, _processor_time(rig, command))


def _name(system: System) -> str:
    return "celery" if system is REDBEAT else system.name


def _producer(system: System, count: int) -> Command:
    python = peers.python() if system is REDBEAT else sys.executable
    return [python, APPS / "one_by_one.py", _name(system), str(count)]


def _processor_time(rig: Rig, command: Command) -> float:
    """The median of several starts, in ms."""

    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return (usage.ru_utime + usage.ru_stime) * 1000

    times = []
    for _ in range(_STARTS):
        before = used()
        rig.run(command)
        times.append(used() - before)
    return median(times)


WORKLOADS = (
    Workload("calls", calls, (JOBTICK, RQ, REDBEAT)),
    Workload("start", start, (JOBTICK, RQ)),
    Workload("list", listing, (JOBTICK, RQ)),
)
