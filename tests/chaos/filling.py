"""Fills what is bounded in Redis and in a ticker, since until it is full its growth looks like a leak."""

import signal
import time
from collections import Counter

from jobtick.model import planner
from support.processes import signal_all

# The kinds of entry that the memory run makes, and how many of each docs/reference/runs.md says are kept.
KEPT = Counter(succeeded=10, skipped=20, missed=20)
# Each slot that a ticker plans adds to a cache, whose table reaches its full size only after it has turned over.
PLANS = 4 * max(each.cache_info().maxsize for each in vars(planner).values() if hasattr(each, "cache_info"))


class Stores:
    def __init__(self, jobs, redis):
        self._jobs, self._redis = jobs, redis
        self._short = [schedule.id for schedule in jobs.get_schedules()]
        self._oldest_alerts = set()

    def unfilled(self):
        """The names of those that can still grow."""
        full = {
            "the histories": self._histories_are_full(),
            "the stream of alerts": self._alerts_are_full(),
            "the ticker's caches": self._caches_are_full(),
        }
        return [name for name in full if not full[name]]

    def _histories_are_full(self):
        while self._short and Counter(run.state for run in self._jobs.runs(self._short[-1])) >= KEPT:
            self._short.pop()
        return not self._short

    def _alerts_are_full(self):
        """It is at its cap once it has dropped its oldest entry."""
        for stream in self._redis.scan_iter("*alerts*", count=10_000, _type="stream"):
            self._oldest_alerts.update(id for id, _ in self._redis.xrange(stream, count=1))
        return len(self._oldest_alerts) > 1

    def _caches_are_full(self):
        totals = sum((Counter(schedule.totals) for schedule in self._jobs.get_schedules()), Counter())
        return totals["succeeded"] + totals["skipped"] >= PLANS


def fill(jobs, redis, started, every, patience):
    """Return the problems. However fast the processes are, holding them up in turn makes every kind of entry.

    A stalled ticker has slots missed, which opens an alert for each schedule, and the next success closes it.
    A paused queue has them skipped.
    """
    stores, deadline = Stores(jobs, redis), time.monotonic() + patience
    while unfilled := stores.unfilled():
        if ended := [name for name, process in started.items() if process.returncode is not None]:
            return [f"not alive throughout: {name}" for name in ended]
        if time.monotonic() > deadline:
            return [f"not full after {patience:g} s: {name}" for name in unfilled]
        _stall(started["ticker"], 3 * every)
        jobs.pause(queue="jobs")
        time.sleep(3 * every)
        jobs.resume(queue="jobs")
        time.sleep(3 * every)
    return []


def _stall(process, seconds):
    """The length is the workload's input, and not a wait for something to happen."""
    family = [process.pid, *process.descendants()]
    signal_all(family, signal.SIGSTOP)
    time.sleep(seconds)
    signal_all(family, signal.SIGCONT)
