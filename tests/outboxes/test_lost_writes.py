"""A row outlasts a Redis that has answered and then loses the write."""

import os
import shutil
import signal
import threading

import pytest

from jobtick import Runner, Scheduler
from jobtick.runtime.embedded import EmbeddedServer
from outboxes.shop import Shop
from support.reused_server import kill
from support.waiting import wait_for


@pytest.fixture
def syncing(tmp_path, processes):
    """A server with `everysec`, in a sync that does not end. It puts off each write for a second or two."""
    if not shutil.which("strace"):
        pytest.skip("strace is not on PATH")
    server = EmbeddedServer(tmp_path / "redis")
    server.start()
    try:
        stall = ["-e", "trace=fdatasync", "-e", "inject=fdatasync:delay_enter=600s"]
        tracer = processes.start("strace", "-f", "-p", server.pid, *stall)
        wait_for(lambda: "attach" in tracer.output)
        if "not permitted" in tracer.output:
            pytest.skip("this user may not trace its processes")
        with Scheduler(server.url) as jobs:
            redis = jobs._link.client
            wait_for(lambda: redis.incr("busy") and redis.info("persistence")["aof_pending_bio_fsync"])
        yield server, tracer
    finally:
        tracer.kill()
        kill(server)


@pytest.mark.long
@pytest.mark.parametrize("change", ["enqueue", "upsert"])
def test_a_row_is_kept_until_redis_has_written_it(syncing, tmp_path, change):
    server, tracer = syncing
    with Shop(f"sqlite:///{tmp_path}/app.db", server.url) as shop, Scheduler(server.url) as jobs:
        with shop.Session.begin() as session:
            if change == "enqueue":
                shop.outbox.enqueue(session, "t")
            else:
                shop.outbox.upsert_schedule(session, "a", every="1d", queue="idle")
        os.kill(server.pid, signal.SIGKILL)
        tracer.kill()  # which would hold up its end
        server.stop()
        server.start()
        with Runner(server.url, queues=["elsewhere"]):
            wait_for(lambda: not shop.left())
        assert len(jobs.runs("t") if change == "enqueue" else [*jobs.get_schedules()]) == 1


@pytest.mark.long
def test_rows_go_even_if_redis_always_has_something_to_write(syncing, tmp_path):
    url, done = syncing[0].url, threading.Event()
    with Shop(f"sqlite:///{tmp_path}/app.db", url) as shop, Scheduler(url) as jobs:

        def write():
            while not done.is_set():
                jobs._link.client.incr("busy")

        writers = [threading.Thread(target=write) for _ in range(4)]
        with shop.dying() as session:
            shop.outbox.enqueue(session, "t")
        try:
            for each in writers:
                each.start()
            with Runner(url, queues=["elsewhere"]):
                wait_for(lambda: not shop.left())
        finally:
            done.set()
            for each in writers:
                each.join()
        assert len(jobs.runs("t")) == 1


@pytest.mark.parametrize("lost", ["the run and its mark", "the mark"])
def test_a_row_always_makes_the_same_run(shop, jobs, lost):
    with shop.dying() as session:
        shop.outbox.enqueue(session, "t")
    [row] = shop.execute(shop.table.select())

    def deliver():
        with Runner(shop.outbox._source.link.server, queues=["elsewhere"]):
            wait_for(lambda: not shop.left())
        return [(run.id, run.state) for run in jobs.runs("t")]

    [(id, _)] = deliver()
    jobs.cancel(id)
    if lost == "the mark":
        assert jobs._link.client.delete(f"{jobs._link.keys.own}delivered")
    else:
        jobs._link.client.flushall()
    shop.execute(shop.table.insert(), row._asdict())
    assert deliver() == [(id, "cancelled" if lost == "the mark" else "queued")]


def test_the_runs_of_one_transaction_have_ids_in_the_order_of_the_calls(shop, jobs):
    with shop.Session.begin() as session:
        for number in range(40):
            shop.outbox.enqueue(session, "t", args=[number], at="2999-01-01")
    assert [run.args[0] for run in sorted(jobs.runs("t", limit=40), key=lambda run: run.id)] == [*range(40)]
