"""What the sample tasks wrote, outside Redis."""

import json
import os
import time

from jobtick import current_run
from support.waiting import wait_for


def note(event, **more):
    """For a task to call."""
    run = current_run()
    entry = {
        "event": event,
        "run": run.id,
        "schedule": run.schedule_id,
        "slot": run.scheduled_for.timestamp(),
        "attempt": run.attempt,
        "time": time.time(),
        "pid": os.getpid(),
        **more,
    }
    with open("ledger.jsonl", "a") as ledger:
        ledger.write(json.dumps(entry) + "\n")


class Ledger:
    def __init__(self, folder):
        self._path = folder / "ledger.jsonl"

    def entries(self, event=None):
        lines = self._path.read_text().split("\n")[:-1] if self._path.exists() else []
        return [entry for entry in map(json.loads, lines) if event in (None, entry["event"])]

    def wait(self, count=1, event="start", timeout=30):
        wait_for(lambda: len(self.entries(event)) >= count, f"{count} {event!r} in the ledger", timeout)
        return self.entries(event)

    def never_together(self):
        """Whether each start was followed by its end before the next start."""
        events = [entry["event"] for entry in self.entries()]
        return events == (["start", "end"] * len(events))[: len(events)]
