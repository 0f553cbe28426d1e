"""Who goes next: priorities, fair keys, pauses and limits, on two queues.

With no limits the model knows every turn. With them, it knows the order within a line, and what may start.
"""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass

from scheduling.model_based.rules import LOCKS, Rate

QUEUES, TASKS, PRIORITIES = ("jobs", "bulk"), ("mail", "export", "sync"), ("high", "normal", "low")


@dataclass(eq=False)
class Run:
    id: str
    task: str
    queue: str
    priority: str
    key: str
    lock: str | None
    rate: str | None
    tried: bool = False

    @property
    def line(self):
        return self.queue, self.priority, self.key, self.task, self.lock, self.rate


class Order:
    def __init__(self, rig, seed, limits):
        self.rig, self.jobs, self.dice, self.limits = rig, rig.jobs, random.Random(seed), limits
        self.now, self.met = 0, Counter()
        self.queued, self.running, self.pauses = [], {}, {}
        self.rates = {"api": Rate(most=2, span=3500), "smtp": Rate(most=5, span=2500)}
        # For each run, the keys that have been served since its own could have been.
        self.passed_by = defaultdict(set)

    def enqueue(self, may_limit=True):
        choose = self.dice.choice
        task, queue, key = choose(TASKS), choose(QUEUES[:1] * 2 + QUEUES), choose([None, "a", "b"])
        priority = choose(("normal",) * 3 + PRIORITIES)
        lock, rate = (
            choose([None, *each]) if self.limits and may_limit else None for each in (LOCKS, self.rates)
        )
        fields = {
            "queue": queue,
            "priority": priority,
            "fair_key": key,
            "lock": lock,
            "lock_size": LOCKS.get(lock),
        }
        if rate:
            fields |= {"rate": f"{self.rates[rate].most}/{self.rates[rate].span}ms", "rate_key": rate}
        for stored in self.jobs.enqueue_many(
            [task] * choose([1, 1, 1, 5]), backoff="0s", attempts=100, **fields
        ):
            assert stored.queue == queue
            self.queued.append(Run(stored.id, task, queue, priority, key or task, lock, rate))

    def take(self, queue=None):
        queue = queue or self.dice.choice(QUEUES)
        hands = self.rig.take_many(self.dice.choice([1, 1, 3]), [queue])
        for hand in hands:
            self._start(hand, queue)
        # A limit may be on offer to the other queue for a while.
        assert hands or not [run for run in self._startable(queue) if not (run.lock or run.rate)]
        return hands

    def take_batch(self):
        """Some of its runs are handed back, and are then where they were."""
        queue, brief = self.dice.choice(QUEUES), self.dice.sample(TASKS, 2)
        if self.dice.random() < 0.3:
            self.enqueue(may_limit=False)
        before = list(self.queued)
        hands = self.rig.take_batch(brief, 4, [queue])
        for hand in hands:
            self._start(hand, queue)
        runs = [self.running[hand] for hand in hands]
        assert len(runs) < 2 or all(
            run.task in brief and not (run.lock or run.rate or run.tried) for run in runs
        )
        for hand in hands[self.dice.randint(1, 4) :]:
            assert hand.return_unstarted() == "queued"
            del self.running[hand]
            self.met["prefetched and handed back"] += 1
            self.passed_by.clear()  # its key has had a turn
        self.queued = [run for run in before if run not in self.running.values()]

    def _start(self, hand, queue):
        startable = self._startable(queue)
        [run] = [each for each in startable if each.id == hand.run.id]
        rank = PRIORITIES.index(run.priority)
        free = [each for each in startable if not (each.lock or each.rate)]
        assert next(each for each in startable if each.line == run.line) is run
        assert all(PRIORITIES.index(each.priority) >= rank for each in free)
        self.met["passed a lower priority"] += any(each.priority != run.priority for each in free)
        if not self.limits:
            self._take_turn(run, [each for each in free if each.priority == run.priority])
        self.queued.remove(run)
        self.running[hand] = run
        self.met["started under both limits"] += bool(run.lock and run.rate)
        if run.rate:
            self.rates[run.rate].starts.append(self.now)

    def _take_turn(self, run, equals):
        """A key's oldest run goes, and no key has two turns while another waits for one."""
        assert next(each for each in equals if each.key == run.key) is run
        self.met["passed an older run of another key"] += equals[0] is not run
        for each in equals:
            if each.key == run.key:
                self.passed_by[each].clear()
            else:
                assert run.key not in self.passed_by[each]
                self.passed_by[each].add(run.key)

    def _startable(self, queue):
        holders, found = Counter(run.lock for run in self.running.values()), []
        for run in (each for each in self.queued if each.queue == queue):
            obstacles = {
                "held by its task's pause": ("task", run.task) in self.pauses,
                "held by its queue's pause": ("queue", queue) in self.pauses,
                "kept out by a lock": bool(run.lock) and holders[run.lock] >= LOCKS[run.lock],
                "kept out by a rate": bool(run.rate) and not self.rates[run.rate].allows(self.now),
            }
            self.met.update(obstacles)
            if obstacles["held by its task's pause"]:
                self.passed_by[run].clear()
            found += [run] * (not any(obstacles.values()))
        return found

    def finish(self, result=None):
        if self.running:
            hand = self.dice.choice(list(self.running))
            run, result = self.running.pop(hand), result or self.dice.choice(["succeeded"] * 5 + ["failed"])
            hand.finish(result)
            run.tried = True
            self.queued += [run] * (result == "failed")

    def wait(self):
        self.now += 1000
        for hand in self.running:
            hand.renew()
        self.rig.tick("1s")
        for what, ends in list(self.pauses.items()):
            if ends and ends <= self.now:
                self.met["pause over"] += 1
                del self.pauses[what]

    def cancel(self):
        if self.queued:
            run = self.queued.pop(self.dice.randrange(len(self.queued)))
            assert self.jobs.cancel(run.id) == [run.id]

    def pause(self):
        kind, name = what = self.dice.choice(
            [("task", each) for each in TASKS] + [("queue", each) for each in QUEUES]
        )
        span = self.dice.choice([None, 1000, 2000])
        self.jobs.pause(**{kind: name}, until=span and f"{span}ms")
        earlier = self.pauses.get(what, self.now + 1)
        self.pauses[what] = earlier and span and max(earlier, self.now + span)
        for run in self.queued:
            if ("task", run.task) == what:
                self.passed_by[run].clear()

    def resume(self):
        if self.pauses:
            del self.pauses[what := self.dice.choice(list(self.pauses))]
            assert self.jobs.resume(**dict([what])).name == what[1]

    def drain(self):
        """While both queues have free workers, no limit that has room holds a run back for over a second."""
        while self.pauses:
            self.resume()
        while self.queued or self.running:
            self.wait()
            while (
                self.running
                or [hand for queue in QUEUES for hand in self.take(queue)]
                or any(map(self.rig.depth, QUEUES))
            ):
                self.finish("succeeded")
            assert not [run for queue in QUEUES for run in self._startable(queue)]
