"""The ticker: turns due slots into runs, and recovers runs that were lost. Any number may run at once."""

import time
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, partial

from redis import Redis

from jobtick.errors import StoreError, UnavailableError
from jobtick.model import planner
from jobtick.model.run import RunState
from jobtick.model.stored import Broken
from jobtick.runtime.log import EventLog
from jobtick.services.lifetime import Outage, Stop, log_chores, migrate_at_start
from jobtick.store import definitions
from jobtick.store.connection.link import Link
from jobtick.store.connection.wakeup import Wakeup
from jobtick.store.losses.keeper import Keeper
from jobtick.store.schedules import slots
from jobtick.store.schedules.overrides import end_expired
from jobtick.store.schedules.recheck import Recheck
from jobtick.store.scripts import Operation, batch_among
from jobtick.store.upkeep import recovery
from jobtick.store.upkeep.processes import leave, this_process

# How many due schedules are read at once, and how many runs one script makes.
READING = 500
BATCH = 100
SWEEP_EVERY = 1.0
# A ticker that has not swept for this many ms counts as gone.
PATIENCE = 15_000
# Planning after an outage can be slow. A tick is cut short here, so that sweeps keep their pace.
PLANNING_TIME = 0.2
# Between sweeps, the copy of the schedules gets a step only if nothing is due for this long.
COPYING_TIME = 0.03
# How often it asks who has reported in, after a loss of data.
ROLL_CALL_EVERY = 0.1
# `poll` may overrun a second by this much, so the end of a wait is left to `sleep`, which is exact.
POLL_OVERRUN = 0.002

Batch = tuple[list[tuple[slots.Due, planner.Plan]], list[tuple[slots.Due, Broken]]]


class Ticker:
    def __init__(self, link: Link, log: EventLog | None) -> None:
        self._link = link
        self._log = log
        self._recheck = Recheck()
        self._keeper = Keeper()
        self.process = this_process("ticker", PATIENCE)

    def tick(self) -> slots.Reading:
        """Enqueue some of what is due, and answer the reading that it was planned from.

        While Redis applies a batch, the one before is logged and the one after is planned.
        """
        keeper = self._keeper
        if keeper.restoring:
            return slots.Reading(self._link.clock() or 0, [], None, None, 0)
        reading = rest = self._read()
        if reading.schedules:
            keeper.saw_data(reading.now)
        elif reading.changes:
            keeper.copy.hear_of(reading.changes)
        cutoff = time.monotonic() + PLANNING_TIME
        untold: list[slots.Entry] = []

        def meanwhile(rest: slots.Reading) -> Batch:
            self._tell(untold)
            return plan_batch(rest)

        plans, broken = plan_batch(rest)
        try:
            while plans or broken:
                done = len(plans) + len(broken) if time.monotonic() < cutoff else READING
                rest = rest._replace(schedules=rest.schedules[done:])
                following = cache(partial(meanwhile, rest))
                untold += self._link.run(slots.apply_plans(plans, broken, following))
                if log := self._log:
                    for _, fault in broken:
                        log("broken", "error", schedule=fault.id, reason=fault.reason)
                plans, broken = following()
        finally:
            self._tell(untold)
        return reading

    def _read(self) -> slots.Reading:
        """Overrides that have reached their end go first, so that none gives a slot beyond it."""
        while True:
            reading = self._link.run(slots.read_due(self.process.name, READING, self._keeper.mark.fields()))
            if not (reading.expired and (ended := self._link.run(end_expired(self._link, reading.expired)))):
                return reading
            if log := self._log:
                for id in ended:
                    log("reverted", schedule=id)

    def _tell(self, entries: list[slots.Entry]) -> None:
        """Log these and empty the list."""
        if log := self._log:
            for entry in entries:
                if entry.state == RunState.QUEUED:
                    log("enqueued", schedule=entry.schedule, run=entry.run)
                elif entry.state == slots.BROKEN:
                    log("broken", "error", schedule=entry.schedule, reason=entry.reason)
                else:
                    about = {"schedule": entry.schedule, "run": entry.run}
                    log(entry.state, "warning", **about, slots=entry.slots, reason=entry.reason)
        entries.clear()

    def sweep(self) -> bool:
        """Requeue due retries, recover lost and stuck runs, and report alive. Answers whether more is waiting."""
        keeper = self._keeper
        self.process = replace(self.process, uncopied=keeper.copy.uncopied)
        try:
            swept = self._do(keeper.mark.send_with(recovery.sweep(self.process)))
        except StoreError as error:
            if not isinstance(error, UnavailableError):
                self._do(recovery.repair())  # it may be what repairs the cause
            raise
        kept = self._do(keeper.after_sweep(swept, self.process))
        if keeper.restoring:
            return kept.more
        unchecked = self._do(self._recheck.step(swept.stepped, swept.checked)).more
        return self._do(recovery.repair()).more or swept.more or unchecked

    def _do(self, operation: Operation[recovery.Chores]) -> recovery.Chores:
        chores = self._link.run(operation)
        if self._log:
            log_chores(self._log, chores.done)
        return chores

    def step(self, sweep_at: float) -> tuple[float | None, float]:
        """Answers how long to sleep, or None if the tick failed and a sweep may help, and when to sweep next."""
        if time.monotonic() >= sweep_at:
            try:
                sweep_at = time.monotonic() + (0 if self.sweep() else SWEEP_EVERY)
            except StoreError as error:
                if not isinstance(error, UnavailableError):
                    self.tick()  # a sweep that Redis refuses must not stop the slots too
                raise
        if self._keeper.restoring:
            sweep_at = min(sweep_at, time.monotonic() + ROLL_CALL_EVERY)
            return sweep_at - time.monotonic(), sweep_at
        try:
            reading = self.tick()
        except UnavailableError:
            if sweep_at > time.monotonic():
                raise
            return None, sweep_at  # on a full server, the rest of the sweep may make room
        now = reading.now
        if reading.timer_at is not None and reading.timer_at <= now:
            try:
                self._do(recovery.fire_timers())
            except StoreError:
                sweep_at = 0  # a whole sweep comes with a repair
        soonest = min(
            moment for moment in (reading.slot_at, reading.timer_at, now + 1000) if moment is not None
        )
        wait = 0 if reading.schedules else min((soonest - now) / 1000, sweep_at - time.monotonic())
        if wait > COPYING_TIME and self._keeper.mark.at and self._keeper.copy.busy:
            self._link.run(self._keeper.copy.go_on())
            wait = 0
        return wait, sweep_at


def plan_batch(reading: slots.Reading) -> Batch:
    plans, broken, runs = [], [], 0
    most = batch_among(reading.among, BATCH)
    cutoff = time.monotonic() + PLANNING_TIME
    for due in reading.schedules:
        try:
            if due.slot is None or not due.timing:
                raise ValueError(f"its {'state' if due.timing else 'definition'} is damaged")
            timing = definitions.timing_of(due.timing, due.created)
            if due.spent:
                timing = timing._replace(timeline=timing.timeline._replace(spent=due.spent))
            plan = planner.plan(due.id, timing, due.slot, reading.now, due.created)
        except definitions.DAMAGE as error:
            broken.append((due, definitions.damage(due.id, error)))
            continue
        plans.append((due, plan))
        runs += len(plan.runs) + (plan.gap is not None)
        if runs >= most or time.monotonic() > cutoff:
            break
    return plans, broken


def run_ticker(url: "str | Redis | None", prefix: str | None, log: EventLog, stop: Stop) -> None:
    """Tick until asked to stop. Redis must answer at the start; after that, any outage is ridden out."""
    with closing(Link(url, prefix)) as link:
        migrate_at_start(link, log)
        with closing(Wakeup.for_changes(link)) as wakeup:
            _tick_until_stopped(link, wakeup, log, stop)


def _tick_until_stopped(link: Link, wakeup: Wakeup, log: EventLog, stop: Stop) -> None:
    ticker, outage = Ticker(link, log), Outage(log)
    log("started", name=ticker.process.name, redis=link.address, prefix=link.prefix)
    sweep_at = 0.0
    while not stop.requests:
        try:
            wait, sweep_at = ticker.step(sweep_at)
        except StoreError as error:
            wakeup.close()
            stop.sleep(outage.failed(error))
            continue
        if wait is None:
            continue
        outage.over()
        until = time.monotonic() + wait
        if wait > 0 and not wakeup.wait(wait - POLL_OVERRUN, stop.descriptor):
            time.sleep(min(max(until - time.monotonic(), 0), POLL_OVERRUN))
    with suppress(StoreError):
        link.run(leave(ticker.process.name))
    log("stopped")
