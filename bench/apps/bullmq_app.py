"""BullMQ for Python's job schedulers. `serve IN_FLIGHT` runs the jobs; `register ORDER` adds them."""

import asyncio
import os
import sys
import time

import ledger
from bullmq import Job, Queue, Worker
from orders import read_order

CONNECTION = {"host": "127.0.0.1", "port": int(os.environ["BENCH_PORT"])}


async def wait(job: Job, token: str) -> None:
    await ledger.wait(**job.data)


async def register(queue: Queue) -> None:
    order, started = read_order(), time.perf_counter()
    for user in range(order.count):
        data = {"user": user, "seconds": order.waits}
        await queue.upsertJobScheduler(f"digest:user:{user}", {"pattern": order.cron}, "wait", data)
    print(time.perf_counter() - started)


async def serve(queue: Queue) -> None:
    """A worker that has been idle does not wake for a burst, so this one is made ready and begins at the slot."""
    [soonest] = await queue.getJobSchedulers(0, 0, asc=True)
    worker = Worker(
        "jobs", wait, {"connection": CONNECTION, "concurrency": int(sys.argv[2]), "autorun": False}
    )
    await asyncio.sleep(soonest["next"] / 1000 - time.time())
    await worker.run()


async def main() -> None:
    queue = Queue("jobs", {"connection": CONNECTION})
    await (register if sys.argv[1] == "register" else serve)(queue)
    await queue.close()


if __name__ == "__main__":
    asyncio.run(main())
