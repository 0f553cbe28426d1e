"""The Python peers that run async tasks, each in an environment of its own."""

from dataclasses import dataclass

from bench import peers
from bench.order import Order
from bench.rig import APPS, BenchError, Command, Rig
from bench.systems import Shape, TaskQueue


@dataclass(frozen=True)
class AsyncPeer(TaskQueue):
    """A peer whose program in apps/ does everything, and whose workers also find what is due."""

    package: str = ""
    app: str = ""
    settings: str = ""
    client: str | None = "redis"  # the package through which it talks to Redis

    def prepare(self) -> str:
        python = peers.python_with(self.package)
        pins = ", ".join(f"{name} {pin}" for name, pin in peers.SOLO_PINS[self.package].items())
        client = f", {self.client} {peers.version_in(python, self.client)}" if self.client else ""
        return (
            f"{pins}{client}, uvloop {peers.UVLOOP_PIN}: "
            f"{self.settings} For async no-ops, {self.best}; for tasks that wait, one process."
        )

    def register(self, rig: Rig, order: Order) -> float:
        return float(rig.run(self._command("register", order.to_json())))

    def enqueue_many(self, rig: Rig, count: int) -> float:
        return float(rig.run(self._command("enqueue", str(count))))

    def start_scheduler(self, rig: Rig) -> list[int]:
        return []

    def start_workers(self, rig: Rig) -> None:
        for _ in range(self.processes):
            rig.start(self._command("serve", str(self.in_flight)))

    def enqueued(self, rig: Rig, due: int) -> int:
        raise BenchError(f"{self.name} enqueues nothing while it has no worker.")

    def _command(self, *arguments: str) -> Command:
        return [peers.python_with(self.package), APPS / self.app, *arguments]


@dataclass(frozen=True)
class Taskiq(AsyncPeer):
    def start_scheduler(self, rig: Rig) -> list[int]:
        return [rig.start(self._command("schedule"))]

    def start_workers(self, rig: Rig) -> None:
        program = peers.python_with(self.package).with_name("taskiq")
        shape = ("--workers", str(self.processes), "--max-async-tasks", str(self.in_flight))
        options = ("--max-prefetch", str(self.in_flight), "--no-parse", "--log-level", "WARNING")
        rig.start([program, "worker", "taskiq_app:broker", *shape, *options])

    def enqueued(self, rig: Rig, due: int) -> int:
        return int(rig.redis.xlen("taskiq"))


BULLMQ_PYTHON = AsyncPeer(
    "bullmq-python",
    best=Shape(2, 50),
    package="bullmq",
    app="bullmq_app.py",
    settings=(
        "job schedulers; workers with no log, on a pool of 20 connections with no socket timeout. They are made "
        "to read the server's version, without which they wake up to a second late. It has no bulk upsert, so 20 "
        "single ones are kept in flight. `addBulk` gets 1,000 jobs at a time."
    ),
)
DOCKET = AsyncPeer(
    "docket",
    best=Shape(2, 100),
    package="pydocket",
    app="docket_app.py",
    settings=(
        "a perpetual task for each schedule, which has an interval and no cron expression to read; workers with "
        "no log, up to 5,000 connections, and polls every 25 ms in place of 250. It keeps an ended run for 15 "
        "minutes. `replace_many` and `add_many` send 250 at a time."
    ),
)
TASKIQ = Taskiq(
    "taskiq",
    best=Shape(2, 500),
    package="taskiq",
    app="taskiq_app.py",
    settings=(
        "RedisStreamBroker, which acknowledges, on pools of 25 connections; one scheduler; workers with "
        "`--no-parse`, a prefetch as large as their concurrency, and no log. It keeps no result or history. Its "
        "scheduler holds the cron schedules in memory and writes nothing back as they fire, so a slot that passes "
        "while it is down is lost. Its cron has no seconds, so a burst uses `cron_offset`. It has no bulk calls, "
        "so 20 single ones are kept in flight, and `add_schedule` only adds: it is no upsert."
    ),
)
_DELAYED = "A burst is of delayed tasks that are due at one instant, so it has no schedule to move on."
STREAQ = AsyncPeer(
    "streaq",
    best=Shape(2, 100),
    package="streaq",
    app="streaq_app.py",
    client="coredis",
    settings=f"silent tasks, whose results it keeps for 5 minutes. `enqueue_many` gets 1,000 at a time. {_DELAYED}",
)
SAQ = AsyncPeer(
    "saq",
    best=Shape(2, 50),
    package="saq",
    app="saq_app.py",
    settings=f"workers with no log. It has no bulk call, so 20 single ones are kept in flight. {_DELAYED}",
)
ARDIQ = AsyncPeer(
    "ardiq",
    best=Shape(2, 100),
    package="ardiq",
    app="ardiq_app.py",
    client=None,
    settings=f"on Python 3.12, with no log, and polls every 25 ms. `enqueue_many` gets 1,000 at a time. {_DELAYED}",
)
SCHEDULING_PEERS = (BULLMQ_PYTHON, DOCKET, TASKIQ)
ASYNC_PEERS = (*SCHEDULING_PEERS, STREAQ, SAQ, ARDIQ)
