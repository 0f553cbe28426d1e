"""One attempt of `jobtick exec`. Output and Redis can each block, so each has a thread, and the main one keeps time."""

import os
import signal
import threading
import time
from contextlib import suppress
from math import inf
from typing import NamedTuple

from jobtick.errors import JobtickError, StoreError
from jobtick.model.external import OWN_FAILURE
from jobtick.model.run import CurrentRun
from jobtick.model.work import Work
from jobtick.store.connection.link import Link
from jobtick.store.runs import leases
from jobtick.store.runs.attempts import Holder, Outcome
from jobtick_workers.deadlines import Deadlines, renewal_interval, verdict_in
from jobtick_workers.executor.command import Home, run_command
from jobtick_workers.executor.relay import Relay
from jobtick_workers.executor.work import RunningWork
from jobtick_workers.external.host import Host, say
from jobtick_workers.groups import Guard, session_groups, signal_group
from jobtick_workers.output import Output

# For how many seconds after the kill a reader may still take the last of the output.
_LAST_OUTPUT = 2.0


class Done(NamedTuple):
    outcome: Outcome
    output: str
    status: int  # to exit with


class Lease(NamedTuple):
    link: Link
    holder: Holder
    asked_at: float  # when the request that began it was sent
    fenced: bool


class Attempt:
    def __init__(self, host: Host, definition: Work, run: CurrentRun, lease: Lease | None) -> None:
        self._host = host
        self._definition = definition
        self._lease = lease
        self._run = run
        self._relay = Relay()
        self._output, self._output_lock = Output(), threading.Lock()
        self._work = RunningWork(run, self._keep)
        self._guard = Guard(lease and lease.link)
        self._group = 0
        self._outcome: Outcome | None = None
        self._over = threading.Event()
        self._renewed_at = lease.asked_at if lease else 0.0
        self._order: Outcome | None = None  # why Redis wants it stopped
        self._deadlines = Deadlines(
            time.monotonic(),
            definition.timeout.total_seconds() if definition.timeout else 0,
            lease.holder.lease / 1000 if lease and lease.fenced else 0,
        )

    def make(self) -> Done:
        host, passing = self._host, False
        host.on_ending = lambda: setattr(self._relay, "interrupted", True)
        self._guard_group(None)
        host.expect_command()
        if host.ending:
            self._outcome = Outcome("failed", "The command was never started.")
            self._relay.status = -host.ending
        else:
            threading.Thread(target=self._run_command, daemon=True).start()
        if self._lease:
            threading.Thread(target=self._keep_lease, args=[self._lease], daemon=True).start()
        while self._outcome is None and not self._enforce():
            if self._group and not passing:
                host.pass_signals_to(self._group)
                passing = True
            host.alarm.sleep(0.05)
        host.pass_signals_to(0)
        self._over.set()
        if self._deadlines.verdict:
            self._signal_all(signal.SIGKILL)
        self._guard.close()
        return self._done()

    def _guard_group(self, group: int | None) -> None:
        """A container's first process takes all others with it, and its image may lack the guard's shell."""
        try:
            if os.getpid() != 1:
                names = [self._lease.holder.name] * 2 if self._lease else []  # it is its own supervisor
                self._guard.watch([group] if group else [], names)
        except OSError as error:
            raise JobtickError(
                f"Cannot start /bin/sh, which ends the command if exec is killed: {error.strerror}."
            ) from None

    def _done(self) -> Done:
        outcome, status = self._outcome or Outcome("failed"), self._relay.status
        if self._deadlines.verdict:
            outcome, status = self._deadlines.verdict, -signal.SIGKILL if status is None else status
        elif status is None:
            status = outcome.exit_code or OWN_FAILURE
        elif fault := self._relay.fault:
            outcome = Outcome(
                "failed", f"Its output could not be passed on: {fault.strerror}.", exit_code=outcome.exit_code
            )
            status = status or 1
        # With no outcome, the command's thread is stuck on output that nobody reads.
        if self._outcome and (self._deadlines.verdict or self._relay.fault or self._relay.status is None):
            say(outcome.error or "")
        with self._output_lock:
            return Done(outcome, self._output.text(), status)

    # The command's thread

    def _run_command(self) -> None:
        outcome = Outcome("failed", "jobtick exec failed while it ran the command.")
        try:
            home = Home(self._host.env, relay=self._relay)
            outcome = run_command(self._definition, self._run, self._work, home, True, self._on_start)
        finally:
            self._outcome = outcome
            self._host.alarm.nudge()

    def _on_start(self, work: RunningWork, group: int) -> None:
        self._guard_group(group)
        self._group = group
        self._host.alarm.nudge()

    def _keep(self, data: bytes) -> None:
        with self._output_lock:
            self._output.add(data)

    # The main thread

    def _enforce(self) -> bool:
        """Answers whether to wait no longer."""
        now, deadlines = time.monotonic(), self._deadlines
        if self._order:
            deadlines.stop(self._order, now)
        deadlines.advance(now, self._renewed_at)
        if deadlines.verdict:
            self._work.stop()
        # The command's thread also stops it, when a signal has ended the command and left others running.
        force_at = min(deadlines.force_at, self._work.kill_at or inf)
        if now >= force_at:
            self._signal_all(signal.SIGKILL)
        return now > force_at + _LAST_OUTPUT

    def _signal_all(self, number: int) -> None:
        """Some programs, such as `timeout`, make a group of their own."""
        for group in {self._group, *session_groups(self._group)} if self._group else ():
            signal_group(group, number)

    # The lease's thread

    def _keep_lease(self, lease: Lease) -> None:
        holder = lease.holder
        held = leases.Held(holder.name, 0, self._run.id)
        while not self._over.wait(renewal_interval(holder.lease / 1000)):
            asked_at = time.monotonic()
            with suppress(StoreError):
                renewal = lease.link.run(leases.renew(holder.lease, None, [], [holder.name], [held]))
                self._order = verdict_in(renewal, 0) or self._order
                if renewal.lost:
                    return
                self._renewed_at = asked_at
                self._send_output(lease.link, held)

    def _send_output(self, link: Link, held: leases.Held) -> None:
        with self._output_lock:
            news = self._output.news()
        try:
            if news:
                link.run(leases.save_output([leases.LiveOutput(held, self._run.attempt, *news)]))
        except StoreError:
            with self._output_lock:
                self._output.forget_sent()
