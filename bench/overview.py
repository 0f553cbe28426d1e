"""Times the dashboard's pages as the number of schedules grows: `python -m bench.overview [SIZE...]`."""

import argparse
import io
import re
import statistics
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, redirect_stderr
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from pathlib import Path
from socket import socket

from bench.rig import BenchError, Rig, fresh_rig
from jobtick import Schedule, Scheduler
from jobtick.testing import run_until, set_time

PAGES = {"/": 60, "/?page=150": 20, "/?q=user:777": 5, "/forecast": 5, "/metrics": 5}
ZONES = ("America/New_York", "Asia/Tashkent", "Europe/Berlin", "UTC")
SERVER = ("--appendonly", "no", "--slowlog-log-slower-than", "1000", "--slowlog-max-len", "100000")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.overview", description=__doc__)
    parser.add_argument("sizes", metavar="SIZE", nargs="*", type=int, default=[10_000, 100_000])
    sizes = parser.parse_args().sizes
    with ExitStack() as stack:
        rigs = [stack.enter_context(fresh_rig(SERVER)) for _ in sizes]
        ports = [_prepare(rig, size) for rig, size in zip(rigs, sizes, strict=True)]
        print(f"{'median ms':16}", *(f"{size:>10,}" for size in sizes), f"{'ratio':>7}")
        for path, repeats in PAGES.items():
            # The sizes take turns, so that other load on the machine falls on all alike.
            rounds = [[_time(port, path) for port in ports] for _ in range(repeats + 1)][1:]
            medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
            print(f"{path:16}", *(f"{each:10.1f}" for each in medians), f"{medians[-1] / medians[0]:7.2f}")
        print(f"{'slowest script':16}", *(f"{rig.slowest_command()[0]:10.1f}" for rig in rigs))


def _prepare(rig: Rig, size: int) -> int:
    """Fill the server, start a dashboard on it, and answer its port."""
    now = datetime.now(UTC)
    with Scheduler(rig.url) as jobs:
        # These are due soonest, so the first page is theirs: each with a full strip, and one in five failing.
        set_time(jobs, now - timedelta(minutes=12))
        jobs.upsert_schedules(
            Schedule(f"busy:{n}", every="1m", task="math:sqrt", args=[n % 5 - 1], attempts=1)
            for n in range(min(size, 50))
        )
        with redirect_stderr(io.StringIO()):  # the tracebacks of those that fail
            run_until(jobs, now)
        # No ticker runs here, so none of the rest may fall due during the measurement.
        set_time(jobs, now + timedelta(hours=1))
        jobs.upsert_schedules(_digests(size - 50))
    with socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
    rig.start([Path(sys.executable).with_name("jobtick"), "web", "--port", str(port)])
    rig.wait_for(lambda: _listens(port), "the dashboard")
    rig.redis.slowlog_reset()
    return port


def _digests(count: int) -> Iterator[Schedule]:
    for n in range(count):
        yield Schedule(f"digest:user:{n}", cron=f"{n % 7 * 5} {n % 23} * * *", tz=ZONES[n % 4], task="digest")


def _listens(port: int) -> bool:
    with socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _time(port: int, path: str) -> float:
    started = time.perf_counter()
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path)
        answer = connection.getresponse()
        body = answer.read()
    elapsed = (time.perf_counter() - started) * 1000
    if answer.status != 200 or not re.search(rb"busy:|digest:", body):
        raise BenchError(f"{path} answered {answer.status}, with no schedule in it.")
    return elapsed


if __name__ == "__main__":
    main()
