"""Starts `jobtick` with a wrong clock, or with a safeguard taken out on purpose.

CHAOS_SKEW=90 python -m chaos.launcher ticker
"""

import logging
import os
import sys
import threading
import time
from pathlib import Path

# For each safeguard that is in a script: its file, its words, and what takes their place.
IN_SCRIPTS = {
    "cas": ("schedules/scripts/apply_plans", " and state.next == plan.seen", ""),
    "fence": ("runs/leases", "return rules.lock ~= nil or", "return false and"),
}
SAFEGUARDS = (*IN_SCRIPTS, "wait")


def url_options(broken):
    return "?wait_for_replica=false" * (broken == "wait")


def start(processes, *args, url, cwd, skew=0, broken=None, quiet=False, env=None):
    paths = [str(Path(__file__).parent.parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    settings = {
        "JOBS_REDIS_URL": url,
        "JOBS_PREFIX": None,
        "PYTHONPATH": os.pathsep.join(paths),
        "CHAOS_SKEW": skew,
        "CHAOS_BROKEN": broken,
        "CHAOS_QUIET": quiet or None,
    }
    return processes.start(sys.executable, "-m", "chaos.launcher", *args, env=settings | (env or {}), cwd=cwd)


def skew_clocks(seconds):
    wall, wall_ns, steady = time.time, time.time_ns, time.monotonic
    time.time = lambda: wall() + seconds
    time.time_ns = lambda: wall_ns() + int(seconds * 1e9)
    time.monotonic = lambda: steady() + abs(seconds)


def break_script(name, words, others):
    from jobtick.store import loader

    texts = loader.sources()
    if words not in texts[name]:
        sys.exit(f"{name}.lua no longer holds {words!r}, so there is nothing to break.")
    texts[name] = texts[name].replace(words, others)
    loader.bundle.cache_clear()


def host_a_runner(lease):
    import chaos.declared  # noqa: F401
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
    if edit := IN_SCRIPTS.get(os.environ.get("CHAOS_BROKEN")):
        break_script(*edit)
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
