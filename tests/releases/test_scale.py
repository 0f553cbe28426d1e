"""A large store migrates in short steps, with a progress bar."""

import os
import pty
import re
import subprocess
import time
from contextlib import suppress
from datetime import timedelta

import pytest

from releases.release import FIRST, SECOND
from releases.view import narrowed
from support.processes import environment

MILLISECOND = timedelta(milliseconds=1)
SCHEDULES, WITH_HISTORY, ENQUEUED = 100_000, 5000, 10_000
# Each schedule with a history has three runs, of which some fail. That was in 2020, so no lease is held now.
FILL = f"""
from datetime import UTC, datetime
from jobtick import Schedule
from support.rig import Rig

rig = Rig(jobs)
rig.set(datetime(2020, 1, 1, tzinfo=UTC))
jobs.upsert_schedules(
    Schedule(f"customer:{{n}}", every="1h", jitter="1m", attempts=1, task="app:report", args=[n])
    if n < {WITH_HISTORY} else Schedule(f"customer:{{n}}", cron="0 9 1 6 *", task="app:report", args=[n])
    for n in range({SCHEDULES})
)
for _ in range(3):
    rig.tick("61m")
    for n, hand in enumerate(iter(rig.take, None)):
        hand.finish("succeeded" if n % 10 else "failed", "one line of output\\n")
for n in range({ENQUEUED}):
    jobs.enqueue("app:mail", args=[n], queue="mail")
"""
SOME = [f"customer:{number}" for number in range(0, 2 * WITH_HISTORY, 97)]
PRINT_SOME = (
    "from releases.view import plain",
    f"plain([(jobs.get_schedule(id), jobs.runs(id)) for id in {SOME}])",
)


def on_a_terminal(release, *args):
    """Gives all that the command has shown."""
    screen, terminal = pty.openpty()
    env, shown = environment({**release.env, "TERM": "xterm", "COLUMNS": 100}), b""
    with subprocess.Popen([*release.program, *args], env=env, stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        with os.fdopen(screen, "rb", 0) as file, suppress(OSError):  # Linux ends it with an error
            while piece := file.read(65536):
                shown += piece
    assert process.returncode == 0, shown[-2000:]
    return re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode())


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("commit", [FIRST, SECOND])
def test_100_000_schedules_are_migrated_with_a_progress_bar(
    commit, released, present, allow_scan, jobs, redis
):
    released.api(FILL, timeout=600)
    before, memory = released.answer(*PRINT_SOME), redis.info()["used_memory"]
    announced = redis.xrange("jobs:alerts")
    allow_scan()
    redis.config_set("slowlog-log-slower-than", 1000)
    redis.config_set("slowlog-max-len", 10_000)
    redis.slowlog_reset()
    began = time.monotonic()
    shown = on_a_terminal(present, "migrate")
    print(
        f"{commit}: {time.monotonic() - began:.1f} s; the longest script took "
        f"{max(each['duration'] for each in redis.slowlog_get(10_000)) / 1000:.0f} ms; "
        f"{memory / 1e6:.0f} MB before, {redis.info()['used_memory'] / 1e6:.0f} MB after"
    )

    percents = [int(each) for each in re.findall(r"Migrating\D+(\d+)%", shown)]
    assert percents == sorted(percents) and percents[-1] == 100 and len(set(percents)) > 3
    assert re.search(r"migrated [\d,]+ records from format", shown)
    assert redis.hlen("jobs:states") == redis.zcard("jobs:due") == SCHEDULES
    assert narrowed(present.answer(*PRINT_SOME), like=before) == before
    assert len(announced) > 400 and redis.xrange("jobs:alerts") == announced
    assert redis.zcard("jobs:task:active:app:mail") == ENQUEUED
    failed, succeeded = (jobs.runs(state=state, limit=100_000) for state in ("failed", "succeeded"))
    assert (len(failed), len(succeeded)) == (0.3 * WITH_HISTORY, 2.7 * WITH_HISTORY)
    delays = [
        run.attempts[0].started_at - run.scheduled_for - run._lateness * MILLISECOND for run in succeeded
    ]
    assert delays.count(timedelta()) < 10, "jitter is taken for lateness"
