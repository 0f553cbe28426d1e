"""Starts `jobtick` with a wrong clock, or with its compare-and-set broken on purpose.

CHAOS_SKEW=90 python -m chaos.launcher ticker
"""

import logging
import os
import sys
import threading
import time
from pathlib import Path

COMPARISON = " and state.next == plan.seen"


def start(processes, *args, url, cwd, skew=0, broken=False, quiet=False, env=None):
    paths = [str(Path(__file__).parent.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = {
        "JOBS_REDIS_URL": url,
        "JOBS_PREFIX": None,
        "PYTHONPATH": os.pathsep.join(paths),
        "CHAOS_SKEW": skew,
        "CHAOS_BROKEN": broken or None,
        "CHAOS_QUIET": quiet or None,
    }
    return processes.start(sys.executable, "-m", "chaos.launcher", *args, env=settings | (env or {}), cwd=cwd)


def skew_clocks(seconds):
    wall, wall_ns, steady = time.time, time.time_ns, time.monotonic
    time.time = lambda: wall() + seconds
    time.time_ns = lambda: wall_ns() + int(seconds * 1e9)
    time.monotonic = lambda: steady() + abs(seconds)


def break_compare_and_set():
    """Have apply_plans.lua apply a plan whether or not its slot is still the schedule's next."""
    from jobtick.store import loader

    texts, name = loader.sources(), "schedules/scripts/apply_plans"
    if COMPARISON not in texts[name]:
        sys.exit(f"apply_plans.lua no longer holds {COMPARISON!r}, so there is nothing to break.")
    texts[name] = texts[name].replace(COMPARISON, "")
    loader.bundle.cache_clear()


def host_a_runner(lease):
    from jobtick import Runner, UnavailableError

    logging.basicConfig(level="INFO", format="%(asctime)s %(name)s %(message)s")
    runner = Runner(per_process=20)
    object.__setattr__(runner._settings, "lease", lease * 1000)
    try:
        with runner:
            threading.Event().wait()
    except UnavailableError as error:
        sys.exit(str(error))


def main():
    if skew := float(os.environ.get("CHAOS_SKEW", 0)):
        skew_clocks(skew)
    if os.environ.get("CHAOS_BROKEN"):
        break_compare_and_set()
    if os.environ.get("CHAOS_QUIET"):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    if sys.argv[1] == "runner":
        host_a_runner(int(sys.argv[2]))
    if sys.argv[1] == "host":
        from chaos.host import serve

        serve(*sys.argv[2:])
    from jobtick.cli import main as jobtick

    jobtick()


if __name__ == "__main__":
    main()
