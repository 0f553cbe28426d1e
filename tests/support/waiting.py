"""Waiting on a condition, in place of a sleep."""

import json
import time


def wait_for(condition, what="", timeout=30):
    """Call `condition` until it returns something true, and return that."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout} s for {what or 'a condition'}; last saw {value!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return value


def attempts_spent(redis, run):
    """How many of a run's attempts count against its `attempts`."""
    return json.loads(redis.hget("jobs:runs", run.id)).get("failures", 0)


def wait_for_state(jobs, run, state, timeout=30):
    """Wait until this run is in that state, and return it as it then stands."""
    __tracebackhide__ = True

    def reached():
        now = jobs.get_run(run.id)
        assert now is None or now.state == state or now.state.active, f"Wanted {state}, but it ended as {now}"
        return now if now and now.state == state else None

    return wait_for(reached, f"run {run.id} to be {state}", timeout)
