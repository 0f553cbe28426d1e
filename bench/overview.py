"""Times the dashboard's pages as schedules and failed runs grow: `python -m bench.overview [SIZE...]`."""

import argparse
import json
import secrets
import statistics
import sys
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from http.client import HTTPConnection
from pathlib import Path
from socket import socket
from typing import NamedTuple

from bench.dashboard_data import fill
from bench.rig import BenchError, Rig, Server, fresh_rig
from jobtick import Scheduler

SERVER = Server(
    ("--appendonly", "no", "--slowlog-log-slower-than", "1000", "--slowlog-max-len", "100000"), replica=False
)
_TOKEN = secrets.token_hex(24)
MOST_RATIO, MOST_SCRIPT_MS = 2, 25


class Page(NamedTuple):
    name: str
    path: str
    words: str  # that it must show
    may_grow: bool = False


PAGES = (
    Page("Overview", "/", "busy:1"),
    Page("Overview, page 150", "/?page=150", "digest:"),
    Page("Overview, a tag that all have", "/?tag=users", "digest:"),
    Page("Search", "/?q=user:777", "digest:user:777", may_grow=True),
    Page("Problems", "/problems", "TimeoutError"),
    Page("Runs", "/runs", "busy:"),
    Page("Runs, failed", "/runs?state=failed", "math domain error"),
    Page("Runs, queued", "/runs?state=queued", "Waiting for the lock"),
    Page("Runs, a tag that a ninth have", "/runs?tag=some", "digest:", may_grow=True),
    Page("Runs, 12 hours back", "/runs?until=12h", "digest:", may_grow=True),
    Page("Schedule", "/schedule?id=digest:user:777", "Created"),
    Page("Task, with its failures", "/schedule?id=charge", "Declined: order …"),
    Page("Failures, batch 9", "/failures?id=charge&batch=9", "Declined: order …"),
    Page("Failures, one group", "/failures?id=charge&group={group}", "This is one of them"),
    Page("Run, waiting for a lock", "/run?id={waiting}", "will go first"),
    Page("Tasks", "/tasks", "task:1"),
    Page("Workers", "/workers", "account:"),
    Page("Lock", "/line?lock=search", "20 of 20"),
    Page("Audit", "/audit?per_page=100", "digest:"),
    Page("Next 24 hours", "/forecast", "digest:"),
    Page("Minute", "/minute?at={minute}", "digest:"),
    Page("/metrics", "/metrics", "busy:"),
)


class Dashboard(NamedTuple):
    port: int
    names: dict[str, str]  # for the paths


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.overview", description=__doc__)
    parser.add_argument("sizes", metavar="SIZE", nargs="*", type=int, default=[10_000, 100_000])
    parser.add_argument("--repeats", type=int, default=15, help="requests for each page and size")
    options = parser.parse_args()
    if min(options.sizes) < 10_000 or options.repeats < 1:
        parser.error("give sizes of 10000 or more, and at least one repeat")
    now, over = datetime.now(UTC), []
    with ExitStack() as stack:
        rigs = [stack.enter_context(fresh_rig(SERVER)) for _ in options.sizes]
        dashboards = [_prepare(rig, size, now) for rig, size in zip(rigs, options.sizes, strict=True)]
        print(f"{'median ms':30}", *(f"{size:>10,}" for size in options.sizes), "  ratio  slowest script")
        for page in PAGES:
            for rig in rigs:
                rig.redis.slowlog_reset()
            # The sizes take turns, so that other load on the machine falls on all alike.
            rounds = [[_time(each, page) for each in dashboards] for _ in range(options.repeats + 1)][1:]
            medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
            ratio, script = medians[-1] / medians[0], max(rig.slowest_command()[0] for rig in rigs)
            print(f"{page.name:30}", *(f"{each:10.1f}" for each in medians), f"{ratio:7.2f} {script:15.1f}")
            if (ratio >= MOST_RATIO and not page.may_grow) or script > MOST_SCRIPT_MS:
                over.append(page.name)
    if over:
        sys.exit(
            f"{MOST_RATIO} times as slow, or with a script of over {MOST_SCRIPT_MS} ms: {'; '.join(over)}"
        )


def _prepare(rig: Rig, size: int, now: datetime) -> Dashboard:
    """Fill the server, and start a dashboard on it."""
    with Scheduler(rig.url) as jobs:
        fill(jobs, size, now)
        waiting = jobs.runs("index", limit=1)[0].id
    with socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
    rig.start([Path(sys.executable).with_name("jobtick"), "web", "--port", str(port), "--token", _TOKEN])
    rig.wait_for(lambda: _listens(port), "the dashboard")
    group = json.loads(_get(port, "/api/failures?id=charge"))["groups"][0]["id"]
    minute = f"{now + timedelta(hours=23):%Y-%m-%dT%H:%MZ}"
    return Dashboard(port, {"waiting": waiting, "group": group, "minute": minute})


def _listens(port: int) -> bool:
    with socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _get(port: int, path: str) -> str:
    with closing(HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", path, headers={"Authorization": f"Bearer {_TOKEN}"})
        answer = connection.getresponse()
        if answer.status != 200:
            raise BenchError(f"{path} answered {answer.status}.")
        return answer.read().decode()


def _time(dashboard: Dashboard, page: Page) -> float:
    started = time.perf_counter()
    body = _get(dashboard.port, page.path.format(**dashboard.names))
    elapsed = (time.perf_counter() - started) * 1000
    if page.words not in body:
        raise BenchError(f"{page.path} does not show {page.words!r}.")
    return elapsed


if __name__ == "__main__":
    main()
