"""The task that every Python system runs. bullmq_app.js writes the same lines."""

import os
import time

_FILE = os.open(os.environ["BENCH_LEDGER"], os.O_WRONLY | os.O_APPEND)


def record(user: int) -> None:
    os.write(_FILE, b"%17.6f %9d\n" % (time.time(), user))
