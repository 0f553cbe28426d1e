"""Schedules that `jobtick exec` runs: which fields they take, and which slot a call stands for. Times are in ms."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from jobtick.errors import Fault
from jobtick.model.planner import MINUTE, latest_slot
from jobtick.timing.timeline import Timeline

ATTEMPTS = 1
DEADLINE = timedelta(minutes=5)
# A call waits this long at most for a slot that has yet to come.
MOST_EARLY = MINUTE
# The exit status of a call that has run nothing, through a fault of its own. `env` and `timeout` use it too.
OWN_FAILURE = 125

_NO_TASK = "it runs a command"
_ONLY_WHEN_CALLED = "it runs only when exec is called"
UNFIT = {
    **dict.fromkeys(("task", "args", "kwargs", "types", "keep_result"), _NO_TASK),
    **dict.fromkeys(("follows", "on_day_off", "missed", "jitter", "immediately"), _ONLY_WHEN_CALLED),
    "queue": "no worker runs it",
    "fair_key": "no worker runs it",
    "forget_after": "the next call would register it afresh, and could run a slot again",
}


def settle(fields: Mapping[str, object], given: dict[str, Any]) -> list[str]:
    """Answers the faults. It writes its own defaults into `given`, so that they are stored and shown."""
    given["attempts"] = fields.get("attempts") or ATTEMPTS
    given.setdefault("deadline", DEADLINE)
    return [
        Fault(f"An external schedule takes no {name}: {why}. Remove it.", name)
        for name, why in UNFIT.items()
        if name in given
    ]


def nearer_slot(timeline: Timeline, now: int, deadline: int) -> int | None:
    """The latest past slot or one that is about to come. It is `None` if the nearer is past its deadline."""
    past, coming = latest_slot(timeline, now - max(deadline, MOST_EARLY) - 1, now), timeline.after(now)
    if coming is not None and coming - now <= MOST_EARLY and (past is None or coming - now < now - past):
        return coming
    return past if past is not None and now - past <= deadline else None


def is_left_out(timeline: Timeline, now: int, deadline: int) -> bool:
    """Whether a call is for a time that `days_off`, `start` or `end` takes out. Its caller knows nothing of those."""
    if timeline.end is not None and now > timeline.end + deadline:
        return True
    if timeline.start is not None and now < timeline.start - MOST_EARLY:
        return True
    anchored = timeline.every or timeline.rrule
    whole = timeline._replace(days_off=(), end=None, start=timeline.start if anchored else None)
    slot = nearer_slot(whole, now, deadline)
    return slot is not None and timeline.after(slot - 1) != slot
