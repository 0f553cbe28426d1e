"""The faults of a soak. The seed fixes their order, targets and lengths; the machine's timing does the rest."""

import json
import re
import signal
import time
from collections import Counter
from typing import NamedTuple

from chaos.checker import Loss, Spell
from chaos.service import until
from chaos.tasks import now
from chaos.workload import FENCE, LEASE
from support.processes import signal_all

EVERYONE = ("ticker", "ticker", "worker", "worker", "host")
# Each fault's weight, and whom it can strike.
KINDS = {
    "kill": (3, EVERYONE),
    "kill-supervisor": (1, ("worker",)),
    "kill-child": (3, ("worker", "worker", "host")),
    "skew": (1, EVERYONE),
    "freeze": (2, EVERYONE),
    "silence": (1, EVERYONE),
    "partition": (1, EVERYONE),
    "cut": (3, EVERYONE),
    "drop-reply": (6, EVERYONE),
    "long-partition": (1, ("worker",)),
    "deploy": (2, ("worker",)),
    "flush-scripts": (1, ("redis",)),
    "kill-redis": (1, ("redis",)),
    "failover": (1, ("redis",)),
}
LOSS = {"empty-redis": (1, ("redis",))}


class Fault(NamedTuple):
    kind: str
    role: str
    pick: int
    seconds: float


def draw(random, count, losses):
    """Shuffled decks, so that even a short soak meets every kind."""
    faults, kinds = [], KINDS | (LOSS if losses else {})
    while len(faults) < count:
        deck = [kind for kind, (weight, _) in kinds.items() for _ in range(weight)]
        random.shuffle(deck)
        faults += [
            Fault(
                kind, random.choice(kinds[kind][1]), random.randrange(1000), random.uniform(0.2, LEASE * 1.8)
            )
            for kind in deck
        ]
    return faults[:count]


class Saboteur:
    def __init__(self, service, members, jobs, ledger):
        self._service, self._members, self._jobs, self._ledger = service, members, jobs, ledger
        self._undo, self._struck_at = [], now()
        # The steps of a fault of Redis's, of which there is one at a time.
        self._under_way = service.recover()
        self._for_redis = []
        self.done = Counter()
        self.spells, self.losses, self.problems = [], [], []
        self.whole_since = 0  # when Redis had its data and a replica again, after the last loss

    def inflict(self, fault):
        """Answers False if nothing can be struck just now."""
        if fault.role == "redis":
            self._for_redis.append(fault)
            return True
        struck = self._strike_member(fault)
        self.done[fault.kind] += struck
        self._struck_at = now() if struck else self._struck_at
        return struck

    def go_on(self):
        """Answers whether any fault is still in force."""
        for entry in [entry for entry in self._undo if entry[0] <= now()]:
            self._undo.remove(entry)
            entry[1]()
        if self._under_way and next(self._under_way, True):
            self._under_way = None
        if self._for_redis and not self._under_way:
            self._under_way = self._strike_redis(self._for_redis.pop(0))
        return bool(self._undo or self._under_way)

    def _strike_redis(self, fault):
        service, seconds = self._service, fault.seconds
        yield from until(service.is_whole, "a master and its replica")
        match fault.kind:
            case "flush-scripts":
                yield from service.flush_scripts(seconds)
            case "kill-redis":
                # Most restarts are quick, and some outlast the lease.
                yield from service.restart(seconds if fault.pick % 3 == 0 else 0)
            case "failover":
                ways = (
                    service.lose_master_with_replica_behind,
                    service.freeze_master,
                    service.ask_for_failover,
                )
                yield from ways[(0, 1, 0, 2)[self.done[fault.kind] % 4]](max(seconds, 1))
            case "empty-redis":
                yield from self._empty_redis()
        self.done[fault.kind] += 1

    def _empty_redis(self):
        master = self._service.pair()[0].redis
        master.execute_command("CLIENT PAUSE", 10_000, "WRITE")
        runs = map(json.loads, master.hvals("jobs:runs"))
        active = {(run.get("schedule"), run["slot"]) for run in runs if "ended" not in run}
        states = {id.decode(): json.loads(text) for id, text in master.hgetall("jobs:states").items()}
        self._service.come_back_empty()
        ticked_to = {
            id: state.get("next", 0) or state.get("pause", {}).get("ends", 0) for id, state in states.items()
        }
        try:
            yield from until(
                lambda: self._service.pair()[0].redis.exists("jobs:loss"), "the loss to be noticed"
            )
            self.losses.append(Loss(time.time() * 1000, active, ticked_to))
            yield from until(lambda: self._is_back(states), "the schedules to be put back")
            yield from until(lambda: self._jobs.dismiss(kind="emptied"), "the loss to be reported")
        except TimeoutError as error:
            self.problems.append(f"loss of data: {error}")
        yield from self._service.recover()
        self.whole_since = now()

    def _is_back(self, states):
        ids = [id for id in states if not id.startswith("note-")]
        return all(self._service.pair()[0].redis.hmget("jobs:definitions", ids))

    def _strike_member(self, fault):
        free = [each for each in self._members if each.role == fault.role and each.up and not each.busy]
        if fault.kind == "deploy":  # the application stays on the present release, so that one worker has it
            free = [each for each in free if not each.hosted]
        if fault.kind == "long-partition" and now() < self._struck_at + FENCE:
            free = self._with_long_attempts(free)
        if not free:
            return False
        member = free[fault.pick % len(free)]
        match fault.kind:
            case "kill" | "kill-supervisor":
                member.kill(with_children=fault.kind == "kill")
            case "skew":
                member.skew = (-3600, -90, 90, 3600)[fault.pick % 4]
                member.kill()
            case "kill-child" if member.hosted:
                member.kill()
            case "kill-child":
                if not (children := member.children()):
                    return False
                signal_all([children[fault.pick % len(children)]], signal.SIGKILL)
            case "freeze":
                self._for_a_spell(member, "frozen", fault.seconds, member.freeze, member.thaw)
            case "silence":
                self._cut_off(member, "silence", fault.seconds)
            case "partition":
                self._cut_off(member, "refuse", fault.seconds)
            case "long-partition":
                self._cut_off(member, "refuse", FENCE + fault.seconds)
            case "deploy":
                member.deploy()
            case "cut":
                member.network.do("cut")
            case "drop-reply":
                member.network.do("drop_reply", b'"plans"' if member.role == "ticker" else b'"result"')
        return True

    def _with_long_attempts(self, members):
        """Those with an attempt that would still be running when its lease ends."""
        begun = re.findall(r"^start long-[45] .* (\S+) (\S+)\n", self._ledger.read_text(), re.MULTILINE)
        names = {name for name, at in begun if now() - float(at) < FENCE - LEASE}
        return [each for each in members if each.name in names]

    def _cut_off(self, member, how, seconds):
        do = member.network.do
        self._for_a_spell(member, "cut off", seconds, lambda: do(how), lambda: do("mend"))

    def _for_a_spell(self, member, kind, seconds, begin, end):
        since, member.busy = now(), True
        begin()

        def undo():
            end()
            member.busy = False
            self.spells.append(Spell(member.name, kind, since, now()))

        self._undo.append((since + seconds, undo))
