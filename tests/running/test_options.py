"""Queue weights, forwarded logs, and the hooks that are async or come at the end."""

import json
from collections import Counter

import pytest

from support.dashboard import dashboard_client
from support.kinds import at_both
from support.waiting import wait_for, wait_for_state

HOOKS = """
import asyncio, atexit, contextlib, contextvars, logging, logging.handlers
from jobtick import around_attempt, current_run, on_worker_start, on_worker_stop, task

span = contextvars.ContextVar("span")

def tell(text):
    with open("told", "a") as file:
        print(text, file=file)

@around_attempt
def outer(run):
    tell(f"outer {run.task}")
    yield

@around_attempt
async def traced(run):
    token, host = span.set("traced"), asyncio.current_task()
    try:
        yield
    except OSError as error:
        tell(f"swallowed {error}")
    finally:
        span.reset(token)
        tell(f"same task {host is asyncio.current_task()}")

@contextlib.asynccontextmanager
async def transaction():
    await asyncio.sleep(0)
    yield
    tell("committed")

around_attempt(lambda run: transaction())

@task
def plain(fail=False):
    tell(f"{current_run().task} in {span.get()}")
    if fail:
        raise OSError("a fault")

@task
async def awaited(fail=False):
    plain(fail)

@on_worker_start
def start():
    logging.getLogger("buffered").addHandler(logging.handlers.MemoryHandler(99, target=logging.FileHandler("told")))
    atexit.register(tell, "atexit")

@on_worker_stop
def broken():
    raise OSError("it is gone")

@on_worker_stop
async def stop():
    await asyncio.sleep(0)
    logging.getLogger("buffered").warning("flushed")
    tell("stop")
"""


@at_both
def test_async_hooks_surround_both_kinds_of_task_and_stop_hooks_come_first_at_the_end(jobs, worker, tmp_path):
    (tmp_path / "hooks.py").write_text(HOOKS)
    process, expected = worker("--import", "hooks"), []
    for name in ("plain", "awaited"):
        wait_for_state(jobs, jobs.enqueue(name), "succeeded")
        failed = wait_for_state(jobs, jobs.enqueue(name, args=[True], attempts=1), "failed")
        assert failed.attempts[0].error == "OSError: a fault"
        for ending in ("committed", "swallowed a fault"):
            expected += [f"outer {name}", f"{name} in traced", ending, "same task True"]
    assert process.stop() == 0
    assert (tmp_path / "told").read_text().splitlines() == [*expected, "stop", "atexit", "flushed"]
    assert "hook-failed" in process.output
    assert "recycling" not in process.output


@at_both
def test_each_queue_gets_its_share_by_weight(jobs, worker, ledger):
    for queue in ("mail", "reports", "rare") * 60:
        jobs.enqueue("record", args=[queue], queue=queue)
    worker("mail=3", "empty=5", "reports=2", "rare")
    runs = {entry["run"]: entry["args"][0] for entry in ledger.wait(180)}
    shares = Counter(entry["args"][0] for entry in ledger.entries()[:96])
    assert len(runs) == 180
    assert shares == pytest.approx({"mail": 48, "reports": 32, "rare": 16}, abs=8)


@pytest.mark.parametrize(
    "words", [["mail=0"], ["mail=x"], ["mail="], ["mail=1001"], ["mail=2", "mail=3"], ["=2"]]
)
def test_a_bad_weight_is_refused(cli, words):
    result = cli("worker", *words)
    assert (result.returncode, "Invalid value for queue" in result.stderr) == (2, True)


@at_both
def test_forwarded_records_keep_their_level_and_name_their_run(jobs, worker):
    process = worker("--forward-logs", "--log-format", "json")
    run = wait_for_state(jobs, jobs.enqueue("logging:error", args=["no %s\nanswer", "bank"]), "succeeded")
    wait_for(lambda: '"event":"succeeded"' in process.output)
    [record] = [each for each in map(json.loads, process.output.splitlines()) if each["event"] == "log"]
    assert (record["level"], record["run"], record["message"]) == ("error", run.id, "no bank\nanswer")
    assert jobs.logs(run.id).count("no bank") == 1


def test_the_dashboard_and_its_api_show_how_many_attempts_a_worker_takes(url, worker):
    worker("--per-process", 600, concurrency=2)
    client = dashboard_client(url)
    [process] = wait_for(lambda: client.get("/api/status").json["processes"])
    assert (process["concurrency"], process["per_process"]) == (2, 600)
    assert "1,200 at a time from jobs" in client.get("/").text
