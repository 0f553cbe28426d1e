"""What the sample tasks wrote, outside Redis."""

import json

from support.waiting import wait_for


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
