"""Reports what has ended and takes what there is room for, in one call to Redis for a whole batch."""

import itertools
import os
import random
import resource
import sys
import time
from collections import deque
from contextlib import suppress
from functools import partial

from jobtick.errors import StoreError, UnavailableError
from jobtick.model.registry import registry
from jobtick.model.run import RunState
from jobtick.services.lifetime import Outage
from jobtick.store.connection.link import Link
from jobtick.store.connection.wakeup import Wakeup, wait_readable
from jobtick.store.constants import BATCH, BATCH_BYTES
from jobtick.store.runs import attempts
from jobtick.store.runs.attempts import (
    Assignment,
    DeadJob,
    Exchange,
    Holder,
    HooksCalled,
    Notice,
    Outcome,
    PlainJob,
    Report,
    Wanted,
)
from jobtick.store.upkeep import recovery
from jobtick_workers.child.pings import Pinger
from jobtick_workers.child.prefetch import Prefetcher
from jobtick_workers.child.rq_jobs import RQJobs
from jobtick_workers.child.runner import BaseRunner, Item
from jobtick_workers.executor.endings import describe
from jobtick_workers.executor.executor import Attempt
from jobtick_workers.executor.stored_journal import StoredJournal
from jobtick_workers.executor.tasks import known_task
from jobtick_workers.executor.work import RunningWork
from jobtick_workers.messages import (
    Began,
    Busy,
    Checkpointed,
    Drained,
    Idle,
    LaneFree,
    Listen,
    Progressed,
    Reported,
    Retiring,
    Troubled,
)

# The failure hooks of one run are stopped after this many seconds.
HOOK_TIMEOUT = 30


class Dispatcher:
    """A process has `per_process` lanes, each for one piece of work. With `isolated`, it takes only isolated runs."""

    def __init__(self, name: str, runner: BaseRunner, isolated: bool) -> None:
        self._runner = runner
        self._settings = settings = runner.settings
        self._channel = runner.channel
        self._holder = Holder(name, settings.lease, settings.per_process)
        self._isolated = isolated
        self._link = Link(settings.server, settings.prefix)
        self._wakeup = Wakeup.for_jobs(self._link, settings.queues)
        self._rq_jobs = RQJobs(name, settings, runner.channel)
        self.pinger = Pinger(runner.channel.log, settings.per_process)
        self._free = deque(range(settings.per_process))
        self._prefetcher = Prefetcher(runner.channel)
        self._underway: dict[int, Item] = {}
        self._serials = itertools.count(1)
        self._turn = random.SystemRandom().randrange(1000)
        self._taken = 0
        self._retired = False
        self._should_look = True
        self._said_idle = self._woken = self._fired = False
        self._listen_until = 0.0
        self._notices_at = 0.0
        self._left_by_others: list[str] = []  # tasks that it has, and whose runs other workers have left
        self._told_unknown: set[str] = set()

    def run(self) -> None:
        """Work until told to drain, or until this process is due to be replaced."""
        while True:
            unstarted = self._finish_batch() if self._prefetcher else []
            done = self._collect_finished() if self._runner.finished else []
            room = self._room()
            if done or unstarted or (room and self._should_look):
                self._exchange(done, room, unstarted)
            elif not self._underway and (self._retired or self._isolated or self._settings.stock):
                return
            else:
                self._wait(room)

    def close(self) -> None:
        self.pinger.close()
        self._wakeup.close()
        self._link.close()
        self._rq_jobs.close()

    def _finish_batch(self) -> list[Report]:
        """Starts prefetched runs for as long as all goes well. Answers the reports that hand back the rest."""
        prefetcher = self._prefetcher
        while prefetcher and not (self._retired or self._consider_retiring()) and (work := prefetcher.next()):
            self._start(self._item(work, prefetcher.taken_at))
        return prefetcher.hand_back()

    def _start(self, items: list[Item]) -> None:
        began = time.monotonic()
        if starting := [item for item in items if not isinstance(item.report, Report)]:
            self._runner.start(starting)
        for item in () if self._settings.shared else items:
            task, report = item.work.run.task if item.work.run else None, item.report
            if isinstance(report, Report) and report.outcome.result == "succeeded" and not item.is_urgent:
                self._prefetcher.note(task, time.monotonic() - began)
            else:
                self._prefetcher.note_setback(task)

    def _collect_finished(self) -> list[Item]:
        """Those that Redis has to hear of, as many as make one batch."""
        done: list[Item] = []
        finished, size = self._runner.finished, 0
        while finished and len(done) < BATCH and size < BATCH_BYTES:
            item = finished.popleft()
            del self._underway[item.serial]
            # The supervisor frees a stopped attempt's, when it has reported it.
            if item.lane < self._holder.lanes and not (item.stopped and item.work.run):
                self._free.appendleft(item.lane)
            if isinstance(item.report, Report) and item.report.outcome.result == "undeclared":
                self._taken -= 1
            elif isinstance(item.report, Report) and item.report.outcome.result == "unknown":
                self._tell_unknown(item.report.outcome)
            if item.report:
                done.append(item)
                size += item.report.size if isinstance(item.report, Report) else 0
        self._should_look = True
        return done

    def _tell_unknown(self, outcome: Outcome) -> None:
        """Once for each task."""
        if outcome.task and outcome.task not in self._told_unknown and len(self._told_unknown) < 1000:
            self._told_unknown.add(outcome.task)
            self._channel.log("unknown-task", "warning", task=outcome.task, error=outcome.error)

    def _room(self) -> int:
        if self._retired or self._consider_retiring():
            return 0
        room = min(len(self._free), BATCH, self._runner.room())
        if limit := self._settings.max_runs:
            room = min(room, limit - self._taken)
        return max(room, 0)

    def _consider_retiring(self) -> bool:
        settings, runner, reason = self._settings, self._runner, self._runner.unfit()
        if self._taken and not reason:
            if self._taken == settings.max_runs:
                reason = "max-runs"
            elif settings.max_memory and _peak_memory() > settings.max_memory:
                reason = "max-memory"
        leaving = self._channel.state.drain or self._channel.broken or runner.signalled
        if reason and not leaving and not self._channel.state.stop_serial:
            self._channel.log(
                "recycling", pid=os.getpid(), runs=self._taken, megabytes=_peak_memory() >> 20, reason=reason
            )
        if reason or leaving or (settings.stock and self._taken):
            self._retired = True
            self._channel.send(Retiring(), urgent=True)
        return self._retired

    # Talking to Redis

    def _exchange(self, done: list[Item], room: int, unstarted: list[Report]) -> None:
        settings, free = self._settings, self._free
        lanes = [free.popleft() for _ in range(room)]
        now = time.monotonic()
        if notices := now >= self._notices_at:
            self._notices_at = now + 0.5
        wanted = Wanted(
            lanes, settings.queues, settings.weights, self._turn, settings.stock, notices, self._said_idle
        )
        if registry.on_failure or self._left_by_others:
            wanted = wanted._replace(hooks=bool(registry.on_failure), tasks=self._left_by_others)
        if self._isolated:
            crowd = min((item.crowd or settings.per_process for item in self._underway.values()), default=0)
            wanted = wanted._replace(isolated=True, company=len(self._underway), crowd=crowd or None)
        reports = [*(item.report for item in done if item.report), *unstarted]
        if not (settings.shared or settings.stock):
            most = settings.max_runs - self._taken - 1 if settings.max_runs else BATCH
            wanted = self._prefetcher.widen(wanted, most, any(report.lane for report in reports))
        reply, asked_at = self._ask(reports, wanted)
        if reply is None:
            return

        items, hooked = [], False
        for item, ended in zip(done, reply.ended, strict=False):
            self._channel.send_later(Reported(item.serial, ended.state, ended.retry_in))
            if isinstance(item.work, Attempt):
                definition = item.work.definition
                if definition.ping_url and ended.state in (RunState.SUCCEEDED, RunState.SKIPPED):
                    self.pinger.ping(definition.ping_url, "", definition.id, item.work.run.id)
            if ended.notice:
                hooked = True
                items += self._notice(ended.notice, item.error)
        taken = reply.taken
        if wanted.brief and (later := [work for work in taken if work.lane and isinstance(work, Assignment)]):
            self._prefetcher.hold(later, asked_at)
            taken = [work for work in taken if not work.lane]
        for work in taken:
            items += self._notice(work, None) if isinstance(work, Notice) else self._item(work, asked_at)
        used = {item.lane for item in items}
        if hooked or len(used) < room:
            for lane in used.difference(lanes).intersection(free):
                free.remove(lane)
            # Lanes that were not wanted go to the back, so that each is compared with Redis now and then.
            free.extend(lane for lane in lanes if lane not in used)
        self._turn += len(reply.taken)
        self._should_look = reply.more or not room or len(reply.taken) >= room or hooked
        if reply.lacking or self._left_by_others:
            tasks = [name for name in reply.lacking if known_task(name)]
            self._should_look = self._should_look or not set(tasks) <= set(self._left_by_others)
            self._left_by_others = tasks
        if reply.taken and self._said_idle:
            self._say_busy(reply.backlog)
        elif self._woken and room:
            self._said_idle = False  # the supervisor has taken it off its list
        self._woken = self._woken and not room
        self._start(items)
        if settings.burst:
            self._say_if_drained(bool(room) and not (self._should_look or self._underway))

    def _say_if_drained(self, found_nothing: bool) -> None:
        """Only after a look that has followed the firing of timers, since there may be no ticker."""
        fired, self._fired = self._fired, False
        if found_nothing and fired:
            self._channel.send(Drained(), urgent=True)
        elif found_nothing:
            with suppress(StoreError):  # the next look meets that too
                self._fired = not self._link.run(recovery.fire_timers()).more
            self._should_look = True

    def _ask(
        self, reports: list[Report | PlainJob | HooksCalled], wanted: Wanted
    ) -> tuple[Exchange | None, float]:
        """Results are kept and sent again for as long as Redis is away."""
        outage, failures, told = None, 0, False
        while True:
            asked_at = time.monotonic()
            try:
                reply = self._link.run(attempts.exchange(self._holder, reports, wanted, self._runner.tidy))
            except StoreError as error:
                outage, failures = outage or Outage(None), failures + 1
                # The supervisor notices an outage by itself. It cannot notice a refusal of what only we ask.
                if not told and (failures > 3 or not isinstance(error, UnavailableError)):
                    self._channel.send_later(Troubled(str(error)))
                    told = True
                self._channel.send()
                wanted = wanted._replace(again=wanted.hooks)
                if self._retired or self._consider_retiring():
                    if not reports and not self._underway:
                        return None, asked_at
                    wanted = wanted._replace(queues=())
                time.sleep(outage.failed(error))
            else:
                if told:
                    self._channel.send(Troubled(None))
                return reply, asked_at

    # Making items

    def _item(self, work: Assignment | PlainJob | DeadJob, taken_at: float) -> list[Item]:
        self._taken += 1
        serial = next(self._serials)
        if isinstance(work, DeadJob):
            self._notices_at = 0
            began = Began(serial, work.lane, work.queue, work.id, 0, taken_at, time.monotonic(), HOOK_TIMEOUT)
            return self._begin(
                Item(serial, work.lane, RunningWork(), partial(self._rq_jobs.fail, work)), began
            )
        if isinstance(work, PlainJob):
            item = Item(serial, work.lane, RunningWork(), partial(self._rq_jobs.run, work), work)
            return self._begin(
                item, Began(serial, work.lane, None, work.id, 0, taken_at, time.monotonic(), 0)
            )
        run, definition = work.run, work.definition
        attempt = Attempt.of(work, self._settings.prefix, self._settings.leaves_unknown)
        if objection := attempt.objection():
            item = Item(serial, work.lane, attempt, report=Report(work.lane, run.id, run.attempt, objection))
            self._underway[serial] = item
            self._runner.finished.append(item)
            return [item]
        attempt.on_progress = lambda progress: self._channel.send(Progressed(serial, progress))
        attempt.open_journal = partial(self._journal, serial, work)
        ping_url, timeout = definition.ping_url, definition.timeout
        if ping_url and run.attempt == 1:
            self.pinger.ping(ping_url, "/start", run.schedule_id, run.id)
        began = Began(
            serial,
            work.lane,
            run.schedule_id,
            run.id,
            run.attempt,
            taken_at,
            time.monotonic(),
            timeout=timeout.total_seconds() if timeout else 0,
            fenced=work.fenced,
            on_loop=self._settings.shared and attempt.is_async,
            pinged=bool(ping_url),
        )
        return self._begin(Item(serial, work.lane, attempt, crowd=work.crowd), began)

    def _journal(self, serial: int, work: Assignment, attempt: Attempt) -> StoredJournal:
        """The supervisor stores each cursor within a second, and has the latest should this process die."""
        channel = self._channel
        return StoredJournal(
            self._link,
            self._holder.name,
            work,
            attempt,
            lambda: channel.state.drain,
            lambda step, cursor, count: channel.send(Checkpointed(serial, step, cursor, count)),
        )

    def _notice(self, notice: Notice, error: BaseException | None) -> list[Item]:
        """A run has ended, and what follows from that has yet to be done."""
        run, failed = notice.run, notice.run.state == RunState.FAILED
        self._notices_at = 0
        if notice.ping_url and notice.cut_short:
            self.pinger.ping(notice.ping_url, "/fail", run.schedule_id, run.id, f"{run.state}: {run.reason}")
        elif notice.ping_url:
            body = (failed and run.attempts[-1].error) or ""
            self.pinger.ping(notice.ping_url, "/fail" if failed else "", run.schedule_id, run.id, body)
        if notice.cut_short or not (failed and registry.on_failure):
            return []

        def on_fault(fault: BaseException) -> None:
            text = work.masked(describe(fault)[0].strip())
            self._channel.log("hook-failed", "error", schedule=run.schedule_id, run=run.id, error=text)

        serial, work, now = next(self._serials), RunningWork(), time.monotonic()
        chore = partial(self._runner.executor.call_failure_hooks, work, run, error, on_fault)
        began = Began(serial, notice.lane, run.schedule_id, run.id, 0, now, now, HOOK_TIMEOUT)
        report = HooksCalled(notice.lane, run.id)
        return self._begin(
            Item(serial, notice.lane, work, chore, deadline=now + HOOK_TIMEOUT, report=report), began
        )

    def _begin(self, item: Item, began: Began) -> list[Item]:
        self._underway[item.serial] = item
        item.work.on_secrets = lambda work: self._channel.send_secrets(began.serial, work.secrets)
        self._channel.send_later(began)
        return [item]

    # Waiting

    def _wait(self, room: int) -> None:
        """Of a worker's processes that have room, the supervisor has one at a time wait on the queues."""
        runner = self._runner
        runner.tidy()
        if room and not self._isolated and not self._said_idle:
            self._said_idle = True
            self._channel.send_later(Idle())
            self._channel.send(urgent=True)
        elif self._said_idle and not room:
            self._say_busy(0)
        self._channel.send()
        if (left := self._listen_until - time.monotonic()) > 0:
            heard = self._wakeup.wait(left, runner.descriptor)
        else:
            heard = False
            if not self._listen_until and not wait_readable([runner.descriptor], 1) and self._isolated:
                self._should_look = True
        if heard or (self._listen_until and time.monotonic() >= self._listen_until):
            self._look_afresh()
        if wait_readable([runner.descriptor], 0):
            self._handle_orders()

    def _handle_orders(self) -> None:
        for order in self._runner.collect_orders():
            if isinstance(order, LaneFree):
                self._free.appendleft(order.lane)
                self._should_look, self._notices_at = True, 0
            elif isinstance(order, Listen):
                if self._said_idle:
                    self._wakeup.forget_old_news()
                    self._listen_until = time.monotonic() + 1
            else:
                self._look_afresh()

    def _look_afresh(self) -> None:
        self._should_look, self._woken, self._listen_until = True, True, 0

    def _say_busy(self, backlog: int) -> None:
        self._said_idle, self._listen_until = False, 0
        self._channel.send(Busy(backlog), urgent=True)


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
