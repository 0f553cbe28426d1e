"""Tells whose work a thread or a program is."""

import os
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import wraps
from typing import Any

from jobtick_workers.executor.work import MARK, RunningWork, SoleWork, current, current_work


def attribute_to_work(replace: Callable[[Any, str, Any], object] = setattr) -> None:
    """Count as a task's own what it gives to a pool of threads, and the threads and programs that it starts."""
    submit, start = ThreadPoolExecutor.submit, subprocess.Popen.__init__
    start_thread = threading.Thread.start

    def call_as(work: RunningWork, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        token = current.set(work)
        try:
            return function(*args, **kwargs)
        finally:
            current.reset(token)

    def submit_for_work(
        pool: ThreadPoolExecutor, function: Callable[..., Any], /, *args: Any, **kwargs: Any
    ) -> Future[Any]:
        if work := current_work():
            return submit(pool, call_as, work, function, *args, **kwargs)
        return submit(pool, function, *args, **kwargs)

    @wraps(start_thread)
    def start_thread_for_work(thread: threading.Thread) -> None:
        if (
            SoleWork.left
            and (work := current.get() or SoleWork.left.get(threading.current_thread()))
            and work.over
        ):
            SoleWork.left[thread] = work
        start_thread(thread)

    @wraps(start)
    def start_for_work(process: "subprocess.Popen[Any]", /, *args: Any, **kwargs: Any) -> None:
        work = current_work()
        # `env` is the eleventh argument.
        if work and not SoleWork.work and kwargs.get("env") is None and len(args) < 11:
            kwargs["env"] = {**os.environ, MARK: work.mark}
        start(process, *args, **kwargs)
        if work and not work.over:
            work.programs = [*(each for each in work.programs if each.returncode is None), process]

    replace(threading.Thread, "start", start_thread_for_work)
    replace(ThreadPoolExecutor, "submit", submit_for_work)
    replace(subprocess.Popen, "__init__", start_for_work)
