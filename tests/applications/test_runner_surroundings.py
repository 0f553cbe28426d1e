"""A Runner among the rest of its application: its clients, its programs, its RQ and its exit."""

import asyncio
import signal
import subprocess
import sys

import pytest
from redis import Redis

from jobtick import AsyncScheduler, Runner, Scheduler, task, upsert_schedule
from support.processes import alive
from support.waiting import attempts_spent, wait_for, wait_for_state

made_at_import, started = Scheduler(), []


@task("hosted-fans-out")
async def fans_out():
    made_at_import.enqueue("child", queue="later")
    upsert_schedule("from-a-task", cron="@yearly")
    async with AsyncScheduler() as jobs:
        await jobs.enqueue("child", queue="later")


@pytest.mark.single_server("a plain client follows no redirection")
@pytest.mark.parametrize("given_as", [str, Redis.from_url], ids=["a URL", "a client"])
def test_a_tasks_clients_go_to_its_runners_server_and_prefix(url, given_as):
    with Scheduler(url, "shop") as jobs, Runner(given_as(url), "shop"):
        wait_for_state(jobs, jobs.enqueue(fans_out, attempts=1), "succeeded")
        assert (len(jobs.runs("child")), bool(jobs.get_schedule("from-a-task"))) == (2, True)
        assert "'jobs' at localhost:6379" in repr(made_at_import)


@task("hosted-starts-a-program", keep_result=True)
def starts_a_program():
    beside = [each.pid for each in started if alive(each.pid)]
    started.append(subprocess.Popen(["sleep", "600"]))
    raise RuntimeError(f"beside {beside}")


def test_a_program_ends_with_the_failed_attempt_that_started_it(url, jobs):
    with Runner(url):
        run = wait_for_state(jobs, jobs.enqueue(starts_a_program, attempts=3, backoff="0s"), "failed")
    assert [attempt.error for attempt in run.attempts] == ["RuntimeError: beside []"] * 3
    assert [each.wait(30) for each in started] == [-signal.SIGTERM] * 3


def test_its_exit_waits_for_an_asyncio_task_that_an_attempt_has_left(url, jobs):
    done = []

    async def upload():
        while await asyncio.to_thread(jobs.workers):
            await asyncio.sleep(0.01)
        done.append(True)

    @task("hosted-uploads")
    async def uploads():
        wait_for(jobs.workers)
        asyncio.create_task(upload())  # noqa: RUF006

    with Runner(url):
        wait_for_state(jobs, jobs.enqueue(uploads), "succeeded")
    assert done


LEFT_AT_EXIT = """
import atexit, time, jobtick

jobs = jobtick.Scheduler()
jobtick.task("work")(lambda: None)
runner = jobtick.Runner().__enter__()
atexit.register(runner.__exit__, None, None, None)
jobs.wait(jobs.enqueue("work").id)


@atexit.register
def meanwhile():
    runs = jobs.enqueue_many(["work"] * 10, attempts=1)
    try:
        jobs.wait(runs[0].id, 0.5)
    except TimeoutError:
        pass
"""


def test_once_python_has_begun_to_exit_it_takes_no_run(jobs, processes, program_env):
    assert processes.start(sys.executable, "-c", LEFT_AT_EXIT, env=program_env).wait() == 0
    assert [(run.state, run.attempts) for run in jobs.runs("work")[:10]] == [("queued", ())] * 10


BLOCKED = """
import time
from contextlib import asynccontextmanager

from fastapi import FastAPI
import jobtick
from jobtick_workers.hosted import services

services.GRACE = 1.5
jobtick.task("blocks")(lambda: (print("in the call"), time.sleep(600)))


@asynccontextmanager
async def lifespan(app):
    async with jobtick.Runner(grace="0s"):
        yield


app = FastAPI(lifespan=lifespan)
"""


def test_a_run_whose_process_exits_under_it_at_a_shutdown_loses_no_attempt(serve, jobs, redis, rig, tmp_path):
    (tmp_path / "blocked.py").write_text(BLOCKED)
    application = serve("blocked:app")
    run = jobs.enqueue("blocks")
    application.wait_for_output("in the call")
    application.stop()
    for _ in range(40):
        rig.tick("2s")
    handed_back = jobs.get_run(run.id)
    assert (handed_back.state, len(handed_back.attempts), attempts_spent(redis, run)) == ("queued", 1, 0)
    assert "shutting down" in handed_back.attempts[0].error
