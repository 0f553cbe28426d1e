"""Enqueues COUNT runs with SYSTEM, each awaited before the next, and prints the seconds that all but the first took.

It imports nothing but that system, since its whole processor time is measured too.
"""

import os
import sys
import time

system, count, url = sys.argv[1], int(sys.argv[2]), os.environ["JOBS_REDIS_URL"]

if system == "rq":
    from redis import Redis
    from rq import Queue

    queue = Queue(connection=Redis.from_url(url))

    def enqueue(user: int) -> object:
        return queue.enqueue("ledger.record", user=user)

elif system == "celery":
    from celery import Celery

    app = Celery(broker=url, task_ignore_result=True)

    def enqueue(user: int) -> object:
        return app.send_task("record", kwargs={"user": user})

else:
    from jobtick import Scheduler

    jobs = Scheduler()

    def enqueue(user: int) -> object:
        return jobs.enqueue("ledger:record", kwargs={"user": user})


enqueue(0)
began = time.perf_counter()
for number in range(1, count):
    enqueue(number)
print(time.perf_counter() - began)
