"""Random operations against the real scripts, beside a model that knows only the documented rules."""

import random
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta

import pytest

from jobtick.services.ticker import plan_batch
from jobtick.store import slots
from support.rig import MONDAY

ATTEMPTS = 2


@dataclass
class Model:
    """One schedule. Times are whole seconds from MONDAY, and a slot's state is what its history must say."""

    created: int
    every: int
    overlap: str
    missed: str
    next: int | None
    slots: dict = field(default_factory=dict)
    released: list = field(default_factory=list)
    parked: list = field(default_factory=list)
    failures: Counter = field(default_factory=Counter)
    stopping: set = field(default_factory=set)
    final: set = field(default_factory=set)

    def slot_after(self, now):
        return now + self.every - (now - self.created) % self.every

    def due(self, now):
        return [] if self.next is None else list(range(self.next, now + 1, self.every))

    def tick(self, now):
        if due := self.due(now):
            to_run = due if self.missed == "all" else due[-1:]
            self.slots |= dict.fromkeys(due[: -len(to_run)], "missed")
            for slot in to_run:
                self.admit(slot)
            self.next = self.slot_after(now)

    def admit(self, slot):
        assert slot not in self.slots
        self.slots[slot] = "queued"
        if self.overlap == "allow" or not (self.released or self.parked):
            self.released.append(slot)
        elif self.missed != "all" and (self.overlap == "skip" or (self.overlap == "queue" and self.parked)):
            self.slots[slot] = "skipped"
        else:
            if self.overlap == "replace":
                self.halt(self.stopping)
            self.parked.append(slot)
            self.promote()

    def halt(self, marks):
        for slot in self.parked + self.released:
            if self.slots[slot] == "running":
                marks.add(slot)
            else:
                self.slots[slot] = "cancelled"
        self.parked, self.released = [], [slot for slot in self.released if self.slots[slot] == "running"]

    def promote(self):
        if self.parked and not self.released:
            self.released.append(self.parked.pop(0))

    def finish(self, slot, result):
        self.failures[slot] += result == "failed"
        if result != "succeeded" and slot in self.stopping:
            self.slots[slot] = "cancelled"
        elif result == "failed" and self.failures[slot] < ATTEMPTS and slot not in self.final:
            self.slots[slot] = "queued"
            return
        else:
            self.slots[slot] = result
        self.released.remove(slot)
        self.promote()

    def skip_overdue(self, now):
        self.slots |= dict.fromkeys(self.due(now), "skipped")


class World:
    def __init__(self, rig, seed):
        self.rig, self.jobs, self.dice = rig, rig.jobs, random.Random(seed)
        self.now = 0
        self.models = {}
        self.hands = []
        self.old_plans = []
        self.started = set()
        self.generation = 0

    def pick(self):
        return self.dice.choice(sorted(self.models)) if self.models else None

    def register(self, id, model):
        return self.jobs.upsert_schedule(
            id,
            every=f"{model.every}s",
            overlap=model.overlap,
            missed=model.missed,
            args=[self.dice.randrange(2)],
            attempts=ATTEMPTS,
            backoff="0s",
            keep_succeeded=1000,
            keep_failed=1000,
        )

    def create(self):
        if len(self.models) < 4:
            self.generation += 1
            overlap = ("skip", "allow", "replace", "queue")[self.generation % 4]
            missed = "once" if overlap == "replace" else self.dice.choice(["once", "once", "all"])
            model = self.models[f"s{self.generation}"] = Model(
                self.now, self.dice.randint(1, 4), overlap, missed, self.now
            )
            assert self.register(f"s{self.generation}", model).status == "created"

    def upsert(self):
        if id := self.pick():
            model, every = self.models[id], self.dice.choice([None, None, 2, 3])
            if every and every != model.every:
                model.skip_overdue(self.now)
                model.every = every
                model.next = None if model.next is None else model.slot_after(self.now)
            assert self.register(id, model).status != "created"

    def wait(self):
        seconds = self.dice.choice([1, 1, 1, 2, 7])
        self.now += seconds
        self.rig.sleep(timedelta(seconds=seconds))

    def tick(self):
        while plans := plan_batch(self.rig.link.run(slots.read_due("ticker", 100)))[0]:
            self.rig.link.run(slots.apply_plans(plans))
            self.old_plans.append(plans)
        for model in self.models.values():
            model.tick(self.now)

    def resend(self):
        if self.old_plans:
            assert self.rig.link.run(slots.apply_plans(self.dice.choice(self.old_plans))) == []

    def take(self):
        ready = {
            (id, slot)
            for id, model in self.models.items()
            for slot in model.released
            if model.slots[slot] == "queued"
        }
        hand = self.rig.take()
        assert bool(hand) == bool(ready)
        if hand:
            id, slot = hand.run.schedule_id, seconds(hand.run.scheduled_for)
            assert (id, slot) in ready
            assert (id, slot, hand.run.attempt) not in self.started
            self.started.add((id, slot, hand.run.attempt))
            model = self.models[id]
            model.slots[slot] = "running"
            assert model.overlap == "allow" or Counter(model.slots.values())["running"] == 1
            self.hands.append(hand)

    def finish(self):
        if self.hands:
            hand, result = (
                self.hands.pop(self.dice.randrange(len(self.hands))),
                self.dice.choice(["succeeded", "failed"]),
            )
            for _ in range(self.dice.randint(1, 2)):
                hand.finish(result)
            if model := self.models.get(hand.run.schedule_id):
                model.finish(seconds(hand.run.scheduled_for), result)

    def pause(self):
        if id := self.pick():
            self.jobs.pause(id)
            model = self.models[id]
            model.skip_overdue(self.now)
            model.next = None
            model.halt(model.final)

    def resume(self):
        if id := self.pick():
            self.jobs.resume(id)
            if self.models[id].next is None:
                self.models[id].next = self.models[id].slot_after(self.now)

    def remove(self):
        if id := self.pick():
            self.compare()
            assert self.jobs.remove_schedule(id)
            del self.models[id]

    def compare(self):
        stored = list(self.jobs.get_schedules())
        assert [each.id for each in stored] == sorted(self.models)
        for schedule in stored:
            model, recorded = self.models[schedule.id], []
            assert (schedule.next and seconds(schedule.next)) == model.next
            for run in self.jobs.runs(schedule.id):
                covered = [
                    slot
                    for slot in model.slots
                    if seconds(run.scheduled_for) <= slot <= seconds(run.last_slot)
                ]
                assert len(covered) == run.slots
                recorded += [(slot, run.state) for slot in covered]
            assert sorted(recorded) == sorted(model.slots.items())


def seconds(moment):
    return int((moment - MONDAY).total_seconds())


@pytest.mark.parametrize("seed", range(12))
def test_the_scripts_agree_with_the_model(rig, seed):
    world = World(rig, seed)
    weights = {
        "create": 4,
        "upsert": 5,
        "wait": 20,
        "tick": 20,
        "resend": 5,
        "take": 22,
        "finish": 16,
        "pause": 2,
        "resume": 6,
        "remove": 1,
    }
    for step, name in enumerate(world.dice.choices(list(weights), list(weights.values()), k=700)):
        getattr(world, name)()
        if step % 25 == 0:
            world.compare()
    world.compare()
    assert len(world.started) > 40
