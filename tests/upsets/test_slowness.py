"""Nothing slow stands between the supervisor and a lease, a timeout or a lock."""

import os
import re

import pytest

from support.processes import JOBTICK
from support.waiting import wait_for
from upsets.observing import CLEAN, ended, record


@pytest.mark.slow
def test_a_log_that_nobody_reads_holds_up_no_lock_or_timeout_and_its_drops_are_counted(
    jobs, ticker, processes, program_env, ledger, tmp_path, per_process
):
    os.mkfifo(tmp_path / "log")
    with open(os.open(tmp_path / "log", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe:
        ticker()
        argv = [JOBTICK, "worker", "--import", "upsets.tasks", "--show-output", "--lease", "2s"]
        argv += ["--concurrency", 2, "--per-process", per_process]
        processes.start("sh", "-c", 'exec "$@" 2>log', "sh", *argv, env=program_env, cwd=tmp_path)
        assert record(jobs, jobs.enqueue("floods_the_log", args=[6000])) == CLEAN
        first = jobs.enqueue("gated", lock="db", timeout="2500ms", attempts=1)
        ledger.wait()
        second = jobs.enqueue("slow", args=[0], lock="db")
        assert record(jobs, first) == ("failed", ["Timed out after 2s500ms."])
        assert record(jobs, second) == CLEAN
        assert [entry["event"] for entry in ledger.entries()] == ["flooded", *["start", "end"] * 2]

        log = bytearray()

        def dropped():
            while data := pipe.read(1 << 16):
                log.extend(data)
            return re.search(rb"log-dropped lines=(\d+)", log[-1000:])

        count = int(wait_for(dropped, "the count of dropped lines")[1])
    assert 6000 <= count + log.count(b"x" * 1000) < 6100


@pytest.mark.slow
def test_a_log_handler_that_hangs_holds_up_no_timeout_and_no_new_process(jobs, start, app):
    source = """
        import logging, time

        class Stuck(logging.Handler):
            def emit(self, record):
                if record.event == "running":
                    time.sleep(600)

        logging.getLogger("jobtick").addHandler(Stuck())
        logging.getLogger("jobtick").setLevel(logging.INFO)
    """
    start(*app(source), "--max-runs", 1)
    assert record(jobs, jobs.enqueue("gated", timeout="200ms", attempts=1)) == (
        "failed",
        ["Timed out after 200ms."],
    )
    assert record(jobs, jobs.enqueue("record")) == CLEAN


@pytest.mark.slow
@pytest.mark.parametrize(("concurrency", "per_process"), [(128, 1), (1, 128)])
def test_many_timeouts_at_once_far_from_redis_do_not_cost_another_run_its_lock(
    jobs, ticker, start, proxy, ledger, tmp_path, concurrency
):
    ticker()
    start("--url", proxy.url, "--lease", "5s", concurrency=concurrency)
    locked = jobs.enqueue("gated", lock="db", attempts=1)
    ledger.wait()
    runs = [
        jobs.enqueue("gated_async", args=["never"], timeout="8s", attempts=1, keep_failed=200)
        for _ in range(127)
    ]
    ledger.wait(128)
    proxy.latency = 0.1
    assert [record(jobs, run, 60) for run in runs] == [("failed", ["Timed out after 8s."])] * 127
    (tmp_path / "gate").touch()
    assert record(jobs, locked) == CLEAN


def test_of_a_long_output_only_what_is_new_is_sent(jobs, redis, start, tmp_path):
    start()
    run = jobs.enqueue("trickles")
    wait_for(lambda: jobs.logs(run.id).endswith("x\n"))
    with redis.monitor() as monitor:
        for number in range(3):
            (tmp_path / f"gate-{number}").touch()
            wait_for(lambda number=number: f"line {number}" in jobs.logs(run.id))
        redis.echo("enough")
        sent = "".join(each["command"] for each in iter_until(monitor, "ECHO enough"))
    assert "line 2" in sent
    assert "x" * 1000 not in sent
    live = jobs.logs(run.id)
    assert re.findall(r"line \d", live) == ["line 0", "line 1", "line 2"]
    (tmp_path / "gate-3").touch()
    (tmp_path / "gate").touch()
    assert re.findall(r"line \d", jobs.logs(ended(jobs, run).id)) == [f"line {n}" for n in range(4)]
    assert not redis.keys(f"jobs:output:{run.id}:*")


def iter_until(monitor, last):
    while (entry := monitor.next_command())["command"] != last:
        yield entry


@pytest.mark.slow
def test_a_new_run_wakes_one_idle_process(jobs, redis, start, app, tmp_path):
    start(
        *app("import jobtick, os\njobtick.on_worker_start(lambda: os.mkdir(f'up-{os.getpid()}'))"),
        concurrency=64,
    )
    wait_for(lambda: len(list(tmp_path.glob("up-*"))) == 64)
    assert record(jobs, jobs.enqueue("record")) == CLEAN
    with redis.monitor() as monitor:
        for _ in range(10):
            assert record(jobs, jobs.enqueue("record")) == CLEAN
        redis.echo("enough")
        looks = [
            each
            for each in iter_until(monitor, "ECHO enough")
            if re.match('EVALSHA .*"holder":', each["command"])
        ]
    assert 10 <= len(looks) <= 60
