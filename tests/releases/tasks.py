"""Tasks for the workers of every release, so they use nothing that the oldest lacks."""

import json
import time
from pathlib import Path

from jobtick import current_run, task


@task
def job(says="", failures=0, hangs_once=False):
    run = current_run()
    entry = {
        "event": "start",
        "schedule": run.schedule_id,
        "slot": run.scheduled_for.timestamp(),
        "attempt": run.attempt,
        "says": says,
    }
    with Path("ledger.jsonl").open("a") as ledger:
        ledger.write(json.dumps(entry) + "\n")
    print(says)
    if run.attempt <= failures:
        raise RuntimeError(f"failure number {run.attempt}")
    while hangs_once and run.attempt == 1:
        time.sleep(1)
