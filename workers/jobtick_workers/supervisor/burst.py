"""Tells a worker under `--burst` when it has run out of work."""

from collections.abc import Sequence

from jobtick_workers.messages import Look
from jobtick_workers.supervisor.child_monitor import ChildMonitor


class Burst:
    """Every child has to find nothing twice, since one may have taken a run just before another looked."""

    def __init__(self) -> None:
        self._drained: set[ChildMonitor] = set()
        self._confirming = False

    def note_drained(self, child: ChildMonitor) -> None:
        self._drained.add(child)

    def note_work(self, child: ChildMonitor) -> None:
        self._drained.discard(child)
        self._confirming = False

    def is_over(self, children: Sequence[ChildMonitor]) -> bool:
        if not children or not self._drained.issuperset(children):
            return False
        if self._confirming:
            return True
        self._drained.clear()
        self._confirming = True
        for child in children:
            child.process.send(Look())
        return False
