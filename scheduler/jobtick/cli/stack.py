"""The processes behind `jobtick dev`."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from jobtick.client.admin import AdminClient
from jobtick.errors import JobtickError, MissingExtraError, ScheduleError, StoreError
from jobtick.formats.jobs_toml import Manifest, load_manifest
from jobtick.runtime.embedded import DEV_FOLDER, EmbeddedServer
from jobtick.runtime.log import EventLog, LogFormat
from jobtick.services.lifetime import Stop
from jobtick.web.extra import require_web_extra
from jobtick_workers.groups import Guard

# The group of a file that names none, so that a schedule deleted from the file goes here too.
_GROUP = "dev"
# How long running attempts get to finish at the end, in seconds.
_DRAIN = 5


class Stack:
    """Each part runs in a session of its own, so that Ctrl-C reaches this process alone and they stop in order."""

    def __init__(
        self,
        file: Path | None,
        prefix: str,
        modules: tuple[str, ...],
        concurrency: int,
        port: int | None,
        format: LogFormat,
    ) -> None:
        self._file = file
        self._prefix = prefix
        self._port = port
        self._worker = [
            "--show-output",
            f"--concurrency={concurrency}",
            *(f"--import={each}" for each in modules),
        ]
        self._env = {**os.environ, "JOBS_PREFIX": prefix, "JOBS_LOG_FORMAT": format}
        self._log = EventLog("dev", format)
        self._guard = Guard()
        self._parts: list[tuple[str, subprocess.Popen[bytes]]] = []
        self._queues: set[str] = set()

    def run(self, lifetime: float | None) -> None:
        version = self._file_version()
        manifest = load_manifest(self._file) if self._file else None
        stop = Stop.on_signals()
        signal.signal(signal.SIGHUP, lambda *_: stop.request())
        with ExitStack() as stack:
            server = stack.enter_context(EmbeddedServer(Path(DEV_FOLDER)))
            (server.folder / ".gitignore").write_text("*\n")
            stack.enter_context(closing(self._guard))
            stack.callback(self._stop_parts, stop)
            jobs = stack.enter_context(AdminClient(server.url, self._prefix))
            self._start_parts(server, jobs, manifest)
            ends_at = time.monotonic() + (lifetime or float("inf"))
            while not stop.requests and time.monotonic() < ends_at:
                self._check_parts(server)
                if self._file and version != (version := self._file_version()):
                    try:
                        self._sync(jobs, load_manifest(self._file))
                    except ScheduleError as error:
                        for line in str(error).splitlines():
                            self._log("not-synced", "error", error=line)
                self._serve_queues(jobs)
                stop.sleep(min(0.25, ends_at - time.monotonic()))
        self._log("stopped")

    def _start_parts(self, server: EmbeddedServer, jobs: AdminClient, manifest: Manifest | None) -> None:
        self._env["JOBS_REDIS_URL"] = server.url
        self._log("started", redis=server.url, data=DEV_FOLDER)
        for name in ("JOBS_REDIS_URL", "REDIS_URL"):
            if os.environ.get(name):
                self._log(
                    "elsewhere", "warning", hint=f"{name} is set, so other commands here use that server"
                )
        if manifest:
            self._sync(jobs, manifest)
        self._start("ticker")
        self._serve_queues(jobs)
        self._start("watch")
        try:
            require_web_extra()
        except MissingExtraError as error:
            self._log("no-dashboard", hint=str(error))
        else:
            port = self._port or _free_port()
            self._start("web", "--host=127.0.0.1", f"--port={port}")
            self._log("dashboard", address=f"http://127.0.0.1:{port}/")

    def _start(self, command: str, *arguments: str) -> None:
        # -P keeps a module in the user's folder from standing in for one of ours.
        argv = [sys.executable, "-P", "-m", "jobtick", command, *arguments]
        process = subprocess.Popen(argv, env=self._env, stdin=subprocess.DEVNULL, start_new_session=True)
        self._parts.append((command, process))
        self._guard.watch(part.pid for _, part in self._parts)

    def _serve_queues(self, jobs: AdminClient) -> None:
        """Start a worker for any queue that has come into use."""
        with suppress(StoreError):
            if new := {queue.name for queue in jobs.survey(self._prefix).queues} - self._queues:
                self._queues |= new
                self._start("worker", *self._worker, "--", *sorted(new))

    def _check_parts(self, server: EmbeddedServer) -> None:
        if not server.alive:
            raise JobtickError(f"The embedded server has ended. See {DEV_FOLDER}/server.log.")
        for command, process in self._parts:
            if process.poll() is not None:
                raise JobtickError(f"`jobtick {command}` ended with status {process.returncode}.")

    def _stop_parts(self, stop: Stop) -> None:
        requests = stop.requests
        for number, patience in ((signal.SIGTERM, _DRAIN), (signal.SIGTERM, 15), (signal.SIGKILL, 5)):
            deadline = time.monotonic() + patience
            for _, process in self._parts:
                process.send_signal(number)
            while any(process.poll() is None for _, process in self._parts) and time.monotonic() < deadline:
                if requests != (requests := stop.requests):
                    break  # Ctrl-C again
                stop.sleep(0.02)

    def _file_version(self) -> tuple[int, int, int] | None:
        try:
            status = self._file.stat() if self._file else None
        except OSError:
            return None
        return status and (status.st_mtime_ns, status.st_size, status.st_ino)

    def _sync(self, jobs: AdminClient, manifest: Manifest) -> None:
        # A file that is being saved can be empty for a moment.
        result = jobs.sync(manifest.schedules, group=manifest.group or _GROUP, prune=bool(manifest.schedules))
        for what in ("created", "updated", "removed"):
            for id in getattr(result, what):
                self._log(what, schedule=id)
        self._log("synced", file=self._file, schedules=len(manifest.schedules))


def _free_port() -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", 8377))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
