"""Fills a server with a day's work for the dashboard to show. The real scripts do it all, but no task is called."""

import io
from collections.abc import Callable
from contextlib import redirect_stderr
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from jobtick import Schedule, Scheduler
from jobtick.services.ticker import Ticker
from jobtick.store.constants import BATCH, LEASE
from jobtick.store.runs import attempts
from jobtick.testing import run_until, set_time

ZONES = ("America/New_York", "Asia/Tashkent", "Europe/Berlin", "UTC")
_MOMENTS = 160


def fill(jobs: Scheduler, size: int, now: datetime) -> None:
    """`size` schedules that have each run, and a task with `size` failures.

    A tenth of the schedules are failing. A tenth as many runs wait for a lock, and as many rates are in use.
    """
    _run_digests(jobs, size - 50, now.replace(second=0, microsecond=0))

    set_time(jobs, start := now - timedelta(minutes=50))
    jobs.enqueue_many(["charge"] * size, attempts=1)
    jobs.enqueue_many(f"task:{n}" for n in range(200))
    for n in range(size // 10):
        jobs.enqueue("fetch", rate="1/1d", rate_key=f"account:{n}")
    _work(jobs, start, lambda name, n: f"Declined: order {n} in {ZONES[n % 4]}" if name == "charge" else None)

    # These are due soonest, so the first page is theirs: each with a full strip, and one in five failing.
    set_time(jobs, now - timedelta(minutes=12))
    jobs.upsert_schedules(
        Schedule(f"busy:{n}", every="1m", task="math:sqrt", args=[n % 5 - 1], attempts=1, tags=["busy"])
        for n in range(50)
    )
    with redirect_stderr(io.StringIO()):  # the tracebacks of those that fail
        run_until(jobs, now)
    for n in range(50):
        jobs.silence(f"busy:{n}", "1d", reason="known")
    jobs.enqueue_many(["index"] * (size // 10), lock="search", lock_size=20)
    holder = attempts.Holder("bench-1-0", 3_600_000, BATCH)
    jobs._link.run(attempts.exchange(holder, (), attempts.Wanted([*range(BATCH)], ["jobs"])))


def _run_digests(jobs: Scheduler, count: int, now: datetime) -> None:
    """Their slots were from 22 hours to one hour ago, so none falls due during the measurement."""
    moments = [now - timedelta(hours=1, minutes=8 * n) for n in range(_MOMENTS)]

    def digest(n: int) -> Schedule:
        local = moments[n % _MOMENTS].astimezone(ZoneInfo(tz := ZONES[n % 4]))
        tags = ["users", "some"] if n % 9 == 0 else ["users"]
        cron = f"{local.minute} {local.hour} * * *"
        return Schedule(f"digest:user:{n}", cron=cron, tz=tz, task="digest", attempts=1, tags=tags)

    set_time(jobs, now - timedelta(hours=23))
    jobs.upsert_schedules(map(digest, range(count)))
    ticker = Ticker(jobs._link, None)
    for moment in reversed(moments):
        set_time(jobs, moment)
        while ticker.tick().schedules:
            pass
        _work(jobs, moment, lambda name, n: None if n % 10 else "TimeoutError: no answer")


def _work(jobs: Scheduler, clock: datetime, error_of: Callable[[str, int], str | None]) -> None:
    """Ends all that is queued, a batch every 20 ms."""
    holder, wanted = attempts.Holder("bench-2-0", LEASE, BATCH), attempts.Wanted([*range(BATCH)], ["jobs"])
    done = 0
    while taken := jobs._link.run(attempts.exchange(holder, (), wanted)).taken:
        set_time(jobs, clock := clock + timedelta(milliseconds=20))
        reports = []
        for work in taken:
            assert isinstance(work, attempts.Assignment)
            error = error_of(work.run.schedule_id, done := done + 1)
            outcome = attempts.Outcome("failed" if error else "succeeded", error)
            reports.append(attempts.Report(work.lane, work.run.id, work.run.attempt, outcome))
        jobs._link.run(attempts.exchange(holder, reports, attempts.Wanted()))
