"""An application that makes changes throughout a soak, and notes each one that returned."""

import itertools
import threading
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from chaos import order
from chaos.tasks import now
from chaos.workload import RETRIES
from jobtick import Scheduler, UnavailableError
from jobtick.outbox.relay import Relay
from outboxes.shop import Shop
from support.waiting import wait_for


class Change(NamedTuple):
    kind: str
    id: str
    asked_at: float


class Client:
    def __init__(self, url, folder):
        self._shop, self.posted = (
            Shop(f"sqlite:///{folder}/outbox.db?timeout=30", url, "jobs").__enter__(),
            {},
        )
        self._relay = Relay(lambda *_, **__: None)
        self._jobs, self._stop = Scheduler(url, "jobs"), threading.Event()
        self.returned, self.rounds, self.overrides = [], [], 0
        self._thread = threading.Thread(target=self._make_changes, daemon=True)
        self._thread.start()

    def stop(self):
        self._stop.set()
        self._thread.join()

    def close(self):
        self.stop()
        self._relay.close(30)
        self._shop.__exit__()

    def misdelivered(self, since):
        """A sentence for each row of its outbox, from that time on, that has not made exactly one run."""
        wait_for(lambda: not self._shop.left(), "the outbox to empty")
        runs = Counter(run.kwargs["number"] for run in self._jobs.runs("posted", limit=100_000))
        wrong = [number for number, at in self.posted.items() if at > since and runs[number] != 1]
        return [f"change lost or repeated: row {number} made {runs[number]} runs" for number in wrong]

    def _make_changes(self):
        override_at = 0
        for number in itertools.count():
            if self._stop.wait(0.1):
                return
            self.posted[number] = now()
            with self._shop.Session.begin() as session:
                self._shop.outbox.enqueue(session, "posted", kwargs={"number": number}, **RETRIES)
            with suppress(UnavailableError):
                asked_at = now()
                self.returned.append(Change("enqueue", self._jobs.enqueue("errand").id, asked_at))
                if number % 20 == 0 and (held := order.hold_and_enqueue(self._jobs)):
                    self.rounds.append(held)
                if asked_at >= override_at:
                    override_at = asked_at + 2.5
                    self._jobs.enqueue_many(["brief"] * 100)
                    with suppress(LookupError):
                        self._jobs.override("overridden", every="1s", until="1500ms")
                        self.overrides += 1
                if number % 5 == 0:
                    self._jobs.upsert_schedule(id := f"note-{number}", at="2999-01-01T00:00Z", task="errand")
                    self.returned.append(Change("upsert", id, asked_at))
                    with suppress(LookupError):  # Redis has come back empty
                        self._jobs.pause(id)
                        self.returned.append(Change("pause", id, asked_at))
                        self._jobs.override(id, attempts=7)
                        self.returned.append(Change("override", id, asked_at))

    def disorder(self, since):
        def first_start(id):
            run = self._jobs.get_run(id)
            return run.attempts[0].started_at if run and run.attempts else None

        return order.check([each for each in self.rounds if each.asked_at > since], first_start)

    def lost(self, since):
        """A sentence for each change from that time on that Redis lacks."""
        is_there = {
            "enqueue": self._jobs.get_run,
            "upsert": self._jobs.get_schedule,
            "pause": lambda id: (schedule := self._jobs.get_schedule(id)) and schedule.paused,
            "override": lambda id: (schedule := self._jobs.get_schedule(id)) and schedule.attempts == 7,
        }
        return [
            f"change lost: the {kind} of {id}"
            for kind, id, asked_at in self.returned
            if asked_at > since and not is_there[kind](id)
        ]
