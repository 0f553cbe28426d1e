"""How much work each queue has for its workers, for an autoscaler."""

from collections import Counter

from jobtick.store.monitoring.snapshot import Snapshot
from jobtick.store.scripts import Call, Operation, present

# Of each source, in steps of 500.
_MOST_STEPS = 40


def demand(found: Snapshot) -> Operation[dict[str, int]]:
    """The runs and plain RQ jobs that are running, could start, or are due within a minute."""
    counts = Counter({queue.name: queue.plain_jobs for queue in found.queues})
    counts.update({name: 0 for each in found.processes for name in (*each.queues, *each.on_demand)})
    for source in ("ready", "held", "due", "timers", "retrying", "suspended"):
        cursor = None
        for _ in range(_MOST_STEPS):
            answer = yield Call("queue/read_demand", present(source=source, cursor=cursor))
            counts.update(answer["runs"])
            if not (cursor := answer.get("cursor")):
                break
    return dict(sorted(counts.items()))
