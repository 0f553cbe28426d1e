"""The blocking client."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Self, TypeVar, Unpack, cast, overload

import redis

from jobtick.client import operations as ops
from jobtick.client.links import Links
from jobtick.model.calls import name_of
from jobtick.model.enqueue_request import EnqueueRequest, make_request, make_requests
from jobtick.model.keywords import (
    Duration,
    EnqueueKeywords,
    EnqueueManyKeywords,
    OverrideKeywords,
    ScheduleKeywords,
    Task,
    Time,
    spelled_out,
)
from jobtick.model.run import Run, RunState
from jobtick.model.schedule import Schedule
from jobtick.model.stored import Broken, StoredSchedule, UpsertResult
from jobtick.model.tracing import sending
from jobtick.store.connection.address import choose_prefix, choose_url
from jobtick.store.connection.link import Link
from jobtick.store.definitions import time_or_none
from jobtick.store.runs import tasks

_Client = TypeVar("_Client", bound="Scheduler")

if TYPE_CHECKING:
    from jobtick.client.sync import SyncResult
    from jobtick.model.on_call import AuditEntry, Pause, Worker
    from jobtick.monitoring.health import Problem


class Scheduler:
    """Schedules and runs under one key prefix. Safe to share between threads, and across a fork.

    `url` is a URL or your own redis-py client, which is then never closed here. With none, it is
    `JOBS_REDIS_URL`, else `REDIS_URL`, else the `jobtick dev` running in this folder, else localhost. With no
    `prefix`, it is `JOBS_PREFIX`, else "jobs". Nothing connects until the first call.

    In a task, a client with no URL goes to its worker's server and prefix.
    """

    def __init__(
        self, url: "str | redis.Redis | redis.RedisCluster | None" = None, prefix: str | None = None
    ) -> None:
        if hasattr(url, "aclose"):
            raise TypeError("This client is from redis.asyncio. Give it to AsyncScheduler.")
        self._links = Links(Link, url, prefix)

    @property
    def _link(self) -> Link:
        return self._links.current()

    @spelled_out(ScheduleKeywords)
    def upsert_schedule(self, id: str, **fields: Unpack[ScheduleKeywords]) -> UpsertResult:
        """Create the schedule or replace its whole definition. The same definition again changes nothing."""
        link = self._link
        return link.run(ops.changes.upsert_one(link, Schedule(id, **fields)))

    def upsert_schedules(
        self, schedules: Iterable[Schedule], *, on_progress: Callable[[int], object] | None = None
    ) -> list[UpsertResult]:
        """Upsert many, in batches. If one is invalid, none is stored. `on_progress` gets the count so far."""
        return self._link.run(ops.changes.upsert_all(self._link, schedules, None, on_progress))

    def sync(
        self,
        schedules: Iterable[Schedule],
        *,
        group: str | None = None,
        prune: bool = False,
        dry_run: bool = False,
        force: bool = False,
        adopt: bool = False,
        generation: int | None = None,
    ) -> "SyncResult":
        """Upsert these, and with `prune` remove the others that `group` created: all of them only with `force`.

        With `adopt`, the group takes over those that it did not create. Without it, a change to another group's
        schedule raises `StateError`. A `generation` lower than the group's
        highest changes nothing, and sets `stale`.
        """
        return self._link.run(
            ops.sync.sync(
                self._link, schedules, ops.sync.Options(group, prune, dry_run, force, adopt, generation)
            )
        )

    def get_schedule(self, id: str) -> StoredSchedule | None:
        """The schedule with where it stands, or `None`."""
        return self._link.run(ops.catalog.get_schedule(self._link, id))

    def get_schedules(
        self, *, failing: bool = False, group: str | None = None, tag: str | None = None
    ) -> Iterator[StoredSchedule]:
        """Schedules in order of id, read a page at a time. One that cannot be read gives a warning."""
        selection = ops.listing.selection_of(failing, group, tag)
        for batch in self._link.run(ops.listing.scan(self._link, selection)).batches:
            yield from readable(self._link.run(batch))

    def remove_schedule(self, id: str) -> bool:
        """Remove it and cancel its waiting runs; a running attempt finishes. Answers whether it existed."""
        return self._link.run(ops.changes.remove(id))

    @overload
    def pause(
        self, id: str, *, until: Duration | Time | None = None, reason: str | None = None
    ) -> StoredSchedule: ...
    @overload
    def pause(
        self,
        *,
        task: Task | None = None,
        queue: str | None = None,
        until: Duration | Time | None = None,
        reason: str | None = None,
    ) -> "Pause": ...
    def pause(
        self,
        id: str | None = None,
        *,
        task: Task | None = None,
        queue: str | None = None,
        until: Duration | Time | None = None,
        reason: str | None = None,
    ) -> "StoredSchedule | Pause":
        """Give a schedule no slots until it is resumed, and hold its waiting runs. A pause survives upserts.

        With `task` or `queue` in place of an id, it holds every run of that, scheduled or enqueued.
        With `until`, a time or a duration, it resumes then. That never cuts an earlier pause short.
        """
        if what := ops.holds.target(id, None if task is None else name_of(task), queue):
            return self._link.run(ops.holds.pause(what, until, reason))
        return self._link.run(ops.pauses.pause(self._link, cast(str, id), until, reason))

    @overload
    def resume(self, id: str) -> StoredSchedule: ...
    @overload
    def resume(self, *, task: Task | None = None, queue: str | None = None) -> "Pause | None": ...
    def resume(
        self, id: str | None = None, *, task: Task | None = None, queue: str | None = None
    ) -> "StoredSchedule | Pause | None":
        """Go on from now. For a task or a queue, it answers the pause that it has ended, if there was one."""
        if what := ops.holds.target(id, None if task is None else name_of(task), queue):
            return self._link.run(ops.holds.resume(what))
        return self._link.run(ops.pauses.resume(self._link, cast(str, id)))

    @spelled_out(OverrideKeywords)
    def override(
        self,
        id: str,
        *,
        until: Duration | Time | None = None,
        reason: str | None = None,
        **fields: Unpack[OverrideKeywords],
    ) -> StoredSchedule:
        """Lay these fields over the definition. The override survives upserts and syncs.

        It ends at `until`, a time or a duration, when it is cleared, or when the definition comes to say the same.
        A second call keeps the other fields, the end and the reason, unless it gives new ones.
        """
        return self._link.run(
            ops.overrides.override(self._link, ops.overrides.Request(id, fields, until, reason))
        )

    def clear_override(self, id: str, *, reason: str | None = None) -> StoredSchedule:
        """Go back to the definition. With no override, it changes nothing."""
        return self._link.run(ops.overrides.clear(self._link, id, reason))

    def silence(self, id: Task, duration: Duration, *, reason: str | None = None) -> datetime | None:
        """Send no alert of a schedule or task for this long. "0s" lifts a silence. Answers when it ends."""
        return time_or_none(self._link.run(ops.pauses.silence(self._link, name_of(id), duration, reason)))

    def trigger(self, id: str, *, force: bool = False) -> Run:
        """Run it now, even if it is paused. Unless forced this obeys `overlap`, so the run may be skipped."""
        return self._link.run(ops.actions.trigger(id, force))

    @spelled_out(EnqueueKeywords)
    def enqueue(self, task: Task, **fields: Unpack[EnqueueKeywords]) -> Run:
        """Run a task once, with retries. Its history is under the task's name."""
        return self._enqueue([make_request(task, fields)])[0]

    @spelled_out(EnqueueManyKeywords)
    def enqueue_many(self, calls: Iterable[Task], **fields: Unpack[EnqueueManyKeywords]) -> list[Run]:
        """Enqueue many, in batches. If one is invalid, none is stored."""
        return self._enqueue(make_requests(calls, fields))

    def _enqueue(self, requests: list[EnqueueRequest]) -> list[Run]:
        link = self._link
        with sending(requests, link.prefix) as sent:
            sent.runs = [each.run for each in link.run(tasks.enqueue(requests, sent.trace))]
        return sent.runs

    def wait(self, run_id: str, timeout: Duration | float | None = None) -> Run:
        """The run, once it has ended in any way. After `timeout` it raises an error that is a `TimeoutError`."""
        return self._link.run(ops.actions.wait(run_id, timeout))

    def backfill(self, id: str, start: Time, end: Time, *, force: bool = False) -> list[Run]:
        """Run the past slots from `start` to `end`, inclusive, that have not run, oldest first.

        If nothing is on record for some, it raises `StateError`, unless `force` has them run too.
        """
        return self._link.run(ops.actions.backfill(self._link, id, start, end, force))

    def cancel(self, id: Task, *, key: str | None = None) -> list[str]:
        """Cancel a run, all the active runs of a schedule or task, or a task's run with this key. Answers their ids."""
        return self._link.run(ops.actions.cancel(name_of(id), key))

    def retry(
        self, id: str, *, latest: bool = False, original: bool = False, from_start: bool = False
    ) -> Run:
        """Try a run again, or the latest failed one of a schedule or task, with the same id and fresh attempts.

        `latest` gives it the definition that its schedule has now, and `original` keeps its own. If those do different
        work, it raises `StateError` unless one is chosen. It goes on after its last finished step, and runs its failed
        children again. `from_start` forgets its steps and its cursor.
        """
        return self._link.run(ops.failures.retry(id, ops.failures.choose(latest, original), None, from_start))

    def retry_failed(
        self,
        task: Task,
        since: Duration | Time | None = None,
        *,
        latest: bool = False,
        original: bool = False,
    ) -> int:
        """Retry a task's unresolved failures, or those since a time or for a duration back. Answers how many."""
        return self._link.run(
            ops.failures.retry_failed(name_of(task), since, ops.failures.choose(latest, original))
        )

    def dismiss(self, id: Task | None = None, *, kind: str | None = None) -> int:
        """Stop counting a failed run as a problem, or all those of a task or schedule. Answers how many.

        `kind="emptied"`, in place of an id, dismisses a loss of data.
        """
        return self._link.run(ops.dismissing.dismiss(None if id is None else name_of(id), kind))

    def runs(
        self,
        id: Task | None = None,
        *,
        limit: int = 5000,
        state: RunState | str | None = None,
        since: Duration | Time | None = None,
        parent: str | None = None,
        where: Mapping[str, object] | None = None,
    ) -> list[Run]:
        """The history of a schedule or an enqueued task, or with no id of all, newest first.

        `since`, a time or a duration back, leaves out the runs that had ended before then. `parent`, the id of a run,
        gives that run's children, in the order of their calls. `where`, such as `{"order": 1234}`,
        finds runs by their arguments.
        """
        return self._link.run(
            ops.timeline.runs(None if id is None else name_of(id), since, state, limit, parent, where)
        )

    def get_run(self, run_id: Task, *, key: str | None = None) -> Run | None:
        """The run, or `None` if it is not on record. With `key`, give a task in place of the run's id."""
        name = name_of(run_id)
        return self._link.run(
            ops.reading.get_run(name) if key is None else ops.reading.run_with_key(name, key)
        )

    def logs(self, run_id: str, attempt: int | None = None) -> str:
        """What an attempt has printed so far; by default the run's latest."""
        return self._link.run(ops.reading.output(run_id, attempt))

    def check(self) -> "list[Problem]":
        """What is wrong now, then advice."""
        return self._link.run(ops.health.check())

    def audit(self, id: Task | None = None, *, limit: int = 1000) -> "list[AuditEntry]":
        """Who changed what, or who changed this schedule or task, newest first."""
        return (self._link.run(ops.audit.read(None if id is None else name_of(id), limit))).entries

    def workers(self) -> "list[Worker]":
        """The live workers with what each runs, and then the tickers and watchdogs."""
        return self._link.run(ops.workers.live_workers())

    def close(self) -> None:
        """Close the connections. A later call opens new ones."""
        for link in self._links.all():
            link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Scheduler {self._link.prefix!r} at {self._link.address}>"


def readable(batch: "list[ops.listing.Listed]") -> Iterator[StoredSchedule]:
    for each in batch:
        if isinstance(each.schedule, Broken):
            warnings.warn(str(ops.catalog.unreadable(each.schedule)), RuntimeWarning, stacklevel=3)
        elif each.schedule:
            yield each.schedule


@spelled_out(ScheduleKeywords)
def upsert_schedule(id: str, **fields: Unpack[ScheduleKeywords]) -> UpsertResult:
    """`Scheduler().upsert_schedule`, on the server and prefix that the environment names."""
    return shared(Scheduler).upsert_schedule(id, **fields)


def shared(kind: Callable[[], _Client]) -> _Client:
    """The client that the whole process shares, for the server and prefix that are in force now."""
    return cast(_Client, _shared(kind, choose_url(), choose_prefix()))


@lru_cache(maxsize=8)
def _shared(kind: Callable[[], Scheduler], url: str, prefix: str) -> Scheduler:
    return kind()
