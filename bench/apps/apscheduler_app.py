"""APScheduler on its Redis job store. `serve` runs the jobs; `register ORDER` adds them."""

import os
import signal
import sys

from apscheduler.jobstores.redis import RedisJobStore
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.cron import CronTrigger
from orders import carry_out, read_order


def register(scheduler: BackgroundScheduler) -> None:
    order = read_order()
    fields = dict(zip(("hour", "minute", "second"), order.cron.split()[-4::-1], strict=False))

    def upsert(user: int) -> None:
        scheduler.add_job(
            "ledger:record",
            CronTrigger(**fields, timezone=scheduler.timezone),
            id=f"digest:user:{user}",
            kwargs={"user": user},
            replace_existing=True,
        )

    scheduler.start(paused=True)
    carry_out(order, upsert)


def main() -> None:
    scheduler = BackgroundScheduler(
        jobstores={"default": RedisJobStore(host="127.0.0.1", port=int(os.environ["BENCH_PORT"]))},
        # By default it drops a run that is a second late, which would be most of a burst.
        job_defaults={"misfire_grace_time": None, "coalesce": True},
        timezone="UTC",
    )
    if sys.argv[1] == "register":
        register(scheduler)
    else:
        scheduler.start()
        signal.pause()


if __name__ == "__main__":
    main()
