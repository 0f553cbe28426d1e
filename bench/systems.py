"""How each system registers schedules, enqueues them and runs them."""

import os
import subprocess
import sys
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple, Self

from rq import Queue
from rq.serializers import JSONSerializer

from bench import peers
from bench.order import Order
from bench.rig import APPS, BenchError, Rig

_BIN = Path(sys.executable).parent


@dataclass(frozen=True)
class System(ABC):
    name: str

    @abstractmethod
    def prepare(self) -> str:
        """Install it if need be, and describe its version and settings."""

    @abstractmethod
    def register(self, rig: Rig, order: Order) -> float:
        """Store the schedules from a new process, and return the seconds that the timed ones took."""

    @abstractmethod
    def start_scheduler(self, rig: Rig) -> list[int]:
        """Start what enqueues due runs, and return the pids."""

    @abstractmethod
    def start_workers(self, rig: Rig) -> None: ...

    @abstractmethod
    def enqueued(self, rig: Rig, due: int) -> int:
        """How many runs for this slot have been handed on, while no worker takes them."""

    def fan_out(self, rig: Rig, count: int) -> float:
        """From a new process, start no-ops and what waits for their results. Return the time at which it began."""
        raise BenchError(f"{self.name} has nothing that waits for other runs.")


class Shape(NamedTuple):
    """How many worker processes there are, and how many tasks each runs at once."""

    processes: int
    in_flight: int

    def __str__(self) -> str:
        return f"{self.processes} {'process' if self.processes == 1 else 'processes'} of {self.in_flight} at once"


@dataclass(frozen=True)
class TaskQueue(System):
    """A system that also runs async tasks, and takes runs that have no schedule."""

    processes: int = 1
    in_flight: int = 1
    # The fastest shape that was found for async no-ops, on two cores.
    best: Shape = field(kw_only=True)

    def in_shape(self, shape: Shape) -> Self:
        return replace(self, processes=shape.processes, in_flight=shape.in_flight)

    @abstractmethod
    def enqueue_many(self, rig: Rig, count: int) -> float:
        """Enqueue async no-ops from a new process, and return the time at which it began, once connected."""


@dataclass(frozen=True)
class Jobtick(TaskQueue):
    tickers: int = 1
    processes: int = 2
    # The seconds by which the clock of its ticker and its worker is ahead.
    ahead: float = 0

    def prepare(self) -> str:
        return (
            f"jobtick {version('jobtick')} on RQ {version('rq')}: {self.tickers} of `jobtick ticker` and one "
            f"`jobtick worker --concurrency {self.processes}`, all else by default, logging to a file. For tasks "
            "that wait, `--concurrency 1 --per-process N`, and for async no-ops "
            f"`--concurrency {self.best.processes} --per-process {self.best.in_flight}`."
        )

    def register(self, rig: Rig, order: Order) -> float:
        return float(rig.run([sys.executable, APPS / "jobtick_app.py", order.to_json()], self._env()))

    def enqueue_many(self, rig: Rig, count: int) -> float:
        return float(rig.run([sys.executable, APPS / "jobtick_producer.py", "many", str(count)], self._env()))

    def fan_out(self, rig: Rig, count: int) -> float:
        return float(
            rig.run([sys.executable, APPS / "jobtick_producer.py", "gather", str(count)], self._env())
        )

    def start_scheduler(self, rig: Rig) -> list[int]:
        return [self._start(rig, "ticker") for _ in range(self.tickers)]

    def start_workers(self, rig: Rig) -> None:
        options = ["--concurrency", str(self.processes)]
        if self.in_flight > 1:
            options += ["--per-process", str(self.in_flight)]
        self._start(rig, "worker", *options, "--import", "ledger")

    def enqueued(self, rig: Rig, due: int) -> int:
        return int(rig.redis.hlen("jobs:runs"))

    def kept_output(self, rig: Rig, order: Order) -> list[list[int]]:
        """For some of the schedules, the bytes of output of each success in the history."""
        printed = rig.run([sys.executable, APPS / "jobtick_history.py", order.to_json()], self._env())
        return [list(map(int, line.split())) for line in printed.splitlines()]

    def _start(self, rig: Rig, *arguments: str) -> int:
        if not self.ahead:
            return rig.start([_BIN / "jobtick", *arguments], self._env())
        env = self._env() | {"BENCH_AHEAD": str(self.ahead)}
        return rig.start([sys.executable, APPS / "jobtick_ahead.py", *arguments], env)

    def _env(self) -> dict[str, str]:
        return {}


@dataclass(frozen=True)
class JobtickAt(Jobtick):
    """jobtick as it was at a revision: its client, its ticker and its worker."""

    revision: str = "0575e20"

    def prepare(self) -> str:
        folder = peers.jobtick_at(self.revision)
        code = "import jobtick, jobtick_workers; print(jobtick.__file__, jobtick_workers.__file__, sep='\\n')"
        files = subprocess.check_output([sys.executable, "-c", code], env=os.environ | self._env(), text=True)
        if not all(Path(file).is_relative_to(folder) for file in files.splitlines()):
            raise BenchError(f"The revision {self.revision} is in {folder}, but Python imports:\n{files}")
        return (
            f"jobtick at {self.revision}, installed from git, on the working tree's dependencies and settings. "
            f"For async no-ops, {self.best}."
        )

    def _env(self) -> dict[str, str]:
        return {"PYTHONPATH": f"{peers.jobtick_at(self.revision)}{os.pathsep}{APPS}"}


@dataclass(frozen=True)
class StockRq(Jobtick):
    """jobtick's jobs on RQ's own workers, which start once the queue is full."""

    worker_class: str = "rq.worker.Worker"

    def prepare(self) -> str:
        return (
            f"RQ {version('rq')}: two of `rq worker --serializer json --quiet -w {self.worker_class}` "
            "on jobtick's jobs, with their modules imported beforehand."
        )

    def start_workers(self, rig: Rig) -> None:
        job = Queue("jobs", connection=rig.redis, serializer=JSONSerializer).get_jobs(0, 1)[0]
        entry_module = str(job.func_name).rpartition(".")[0]
        options = ["--serializer", "json", "--quiet", "-w", self.worker_class, "-c", "rq_settings"]
        for _ in range(2):
            rig.start([_BIN / "rq", "worker", *options, "jobs"], {"BENCH_PRELOAD": f"{entry_module} ledger"})


@dataclass(frozen=True)
class BullMq(TaskQueue):
    in_flight: int = 50

    def prepare(self) -> str:
        peers.node_modules()
        node = subprocess.check_output(["node", "--version"], text=True).strip()
        return (
            f"BullMQ {peers.NODE_PINS['bullmq']}, ioredis {peers.NODE_PINS['ioredis']}, Node.js {node}: job "
            f"schedulers; worker processes: {self.processes}, at concurrency {self.in_flight}, or N for tasks "
            f"that wait; for async no-ops, {self.best}; no log. It has no bulk upsert, so 250 single ones are "
            "kept in flight. `addBulk` gets 1,000 jobs at a time."
        )

    def register(self, rig: Rig, order: Order) -> float:
        return float(rig.run(["node", APPS / "bullmq_app.js", "register", order.to_json()], self._env()))

    def enqueue_many(self, rig: Rig, count: int) -> float:
        return float(rig.run(["node", APPS / "bullmq_app.js", "enqueue", str(count)], self._env()))

    def fan_out(self, rig: Rig, count: int) -> float:
        return float(rig.run(["node", APPS / "bullmq_app.js", "flow", str(count)], self._env()))

    def start_scheduler(self, rig: Rig) -> list[int]:
        return []  # An upsert stores the next job, and the workers promote it.

    def start_workers(self, rig: Rig) -> None:
        for _ in range(self.processes):
            rig.start(["node", APPS / "bullmq_app.js", "serve", str(self.in_flight)], self._env())

    def enqueued(self, rig: Rig, due: int) -> int:
        return int(rig.redis.llen("bull:jobs:wait"))

    def _env(self) -> dict[str, str]:
        return {"NODE_PATH": str(peers.node_modules()), "NODE_ENV": "production"}


@dataclass(frozen=True)
class RedBeat(System):
    def prepare(self) -> str:
        peers.python()
        return (
            f"RedBeat {peers.PYTHON_PINS['celery-redbeat']}, Celery {peers.PYTHON_PINS['celery']}: one beat; "
            "two solo workers that prefetch 128, with no results, gossip, mingle, heartbeat or log of runs. "
            "Its crontab has no seconds, so a burst uses a daily interval and the delay an rrule. It has no "
            "bulk upsert."
        )

    def register(self, rig: Rig, order: Order) -> float:
        return float(rig.run([peers.python(), APPS / "redbeat_app.py", order.to_json()]))

    def fan_out(self, rig: Rig, count: int) -> float:
        return float(rig.run([peers.python(), APPS / "celery_chord.py", str(count)]))

    def start_scheduler(self, rig: Rig) -> list[int]:
        return [self._celery(rig, "beat")]

    def start_workers(self, rig: Rig) -> None:
        quiet = ("--without-gossip", "--without-mingle", "--without-heartbeat")
        for number in range(2):
            self._celery(rig, "worker", "--pool", "solo", "--hostname", f"worker{number}@bench", *quiet)

    def enqueued(self, rig: Rig, due: int) -> int:
        return int(rig.redis.llen("celery"))

    def _celery(self, rig: Rig, *arguments: str) -> int:
        return rig.start([peers.python().with_name("celery"), "--app", "redbeat_app", *arguments])


@dataclass(frozen=True)
class ApScheduler(System):
    def prepare(self) -> str:
        peers.python()
        return (
            f"APScheduler {peers.PYTHON_PINS['apscheduler']}: Redis job store, its pool of 10 threads, no "
            "misfire limit, no log. It has no queue, so a run is enqueued once it has been given to the pool "
            "and its job has moved on. It has no bulk upsert."
        )

    def register(self, rig: Rig, order: Order) -> float:
        return float(rig.run([peers.python(), APPS / "apscheduler_app.py", "register", order.to_json()]))

    def start_scheduler(self, rig: Rig) -> list[int]:
        return [rig.start([peers.python(), APPS / "apscheduler_app.py", "serve"])]

    def start_workers(self, rig: Rig) -> None:
        """The scheduler's own threads run the tasks."""

    def enqueued(self, rig: Rig, due: int) -> int:
        return int(rig.redis.zcount("apscheduler.run_times", f"({due}", "+inf"))


JOBTICK = Jobtick("jobtick", best=Shape(2, 100))
BASELINE = JobtickAt("baseline", best=JOBTICK.best)
JOBTICK_3_TICKERS = replace(JOBTICK, name="jobtick-3-tickers", tickers=3)
JOBTICK_4_PROCESSES = replace(JOBTICK, name="jobtick-4-processes", processes=4)
BULLMQ = BullMq("bullmq", best=Shape(1, 250))
BULLMQ_2_PROCESSES = BullMq("bullmq-2-processes", processes=2, best=Shape(2, 100))
BULLMQ_4_PROCESSES = replace(BULLMQ_2_PROCESSES, name="bullmq-4-processes", processes=4)
NODE_NAMES = (BULLMQ.name, BULLMQ_2_PROCESSES.name, BULLMQ_4_PROCESSES.name)
REDBEAT = RedBeat("redbeat")
APSCHEDULER = ApScheduler("apscheduler")
RQ = StockRq("rq", best=Shape(2, 1))
RQ_SIMPLE = StockRq("rq-simple", worker_class="rq.worker.SimpleWorker", best=Shape(2, 1))
