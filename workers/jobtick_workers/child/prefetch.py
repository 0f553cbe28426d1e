"""Spares a process with one attempt at a time a round trip for each run, where tasks take less time than that does.

It takes such runs in a batch, starts them one after another, and reports them together. A batch lasts a moment: what
has not started by then is handed back, by the supervisor if this process is still busy. See runs/prefetch.lua.
"""

import time
from collections import deque
from collections.abc import Sequence

from jobtick.store.constants import MOST_PREFETCHED
from jobtick.store.runs.attempts import Assignment, Report, Wanted
from jobtick_workers.child.channel import Channel
from jobtick_workers.messages import Prefetched

# In seconds: a task is brief while its attempts average under the first, and no run of a batch starts after the second.
_BRIEF, _BATCH_LASTS = 0.001, 0.02
# The average with which a task begins, and which anything but a success restores. About ten attempts make it brief.
_UNPROVEN = 0.008


class Prefetcher:
    def __init__(self, channel: Channel) -> None:
        self.batch = 0
        self.taken_at = 0.0
        self._channel = channel
        self._averages: dict[str, float] = {}
        self._latest = _UNPROVEN  # the average of the task that has run last
        self._waiting: deque[Assignment] = deque()
        self._until = 0.0

    def note(self, task: str | None, seconds: float) -> None:
        """For an attempt that has succeeded."""
        before = self._averages.get(task, _UNPROVEN) if task else _UNPROVEN
        self._latest = before + (seconds - before) / 5
        if task:
            self._averages[task] = self._latest

    def note_setback(self, task: str | None) -> None:
        """For any other ending, which Redis is to hear of at once."""
        self._averages.pop(task or "", None)
        self._latest, self._until = _UNPROVEN, 0

    def widen(self, wanted: Wanted, most: int, has_batch: bool) -> Wanted:
        """Asks for up to so many more, if tasks have been brief. `has_batch` says that the reports are of one."""
        count = min(most, MOST_PREFETCHED, int(_BATCH_LASTS / 2 / max(self._latest, 1e-6)))
        if wanted.lanes and count > 0 and self._latest < _BRIEF:
            brief = [task for task, average in self._averages.items() if average < _BRIEF]
            wanted = wanted._replace(lanes=[*range(count + 1)], brief=brief)
        elif not has_batch:
            return wanted
        self.batch += 1
        return wanted._replace(batch=self.batch)

    def hold(self, runs: Sequence[Assignment], taken_at: float) -> None:
        self._waiting.extend(runs)
        self.taken_at, self._until = taken_at, time.monotonic() + _BATCH_LASTS
        lanes = [(each.lane, each.run.id) for each in runs]
        self._channel.send_later(Prefetched(self.batch, self._until, lanes))

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def next(self) -> Assignment | None:
        """The next run to start, unless the batch has had its time."""
        self._channel.state.reach(self.batch, self._waiting[0].lane)
        return self._waiting.popleft() if time.monotonic() < self._until else None

    def hand_back(self) -> list[Report]:
        reports = [Report.unstarted(each.lane, each.run.id, self.batch) for each in self._waiting]
        self._waiting.clear()
        return reports
