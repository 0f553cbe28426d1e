"""Tasks that die, grow or are enqueued by RQ itself. Schedules name them as faults.tasks:NAME."""

import ctypes
import os
import resource
import signal
import subprocess
import time
from pathlib import Path

from sample_tasks import note

from jobtick import current_run

hoard = []


def hangs_once():
    """The first attempt waits for ever, with a subprocess."""
    if current_run().attempt > 1:
        return note("start")
    process = subprocess.Popen(["sleep", "600"])
    note("start", subprocess=process.pid)
    return process.wait()


def dies_once(how):
    note("start")
    if current_run().attempt == 1:
        print("last words")
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        {
            "segfault": lambda: ctypes.string_at(0),
            "exit": lambda: os._exit(3),
            "exit-0": lambda: os._exit(0),
            "kill": lambda: os.kill(os.getpid(), signal.SIGKILL),
        }[how]()


def grows(megabytes):
    note("start")
    hoard.append(b"x" * (megabytes << 20))


def add(one, other):
    return one + other


def plain_hang():
    Path("pid").write_text(str(os.getpid()))
    time.sleep(600)


def plain_poll():
    """On a thread, a timeout reaches only code that is not in one long call."""
    while True:
        time.sleep(0.01)


def plain_failure():
    raise RuntimeError("the plain job failed")


def plain_callback(job, *outcome):
    job.meta["called"] = True
    job.save_meta()
