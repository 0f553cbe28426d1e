"""What the fault tests wait for and look at."""

import time

from jobtick.store.runs import attempts
from support.processes import alive
from support.waiting import wait_for


def wait_until_dead(*pids, timeout=10):
    wait_for(lambda: not any(map(alive, pids)), f"the processes {pids} to end", timeout)


def let_pass(jobs, seconds):
    """Wait until a ticker has reached a slot this far ahead, so that it was at work meanwhile."""
    first = jobs.upsert_schedule("metronome", every="200ms", queue="unserved").next
    wait_for(lambda: (jobs.get_schedule("metronome").next - first).total_seconds() > seconds, "time to pass")
    jobs.remove_schedule("metronome")


def outlast(seconds):
    """Keep a fault in force. Its length is the test's input, and not a wait for something to happen."""
    time.sleep(seconds)


def wait_for_more(ledger, count=3):
    ledger.wait(len(ledger.entries("start")) + count)


def assert_each_slot_ran_once(ledger, every):
    slots = sorted(round(entry["slot"] * 1000) for entry in ledger.entries("start"))
    assert slots == list(range(slots[0], slots[-1] + 1, every))


def finish_together(rig, hands, result="succeeded", output=""):
    """In one call, for attempts that were taken in one."""
    reports = [hand.report(result, output) for hand in hands]
    rig.link.run(attempts.exchange(hands[0].holder, reports, attempts.Wanted()))


def contents(redis):
    return {key: redis.dump(key) for key in redis.scan_iter()}


def go_back_to(redis, saved):
    """Replace all the data, in one step, by what `contents` gave."""
    with redis.pipeline() as pipeline:
        pipeline.flushall()
        for key, value in saved.items():
            pipeline.restore(key, 0, value)
        pipeline.execute()
