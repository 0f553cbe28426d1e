"""The soak's schedules, and the slots that each must account for."""

import shlex
import sys
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from jobtick import Schedule

LEASE = 3  # seconds
FENCE = 4 * LEASE
# Longer than the lease, so that an attempt that outlived its worker would meet its own retry.
LONG = LEASE + 1.5
# The starts a second that the schedules with a rate share.
RATE = 4
RETRIES = {"attempts": 100, "backoff": "100ms", "backoff_max": "500ms"}


@dataclass(frozen=True)
class Load:
    schedule: Schedule
    slots: range  # in ms
    runs_all: bool  # otherwise the history may account for a slot as skipped or missed
    paused_at_first: bool = False  # until its first slot, so a ticker has to resume it
    once: bool = False  # its code may start only once for a slot
    overridden: bool = False  # now and then, so that it has only every second slot


def workload(start, slots, rate):
    """Loads from `start` (ms) with at least this many slots that must run, at about `rate` a second."""
    quick = max(1, rate // 2)
    span = -(-slots // quick) * 500

    def load(id, every, offset=0, runs_all=True, **fields):
        due = range(start + offset, start + offset + span, every)
        if runs_all:
            fields |= {"missed": "all", "overlap": "allow"}
        if "command" not in fields and "task" not in fields:
            fields["task"] = (
                "chaos.tasks:async_work" if id.endswith(("1", "3", "5", "7", "9")) else "chaos.tasks:work"
            )
        timing = {"every": timedelta(milliseconds=every), "start": to_time(due[0]), "end": to_time(due[-1])}
        once = fields.get("task") == "charge"  # which declares its one attempt
        return Load(Schedule(id, **timing, **({} if once else RETRIES), **fields), due, runs_all, once=once)

    command = {"command": [sys.executable, "-m", "chaos.tasks"], "env": {"SECONDS_TO_LIVE": str(LONG)}}
    pooled = {"lock": "pool", "lock_size": 2, "kwargs": {"seconds": 1}}
    flaky = load("flaky", 1000, kwargs={"failures": 1}, min_duration="1s", alert_failures=2)
    frozen = load("frozen", 500, tags=["db"])
    return [
        Load(frozen.schedule, frozen.slots[len(frozen.slots) // 2 :], True, paused_at_first=True),
        *(
            load(
                f"quick-{n}",
                500,
                n % 10 * 50,
                jitter="200ms" if n % 4 == 3 else None,
                fair_key=f"tenant:{n % 7}",
            )
            for n in range(quick)
        ),
        flaky,
        replace(load("overridden", 500), overridden=True),
        *(
            load(f"long-{n}", 1000, runs_all=False, kwargs={"seconds": seconds}, max_duration="2s")
            for n, seconds in enumerate((LONG, LONG, 2 * LONG, 2 * LONG, FENCE + LONG, FENCE + LONG))
        ),
        *(load(f"charge-{n}", 1000, n * 250, task="charge") for n in range(4)),
        load("novel", 500, task="novel"),
        load(
            "command",
            1000,
            runs_all=False,
            **command | {"command": f"{shlex.join(command['command'])} | cat"},
        ),
        *(load(f"locked-{n}", 1000, runs_all=False, lock="one", kwargs={"seconds": 1}) for n in range(3)),
        *(load(f"pooled-{n}", 1000, runs_all=False, **pooled) for n in range(4)),
        *(
            load(f"rated-{n}", 1000, runs_all=False, rate=f"{RATE}/s", rate_key="api", keep_for="1d")
            for n in range(6)
        ),
        Load(
            Schedule("follower", follows="flaky", task="chaos.tasks:work", overlap="allow", **RETRIES),
            flaky.slots,
            True,
        ),
        load("by-the-calendar", 500, days_off=["2000-01-01", "2000-01-02"], tz="Asia/Tashkent"),
        load(
            "external",
            1000,
            runs_all=False,
            external=True,
            deadline="5s",
            lock="hosts",
            overlap="allow",
            command=command["command"],
            env={"SECONDS_TO_LIVE": "0.3"},
        ),
        load("parent", 500, task="chaos.tasks:parent"),
        load("family", 1000, task="chaos.families:head", priority="high"),
    ]


def to_time(ms):
    return datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=ms)
