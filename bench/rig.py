"""The setting of one trial: an empty server, the programs on it, and the ledger that their tasks write."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from redis import Redis

from bench import procfs
from jobtick.runtime.embedded import EmbeddedServer
from jobtick.store.loader import file_of, script_names

APPS = Path(__file__).parent / "apps"
Command = Sequence[str | Path]

_LEDGER_LINE_BYTES = 28
_PATIENCE_SECONDS = 600
_QUIET_SECONDS = 0.25
# Any of these could point a program at the user's own Redis.
_FOREIGN_SETTINGS = ("CELERY_", "JOBS_", "REDIS_", "RQ_")


class BenchError(Exception):
    """A measurement could not be made, or cannot be trusted."""


class Server(NamedTuple):
    options: Sequence[str]
    replica: bool


class Rig:
    def __init__(self, folder: Path, port: int) -> None:
        self.port = port
        self.url = f"redis://127.0.0.1:{port}/0"
        self.redis: Any = Redis.from_url(self.url, socket_timeout=60)
        self._folder = folder
        self._ledger = folder / "ledger"
        self._ledger.touch()
        self._running: dict[subprocess.Popen[bytes], tuple[Command, Path]] = {}
        self._env = {
            **{name: value for name, value in os.environ.items() if not name.startswith(_FOREIGN_SETTINGS)},
            "BENCH_LEDGER": str(self._ledger),
            "BENCH_PORT": str(port),
            "JOBS_REDIS_URL": self.url,
            "PYTHONPATH": str(APPS),
            "TZ": "UTC",
        }
        self._empty_bytes = self._used_bytes()

    def run(self, command: Command, env: Mapping[str, str] | None = None) -> str:
        """Run a program to its end and return what it printed."""
        done = subprocess.run(
            command, env={**self._env, **(env or {})}, cwd=self._folder, capture_output=True, text=True
        )
        if done.returncode:
            raise BenchError(f"{_name(command)} exited with {done.returncode}:\n{done.stderr[-2000:]}")
        return done.stdout

    def start(self, command: Command, env: Mapping[str, str] | None = None) -> int:
        """Start a program that logs to a file, and return its pid."""
        with tempfile.NamedTemporaryFile(dir=self._folder, suffix=".log", delete=False) as log:
            process = subprocess.Popen(
                command,
                env={**self._env, **(env or {})},
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self._running[process] = command, Path(log.name)
        return process.pid

    @property
    def pids(self) -> list[int]:
        return [process.pid for process in self._running]

    def finish_programs(self, but: int | None = None) -> None:
        """Ask the programs to end, and wait until they have. `but` is the pid of one that goes on."""
        self._check_programs()
        ending = [process for process in self._running if process.pid != but]
        for process in ending:
            process.terminate()
        for process in ending:
            command, _ = self._running[process]
            try:
                process.wait(60)
            except subprocess.TimeoutExpired:
                raise BenchError(f"{_name(command)} did not end when it was asked to.") from None
            del self._running[process]

    def stop_programs(self) -> None:
        for process in self._running:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        self._running.clear()

    def wait_for(self, condition: Callable[[], bool], what: str, pause: float = 0.05) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            self._check_programs()
            if time.monotonic() > deadline:
                raise BenchError(f"Waited {_PATIENCE_SECONDS} s for {what}.")
            time.sleep(pause)

    def wait_until_idle(self) -> None:
        """Wait until the programs have started up: the one sign that all give is that they stop computing."""

        def idle() -> bool:
            pids = procfs.with_descendants(self.pids)
            before = sum(map(procfs.cpu_seconds, pids))
            time.sleep(_QUIET_SECONDS)
            return (
                abs(sum(map(procfs.cpu_seconds, pids)) - before) < _QUIET_SECONDS * 0.15
            )  # some poll while idle

        self.wait_for(idle, "the programs to start", pause=0)
        self._check_programs()

    def runs_so_far(self) -> int:
        return self._ledger.stat().st_size // _LEDGER_LINE_BYTES

    def wait_for_runs(self, count: int) -> list[tuple[float, int]]:
        """The time and the user of each run, oldest first. It sends Redis nothing while it waits."""
        self.wait_for(lambda: self.runs_so_far() >= count, f"{count:,} runs")
        lines = map(str.split, self._ledger.read_text().splitlines()[:count])
        return sorted((float(moment), int(user)) for moment, user in lines)

    def data_bytes(self) -> int:
        """The memory that Redis has gained, less buffers, scripts and the slow log, which this empties."""
        self.redis.slowlog_reset()
        return self._used_bytes() - self._empty_bytes

    def idle_script_time(self, seconds: float) -> float:
        """Redis's time in scripts once all is idle, in ms a second."""
        self.wait_until_idle()
        before = self.script_microseconds()
        time.sleep(seconds)
        return (self.script_microseconds() - before) / 1000 / seconds

    def script_microseconds(self) -> int:
        return int(self.redis.info("commandstats")["cmdstat_evalsha"]["usec"])

    def slowest_command(self) -> tuple[float, str]:
        """The milliseconds of the worst entry in the slow log, and the name of its script or command."""
        entries = self.redis.slowlog_get(-1)
        if not entries:
            return 0, "none over 1 ms"
        worst = max(entries, key=lambda entry: entry["duration"])
        command = worst["command"]
        scripts = (name for name in script_names() if file_of(name) in command)
        return worst["duration"] / 1000, next(scripts, command.split()[0].decode().upper())

    def _used_bytes(self) -> int:
        memory = self.redis.info("memory")
        overheads = ("mem_aof_buffer", "mem_clients_normal", "used_memory_scripts")
        return int(memory["used_memory"] - sum(memory.get(name, 0) for name in overheads))

    def _check_programs(self) -> None:
        for process, (command, log) in self._running.items():
            if process.poll() is not None:
                output = log.read_text(errors="replace")[-2000:]
                raise BenchError(f"{_name(command)} exited with {process.returncode}:\n{output}")


@contextlib.contextmanager
def fresh_rig(server: Server) -> Iterator[Rig]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with (
        tempfile.TemporaryDirectory(prefix="jobtick-bench-") as folder,
        EmbeddedServer(Path(folder, "data"), options=["--port", str(port), *server.options]),
        contextlib.ExitStack() as stack,
    ):
        rig = Rig(Path(folder), port)
        try:
            if server.replica:
                rig.redis.config_set("repl-diskless-sync-delay", 0)
                following = ["--replicaof", "127.0.0.1", str(port), *server.options]
                stack.enter_context(EmbeddedServer(Path(folder, "replica"), options=following))
                rig.wait_for(lambda: rig.redis.set("probe", 1) and rig.redis.wait(1, 100), "the replica")
            yield rig
        finally:
            rig.stop_programs()
            rig.redis.close()


def _name(command: Command) -> str:
    return " ".join(Path(word).name for word in command[:2])
