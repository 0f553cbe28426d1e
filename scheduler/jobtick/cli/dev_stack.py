"""The processes behind `jobtick dev`."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from jobtick.cli.code_watch import CodeWatch
from jobtick.cli.declared import log_changes
from jobtick.client.admin import AdminClient
from jobtick.errors import JobtickError, MissingExtraError, ScheduleError, StoreError
from jobtick.formats.jobs_folder import files_of, load_files
from jobtick.formats.jobs_toml import Manifest
from jobtick.runtime.embedded import DEV_FOLDER, EmbeddedServer
from jobtick.runtime.framework import framework
from jobtick.runtime.log import EventLog, LogFormat
from jobtick.services.lifetime import Stop
from jobtick.web.extra import require_web_extra
from jobtick_workers.groups import Guard

# The group of a file that names none, so that a schedule deleted from the file goes here too.
_GROUP = "dev"
# How long running attempts get to finish at the end, in seconds.
_DRAIN = 5


@dataclass
class _Part:
    command: str
    process: "subprocess.Popen[bytes]"
    vital: bool = True  # `dev` ends if it does
    replaced_at: float | None = None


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
        self._modules = modules
        self._reload = False
        self._worker = [
            "--show-output",
            f"--concurrency={concurrency}",
            *(f"--import={each}" for each in modules),
        ]
        self._env = {**os.environ, "JOBS_PREFIX": prefix, "JOBS_LOG_FORMAT": format}
        self._log = EventLog("dev", format)
        self._guard = Guard()
        self._parts: list[_Part] = []
        self._queues: set[str] = set()

    def run(self, lifetime: float | None, reload: bool) -> None:
        self._reload = reload
        version = self._file_version()
        manifest = load_files(self._file) if self._file else None
        stop = Stop.on_signals()
        signal.signal(signal.SIGHUP, lambda *_: stop.request())
        with ExitStack() as stack:
            code = stack.enter_context(closing(CodeWatch())) if reload else None
            server = stack.enter_context(
                EmbeddedServer(Path(DEV_FOLDER), options=["--appendfsync", "always"])
            )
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
                        self._sync(jobs, load_files(self._file))
                    except ScheduleError as error:
                        for line in str(error).splitlines():
                            self._log("not-synced", "error", error=line)
                if code and (paths := code.changed()):
                    self._start_afresh(paths)
                self._serve_queues(jobs)
                stop.sleep(min(0.1 if code else 0.25, ends_at - time.monotonic()))
        self._log("stopped")

    def _start_parts(self, server: EmbeddedServer, jobs: AdminClient, manifest: Manifest | None) -> None:
        self._env["JOBS_REDIS_URL"] = server.url
        self._log("started", redis=server.url, data=DEV_FOLDER)
        for name in ("JOBS_REDIS_URL", "REDIS_URL"):
            if os.environ.get(name):
                self._log(
                    "elsewhere", "warning", hint=f"{name} is set, so other commands here use that server"
                )
        if framework.choice("URL"):
            hint = "the settings give a URL, so the site and its other commands use that server"
            self._log("elsewhere", "warning", hint=hint)
        if manifest:
            self._sync(jobs, manifest)
        self._sync_declared()
        self._start("ticker")
        self._serve_queues(jobs)
        self._start("watch")
        try:
            require_web_extra()
        except MissingExtraError as error:
            self._log("no-dashboard", hint=str(error))
        else:
            self._start("web", "--host=127.0.0.1", f"--port={self._port or _free_port()}")

    def _start(self, command: str, *arguments: str) -> None:
        # A worker that cannot import the code says why, and with --reload the next edit may repair it.
        vital = not (self._reload and command == "worker")
        self._add(_Part(command, self._python("jobtick", command, *arguments), vital))

    def _sync_declared(self) -> None:
        if self._modules:
            self._add(_Part("sync", self._python("jobtick.cli.declared", *self._modules), vital=False))

    def _python(self, *arguments: str) -> "subprocess.Popen[bytes]":
        # -P keeps a module in the user's folder from standing in for one of ours.
        argv = [sys.executable, "-P", "-m", *arguments]
        return subprocess.Popen(argv, env=self._env, stdin=subprocess.DEVNULL, start_new_session=True)

    def _add(self, part: _Part) -> None:
        self._parts.append(part)
        self._guard.watch(each.process.pid for each in self._parts)

    def _start_afresh(self, paths: list[str]) -> None:
        self._log("reloading", changed=",".join(os.path.relpath(path) for path in paths[:5]))
        for part in self._parts:
            if part.command in ("worker", "sync") and part.replaced_at is None:
                part.replaced_at = time.monotonic()
                part.process.terminate()
        self._queues.clear()
        self._sync_declared()

    def _serve_queues(self, jobs: AdminClient) -> None:
        """Start a worker for any queue that has come into use."""
        with suppress(StoreError):
            if new := {queue.name for queue in jobs.snapshot(self._prefix).queues} - self._queues:
                self._queues |= new
                self._start("worker", "--under-dev", *self._worker, "--", *sorted(new))

    def _check_parts(self, server: EmbeddedServer) -> None:
        if not server.alive:
            raise JobtickError(f"The embedded server has ended. See {DEV_FOLDER}/server.log.")
        for part in list(self._parts):
            if (status := part.process.poll()) is None:
                if part.replaced_at and time.monotonic() > part.replaced_at + _DRAIN:
                    part.process.terminate()  # a second signal stops its attempts, at no cost to them
            elif part.vital:
                raise JobtickError(f"`jobtick {part.command}` ended with status {status}.")
            else:
                self._parts.remove(part)
                self._guard.watch(each.process.pid for each in self._parts)
                if part.command == "worker" and not part.replaced_at:
                    self._log(
                        "worker-ended", "error", status=status, hint="it starts again when a file changes"
                    )

    def _stop_parts(self, stop: Stop) -> None:
        requests = stop.requests
        for number, patience in ((signal.SIGTERM, _DRAIN), (signal.SIGTERM, 15), (signal.SIGKILL, 5)):
            deadline = time.monotonic() + patience
            for part in self._parts:
                part.process.send_signal(number)
            while any(part.process.poll() is None for part in self._parts) and time.monotonic() < deadline:
                if requests != (requests := stop.requests):
                    break  # Ctrl-C again
                stop.sleep(0.02)

    def _file_version(self) -> list[tuple[int, int, int]] | None:
        try:
            statuses = [each.stat() for each in files_of(self._file)] if self._file else []
        except (OSError, ScheduleError):
            return None
        return [(status.st_mtime_ns, status.st_size, status.st_ino) for status in statuses]

    def _sync(self, jobs: AdminClient, manifest: Manifest) -> None:
        # A file that is being saved can be empty for a moment.
        group = manifest.group or _GROUP
        result = jobs.sync(manifest.schedules, group=group, prune=bool(manifest.schedules), adopt=True)
        log_changes(self._log, result)
        self._log("synced", file=self._file, schedules=len(manifest.schedules))


def _free_port() -> int:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", 8377))
        except OSError:
            probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])
