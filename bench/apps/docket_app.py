"""Docket's perpetual tasks. `serve IN_FLIGHT` runs them; `register ORDER` adds them."""

import asyncio
import os
import sys
import time
from datetime import UTC, datetime, timedelta

import ledger
from docket import Docket, Perpetual, Worker
from orders import read_order

# Each task in flight can hold a connection, and redis-py's pool otherwise stops at 100.
URL = f"redis://127.0.0.1:{os.environ['BENCH_PORT']}/0?max_connections=5000"
# It polls for due tasks, by default four times a second, which would count against it.
POLL = timedelta(milliseconds=25)
DAILY = Perpetual(every=timedelta(days=1))


async def wait(user: int, seconds: float, again: Perpetual = DAILY) -> None:
    await ledger.wait(user, seconds)


async def register(docket: Docket) -> None:
    order = read_order()
    due, started = datetime.fromtimestamp(order.due, UTC), time.perf_counter()
    await docket.add_many(
        docket.call(wait, when=due, key=f"digest:user:{user}")(user, order.waits)
        for user in range(order.count)
    )
    print(time.perf_counter() - started)


async def serve(docket: Docket) -> None:
    docket.register(wait)
    async with Worker(
        docket, concurrency=int(sys.argv[2]), minimum_check_interval=POLL, scheduling_resolution=POLL
    ) as worker:
        await worker.run_forever()


async def main() -> None:
    async with Docket(url=URL) as docket:
        await (register if sys.argv[1] == "register" else serve)(docket)


if __name__ == "__main__":
    asyncio.run(main())
