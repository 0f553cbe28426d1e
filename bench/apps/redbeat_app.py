"""The Celery application for `celery beat` and `celery worker`. As a script, it registers schedules."""

import os
from datetime import UTC, datetime, timedelta

import ledger
from celery import Celery
from celery.schedules import crontab, schedule
from orders import carry_out, read_order
from redbeat import RedBeatSchedulerEntry
from redbeat.schedules import rrule

URL = f"redis://127.0.0.1:{os.environ['BENCH_PORT']}/0"

app = Celery("bench", broker=URL, backend=URL)
app.conf.update(
    beat_scheduler="redbeat.RedBeatScheduler",
    redbeat_redis_url=URL,
    result_expires=None,
    task_ignore_result=True,
    worker_prefetch_multiplier=128,
)
app.task(name="record")(ledger.record)
child = app.task(name="child", ignore_result=False)(ledger.record)


@app.task(name="parent")
def parent(results: list[None]) -> None:
    ledger.record(len(results))


def main() -> None:
    order = read_order()
    due = datetime.fromtimestamp(order.due, UTC)
    day = timedelta(days=1)

    def upsert(user: int) -> None:
        # Celery's crontab has no seconds. An interval, which costs it less, stands in for it in a burst.
        if order.timing == "daily":
            timing, last_run_at = crontab(minute=due.minute, hour=due.hour, app=app), None
        elif order.timing == "each-second":
            timing, last_run_at = rrule("SECONDLY", dtstart=due, app=app), None
        else:
            timing, last_run_at = schedule(day, app=app), due - day
        RedBeatSchedulerEntry(
            f"digest:user:{user}", "record", timing, kwargs={"user": user}, last_run_at=last_run_at, app=app
        ).save()

    carry_out(order, upsert)


if __name__ == "__main__":
    main()
