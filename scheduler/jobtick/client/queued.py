"""A queue's runs, by what they wait for: the counts and the list that the command line and the dashboard both show."""

from typing import NamedTuple

from jobtick.client.listing import Paging
from jobtick.model.on_call import Pause
from jobtick.model.run import Run
from jobtick.store.history import timeline
from jobtick.store.monitoring.snapshot import Queue, take_snapshot
from jobtick.store.queue import limits
from jobtick.store.scripts import Operation

_AT_ONCE = 500


class Queued(NamedTuple):
    queue: Queue
    pause: Pause | None
    runs: list[Run]
    more: bool


def page(name: str, wait: str | None, paging: Paging) -> Operation[Queued]:
    """With `wait`, only the runs that wait for that are listed."""
    found = yield from take_snapshot(name)
    queue = next(each for each in found.queues if each.name == name)
    counts = {each: count for each, count in queue.counts.items() if wait in (None, each)}
    runs: list[Run] = []
    offset = paging.offset
    for each, count in counts.items():
        if (wanted := min(count - offset, paging.size - len(runs))) > 0:
            runs += yield from _waiting_for(name, each, count, offset, wanted)
        offset = max(offset - count, 0)
    pause = next((each for each in found.pauses if (each.kind, each.name) == ("queue", name)), None)
    return Queued(queue, pause, runs, sum(counts.values()) > paging.offset + paging.size)


def _waiting_for(name: str, wait: str, total: int, offset: int, count: int) -> Operation[list[Run]]:
    """Those that wait for a worker come in the order of the queue's lines, if the lines have them all."""
    runs: list[Run] = []
    for first in range(offset, offset + count, _AT_ONCE) if wait == "worker" else ():
        in_lines = yield from limits.wait_queue("queue", name, first, min(_AT_ONCE, offset + count - first))
        if in_lines.status.waiting != total and not runs:
            break
        runs += in_lines.runs
    return runs or (yield from timeline.waiting_on(name, wait, offset, count))
