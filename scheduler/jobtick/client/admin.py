"""The client of the command line and the web, which reach the store through nothing else. It is not public."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from jobtick.client import listing, queued, sync
from jobtick.client.blocking import Scheduler
from jobtick.client.listing import Listed, Page, Paging
from jobtick.client.sync import SyncResult
from jobtick.errors import NotFoundError
from jobtick.model.enqueue_request import EnqueueRequest
from jobtick.model.roles import Role
from jobtick.model.run import Run
from jobtick.model.schedule import Schedule
from jobtick.model.selection import Selection
from jobtick.model.steps import UNDONE
from jobtick.model.stored import StoredSchedule, StoredTask, UpsertResult
from jobtick.model.values import check_queue
from jobtick.monitoring import health
from jobtick.monitoring.health import Problem
from jobtick.reports.masked import Sources
from jobtick.store.connection.address import choose_prefix, choose_url
from jobtick.store.constants import MOST_KEPT, SCAN_STEP
from jobtick.store.history import reading, timeline
from jobtick.store.history.reading import MOST_RUNS, Entry, Recent, RunDefinition
from jobtick.store.history.timeline import Dated, Filter, RunPage
from jobtick.store.migrations import migration
from jobtick.store.monitoring import audit, secret_sources
from jobtick.store.monitoring.audit import ACTIONS, ACTOR, AuditFilter, By, new_call
from jobtick.store.monitoring.snapshot import (
    HOUR,
    WAITS,
    Hours,
    Place,
    Queue,
    Snapshot,
    Troubles,
    hourly_endings,
    more_troubles,
    take_snapshot,
)
from jobtick.store.queue import limits
from jobtick.store.queue.demand import demand
from jobtick.store.queue.limits import (
    LimitKind,
    Limits,
    LimitStatus,
    Obstacle,
    ObstacleKind,
    Outline,
    WaitQueue,
)
from jobtick.store.records import Incident
from jobtick.store.runs import actions, failures, tasks
from jobtick.store.runs.failures import Failure, Failures, Version, choose
from jobtick.store.schedules import catalog, changes, follows, overrides, pauses
from jobtick.store.schedules.catalog import Sample, View, unreadable
from jobtick.store.schedules.overrides import Request as OverrideRequest
from jobtick.store.scripts import Info, Operation
from jobtick.store.steps.listing import gathered_by

# Callers also get from here the store's value types, and the functions that need no connection.
__all__ = [
    "ACTIONS",
    "ACTOR",
    "HOUR",
    "SCAN_STEP",
    "WAITS",
    "AdminClient",
    "AuditFilter",
    "By",
    "Dated",
    "Entry",
    "Failure",
    "Failures",
    "Filter",
    "Incident",
    "LimitKind",
    "LimitStatus",
    "Obstacle",
    "ObstacleKind",
    "Outline",
    "OverrideRequest",
    "Queue",
    "RunDefinition",
    "RunPage",
    "Snapshot",
    "Version",
    "View",
    "choose",
    "choose_prefix",
    "choose_url",
    "new_call",
    "unreadable",
]


class AdminClient(Scheduler):
    """A `Scheduler` with the further reads that commands, pages and metrics need."""

    @property
    def prefix(self) -> str:
        return self._link.prefix

    # Schedules

    def require_schedule(self, id: str) -> StoredSchedule:
        return self._link.run(catalog.require_schedule(self._link, id))

    def upsert_by_hand(self, schedule: Schedule, replace: bool) -> UpsertResult:
        return self._link.run(changes.upsert_by_hand(self._link, schedule, replace))

    def set_override(self, request: OverrideRequest, *, dry_run: bool = False) -> StoredSchedule:
        return self._link.run((overrides.preview if dry_run else overrides.override)(self._link, request))

    def clear_override_of(self, id: str, reason: str | None, version: int | None) -> StoredSchedule:
        return self._link.run(overrides.clear(self._link, id, reason, version))

    def not_found(self, id: str) -> NotFoundError:
        """The error for an unknown id, which suggests a near one."""
        return self._link.run(catalog.not_found(id))

    def look_up(self, ids: list[str]) -> list[Listed]:
        """What is stored under each id. Unlike `get_schedule`, it does not raise for an unreadable one."""
        return self._link.run(listing.read(self._link, ids))

    def scan(self, selection: Selection) -> tuple[int, Iterator[list[Listed]]]:
        """How many ids `get_schedules` would go through, and their batches, each read when it is reached."""
        found = self._link.run(listing.scan(self._link, selection))
        return found.total, map(self._link.run, found.batches)

    def page(self, view: View, text: str, paging: Paging, tag: str | None = None) -> Page:
        """One page of the schedules of a view whose ids contain `text`, and that have the tag."""
        return self._link.run(listing.page(self._link, view, text, paging, tag))

    def tags(self, most: int, like: str | None = None) -> list[str]:
        return self._link.run(catalog.tags(most, like))

    def neighbours(self, id: str) -> follows.Neighbours:
        return self._link.run(follows.neighbours(id))

    def sample_due(self, within_ms: int, most: int) -> tuple[int, list[Sample]]:
        return self._link.run(catalog.sample_due(within_ms, most))

    def scan_due(self, due_by: int, cursor: str) -> tuple[list[str], str]:
        return self._link.run(catalog.scan_due(due_by, cursor))

    def sync_with_progress(
        self, schedules: Sequence[Schedule], options: sync.Options, on_progress: Callable[[int], object]
    ) -> SyncResult:
        return self._link.run(sync.sync(self._link, schedules, options, on_progress))

    # Many at once. Calls that share `by` are one entry in the audit.

    def end_of_pause(self, until: str | None) -> int | None:
        return self._link.run(pauses.fix_end(until))

    def pause_all(self, ids: Sequence[str], ends: int | None, by: By, selection: Selection) -> list[str]:
        return self._link.run(pauses.pause_all(self._link, ids, ends, by, selection.flags))

    def resume_all(self, ids: Sequence[str], selection: Selection | None, dry_run: bool) -> pauses.Resumed:
        """With no selection, every pause of these schedules ends."""
        flags = selection.flags if selection else None
        return self._link.run(pauses.resume_all(self._link, ids, new_call(), flags, dry_run))

    def end_of_silence(self, duration: str) -> int | None:
        return self._link.run(pauses.silence_end(duration, "for"))

    def set_silence(self, names: Sequence[str], ends: int | None, by: By, selection: Selection) -> list[str]:
        return self._link.run(pauses.set_silence(self._link, names, ends, by, selection.flags))

    def remove_as(self, id: str, by: By) -> bool:
        return self._link.run(changes.remove(id, by=by))

    def trigger_as(self, id: str, force: bool, by: By) -> Run:
        return self._link.run(actions.trigger(id, force, by))

    def active_runs(self, name: str, *, task: bool) -> list[str]:
        """The ids that `cancel_as` would answer."""
        return self._link.run(reading.active_ids(name, "task" if task else "schedule"))

    def cancel_as(self, name: str, by: By, *, task: bool) -> list[str]:
        """The runs of the task of this name, or else those of the schedule."""
        return self._link.run(actions.cancel(name, None, by, "task" if task else "schedule"))

    def runs_on_queue(self, queue: str) -> list[str]:
        """The ids of its active runs."""
        return self._link.run(timeline.on_queue(queue))

    def cancel_runs(self, run_ids: Sequence[str]) -> list[str]:
        return self._link.run(actions.cancel_runs(run_ids))

    # Tasks

    def get_task(self, name: str) -> StoredTask | None:
        return next(iter(self.get_tasks([name])), None)

    def get_tasks(self, names: list[str]) -> list[StoredTask]:
        return self._link.run(tasks.read_tasks(names)) if names else []

    def page_of_tasks(self, offset: int, count: int) -> tuple[list[StoredTask], int]:
        """Some of the tasks that have been enqueued, in order of name, and how many there are in all."""
        return self._link.run(tasks.page_of_tasks(offset, count))

    def all_tasks(self) -> Iterator[StoredTask]:
        for offset in itertools.count(0, tasks.PAGE):
            found, total = self.page_of_tasks(offset, tasks.PAGE)
            yield from found
            if offset + tasks.PAGE >= total:
                return

    def failures_of(self, task: str, failed_by: int | None, offset: int, count: int) -> Failures:
        return self._link.run(failures.read_failures(task, failed_by, offset, count))

    def retry_runs(self, run_ids: Sequence[str], version: Version) -> int:
        return self._link.run(failures.retry_runs(run_ids, version))

    def dismiss_runs(self, run_ids: Sequence[str]) -> int:
        return self._link.run(failures.dismiss_runs(run_ids))

    def place(self, request: EnqueueRequest) -> tasks.Enqueued:
        """As `enqueue`, but it also tells whether the run was there already."""
        return self._link.run(tasks.enqueue([request]))[0]

    # Runs

    def retry_as(self, id: str, version: Version, by: By, from_start: bool = False) -> Run:
        return self._link.run(failures.retry(id, version, by, from_start))

    def retry_all(self, name: str, since: str | None, version: Version, by: By | None = None) -> int:
        return self._link.run(failures.retry_failed(name, since, version, by))

    def runs_since(
        self, names: Sequence[str] | None, since: str | None, state: str | None, limit: int
    ) -> timeline.RecentRuns:
        return self._link.run(timeline.runs_since(names, since, state, limit))

    def ended_runs(self, wanted: Filter, since: int, before: tuple[int, str] | None, most: int) -> RunPage:
        return self._link.run(timeline.ended_page(wanted, since, before, most))

    def runs_under_way(self, wanted: Filter, most: int) -> RunPage:
        return self._link.run(timeline.active_page(wanted, most))

    def definition_of_run(self, run_id: str) -> RunDefinition | None:
        return self._link.run(reading.definition_of_run(run_id))

    def undone_children(self, run_id: str, most: int) -> list[Run]:
        """The runs that it has gathered, and that have failed or were cancelled."""
        return self._link.run(gathered_by(run_id, UNDONE, most))

    def obstacles(self, run_ids: Sequence[str]) -> dict[str, Obstacle]:
        return self._link.run(limits.obstacles(run_ids))

    def require_runs(self, id: str, limit: int = MOST_RUNS, state: str | None = None) -> list[Run]:
        """As `runs`, but an id under which nothing is known raises `NotFoundError`."""
        found = self._link.run(reading.runs_of(id, limit, state))
        if found is None:
            raise self.not_found(id)
        return found

    def page_of_runs(self, id: str, paging: Paging, state: str | None) -> tuple[list[Run], bool]:
        """One page of a history, and whether another follows."""
        end = paging.offset + paging.size
        found = self.runs(id, limit=min(end + 1, MOST_KEPT), state=state)
        return found[paging.offset : end], len(found) > end

    def get_runs(self, run_ids: Sequence[str]) -> list[Run]:
        """Those of the runs that are on record."""
        return self._link.run(reading.read_runs(run_ids))

    def recent(self, ids: Sequence[str], count: int, *, tasks: bool = False) -> dict[str, Recent]:
        """The outlines of the newest entries in each history."""
        return self._link.run(reading.recent(ids, count, tasks))

    def secret_sources(self, schedules: Sequence[str], runs: Sequence[str], tasks: Sequence[str]) -> Sources:
        """What `masked` needs to know of these."""
        return self._link.run(secret_sources.read(schedules, runs, tasks))

    # The whole system

    def stored_format(self) -> migration.StoredFormat:
        """It migrates nothing, and raises if an older process is in the way of that."""
        return self._link.run(migration.look(self._link))

    def migrate(self, on_progress: Callable[[int], object]) -> None:
        self._link.run(migration.migrate(self._link, on_progress))

    def read_audit(self, id: str | None, limit: int) -> audit.Audit:
        """As `audit`, but it also tells how far back the record reaches."""
        return self._link.run(audit.read(id, limit))

    def page_of_audit(
        self, wanted: AuditFilter, limit: int, start: tuple[int, int] | None
    ) -> audit.AuditPage:
        return self._link.run(audit.page(wanted, limit, start))

    def hourly_endings(self) -> Hours:
        return self._link.run(hourly_endings())

    def limits(self, most: int) -> dict[LimitKind, Limits]:
        """Up to `most` locks and as many rates."""
        return self._link.run(limits.limits(most))

    def wait_queue(self, kind: LimitKind, name: str, paging: Paging) -> WaitQueue:
        return self._link.run(limits.wait_queue(kind, name, paging.offset, paging.size))

    def queued_on(self, queue: str, wait: str | None, paging: Paging) -> queued.Queued:
        return self._link.run(queued.page(check_queue(queue), wait, paging))

    def server_time(self) -> int:
        """Redis's time, in ms."""
        return self._link.run(catalog.server_time())

    def snapshot(self, queue: str | None = None) -> Snapshot:
        """One look at everything. It covers `queue` even if no schedule feeds that."""
        return self._link.run(take_snapshot(queue))

    def demand(self, found: Snapshot) -> dict[str, int]:
        return self._link.run(demand(found))

    def all_troubles(self) -> Iterator[Troubles]:
        """All that a snapshot lists only the first of, a part at a time."""
        place = Place()
        while True:
            troubles, following = self._link.run(more_troubles(place, noted_too=True))
            yield troubles
            if (place := following) == Place():
                return

    def check_role(self, role: Role, *, here: bool) -> list[Problem]:
        """A problem if no process of this role is making progress, or with `here` none on this host."""
        return self._link.run(health.check(role, here))

    def advice(self, found: Snapshot) -> list[Problem]:
        return self._link.run(_advice(found))

    def metrics(self) -> bytes:
        """The text that Prometheus scrapes."""
        from jobtick.monitoring.metrics import exposition  # needs the web extra

        return exposition(self._link)


def _advice(found: Snapshot) -> Operation[list[Problem]]:
    return list(health.advice(found, (yield Info())))
