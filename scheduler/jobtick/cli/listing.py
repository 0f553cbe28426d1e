"""Streams stored schedules for the commands that print many."""

import sys
from collections.abc import Iterator

from jobtick.cli.display import progress, warn
from jobtick.client.blocking import Scheduler
from jobtick.model.stored import Broken, StoredSchedule
from jobtick.store import catalog


class Listing:
    """`unreadable` and `enqueued` are known once it has been iterated."""

    def __init__(self, jobs: Scheduler, *, failing: bool = False, group: str | None = None) -> None:
        self._link = jobs._link
        self._ids = self._link.run(catalog.all_ids(failing=failing, group=group))
        self._failing = failing
        self.unreadable = 0
        self.enqueued: list[str] = []  # tasks with no schedule whose latest run failed

    def __iter__(self) -> Iterator[StoredSchedule]:
        # Rows that scroll past show progress by themselves.
        with progress("Reading", 0 if sys.stdout.isatty() else len(self._ids)) as advance:
            for offset in range(0, len(self._ids), catalog.PAGE):
                ids = self._ids[offset : offset + catalog.PAGE]
                shown = set()
                for schedule in self._link.run(catalog.read_schedules(self._link, ids)):
                    if isinstance(schedule, Broken):
                        self.unreadable += 1
                        warn(str(catalog.unreadable(schedule)))
                    elif schedule.failing or not self._failing:
                        yield schedule
                    else:
                        continue
                    shown.add(schedule.id)
                if self._failing:
                    self.enqueued += (id for id in ids if id not in shown)
                advance(offset + len(ids))
