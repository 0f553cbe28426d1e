"""Random programs of steps, sleeps and gathers, on the real executor and scripts, beside a model."""

import random
from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta

import pytest

from jobtick import StateError, call, current_run, task
from jobtick.store.runs.attempts import Outcome

ATTEMPTS = 2
OPTIONS = {"attempts": ATTEMPTS, "backoff": "0s"}
NAP = 2  # seconds
ACTIVE = ("queued", "running", "waiting")


class Killed(BaseException):
    pass


@dataclass(eq=False)
class Node:
    """A run. Its program is a list of "step", "sleep" and, for a gather, a list of nodes."""

    name: str
    parent: "Node | None" = field(repr=False)
    program: list = field(default_factory=list, repr=False)
    id: str | None = None
    scheduled: bool = False
    state: str | None = None  # until it has been made
    done: int = 0  # how many parts of its program have finished
    waits_in: int | None = None
    wakes: int | None = None
    failures: int = 0
    stopping: bool = False
    unresolved: bool = False
    dismissed: bool = False
    settled: str | None = None  # how it stands for its parent, once that cannot change
    redo: set = field(default_factory=set)
    unfinished: set = field(default_factory=set)  # the places that it has waited in, and not resumed from

    @property
    def root(self):
        return self.parent.root if self.parent else self

    @property
    def undone(self):
        return not self.settled and self.state not in ACTIVE

    @property
    def pending(self):
        return not self.settled and self.state in ACTIVE


class Families:
    def __init__(self, rig, seed):
        self.rig, self.jobs, self.dice = rig, rig.jobs, random.Random(seed)
        self.nodes, self.hands, self.met = {}, {}, Counter()
        self.now, self.paused = 0, False
        self.trap = None  # the step at which the next attempt meets trouble, and which
        self.did, self.expected = Counter(), Counter()
        self.function = task("node", **OPTIONS)(self._program)
        self.jobs.upsert_schedule(
            "nightly",
            cron="0 0 1 1 *",
            task="node",
            args=[None],
            overlap="allow",
            keep_failed=1000,
            keep_succeeded=1000,
        )

    def _program(self, name):
        run = current_run()
        node = self.nodes[name] if name else next(each for each in self.nodes.values() if each.id == run.id)
        for place, part in enumerate(node.program):
            if part == "step":
                assert run.step(str(place), self._step, node.name, place) == place
            elif part == "sleep":
                run.sleep(str(place), NAP)
            else:
                results = run.gather(str(place), [call(self.function, each.name) for each in part])
                assert results == [each.name if each.settled == "succeeded" else None for each in part]
        return node.name

    def _step(self, name, place):
        if self.trap and self.trap[0] == place:
            raise {"killed": Killed, "failed": OSError}[self.trap[1]]
        self.did[name, place] += 1
        return place

    def _grow(self, parent, levels):
        node = Node(f"n{len(self.nodes)}", parent)
        self.nodes[node.name] = node
        for kind in self.dice.choices(
            ["step", "sleep", "gather"], [3, 1, 3 * bool(levels)], k=2 + bool(levels)
        ):
            size = self.dice.choice([0, 1, 2, 2])
            node.program.append(
                [self._grow(node, levels - 1) for _ in range(size)] if kind == "gather" else kind
            )
        return node

    # Operations

    def begin(self):
        if sum(each.state in ACTIVE and not each.parent for each in self.nodes.values()) < 2:
            node = self._grow(None, 2)
            node.scheduled, node.state = not self.paused and self.dice.random() < 0.6, "queued"
            self.rig.sleep("1ms")
            node.id = (
                self.jobs.trigger("nightly")
                if node.scheduled
                else self.jobs.enqueue("node", args=[node.name])
            ).id

    def take(self):
        hand = self.rig.take()
        for node in self._in("queued"):  # one that a person has retried meanwhile goes as it comes up
            if node.parent and node.parent.stopping and not self.jobs.get_run(self._id(node)).state.active:
                self._end(node, "cancelled")
        ready = [each for each in self._in("queued") if not (self.paused and each.root.scheduled)]
        self.met["descendant held"] += any(each.parent and each not in ready for each in self._in("queued"))
        assert bool(hand) == bool(ready)
        if hand:
            [name] = hand.schedule.args
            node = self.nodes[name] if name else next(each for each in ready if each.id == hand.run.id)
            assert node in ready and node.id in (None, hand.run.id)
            node.id, node.state, self.hands[node] = hand.run.id, "running", hand
        return hand

    def finish(self, trouble=True):
        if not (node := self._pick(self.hands)):
            return
        hand = self.hands.pop(node)
        how = (
            self.dice.choice(["failed"] * 3 + ["killed", "unheard", "draining"] + [None] * 4)
            if trouble
            else None
        )
        self.trap = (self.dice.randrange(node.done, 4), how) if how in ("failed", "killed") else None
        ending = self._foresee(node, how)
        outcome = hand.attempt(lambda: how == "draining")
        assert "AssertionError" not in (outcome.error or "")
        if ending == "lost":
            hand.abandon(Outcome("lost", "Killed."))
        else:
            for _ in range(self.dice.randint(1, 2)):
                hand.perform(outcome)
        self._after_attempt(node, ending)

    def wait(self):
        self.now += 1
        self.rig.sleep(timedelta(seconds=1))
        for hand in self.hands.values():
            assert hand.renew()
        self.rig.tick()
        for node in self._in("waiting"):
            self._review(node)

    def cancel(self):
        if node := self._pick(each for each in self._in(*ACTIVE) if each.state != "queued"):
            assert self.jobs.cancel(node.id) == [node.id]
            self._cancel(node)

    def retry(self):
        if node := self._pick(self._in("failed", "cancelled", "waiting")):
            if node.state == "waiting":
                with pytest.raises(StateError):
                    self.jobs.retry(self._id(node))
            else:
                self.met["child retried by itself" if node.parent else "parent retried"] += 1
                self.jobs.retry(self._id(node))
                self._restart(node)

    def dismiss(self):
        if node := self._pick(
            each for each in self._in("failed", "cancelled") if each.parent and not each.dismissed
        ):
            assert self.jobs.dismiss(self._id(node)) == 1
            node.unresolved, node.dismissed, node.settled = False, True, node.settled or "dismissed"
            self.met["child dismissed"] += 1

    def pause(self):
        self.jobs.pause("nightly")
        self.paused = True

    def resume(self):
        self.jobs.resume("nightly")
        self.paused = False

    # The rules

    def _foresee(self, node, how):
        """How the attempt ends: with a result, or at the place of the part that it waits in."""
        ending = "succeeded"
        for place, part in enumerate(node.program):
            new = place >= node.done
            if (
                new
                and how == "draining"
                and part != "sleep"
                and not (part and part != "step" and part[0].state)
            ):
                self.met["stopped by a drain"] += 1
                ending = "suspended"
            elif part == "step" and new and node.stopping:
                ending = "suspended"
            elif part == "step" and new and self.trap and self.trap[0] == place:
                ending = "lost" if how == "killed" else "failed"
            elif new and part in ("step", []):
                self.expected[node.name, place] += part == "step"
                node.done, node.failures = place + 1, 0
            elif isinstance(part, str):
                ending = place if new else ending
            elif (
                new
                or place in node.unfinished
                or any(each.pending or (each.undone and place in node.redo) for each in part)
            ):
                ending = place
            elif any(each.undone for each in part):
                self.met["children failed"] += 1
                ending = "permanent"
            if ending != "succeeded":
                break
        self.met["killed with its calls stored"] += (
            how == "unheard" and type(ending) is int and node.program[ending] != "sleep"
        )
        return "lost" if how == "unheard" else ending

    def _after_attempt(self, node, ending):
        node.failures += ending in ("failed", "lost", "permanent")
        if ending == "succeeded":
            self._end(node, "succeeded")
        elif node.stopping:
            self._end(node, "cancelled")
        elif ending == "permanent" or node.failures >= ATTEMPTS:
            self._end(node, "failed")
        elif type(ending) is not int:
            node.state = "queued"
        else:
            node.state, node.waits_in, part = "waiting", ending, node.program[ending]
            if part == "sleep":
                node.wakes = node.wakes or self.now + NAP
            for child in () if part == "sleep" else part:
                if child.state is None:
                    child.state = "queued"
                elif child.undone and ending in node.redo:
                    self.met["child run again"] += 1
                    self._restart(child)
            node.redo.discard(ending)
            node.unfinished.add(ending)
            self._review(node)

    def _review(self, node):
        if node.state != "waiting":
            return
        part = node.program[node.waits_in]
        if self.now < node.wakes if part == "sleep" else any(each.pending for each in part):
            return
        if node.stopping:
            self._end(node, "cancelled")
        else:
            parent = "nested parent" if node.parent else "parent"
            self.met["woke" if part == "sleep" else f"{parent} resumed"] += 1
            node.state, node.failures, node.done = "queued", 0, max(node.done, node.waits_in + 1)
            node.unfinished.remove(node.waits_in)
            node.wakes = None if part == "sleep" else node.wakes

    def _end(self, node, state):
        state = "failed" if state == "cancelled" and node.unresolved else state
        node.state, node.stopping = state, False
        node.unresolved = state == "failed" and not node.scheduled
        if state == "succeeded":
            node.settled = node.settled or state
        if node.parent:
            self._review(node.parent)

    def _cancel(self, node):
        part = node.program[node.waits_in] if node.state == "waiting" else "sleep"
        if node.state == "running":
            node.stopping = True
        elif part == "sleep":
            self._end(node, "cancelled")
        elif not node.stopping:
            node.stopping = True
            for child in [each for each in part if each.pending]:
                self.met["descendant cancelled"] += 1
                self._cancel(child)
            self.met["cancelled parent waited"] += node.state == "waiting"

    def _restart(self, node):
        node.state, node.failures, node.dismissed = "queued", 0, False
        node.redo = {
            place for place, part in enumerate(node.program) if type(part) is list and part and part[0].state
        }

    # Verdicts

    def compare(self):
        stored = [*self.jobs.runs("node"), *self.jobs.runs("nightly")]
        by_id = {node.id: node for node in self.nodes.values() if node.id}
        found = [((by_id.get(run.id) or self.nodes[run.args[0]]).name, run.state) for run in stored]
        assert sorted(found) == sorted((node.name, node.state) for node in self.nodes.values() if node.state)
        assert self.did == +self.expected and max(self.did.values(), default=1) == 1

    def drain(self):
        self.resume()
        while self._in(*ACTIVE):
            while self.take() or self.hands:
                self.finish(trouble=False)
            self.wait()

    def _in(self, *states):
        return [node for node in self.nodes.values() if node.state in states]

    def _id(self, node):
        node.id = node.id or next(run.id for run in self.jobs.runs("node") if run.args == [node.name])
        return node.id

    def _pick(self, choices):
        choices = list(choices)
        return self.dice.choice(choices) if choices else None
