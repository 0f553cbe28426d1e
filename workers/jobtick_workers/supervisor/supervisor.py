"""The supervisor: forks children, renews their leases, enforces timeouts and replaces those that end."""

import importlib
import os
import sys
import time
import traceback
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from jobtick.errors import JobtickError, StoreError, shown
from jobtick.model.registry import registry
from jobtick.runtime.log import EventLog
from jobtick.services.lifetime import Outage, Stop
from jobtick.store.catalog import server_time
from jobtick.store.connection.link import Link
from jobtick.store.connection.wakeup import wait_readable
from jobtick.store.processes import leave, this_process
from jobtick_workers.groups import Guard, adopt_orphans
from jobtick_workers.settings import Settings
from jobtick_workers.supervisor.heartbeat import Departure, Heartbeat
from jobtick_workers.supervisor.oversight import Seat


def import_tasks(modules: Iterable[str]) -> None:
    """Import once, before any fork. Modules in the current folder can be imported."""
    sys.path.insert(0, os.getcwd())
    for module in modules:
        try:
            importlib.import_module(module)
        except (Exception, SystemExit) as error:
            frames = [
                frame
                for frame in traceback.extract_tb(error.__traceback__)
                if "importlib" not in frame.filename and frame.filename != __file__
            ]
            where = f" (at {frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
            raise JobtickError(
                f"Cannot import {shown(module)}: {type(error).__name__}: {error}{where}"
            ) from None


class Supervisor:
    """The first request to stop lets running attempts finish. The second stops them, at no cost in attempts."""

    def __init__(self, settings: Settings, log: EventLog, stop: Stop) -> None:
        self._settings = settings
        self._log = log
        self._stop = stop
        self._link = Link(settings.server, settings.prefix)
        self._outage = Outage(log)
        self._guard = Guard()
        self._guarded: list[int] = []
        self._seats: list[Seat] = []
        self._departures: list[Departure] = []
        self._heartbeat: Heartbeat | None = None
        self._beat_at = 0.0
        self._fork_at = 0.0
        self._forked = 0
        self._stops_heeded = 0
        self._process = replace(
            this_process("worker", settings.lease),
            queues=settings.queues,
            tasks=tuple(sorted(registry.tasks)[:1000]),
            concurrency=settings.concurrency,
        )

    def run(self) -> None:
        settings = self._settings
        if not settings.claim:
            self._link.run(server_time())
            adopt_orphans()
            self._log(
                "started",
                name=self._process.name,
                redis=self._link.address,
                queues=",".join(settings.queues),
                concurrency=settings.concurrency,
                tasks=len(registry.tasks),
            )
        try:
            while self._seats or self._wants_children():
                self._turn()
            self._last_words()
        finally:
            for seat in self._seats:
                seat.kill()
            self._guard.close()

    def _wants_children(self) -> bool:
        return not self._stop.requests and not (self._settings.claim and self._forked)

    def _turn(self) -> None:
        self._heed_stop()
        self._bury()
        if self._heartbeat and self._heartbeat.done:
            self._end_heartbeat(self._heartbeat)
        # A fork while another thread runs could copy a lock that nobody will release.
        if self._heartbeat is None:
            while len(self._seats) < self._settings.concurrency and self._wants_children():
                if time.monotonic() < self._fork_at or not self._fork():
                    break
            if time.monotonic() >= self._beat_at:
                self._begin_heartbeat()
        for seat in self._seats:
            seat.enforce()
        groups = [group for seat in self._seats for group in seat.groups()]
        if groups != self._guarded or not self._guard.alive:
            self._guard.watch(groups)
            self._guarded = groups
        if self._seats or self._wants_children():
            self._listen()

    def _listen(self) -> None:
        handlers = {self._stop.descriptor: self._stop.clear}
        for seat in self._seats:
            if not seat.hung_up:
                handlers |= {seat.pipe: seat.read_output, seat.control: seat.answer_child}
        dying = any(seat.hung_up for seat in self._seats)
        for descriptor in wait_readable(list(handlers), 0.005 if dying else 0.1):
            handlers[descriptor]()

    def _heed_stop(self) -> None:
        requests = min(self._stop.requests, 2)
        if requests > self._stops_heeded:
            self._stops_heeded = requests
            running = sum(seat.board.underway() is not None for seat in self._seats)
            hint = "signal again to stop them" if running and requests == 1 else None
            for seat in self._seats:
                seat.drain()
            self._log("draining" if requests == 1 else "interrupting", running=running, hint=hint)
        if requests == 2:
            for seat in self._seats:
                seat.interrupt()

    def _fork(self) -> bool:
        def in_child() -> None:
            self._guard.disown()
            for seat in self._seats:
                seat.close()

        try:
            self._seats.append(Seat(self._settings, self._log, in_child))
        except OSError as error:
            self._log("fork-failed", "error", error=str(error))
            self._fork_at = time.monotonic() + 1
            return False
        self._forked += 1
        self._beat_at = min(self._beat_at, time.monotonic() + 0.02)
        return True

    def _bury(self) -> None:
        by_pid = {seat.pid: seat for seat in self._seats if seat.status is None}
        # Inside a stock worker, this process's other children are not ours to reap.
        for wanted in list(by_pid) if self._settings.claim else [-1]:
            with suppress(ChildProcessError):
                while (found := os.waitpid(wanted, os.WNOHANG))[0]:
                    if found[0] in by_pid:
                        by_pid[found[0]].status = os.waitstatus_to_exitcode(found[1])
        for seat in list(self._seats):
            if ending := seat.ending():
                self._seats.remove(seat)
                seat.close()
                self._departures.append(Departure(seat.name, *ending))
                self._beat_at = 0
                if ending[0].error == seat.cause_of_death():
                    self._log("child-died", "error", pid=seat.pid, reason=ending[0].error)
                if not seat.board.ready:
                    self._fork_at = time.monotonic() + 1

    def _begin_heartbeat(self) -> None:
        # A worker none of whose children gets past its start hooks must not look alive.
        ready = not self._settings.claim and any(seat.board.ready for seat in self._seats)
        process = self._process if ready else None
        self._heartbeat = Heartbeat(
            self._link, self._settings, process, self._seats, self._departures, self._stop.nudge
        )
        self._beat_at = time.monotonic() + (min(0.5, self._settings.lease / 10_000) if ready else 0.1)
        self._heartbeat.start()

    def _end_heartbeat(self, heartbeat: Heartbeat) -> None:
        heartbeat.join()
        self._heartbeat = None
        del self._departures[: len(heartbeat.reported)]
        for run in filter(None, heartbeat.reported):
            event = "retrying" if run.state.active else str(run.state)
            last = run.attempts[-1]
            level = "error" if event == "failed" else "warning"
            self._log(
                event, level, schedule=run.schedule_id, run=run.id, attempt=last.number, error=last.error
            )
        for seat, underway in heartbeat.underway.items():
            if heartbeat.holding is None:
                seat.renewal_failed()
            elif underway and seat in self._seats:
                seat.renewed(heartbeat.asked_at, underway, heartbeat.holding.get(seat.name))
        if heartbeat.error:
            self._beat_at = time.monotonic() + min(
                self._outage.failed(heartbeat.error), self._settings.lease / 10_000
            )
        else:
            self._outage.over()

    def _last_words(self) -> None:
        """If Redis cannot be told now, the leases run out and a ticker does the same."""
        if self._heartbeat:
            self._end_heartbeat(self._heartbeat)
        if self._departures:
            self._begin_heartbeat()
        if self._heartbeat:
            self._end_heartbeat(self._heartbeat)
        if not self._settings.claim:
            if not self._departures:
                with suppress(StoreError):
                    self._link.run(leave(self._process))
            self._log("stopped")
