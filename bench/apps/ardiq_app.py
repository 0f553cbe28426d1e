"""ArdiQ: `serve CONCURRENCY` is a worker; `register ORDER` and `enqueue COUNT` add work."""

import os
import sys
import time

import ledger
import uvloop
from ardiq import Ardiq
from orders import arguments, in_chunks, read_order

app = Ardiq(
    f"redis://127.0.0.1:{os.environ['BENCH_PORT']}",
    concurrency=int(sys.argv[2]) if sys.argv[1] == "serve" else 1,
    poll_block_ms=25,
)
no_op, wait = app.task(ledger.no_op), app.task(ledger.wait)


async def register() -> None:
    order, began = read_order(), time.perf_counter()
    task = (wait if order.waits else no_op).options(schedule_ms=order.due * 1000)
    await app.enqueue_many(task.prepare(**arguments(order, user)) for user in range(order.count))
    print(time.perf_counter() - began)


async def enqueue() -> None:
    await app.queue_size()  # connects
    began = time.time()
    for users in in_chunks(int(sys.argv[2])):
        await app.enqueue_many(no_op.prepare(user=user) for user in users)
    print(began)


uvloop.run({"register": register, "enqueue": enqueue, "serve": app.run}[sys.argv[1]]())
