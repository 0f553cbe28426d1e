"""The world's operations for external schedules. A live caller keeps asking, so it is attended before workers take."""

from collections import Counter
from dataclasses import dataclass

import pytest

from jobtick import StateError
from jobtick.store.runs.external import Early, Lapsed, Passed
from scheduling.model_based.rules import BACKOFF, DEADLINE, LOCKS, External, Run
from support.rig import LEASE


@dataclass(eq=False)
class Worker:
    hand: object
    run: Run
    renewed: int
    death: str = "lost"  # what becomes of its attempt, should its lease run out

    def held_until(self, in_touch_at):
        """When Redis gives it up for dead. An attempt that must not overlap has its fence beyond its lease."""
        if self.run.state != "running" or not (self.run.lock or self.run.fenced):
            return in_touch_at + LEASE
        return in_touch_at + LEASE + max(4 * LEASE, (in_touch_at - self.run.started) // 10)


class Callers:
    """`callers` has those whose runs are active, in an attempt or not. `gone` has those that died between attempts."""

    def create_external(self):
        if len(self._externals()) < 2:
            self.externals_made += 1
            schedule = External(
                id=f"e{self.externals_made}",
                clock=self.clock,
                met=self.met,
                created=self.clock.now,
                next=self.clock.now,
                every=(2000, 7000)[self.externals_made % 2],
                overlap=self.dice.choice(["skip", "allow", "replace", "queue"]),
                missed="once",
                **self._limits(self.dice.choice([None, *LOCKS]) if self.externals_made > 1 else "database"),
                deadline=DEADLINE,
                backoff=BACKOFF,
            )
            self._add(schedule)

    def call(self):
        if not (schedule := self._pick(self._externals())):
            return
        self.attend()
        verdict = schedule.verdict()
        self.met[f"call {verdict}"] += 1
        if verdict == "late":
            with pytest.raises(StateError, match="past its deadline"):
                self.rig.call(schedule.id)
            return
        if isinstance(answer := self.rig.call(schedule.id), Lapsed):
            for worker in self.workers:
                self._renew(worker)
            answer = self.rig.call(schedule.id, reap=True)
            self._follow_lost_callers()
        if verdict != "claimed":
            assert (
                answer.why if isinstance(answer, Passed) else isinstance(answer, Early) and "early"
            ) == verdict
            return
        caller = Worker(answer, schedule.claim(), self.clock.now)
        if caller.run.admitted:
            caller.run.id = answer.record.id
        self.callers.append(caller)
        self._follow(caller)

    def attend(self):
        """Answers whether any run has started or ended."""
        self.callers = [
            each for each in self.callers if each.run in each.run.owner.active and each not in self.dead
        ]
        moved = False
        for caller in [each for each in self.callers if each.run.state != "running"]:
            caller.hand.attend()
            caller.renewed = self.clock.now
            moved |= self._follow(caller)
        return moved

    def kill_a_waiting_caller(self):
        if worker := self._pick(each for each in self.workers if each in self.callers):
            self.finish("failed", worker)
        if caller := self._pick(each for each in self.callers if each.run.state == "retrying"):
            self.callers.remove(caller)
            self.gone.append(caller)

    def _follow(self, caller):
        run, owner, now = caller.run, caller.run.owner, self.clock.now
        if run.state == "retrying" and run.retry_at <= now:
            owner.make_ready(run)
        if run.overdue(now) and run in owner.active:
            owner.end(run, "missed")
        elif caller.hand.state == "running":
            holders = Counter(worker.run.lock for worker in self.workers + self.dead)
            assert run.ready and run in owner.released
            assert not run.lock or holders[run.lock] < LOCKS[run.lock]
            owner.start(run)
            assert caller.hand.run.attempt == run.attempts
            self.met["retry inside exec"] += run.attempts > 1
            self.workers.append(caller)
        elif run.ready and run in owner.released:
            assert run.lock
            self.met["caller kept out by a lock"] += 1
        assert caller.hand.state == run.state
        return run.state in ("running", "missed")

    def _follow_lost_callers(self):
        for caller in [*self.gone, *(each for each in self.dead if isinstance(each.run.owner, External))]:
            run, stored = caller.run, self.jobs.get_run(caller.run.id)
            # The call that has just been made may have replaced it, which the model has yet to hear of.
            replaced = stored and stored.state == "cancelled" and caller in self.gone
            if run in run.owner.active and stored and (stored.state.active or replaced):
                continue
            assert run not in run.owner.active or self.clock.now >= caller.held_until(caller.renewed)
            if caller in self.dead:
                self._bury(caller)
                continue
            self.gone.remove(caller)
            if run in run.owner.active:
                self.met["caller lost between attempts"] += 1
                run.owner.end(run, "failed")

    def _externals(self):
        return [each for each in self.schedules.values() if isinstance(each, External)]
