"""Tasks for real workers to run. They write what they do to ledger.jsonl in the worker's folder."""

import asyncio
import builtins
import ctypes
import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

from jobtick import PermanentError, current_run, task
from support.ledger import note


@task
def record(*args, **kwargs):
    note("start", args=args, kwargs=kwargs)


@task
async def record_async():
    await asyncio.sleep(0)
    note("start", loop=id(asyncio.get_running_loop()))


@task
def slow(seconds):
    note("start")
    time.sleep(seconds)
    note("end")


@task
def gated(gate="gate"):
    """Runs until the file exists."""
    note("start")
    print("waiting at the gate")
    try:
        while not Path(gate).exists():
            time.sleep(0.01)
    finally:
        note("end")
    print("through the gate")


@task
def mostly_brief(odd=None):
    note("start")
    if odd == "print":
        print("printed")
    elif odd == "crash":
        os._exit(3)
    elif odd == "raise":
        raise RuntimeError("boom")
    while odd == "wait" and not Path("gate").exists():
        time.sleep(0.01)


@task
def flaky(failures):
    note("start")
    if current_run().attempt <= failures:
        raise RuntimeError(f"failure number {current_run().attempt}")


@task(retry_on=(OSError, TimeoutError))
def picky(*errors):
    """Raises the built-in exception of this name, or a group of several. With none it hangs."""
    note("start")
    raised = [getattr(builtins, name)("boom") for name in errors]
    while not raised:
        time.sleep(0.01)
    raise ExceptionGroup("several", raised) if raised[1:] else raised[0]


@task
def hopeless():
    raise PermanentError("the account is closed")


@task
def chatty():
    print("on stdout")
    print("on stderr", file=sys.stderr)
    logging.getLogger("billing").info("through logging")
    os.write(1, b"\xff\xfe\x00 binary\n")
    subprocess.run(["echo", "from a subprocess"], check=True)


@task
def swallows_everything():
    note("start")
    while True:
        try:
            time.sleep(0.05)
        except BaseException:
            note("swallowed")


@task
def returns_when_stopped():
    note("start")
    try:
        time.sleep(600)
    except BaseException:
        return


@task
def holds_the_gil(seconds):
    """Stuck in C: no Python code, signal handlers included, runs in this process meanwhile."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    note("start")
    ctypes.PyDLL(None).sleep(seconds)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
    note("end")


@task
def starts_a_subprocess():
    process = subprocess.Popen(["sleep", "600"])
    note("start", subprocess=process.pid)
    process.wait()


@task
def uses_a_pool():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        pool.apply_async(time.sleep, [600])
        note("start", result=pool.apply(abs, [-3]))


@task
def exits(status):
    sys.exit(status)


@task
def generator():
    yield
