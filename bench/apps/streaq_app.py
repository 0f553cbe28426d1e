"""streaq: `serve CONCURRENCY` is a worker; `register ORDER` and `enqueue COUNT` add work."""

import os
import sys
import time
from datetime import UTC, datetime

import ledger
import uvloop
from orders import arguments, in_chunks, read_order
from streaq import Worker

worker = Worker(
    f"redis://127.0.0.1:{os.environ['BENCH_PORT']}",
    concurrency=int(sys.argv[2]) if sys.argv[1] == "serve" else 1,
)
no_op, wait = (worker.task(silent=True)(each) for each in (ledger.no_op, ledger.wait))


async def register() -> None:
    order, began = read_order(), time.perf_counter()
    task, due = wait if order.waits else no_op, datetime.fromtimestamp(order.due, UTC)
    async with worker:
        for users in in_chunks(order.count):
            await worker.enqueue_many(
                [task.enqueue(**arguments(order, user)).start(schedule=due) for user in users]
            )
    print(time.perf_counter() - began)


async def enqueue() -> None:
    async with worker:
        began = time.time()
        for users in in_chunks(int(sys.argv[2])):
            await worker.enqueue_many([no_op.enqueue(user=user) for user in users])
    print(began)


uvloop.run({"register": register, "enqueue": enqueue, "serve": worker.run_async}[sys.argv[1]]())
