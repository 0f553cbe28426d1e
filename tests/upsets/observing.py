"""What the tests of upsets wait for and look at."""

from support.waiting import wait_for


def ended(jobs, run, timeout=15):
    """The run, once it has ended in any way."""
    return wait_for(
        lambda: not (now := jobs.get_run(run.id)).state.active and now, f"{run.id} to end", timeout
    )


def record(jobs, run, timeout=15):
    """Its last state, and the error of each attempt."""
    run = ended(jobs, run, timeout)
    return run.state, [attempt.error for attempt in run.attempts]


CLEAN = ("succeeded", [None])


def command(jobs, id, text, **fields):
    jobs.upsert_schedule(id, every="1h", command=text, **{"attempts": 1, **fields})
    return jobs.trigger(id)


def lines_of(process, event):
    return [line for line in process.output.splitlines() if f" worker {event} " in line]
