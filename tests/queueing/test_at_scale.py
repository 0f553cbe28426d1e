"""The queue with thousands of runs, on real processes. `pytest -s` shows the figures."""

import json
import threading
import time
from collections import deque
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from jobtick import Schedule, call
from jobtick.store.monitoring.snapshot import take_snapshot
from queueing import tasks
from support.waiting import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def per_process():
    return 20


def idle(redis, task):
    return not redis.exists(f"jobs:task:active:{task}")


def test_three_thousand_failures_are_one_alert_and_one_command_retries_them(
    jobs, redis, cli, spawn, ticker, worker, webhook, failures, tmp_path
):
    ticker()
    worker()
    spawn("watch", "--notify", webhook.url, "--interval", "1s").wait_for_output("started")
    jobs.enqueue_many((call(tasks.send, number) for number in range(10_000)), attempts=1)
    wait_for(lambda: idle(redis, "send"), "all to end", 120)
    listed = json.loads(cli("runs", "send", "--state", "failed", "--json").stdout)
    assert sorted(run["args"][0] for run in listed) == [number for number in range(10_000) if number % 10 < 3]

    (tmp_path / "mended").touch()
    assert jobs.wait(jobs.enqueue(call(tasks.send, 0)).id, "30s").state == "succeeded"
    assert "3,000 failed runs" in failures()["send"]
    assert cli("retry", "send", "--all").stdout == "retried 3,000 failures of send\n"
    wait_for(lambda: not failures(), "all to succeed", 120)

    webhook.wait("failed", "resolved")
    assert [alert["state"] for alert in webhook.alerts("failed")] == ["firing", "resolved"]


class LimitedServer(ThreadingHTTPServer):
    """Allows 50 requests in any second, and answers the others with 429 and the time to wait."""

    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.allowed, self.refused, self.lock = deque(maxlen=50), 0, threading.Lock()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        with server.lock:
            now = time.monotonic()
            wait = server.allowed[0] + 1 - now if len(server.allowed) == 50 else 0
            if wait > 0:
                server.refused += 1
            else:
                server.allowed.append(now)
        self.send_response(429 if wait > 0 else 200)
        self.send_header("Retry-After", f"{wait:.3f}")
        self.end_headers()

    def log_message(self, *details):
        pass


def test_two_thousand_schedules_keep_to_a_servers_rate(jobs, redis, ticker, worker):
    with LimitedServer() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        ticker()
        for _ in range(3):
            worker()
        due, work = datetime.now(UTC) + timedelta(seconds=1), call(tasks.fetch, server.server_port)
        ids = [f"user:{number}" for number in range(2000)]
        jobs.upsert_schedules(Schedule(id, at=due, task=work, rate="50/s", attempts=1) for id in ids)
        wait_for(
            lambda: jobs._link.run(take_snapshot()).endings.get("succeeded") == 2000, "all to succeed", 150
        )
        server.shutdown()
    attempts = [each for id in ids for each in jobs.runs(id)[0].attempts]
    starts = sorted(each.started_at for each in attempts)
    took = max(each.finished_at for each in attempts) - starts[0]
    print(f"{took.total_seconds():.1f} s, with {server.refused} requests refused")
    assert len(starts) == 2000 + server.refused
    assert min(later - first for first, later in zip(starts, starts[50:], strict=False)) >= timedelta(
        seconds=1
    )


def test_a_tenants_backlog_keeps_to_its_size_and_lets_another_tenant_by(jobs, redis, worker):
    worker(concurrency=2)
    runs = jobs.enqueue_many([call(tasks.pause, 0.005)] * 5000, lock="tenant:1", lock_size=4)
    jobs.wait(runs[100].id, "60s")
    others = [
        jobs.wait(jobs.enqueue(call(tasks.child, 0), lock="tenant:2", lock_size=4).id, "60s")
        for _ in range(20)
    ]
    wait_for(lambda: idle(redis, "pause"), "all to end", 150)
    print(
        "the other tenant waited at most",
        max(run.attempts[0].started_at - run.scheduled_for for run in others),
    )

    attempts = [run.attempts[0] for run in jobs.runs("pause")]
    assert len(attempts) == 5000
    assert others[-1].attempts[0].finished_at < max(each.started_at for each in attempts)
    running = most = 0
    for _, change in sorted(
        [(each.started_at, 1) for each in attempts] + [(each.finished_at, -1) for each in attempts]
    ):
        running += change
        most = max(most, running)
    assert most == 4
