"""The client for asyncio. It runs the same operations as `Scheduler`, whose docstrings describe the methods."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Self, Unpack, cast, overload

import redis.asyncio

from jobtick.client import operations as ops
from jobtick.client.blocking import Scheduler, readable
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
from jobtick.model.stored import StoredSchedule, UpsertResult
from jobtick.model.tracing import sending
from jobtick.store.connection.async_link import AsyncLink
from jobtick.store.definitions import time_or_none
from jobtick.store.runs import tasks

if TYPE_CHECKING:
    from jobtick.client.sync import SyncResult
    from jobtick.model.on_call import AuditEntry, Pause, Worker
    from jobtick.monitoring.health import Problem


class AsyncScheduler:
    """`Scheduler` on redis.asyncio, with the same methods to await. Any number of event loops may use one."""

    def __init__(
        self,
        url: "str | redis.asyncio.Redis | redis.asyncio.RedisCluster | None" = None,
        prefix: str | None = None,
    ) -> None:
        if url is not None and not isinstance(url, str) and not hasattr(url, "aclose"):
            raise TypeError("This client blocks. Give it to Scheduler, or use one from redis.asyncio.")
        self._links = Links(AsyncLink, url, prefix)

    @property
    def _link(self) -> AsyncLink:
        return self._links.current()

    @spelled_out(ScheduleKeywords)
    async def upsert_schedule(self, id: str, **fields: Unpack[ScheduleKeywords]) -> UpsertResult:
        return await self._link.run(ops.changes.upsert_one(self._link, Schedule(id, **fields)))

    async def upsert_schedules(
        self, schedules: Iterable[Schedule], *, on_progress: Callable[[int], object] | None = None
    ) -> list[UpsertResult]:
        return await self._link.run(ops.changes.upsert_all(self._link, schedules, None, on_progress))

    async def sync(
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
        operation = ops.sync.sync(
            self._link, schedules, ops.sync.Options(group, prune, dry_run, force, adopt, generation)
        )
        return await self._link.run(operation)

    async def get_schedule(self, id: str) -> StoredSchedule | None:
        return await self._link.run(ops.catalog.get_schedule(self._link, id))

    async def get_schedules(
        self, *, failing: bool = False, group: str | None = None, tag: str | None = None
    ) -> AsyncIterator[StoredSchedule]:
        selection = ops.listing.selection_of(failing, group, tag)
        for batch in (await self._link.run(ops.listing.scan(self._link, selection))).batches:
            for schedule in readable(await self._link.run(batch)):
                yield schedule

    async def remove_schedule(self, id: str) -> bool:
        return await self._link.run(ops.changes.remove(id))

    @overload
    async def pause(
        self, id: str, *, until: Duration | Time | None = None, reason: str | None = None
    ) -> StoredSchedule: ...
    @overload
    async def pause(
        self,
        *,
        task: Task | None = None,
        queue: str | None = None,
        until: Duration | Time | None = None,
        reason: str | None = None,
    ) -> "Pause": ...
    async def pause(
        self,
        id: str | None = None,
        *,
        task: Task | None = None,
        queue: str | None = None,
        until: Duration | Time | None = None,
        reason: str | None = None,
    ) -> "StoredSchedule | Pause":
        if what := ops.holds.target(id, None if task is None else name_of(task), queue):
            return await self._link.run(ops.holds.pause(what, until, reason))
        return await self._link.run(ops.pauses.pause(self._link, cast(str, id), until, reason))

    @overload
    async def resume(self, id: str) -> StoredSchedule: ...
    @overload
    async def resume(self, *, task: Task | None = None, queue: str | None = None) -> "Pause | None": ...
    async def resume(
        self, id: str | None = None, *, task: Task | None = None, queue: str | None = None
    ) -> "StoredSchedule | Pause | None":
        if what := ops.holds.target(id, None if task is None else name_of(task), queue):
            return await self._link.run(ops.holds.resume(what))
        return await self._link.run(ops.pauses.resume(self._link, cast(str, id)))

    @spelled_out(OverrideKeywords)
    async def override(
        self,
        id: str,
        *,
        until: Duration | Time | None = None,
        reason: str | None = None,
        **fields: Unpack[OverrideKeywords],
    ) -> StoredSchedule:
        return await self._link.run(
            ops.overrides.override(self._link, ops.overrides.Request(id, fields, until, reason))
        )

    async def clear_override(self, id: str, *, reason: str | None = None) -> StoredSchedule:
        return await self._link.run(ops.overrides.clear(self._link, id, reason))

    async def silence(self, id: Task, duration: Duration, *, reason: str | None = None) -> datetime | None:
        return time_or_none(
            await self._link.run(ops.pauses.silence(self._link, name_of(id), duration, reason))
        )

    async def trigger(self, id: str, *, force: bool = False) -> Run:
        return await self._link.run(ops.actions.trigger(id, force))

    @spelled_out(EnqueueKeywords)
    async def enqueue(self, task: Task, **fields: Unpack[EnqueueKeywords]) -> Run:
        return (await self._enqueue([make_request(task, fields)]))[0]

    @spelled_out(EnqueueManyKeywords)
    async def enqueue_many(self, calls: Iterable[Task], **fields: Unpack[EnqueueManyKeywords]) -> list[Run]:
        return await self._enqueue(make_requests(calls, fields))

    async def _enqueue(self, requests: list[EnqueueRequest]) -> list[Run]:
        with sending(requests, self._link.prefix) as sent:
            sent.runs = [each.run for each in await self._link.run(tasks.enqueue(requests, sent.trace))]
        return sent.runs

    async def wait(self, run_id: str, timeout: Duration | float | None = None) -> Run:
        return await self._link.run(ops.actions.wait(run_id, timeout))

    async def backfill(self, id: str, start: Time, end: Time, *, force: bool = False) -> list[Run]:
        return await self._link.run(ops.actions.backfill(self._link, id, start, end, force))

    async def cancel(self, id: Task, *, key: str | None = None) -> list[str]:
        return await self._link.run(ops.actions.cancel(name_of(id), key))

    async def retry(
        self, id: str, *, latest: bool = False, original: bool = False, from_start: bool = False
    ) -> Run:
        return await self._link.run(
            ops.failures.retry(id, ops.failures.choose(latest, original), None, from_start)
        )

    async def retry_failed(
        self,
        task: Task,
        since: Duration | Time | None = None,
        *,
        latest: bool = False,
        original: bool = False,
    ) -> int:
        return await self._link.run(
            ops.failures.retry_failed(name_of(task), since, ops.failures.choose(latest, original))
        )

    async def dismiss(self, id: Task | None = None, *, kind: str | None = None) -> int:
        return await self._link.run(ops.dismissing.dismiss(None if id is None else name_of(id), kind))

    async def runs(
        self,
        id: Task | None = None,
        *,
        limit: int = 5000,
        state: RunState | str | None = None,
        since: Duration | Time | None = None,
        parent: str | None = None,
        where: Mapping[str, object] | None = None,
    ) -> list[Run]:
        return await self._link.run(
            ops.timeline.runs(None if id is None else name_of(id), since, state, limit, parent, where)
        )

    async def get_run(self, run_id: Task, *, key: str | None = None) -> Run | None:
        name = name_of(run_id)
        return await self._link.run(
            ops.reading.get_run(name) if key is None else ops.reading.run_with_key(name, key)
        )

    async def logs(self, run_id: str, attempt: int | None = None) -> str:
        return await self._link.run(ops.reading.output(run_id, attempt))

    async def check(self) -> "list[Problem]":
        return await self._link.run(ops.health.check())

    async def audit(self, id: Task | None = None, *, limit: int = 1000) -> "list[AuditEntry]":
        return (await self._link.run(ops.audit.read(None if id is None else name_of(id), limit))).entries

    async def workers(self) -> "list[Worker]":
        return await self._link.run(ops.workers.live_workers())

    async def close(self) -> None:
        for link in self._links.all():
            await link.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *details: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"<AsyncScheduler {self._link.prefix!r} at {self._link.address}>"


for _name, _method in vars(AsyncScheduler).items():
    if not _name.startswith("_"):
        _method.__doc__ = getattr(Scheduler, _name).__doc__
