"""The tasks that every Python system runs. bullmq_app.js writes the same lines."""

import asyncio
import os
import time

_FILE = os.open(os.environ["BENCH_LEDGER"], os.O_WRONLY | os.O_APPEND)


def record(user: int) -> None:
    os.write(_FILE, b"%17.6f %9d\n" % (time.time(), user))


async def wait(user: int, seconds: float) -> None:
    """Writes one line as it begins and one as it ends."""
    record(user)
    await asyncio.sleep(seconds)
    record(user)
