"""The client of the command line and the web, which reach the store through nothing else. It is not public."""

from collections.abc import Callable, Iterator, Sequence

from jobtick.client import listing, sync
from jobtick.client.blocking import Scheduler
from jobtick.client.listing import Listed, Page, Paging
from jobtick.client.sync import SyncResult
from jobtick.errors import NotFoundError
from jobtick.model.roles import Role
from jobtick.model.run import Run
from jobtick.model.schedule import Schedule
from jobtick.model.stored import StoredSchedule
from jobtick.monitoring import health
from jobtick.monitoring.health import Problem
from jobtick.store import catalog, history
from jobtick.store.catalog import Sample, View, unreadable
from jobtick.store.connection.address import choose_prefix
from jobtick.store.history import MOST_RUNS, Entry, Recent
from jobtick.store.records import Incident
from jobtick.store.scripts import Info, Operation
from jobtick.store.survey import Survey, survey

# Callers also get from here the store's value types, and two functions that need no connection.
__all__ = ["AdminClient", "Entry", "Incident", "Survey", "View", "choose_prefix", "unreadable"]


class AdminClient(Scheduler):
    """A `Scheduler` with the further reads that commands, pages and metrics need."""

    @property
    def prefix(self) -> str:
        return self._link.prefix

    # Schedules

    def require_schedule(self, id: str) -> StoredSchedule:
        return self._link.run(catalog.require_schedule(self._link, id))

    def not_found(self, id: str) -> NotFoundError:
        """The error for an unknown id, which suggests a near one."""
        return self._link.run(catalog.not_found(id))

    def look_up(self, ids: list[str]) -> list[Listed]:
        """What is stored under each id. Unlike `get_schedule`, it does not raise for an unreadable one."""
        return self._link.run(listing.read(self._link, ids))

    def scan(self, *, failing: bool, group: str | None) -> tuple[int, Iterator[list[Listed]]]:
        """How many ids `get_schedules` would go through, and their batches, each read when it is reached."""
        found = self._link.run(listing.scan(self._link, failing, group))
        return found.total, map(self._link.run, found.batches)

    def page(self, view: View, text: str, paging: Paging) -> Page:
        """One page of the schedules of a view whose ids contain `text`."""
        return self._link.run(listing.page(self._link, view, text, paging))

    def sample_due(self, within_ms: int, most: int) -> Sample:
        """An even pick of the schedules that are due soon."""
        return self._link.run(catalog.sample_due(within_ms, most))

    def sync_with_progress(
        self,
        schedules: Sequence[Schedule],
        on_progress: Callable[[int], object],
        *,
        group: str | None,
        prune: bool,
        dry_run: bool,
        force: bool,
    ) -> SyncResult:
        return self._link.run(
            sync.sync(
                self._link,
                schedules,
                group=group,
                prune=prune,
                dry_run=dry_run,
                force=force,
                on_progress=on_progress,
            )
        )

    # Runs

    def require_runs(self, id: str, limit: int = MOST_RUNS) -> list[Run]:
        """As `runs`, but an id under which nothing is known raises `NotFoundError`."""
        found = self._link.run(history.runs_of(id, limit))
        if found is None:
            raise self.not_found(id)
        return found

    def page_of_runs(self, id: str, paging: Paging) -> tuple[list[Run], bool]:
        """One page of a history, and whether another follows."""
        end = paging.offset + paging.size
        found = self.require_runs(id, min(end + 1, MOST_RUNS))
        return found[paging.offset : end], len(found) > end

    def get_runs(self, run_ids: Sequence[str]) -> list[Run]:
        """Those of the runs that are on record."""
        return self._link.run(history.read_runs(run_ids))

    def recent(self, ids: Sequence[str], count: int) -> dict[str, Recent]:
        """The outlines of the newest entries in each history."""
        return self._link.run(history.recent(ids, count))

    def environments(self, schedule_ids: Sequence[str], run_ids: Sequence[str]) -> list[dict[str, str]]:
        """The `env` of each schedule, and then the one that each run was made with."""
        return self._link.run(history.environments(schedule_ids, run_ids))

    # The whole system

    def server_time(self) -> int:
        """Redis's time, in ms."""
        return self._link.run(catalog.server_time())

    def survey(self, queue: str | None = None) -> Survey:
        """One look at everything. It covers `queue` even if no schedule feeds that."""
        return self._link.run(survey(queue))

    def check_role(self, role: Role, *, here: bool) -> list[Problem]:
        """A problem if no process of this role is making progress, or with `here` none on this host."""
        return self._link.run(health.check(role, here))

    def advice(self, found: Survey) -> list[Problem]:
        return self._link.run(_advice(found))

    def metrics(self) -> bytes:
        """The text that Prometheus scrapes."""
        from jobtick.monitoring.metrics import exposition  # needs the web extra

        return exposition(self._link)


def _advice(found: Survey) -> Operation[list[Problem]]:
    return list(health.advice(found, (yield Info())))
