"""SAQ: `serve CONCURRENCY` is a worker; `register ORDER` and `enqueue COUNT` add work."""

import os
import sys
import time

import ledger
import uvloop
from orders import arguments, in_lanes, read_order
from saq import Queue, Worker

LANES = 20
queue = Queue.from_url(f"redis://127.0.0.1:{os.environ['BENCH_PORT']}/0?max_connections=5000")


async def no_op(context: object, user: int) -> None:
    await ledger.no_op(user)


async def wait(context: object, user: int, seconds: float) -> None:
    await ledger.wait(user, seconds)


async def register() -> None:
    order, began = read_order(), time.perf_counter()
    task = "wait" if order.waits else "no_op"
    await in_lanes(
        lambda user: queue.enqueue(task, scheduled=order.due, **arguments(order, user)),
        range(order.count),
        LANES,
    )
    print(time.perf_counter() - began)


async def enqueue() -> None:
    await queue.count("queued")  # connects
    began = time.time()
    await in_lanes(lambda user: queue.enqueue("no_op", user=user), range(int(sys.argv[2])), LANES)
    print(began)


async def serve() -> None:
    await Worker(queue, [no_op, wait], concurrency=int(sys.argv[2])).start()


uvloop.run({"register": register, "enqueue": enqueue, "serve": serve}[sys.argv[1]]())
