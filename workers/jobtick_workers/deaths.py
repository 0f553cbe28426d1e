"""Reports a dead supervisor from its own machine, where its death is certain, so that its runs wait for no fence.

Its guard runs this module once it has killed all that the supervisor had started. Where the guard was killed too, as
by a process manager, the next worker to start on that machine reports it.
"""

import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress

from jobtick.errors import StoreError, UnavailableError
from jobtick.store.connection.link import Link
from jobtick.store.constants import BATCH
from jobtick.store.runs import leases
from jobtick.store.runs.attempts import Outcome
from jobtick.store.scripts import Operation
from jobtick.store.upkeep.processes import has_died, leave
from jobtick.store.upkeep.workers import read_processes

_DIED = Outcome("lost", "The worker was killed.")
# For how many seconds a guard tries to reach Redis. After that the leases run out.
_PATIENCE = 10


def report_death(supervisor: str, holders: Sequence[str]) -> Operation[None]:
    yield from leave(supervisor)
    left = list(holders)
    while left:
        departures = [leases.Departure(holder, _DIED) for holder in left[:BATCH]]
        cleared = yield from leases.report_for_children([], departures, [])
        left = [holder for holder in left if holder not in cleared.holders]


def report_dead_neighbours() -> Operation[list[str]]:
    """Answers the names of the supervisors that had died."""
    processes, held = yield from read_processes()
    dead = [each.name for each in processes if each.role == "worker" and has_died(each)]
    for name in dead:
        yield from report_death(name, list({each.holder for each in held if each.supervisor == name}))
    return dead


def _report_for_guard(supervisor: str, *holders: str) -> None:
    deadline = time.monotonic() + _PATIENCE
    with suppress(StoreError), closing(Link()) as link:
        while time.monotonic() < deadline:
            with suppress(UnavailableError):
                link.run(report_death(supervisor, holders))
                return
            time.sleep(0.5)


if __name__ == "__main__":
    _report_for_guard(*sys.argv[1:])
