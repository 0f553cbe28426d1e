"""Has one idle child at a time wait on the queues, so that a new job wakes one process and not all."""

from jobtick_workers.messages import Listen, Look
from jobtick_workers.supervisor.child_monitor import ChildMonitor

# A child listens for a second. One that has not come back by now is passed over.
_PATIENCE = 1.5


class IdleChildren:
    def __init__(self, shared: bool) -> None:
        # Shared processes take turns, which spreads the load. Otherwise the latest is best: it has its connections.
        self._place = 0 if shared else -1
        self._idle: list[ChildMonitor] = []
        self._listener: ChildMonitor | None = None
        self._until = 0.0

    def add(self, child: ChildMonitor) -> None:
        self.remove(child)
        self._idle.append(child)

    def remove(self, child: ChildMonitor) -> None:
        if child is self._listener:
            self._listener = None
        elif child in self._idle:
            self._idle.remove(child)

    def wake(self, count: int) -> None:
        for _ in range(min(count, len(self._idle))):
            self._idle.pop(self._place).process.send(Look())

    def appoint(self, now: float) -> None:
        if self._idle and (self._listener is None or now > self._until):
            self._listener, self._until = self._idle.pop(self._place), now + _PATIENCE
            self._listener.process.send(Listen())
