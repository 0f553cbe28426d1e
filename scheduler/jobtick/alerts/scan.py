"""A walk through all open incidents, over as many rounds as it takes."""

from collections.abc import Callable, Iterable

from jobtick.store.monitoring import alerts
from jobtick.store.monitoring.alerts import Subject
from jobtick.store.scripts import Operation

# How many open incidents a round compares; and how many if announcements may have been lost.
SCANNED, SCANNED_IN_A_HURRY = 2000, 50_000


class Scan:
    def __init__(self, believed_open: Iterable[str], hurried: bool) -> None:
        self._unmet = set(believed_open)
        self._hashes = list(alerts.OPEN)
        self._cursor = "0"
        self._per_round = SCANNED_IN_A_HURRY if hurried else SCANNED

    @property
    def over(self) -> bool:
        return not self._hashes

    def next_keys(self, differs: Callable[[Subject], bool]) -> Operation[list[str]]:
        """The keys of the next part that differ, oldest first. The last part adds those that were never met."""
        room, found = self._per_round, []
        while self._hashes and room > 0:
            subjects, self._cursor = yield from alerts.scan_subjects(self._hashes[0], self._cursor)
            room -= len(subjects) or 100
            self._unmet.difference_update(each.key for each in subjects)
            found += [
                (each.incident.number if each.incident else 0, each.key) for each in subjects if differs(each)
            ]
            if self._cursor == "0":
                del self._hashes[0]
        return [*sorted(self._unmet if self.over else ()), *(key for _, key in sorted(found))]
