"""The soak's tasks. Each sign of life is one line in the ledger, timed by a clock that no skew reaches."""

import asyncio
import os
import time
from datetime import datetime
from functools import cache

from jobtick import Scheduler, call, current_run

LEDGER = "ledger.txt"
PREFETCHED = "prefetched.txt"  # a byte for each such run
BEAT = 0.1


def now():
    return time.clock_gettime(time.CLOCK_MONOTONIC)


def signs_of_life(schedule, slot, run, attempt, seconds):
    """Show signs of life for this long. The caller waits a beat at each yield."""
    who = f"{schedule} {round(slot.timestamp() * 1000)} {run} {attempt} {os.environ['CHAOS_WORKER']}"
    with open(LEDGER, "ab", buffering=0) as ledger:

        def note(event):
            ledger.write(f"{event} {who} {now():.6f}\n".encode())

        note("start")
        until = now() + seconds
        while now() < until:
            yield
            note("beat")
        note("end")


def live(*facts):
    for _ in signs_of_life(*facts):
        time.sleep(BEAT)


def work(seconds=0, failures=0):
    run = current_run()
    if run.attempt <= failures:
        raise RuntimeError("a failure that the soak asked for")
    live(run.schedule_id, run.scheduled_for, run.id, run.attempt, seconds)


async def async_work(seconds=0):
    run = current_run()
    for _ in signs_of_life(run.schedule_id, run.scheduled_for, run.id, run.attempt, seconds):
        await asyncio.sleep(BEAT)


@cache
def _jobs():
    return Scheduler()


def parent():
    """It fails after making its child, so every slot asks for that child at least twice."""
    run = current_run()
    fields = {"lock": "children", "lock_size": 3, "attempts": 100, "backoff": "100ms", "delay": "200ms"}
    _jobs().enqueue(call(child, run.scheduled_for), key=run.id, **fields)
    work(failures=1)


def child(slot: datetime):
    run = current_run()
    live("child", slot, run.id, run.attempt, 0)


def nothing():
    pass


if __name__ == "__main__":
    facts = os.environ
    slot = datetime.fromisoformat(facts["JOBS_SCHEDULED_FOR"])
    live(
        facts["JOBS_SCHEDULE_ID"],
        slot,
        facts["JOBS_RUN_ID"],
        facts["JOBS_ATTEMPT"],
        float(facts["SECONDS_TO_LIVE"]),
    )
