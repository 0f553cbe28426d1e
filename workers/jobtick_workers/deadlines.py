"""When a piece of work is stopped, and when force is used: the same for a worker, a `Runner` and `exec`. No I/O.

Times are in seconds, from `time.monotonic`.
"""

from dataclasses import dataclass
from datetime import timedelta
from math import inf

from jobtick.store.constants import FENCE_LEASES, FENCE_PART
from jobtick.store.runs.attempts import Outcome
from jobtick.store.runs.leases import Renewal
from jobtick.timing.durations import format_duration

# From the order to stop until force is used.
GRACE = 10.0
# From then until a shared process is killed, so that its other attempts can finish.
OTHERS_GRACE = 20.0
# A process needs this long to see the end of programs that have been killed.
SETTLING = 0.5
# Redis holds an attempt for a lease beyond its fence. After these parts of that come force, and its process's death.
_FORCE_AFTER, _EVICT_AFTER = 1 / 3, 1 / 2

SHUTDOWN = Outcome("interrupted", "Stopped because its worker was shutting down.")
LEASE_LOST = Outcome("lost", "Stopped, because its lease had run out.")
CUT_OFF = Outcome("lost", "Stopped so that no other attempt would overlap it: it was cut off from Redis.")


def renewal_interval(lease: float) -> float:
    return min(0.5, lease / 10)


def verdict_in(renewal: Renewal, place: int) -> Outcome | None:
    """Why Redis wants that attempt stopped, if it does."""
    if place in renewal.lost:
        return LEASE_LOST
    return Outcome("interrupted", f"Stopped: {renewal.stops[place]}.") if place in renewal.stops else None


@dataclass(slots=True)
class Deadlines:
    """The first verdict stands, and a later one can only bring force forward.

    `stop` and `advance` answer whether they gave that first verdict, and so whether to tell the work to stop.
    """

    began_at: float
    timeout: float  # 0 for none
    fence_lease: float = 0  # the length of its lease, if it must never overlap another attempt
    verdict: Outcome | None = None
    force_at: float = inf  # its programs are killed, and its process if it has that to itself
    evict_at: float = inf  # its process is killed, whatever else runs there

    @property
    def timeout_at(self) -> float:
        return self.began_at + self.timeout if self.timeout else inf

    @property
    def timed_out(self) -> Outcome:
        return Outcome("failed", f"Timed out after {format_duration(timedelta(seconds=self.timeout))}.")

    def stop(self, verdict: Outcome, now: float) -> bool:
        if verdict is LEASE_LOST:  # its retry may have begun
            return self._order(verdict, now, now + SETTLING)
        return self._order(verdict, now + GRACE, now + GRACE + OTHERS_GRACE)

    def advance(self, now: float, renewed_at: float) -> bool:
        """`renewed_at` is when the latest renewal that Redis confirmed was asked for."""
        first = not self.verdict and now >= self.timeout_at and self.stop(self.timed_out, now)
        if lease := self.fence_lease:
            stop_at = renewed_at + max(FENCE_LEASES * lease, (renewed_at - self.began_at) / FENCE_PART)
            if now > stop_at:
                first |= self._order(CUT_OFF, stop_at + lease * _FORCE_AFTER, stop_at + lease * _EVICT_AFTER)
        return first

    def _order(self, verdict: Outcome, force_at: float, evict_at: float) -> bool:
        first = self.verdict is None
        self.verdict = self.verdict or verdict
        self.force_at, self.evict_at = min(self.force_at, force_at), min(self.evict_at, evict_at)
        return first
