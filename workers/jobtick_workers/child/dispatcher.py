"""A long-lived worker process: it reports one attempt and takes the next in a single call."""

import logging
import os
import resource
import signal
import sys
import time

import redis
from rq import Queue, SimpleWorker
from rq.exceptions import DeserializationError
from rq.serializers import JSONSerializer

from jobtick.errors import StoreError, shown
from jobtick.model.registry import registry
from jobtick.model.schedule import Schedule
from jobtick.runtime.log import EventLog
from jobtick.services.lifetime import Outage
from jobtick.store import attempts, definitions
from jobtick.store.attempts import Assignment, Exchange, Notice, Outcome, PlainJob, Report
from jobtick.store.connection.link import Link
from jobtick.store.connection.wakeup import Wakeup, wait_readable
from jobtick.timing.durations import format_duration
from jobtick_workers.child.capture import Capture, flush_streams
from jobtick_workers.child.pings import Pinger
from jobtick_workers.executor.executor import Performer, Stopped
from jobtick_workers.settings import Settings
from jobtick_workers.shared_state import Board


class _Stoppable:
    """The part of an attempt in which SIGTERM from the supervisor raises `Stopped`."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._inside = False

    def __call__(self, command_group: int) -> "_Stoppable":
        self._board.command_group = command_group
        return self

    def __enter__(self) -> None:
        self._inside = True
        self.raise_if_ordered()

    def __exit__(self, kind: object, *details: object) -> None:
        self._inside = False
        if kind is None:
            self._board.command_group = 0

    def ordered(self) -> bool:
        return bool(self._board.stop_serial == self._board.serial and self._board.serial % 2)

    def raise_if_ordered(self) -> None:
        if self._inside and self.ordered():
            self._inside = False
            raise Stopped


class Child(SimpleWorker):
    """An RQ worker whose own runs bypass RQ's bookkeeping, some twenty round trips a job. Other jobs get all of it."""

    def __init__(
        self, name: str, settings: Settings, board: Board, capture: Capture, control: int, log: EventLog
    ):
        # RQ changes its client's timeouts, so it gets a client of its own.
        super().__init__(
            [],
            name,
            connection=Link(settings.server, settings.prefix).client,
            serializer=JSONSerializer,
            prepare_for_work=False,
        )
        logging.getLogger("rq").setLevel(logging.WARNING)
        self._settings = settings
        self._board = board
        self._capture = capture
        self._control = control
        self._events = log
        self._link = Link(settings.server, settings.prefix, pinned=True)
        self._stoppable = _Stoppable(board)
        self._performer = Performer(self._stoppable)
        self._pinger = Pinger(log)
        self._own_pid = os.getpid()
        self._leaving = False
        self._runs = 0
        self._notices_at = 0.0
        self._asked_at = 0.0
        # Of the latest attempt.
        self._schedule: Schedule | None = None
        self._error: BaseException | None = None
        self._took = 0.0

    def serve(self) -> None:
        """Work until told to drain, or until this process is due to be recycled."""
        signal.signal(signal.SIGTERM, self._on_signal)
        signal.signal(signal.SIGINT, self._on_signal)
        os.register_at_fork(after_in_child=self._in_a_tasks_fork)
        for hook in registry.on_start:
            self._performer.caller.call(hook)
        self._board.ready = True

        wakeup = Wakeup.for_jobs(self._link, self._settings.queues)
        done: Report | PlainJob | None = None
        while True:
            taking = not (self._leaving or self._board.drain)
            if (reply := self._exchange(done, taking)) is None:
                break
            if isinstance(done, Report):
                self._after(done, reply)
            done = None
            if isinstance(reply.work, Assignment):
                done = self._attempt(reply.work)
            elif isinstance(reply.work, PlainJob):
                done = self._plain_job(reply.work)
            elif isinstance(reply.work, Notice):
                self._failed_for_good(reply.work, self._error if reply.ended else None)
            elif not taking or self._settings.claim:
                break
            elif not reply.more:
                self._error = None
                wakeup.wait(1, self._control)
            if done:
                self._consider_leaving()
        self._pinger.close()
        self._performer.guard.close()

    def _exchange(self, done: Report | PlainJob | None, taking: bool) -> Exchange | None:
        """A result is kept and sent again for as long as Redis is away. `None` means that it is time to leave."""
        settings, outage = self._settings, None
        while True:
            self._asked_at = time.monotonic()
            if notices := self._asked_at >= self._notices_at:
                self._notices_at = self._asked_at + 0.5
            queues = settings.queues if taking and not settings.claim else ()
            claim = settings.claim if taking else None
            try:
                return self._link.run(
                    attempts.exchange(self.name, settings.lease, done, queues, claim=claim, notices=notices)
                )
            except StoreError as error:
                taking = taking and not (self._leaving or self._board.drain)
                if done is None and not taking:
                    return None
                outage = outage or Outage(None)  # the supervisor logs it, once for all its children
                wait_readable([] if done else [self._control], outage.failed(error))

    def _attempt(self, assignment: Assignment) -> Report:
        run, board = assignment.run, self._board
        self._schedule = self._error = None
        try:
            self._schedule = schedule = definitions.decode_work(run.schedule_id, assignment.definition)
        except definitions.DAMAGE as error:
            reason = definitions.damage(run.schedule_id, error).reason
            return Report(
                run, Outcome("permanent", f"The definition cannot be read ({reason}). Upsert it again.")
            )
        self._events("running", schedule=run.schedule_id, run=run.id, attempt=run.attempt)
        if schedule.ping_url and run.attempt == 1:
            self._pinger.ping(schedule.ping_url, "/start", run.schedule_id)

        started = time.monotonic()
        timeout = schedule.timeout.total_seconds() if schedule.timeout else 0
        board.run, board.attempt, board.taken_at = run.id.encode(), run.attempt, self._asked_at
        board.timeout, board.deadline, board.locked = (
            timeout,
            timeout and started + timeout,
            schedule.lock is not None,
        )
        board.serial = serial = board.serial + 1
        outcome, self._error = self._performer.perform(schedule, run)
        self._took = time.monotonic() - started
        if os.getpid() != self._own_pid:  # the task forked, and this is its copy
            flush_streams()
            os._exit(outcome.result != "succeeded")
        output = self._capture.collect()
        board.serial = serial + 1
        if board.stop_serial == serial:
            # The supervisor reports this attempt once all its processes are gone.
            self._performer.guard.close()
            os._exit(0)
        return Report(run, outcome, output)

    def _after(self, report: Report, reply: Exchange) -> None:
        run, outcome = report.run, report.outcome
        if reply.ended == "stale":
            self._events(
                "refused", "warning", schedule=run.schedule_id, run=run.id, reason="the lease had passed on"
            )
        elif outcome.result == "succeeded":
            self._events(
                "succeeded",
                schedule=run.schedule_id,
                run=run.id,
                attempt=run.attempt,
                seconds=round(self._took, 3),
            )
            if self._schedule and self._schedule.ping_url:
                self._pinger.ping(self._schedule.ping_url, "", run.schedule_id)
        else:
            event = "retrying" if reply.ended in ("queued", "running") else str(reply.ended)
            wait = reply.retry_in and format_duration(reply.retry_in)
            level = "error" if event == "failed" else "warning"
            self._events(
                event,
                level,
                schedule=run.schedule_id,
                run=run.id,
                attempt=run.attempt,
                wait=wait,
                error=outcome.error,
            )

    def _failed_for_good(self, notice: Notice, error: BaseException | None) -> None:
        run = notice.run
        self._notices_at = 0
        try:
            url = definitions.decode_work(run.schedule_id, notice.definition).ping_url
        except definitions.DAMAGE:
            url = None
        self._pinger.ping(url, "/fail", run.schedule_id, run.attempts[-1].error or "")
        for hook in registry.on_failure:
            try:
                self._performer.caller.call(hook, run, error)
            except Exception as fault:
                self._events("hook-failed", "error", schedule=run.schedule_id, run=run.id, error=repr(fault))

    def _plain_job(self, plain: PlainJob) -> PlainJob:
        try:
            job = self.job_class.fetch(plain.id, connection=self.connection, serializer=self.serializer)
            job.func_name  # noqa: B018 - reads the job's data, as JSON
            queue = Queue(plain.queue, connection=self.connection, serializer=self.serializer)
            self.execute_job(job, queue)
        except DeserializationError:
            reason = (
                "jobtick did not run this job: its data is not JSON, and jobtick never unpickles. "
                "Enqueue it with RQ's JSON serializer, or on a queue that only RQ's own workers read."
            )
        except redis.RedisError as error:
            reason = f"The job may or may not have run. {self._link.explain(error)}"
        except Exception as error:  # not the job's own, which RQ catches and records
            reason = f"RQ cannot use this job's record: {type(error).__name__}: {shown(str(error))}"
        else:
            self._events(
                "rq-job", queue=plain.queue, job=plain.id, status=job.get_status(refresh=False).value
            )
            return plain
        self._events("set-aside", "error", queue=plain.queue, job=plain.id, reason=reason)
        return plain._replace(set_aside=reason)

    def _consider_leaving(self) -> None:
        self._runs += 1
        settings = self._settings
        if settings.claim:
            self._leaving = True
        elif self._runs == settings.max_runs or (
            settings.max_memory and _peak_memory() > settings.max_memory
        ):
            self._leaving = True
            self._events("recycling", pid=self._own_pid, runs=self._runs, megabytes=_peak_memory() >> 20)

    def _on_signal(self, *_: object) -> None:
        if self._stoppable.ordered():
            self._stoppable.raise_if_ordered()
        else:
            self._leaving = True  # some platforms signal every process at shutdown

    def _in_a_tasks_fork(self) -> None:
        """Processes that a task forks, such as a multiprocessing pool's, expect SIGTERM to end them."""
        self._performer.guard.disown()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _peak_memory() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
