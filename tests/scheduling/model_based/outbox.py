"""Senders that read an outbox's rows, and then go on a request at a time, stall for long, or die.

The table is a list here. Each sender reads from its start, as one does that has looked for earlier rows.
"""

import random
import time
from collections import Counter

from jobtick import Schedule, UnavailableError
from jobtick.model.enqueue_request import make_request
from jobtick.store.outbox import delivery, messages


class Outboxes:
    def __init__(self, rig, seed):
        self.rig, self.jobs, self.dice, self.met = rig, rig.jobs, random.Random(seed), Counter()
        self.rows, self.senders, self.written = [], [], 0
        self.runs, self.hours = [], {}

    def commit(self):
        self.written += 1
        id, hour = self.dice.choice("ab"), self.dice.randrange(6)
        if self.dice.random() < 0.4:
            message = messages.Enqueue.of(make_request("t", {"args": [self.written]}), "jobs")
            self.runs.append(self.written)
        elif hour:
            message, self.hours[id] = messages.Upsert.of(Schedule(id, cron=f"0 {hour} 1 6 *")), hour
        else:
            message = messages.Remove.of(id)
            self.hours.pop(id, None)
        token, text = f"token{self.written}", messages.encode(message)
        self.rows.append(delivery.Row(self.written, token, message.subject, text, 0, 0, None))

    def read(self):
        if rows := self.rows[: self.dice.randint(1, 5)]:
            operation = delivery.deliver(self.rig.link, rows, time.monotonic())
            self.senders.append([operation, next(operation), rows])

    def step(self, sender=None):
        if not (sender := sender or (self.senders and self.dice.choice(self.senders))):
            return
        operation, request, rows = sender
        answer = self.rig.link._serve(request)
        self.met[answer.get("outbox")] += 1
        try:
            sender[1] = operation.send(answer)
        except UnavailableError:
            self.senders.remove(sender)
        except StopIteration as end:
            assert end.value == {}
            self.senders.remove(sender)
            self._delete(rows)

    def _delete(self, rows):
        self.met["delivered twice"] += not set(rows) <= set(self.rows)
        self.rows = [row for row in self.rows if row not in rows]
        if self.dice.random() < 0.8:
            self.rig.link.run(delivery.confirm_deletion([row.token for row in rows]))

    def die(self):
        if self.senders:
            self.senders.pop(self.dice.randrange(len(self.senders)))

    def wait(self):
        self.rig.tick(self.dice.choice(["1s", "4m", "7m"]))

    def settle(self):
        """A new sender finishes. Those that had stalled then go on, and change nothing."""
        while self.rows:
            self.read()
            sender = self.senders[-1]
            while sender in self.senders:
                self.step(sender)
        while self.senders:
            self.step()
        assert sorted(run.args[0] for run in self.jobs.runs("t")) == self.runs
        assert {each.id: int(each.cron.split()[1]) for each in self.jobs.get_schedules()} == self.hours
