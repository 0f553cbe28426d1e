"""The supervisor's loop: it keeps the right children alive, and listens to them. Nothing in it blocks."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from math import inf

from jobtick.errors import StoreError
from jobtick.model import parameters
from jobtick.model.registry import registry
from jobtick.outbox.sources import sources
from jobtick.runtime.log import EventLog
from jobtick.runtime.masking import known
from jobtick.runtime.pace import Pace
from jobtick.services.lifetime import Outage, Stop, migrate_at_start
from jobtick.store.connection.link import Link
from jobtick.store.connection.wakeup import wait_readable
from jobtick.store.queue import names
from jobtick.store.records import Process
from jobtick.store.upkeep.processes import leave, this_process
from jobtick_workers import messages
from jobtick_workers.child.channel import Channel
from jobtick_workers.child.main import live
from jobtick_workers.deaths import report_dead_neighbours
from jobtick_workers.groups import Guard, adopt_orphans
from jobtick_workers.settings import Settings
from jobtick_workers.supervisor.alone_monitor import AloneMonitor
from jobtick_workers.supervisor.burst import Burst
from jobtick_workers.supervisor.child_handle import ChildHandle
from jobtick_workers.supervisor.child_monitor import ChildMonitor
from jobtick_workers.supervisor.child_process import ChildProcess
from jobtick_workers.supervisor.heartbeat import Heartbeat
from jobtick_workers.supervisor.idle_children import IdleChildren
from jobtick_workers.supervisor.relay_monitor import RelayMonitor
from jobtick_workers.supervisor.shared_monitor import SharedMonitor

# How often deadlines are looked at, in seconds.
_TICK = 0.05


class Supervisor:
    """The first request to stop lets running attempts finish. The second stops them, at no cost in attempts."""

    def __init__(self, settings: Settings, log: EventLog, stop: Stop) -> None:
        self._settings = settings
        self._log = log
        self._stop = stop
        server = settings.server
        known.remember(known.in_data(server if isinstance(server, str) else server.get_connection_kwargs()))
        parameters.of([*registry.tasks])  # notes them for the heartbeat
        self._link = Link(server, settings.prefix)
        self._heartbeat = Heartbeat(self._link, settings, log, stop.nudge)
        self._outage = Outage(log)
        self._guard = Guard(self._link)
        self._guarded: list[int] = []
        self._children: list[ChildMonitor] = []
        self._relay: RelayMonitor | None = None  # among the children
        self._needs_relay = not (settings.stock or settings.hosted) and bool(sources())
        self._idle = IdleChildren(settings.shared)
        self._burst = Burst()
        self._check_at = self._fork_at = self._heard_at = 0.0
        self._interrupt_at = inf
        self._pace = Pace()
        self._forked = self._stops_handled = 0
        # Whether the latest child to start has got through its start hooks.
        self._hooks_passed = False
        self._process = replace(
            this_process("worker", settings.lease),
            queues=settings.queues,
            per_process=settings.per_process,
            tasks=tuple(sorted(registry.tasks)[:1000]),
        )

    def run(self) -> None:
        settings = self._settings
        try:
            if not settings.stock:
                self._announce()
            while self._children or self._wants_children():
                self._step()
            self._report_exit()
        finally:
            for child in self._children:
                child.process.kill()
            self._heartbeat.close()
            self._guard.close()
            self._link.close()

    def _announce(self) -> None:
        settings = self._settings
        migrate_at_start(self._link, self._log)
        self._link.run(names.claim(settings.queues))
        for name in self._link.run(report_dead_neighbours()):
            self._log("found-dead", "warning", worker=name)
        self._take_over_process()
        self._log(
            "started",
            name=self._process.name,
            redis=self._link.address,
            queues=",".join(settings.queues),
            concurrency=settings.concurrency,
            per_process=settings.per_process if settings.shared else None,
            tasks=len(registry.tasks),
        )

    def _take_over_process(self) -> None:
        adopt_orphans()
        if signal.getsignal(signal.SIGCHLD) != signal.SIG_DFL:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # an application's handler could reap our children

    @property
    def _takers(self) -> list[ChildMonitor]:
        """The children that take runs."""
        return [child for child in self._children if child is not self._relay]

    def _wants_children(self) -> bool:
        return not self._stop.requests and not (self._settings.stock and self._forked)

    def _step(self) -> None:
        if time.monotonic() >= self._check_at:
            self._check_children()
        self._idle.appoint(time.monotonic())
        if self._children or self._wants_children():
            self._listen()

    def _check_children(self) -> None:
        heartbeat = self._heartbeat
        for child in self._children:
            self._pace.note(child.read_messages())
        if (
            self._settings.burst
            and not (self._stop.requests or heartbeat.isolated)
            and self._burst.is_over(self._takers)
        ):
            self._stop.request()
        self._handle_stop()
        self._remove_dead()
        if heartbeat.finish():
            self._note_trouble()
        now = time.monotonic()
        for child in self._children:
            if child.process.status is None:
                child.enforce(now)
            heartbeat.orphans += child.orphans
            child.orphans.clear()
        # A fork while the other thread is at work could copy a lock that nobody will release.
        if not heartbeat.busy:
            try:
                self._fork_missing()
            except OSError as error:
                self._log("fork-failed", "error", error=str(error))
                self._fork_at = time.monotonic() + 1
            heartbeat.begin(self._takers, self._describe)
        self._update_guard()
        dying = any(child.process.hung_up and not child.underway for child in self._children)
        self._check_at = time.monotonic() + (0.005 if dying else _TICK)

    def _listen(self) -> None:
        now = time.monotonic()
        # Waking for each message would cost more than a run. A shared process, or a loop of checkpoints,
        # fills its pipe sooner.
        gather_until = self._heard_at + (0.005 if self._settings.shared or self._pace.torrential else _TICK)
        gathering = self._pace.flooding and now < gather_until
        readers: dict[int, ChildMonitor | None] = {self._stop.descriptor: None}
        for child in self._children:
            process = child.process
            for descriptor in (process.control, process.output, process.messages)[: 2 if gathering else 3]:
                if descriptor not in process.hung_up:
                    readers[descriptor] = child
        until = min(self._check_at, gather_until) if gathering else self._check_at
        for descriptor in wait_readable(list(readers), until - now):
            if (source := readers[descriptor]) is None:
                self._stop.clear()
                self._check_at = 0
                continue
            if descriptor == source.process.control:
                source.process.read(descriptor)
            self._pace.note(source.read_messages())
            if descriptor == source.process.output:
                source.read_output()
            elif descriptor == source.process.messages:
                self._heard_at = 0 if source.process.half_full else time.monotonic()
            if source.orphans or descriptor in source.process.hung_up:
                self._check_at = 0

    def _on_message(self, child: ChildMonitor, message: messages.Message) -> None:
        match message:
            case messages.Idle():
                self._idle.add(child)
            case messages.Busy(backlog):
                self._idle.remove(child)
                self._idle.wake(backlog)
                self._burst.note_work(child)
            case messages.Drained():
                self._burst.note_drained(child)
            case messages.Ready():
                child.ready = self._hooks_passed = True
                if not self._settings.stock:
                    self._heartbeat.renew_soon()
            case messages.Noted(noted):
                parameters.noted.update(noted)
            case messages.Retiring():
                child.retiring_since = child.retiring_since or time.monotonic()
                self._idle.remove(child)
            case messages.Troubled(error):
                child.trouble = error
                self._idle.remove(child)
                self._note_trouble()

    def _note_trouble(self) -> None:
        if error := self._heartbeat.error or self._trouble():
            self._outage.failed(error)
        else:
            self._outage.over()

    def _trouble(self) -> str | None:
        return next((child.trouble for child in self._children if child.trouble), None)

    def _describe(self) -> Process | None:
        """A worker none of whose children gets past its start hooks must not look alive."""
        if self._settings.stock or not (self._hooks_passed or any(child.ready for child in self._children)):
            return None
        trouble = self._trouble()
        taking = 0 if self._stop.requests or trouble else self._settings.concurrency
        return replace(self._process, concurrency=taking, draining=bool(self._stop.requests), trouble=trouble)

    def _handle_stop(self) -> None:
        requests = 2 if time.monotonic() >= self._interrupt_at else min(self._stop.requests, 2)
        if requests > self._stops_handled:
            self._stops_handled = requests
            if requests == 1 and self._settings.grace is not None:
                self._interrupt_at = time.monotonic() + self._settings.grace
            running = sum(len(child.underway) for child in self._children)
            hint = (
                "signal again to stop them"
                if running and requests == 1 and not self._settings.hosted
                else None
            )
            for child in self._children:
                child.drain()
            self._heartbeat.draining = True
            self._heartbeat.renew_soon()
            self._log("draining" if requests == 1 else "interrupting", running=running, hint=hint)
        if requests == 2:
            for child in self._children:
                child.interrupt()

    def _fork_missing(self) -> None:
        started = time.monotonic()
        while self._wants_children() and self._fork_at <= (now := time.monotonic()) < started + _TICK:
            if self._needs_relay and not self._relay:
                self._fork_relay()
            if self._settings.burst and self._relay and not (self._relay.has_caught_up or self._forked):
                return  # or the others would find nothing, and leave
            regular = [child for child in self._takers if not child.isolated]
            most = self._settings.concurrency
            # A shared process may wait a long time for its last attempts, so it is replaced before it has gone.
            lingering = sum(
                self._settings.shared and now > (child.retiring_since or now) + 1 for child in regular
            )
            if len(regular) - min(lingering, most) < most:
                self._fork(isolated=False)
            elif self._heartbeat.isolated and len(self._takers) - len(regular) <= most:
                self._heartbeat.isolated = 0
                self._fork(isolated=True)
            else:
                return

    def _new_child(self, isolated: bool) -> ChildHandle:
        return self._new_process(lambda name, channel: live(name, self._settings, channel, isolated))

    def _new_process(self, life: Callable[[str, Channel], int]) -> ChildHandle:
        def in_child() -> None:
            self._guard.disown()
            for child in self._children:
                child.process.close()

        with self._log.out_of_handlers():
            return ChildProcess(life, in_child)

    def _fork(self, isolated: bool) -> None:
        monitor = SharedMonitor if self._settings.shared else AloneMonitor
        self._children.append(
            monitor(self._new_child(isolated), self._settings, isolated, self._log, self._on_message)
        )
        self._forked += 1

    def _fork_relay(self) -> None:
        from jobtick_workers.child.relay import relay

        process = self._new_process(lambda _, channel: relay(self._settings, channel))
        self._relay = RelayMonitor(process, self._settings, False, self._log, self._on_message)
        self._children.append(self._relay)

    def _update_guard(self) -> None:
        groups = [
            group for child in self._children for group in (child.process.pid, *child.commands.values())
        ]
        if groups != self._guarded or not self._guard.alive:
            with suppress(OSError):  # as with a fork that fails, the next step tries again
                self._guard.watch(
                    groups, [self._process.name, *(child.process.name for child in self._children)]
                )
                self._guarded = groups

    def _reap(self) -> None:
        by_pid = {
            child.process.pid: child.process for child in self._children if child.process.status is None
        }
        # Inside a stock worker, this process's other children are not ours to reap.
        for wanted in list(by_pid) if self._settings.stock else [-1]:
            with suppress(ChildProcessError):
                while (found := os.waitpid(wanted, os.WNOHANG))[0]:
                    if found[0] in by_pid:
                        by_pid[found[0]].status = os.waitstatus_to_exitcode(found[1])

    def _remove_dead(self) -> None:
        self._reap()
        for child in list(self._children):
            if departure := child.departure():
                self._children.remove(child)
                self._idle.remove(child)
                child.process.close()
                self._heartbeat.orphans += child.orphans
                self._heartbeat.departures.append(departure)
                if child is self._relay:
                    self._relay, self._fork_at = None, time.monotonic() + 1
                elif not child.ready:
                    self._hooks_passed, self._fork_at = False, time.monotonic() + 1

    def _report_exit(self) -> None:
        """If Redis cannot be told now, the leases run out and a ticker does the same."""
        heartbeat, failures = self._heartbeat, 0
        while heartbeat.busy or (heartbeat.departures and failures < 2):
            if not heartbeat.busy:
                heartbeat.begin([], lambda: None)
            self._stop.sleep(_TICK)
            failures += heartbeat.finish() and heartbeat.error is not None
        if not self._settings.stock:
            if not heartbeat.departures:
                with suppress(StoreError):
                    self._link.run(leave(self._process.name))
            self._log("stopped")
