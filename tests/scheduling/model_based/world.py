"""Each operation is done to the real store and to the model, and what the store answers must fit the model.

Where the docs leave a choice, such as which of two ready runs starts first, the model follows the store.
"""

import random
from collections import Counter
from datetime import timedelta

import pytest

from jobtick import StateError
from jobtick.services.ticker import plan_batch
from jobtick.store.monitoring.snapshot import take_snapshot
from jobtick.store.records import Process
from jobtick.store.runs import attempts, leases
from jobtick.store.schedules import overrides, slots
from jobtick.store.scripts import Call
from scheduling.model_based.callers import Callers, Worker
from scheduling.model_based.rules import (
    ACTIVE,
    ATTEMPTS,
    BACKOFF,
    DEADLINE,
    LOCKS,
    PUT_OFF,
    Clock,
    External,
    Rate,
    Schedule,
    Task,
)
from support.rig import LEASE, MONDAY, Hand

MS = timedelta(milliseconds=1)
IDLE = Process(role="worker", name="w", host="here", pid=1, patience=LEASE, queues=("jobs",), concurrency=1)
TAGS = ["db", "mail"]
RESULTS = ["succeeded", "failed"] * 4 + ["interrupted", "later", "skipped"]


class World(Callers):
    def __init__(self, rig, seed):
        self.rig, self.jobs, self.dice = rig, rig.jobs, random.Random(seed)
        self.clock, self.met = Clock(), Counter()
        self.schedules, self.removed = {}, {}
        self.tasks = {
            id: Task(id=id, clock=self.clock, met=self.met, backoff=backoff)
            for id, backoff in (("mail", 0), ("thumbnail", BACKOFF))
        }
        self.rate = Rate(most=2, span=3500)
        self.workers, self.dead = [], []
        self.callers, self.gone, self.externals_made = [], [], 0
        self.shared = attempts.Holder("shared", LEASE, lanes=1500)
        self.old_plans = []
        self.started = set()
        self.generation = 0
        self.swept = self.swept_steadily_since = 0

    def do(self, operation, *args):
        self.clock.step += 1
        return getattr(self, operation)(*args)

    # Definitions

    def create(self):
        if len(self.schedules) - len(self._externals()) < 4:
            self.generation += 1
            overlap = ("skip", "allow", "replace", "queue")[self.generation % 4]
            schedule = Schedule(
                id=f"s{self.generation}",
                clock=self.clock,
                met=self.met,
                created=self.clock.now,
                next=self.clock.now,
                every=self.dice.randint(1, 4) * 1000,
                overlap=overlap,
                missed="once" if overlap == "replace" else self.dice.choice(["once", "once", "all"]),
                **self._limits((None, *LOCKS, "rate")[self.generation % 5]),
                deadline=self.dice.choice([None, DEADLINE]),
                backoff=self.dice.choice([0, 0, BACKOFF]),
                is_in_its_queue=self._was_replaced,
            )
            self._add(schedule)

    def leave_a_slot_untaken(self):
        """Of a schedule with no limits, until the next is due."""
        self.compare()
        now, id = self.clock.now, f"plain{self.clock.step}"
        facts = {"created": now, "next": now, "every": 1000, "overlap": "skip", "missed": "once"}
        facts |= {"deadline": None, "backoff": 0, "is_in_its_queue": self._was_replaced, **self._limits(None)}
        self._add(schedule := Schedule(id=id, clock=self.clock, met=self.met, **facts))
        self.tick()
        self._pass(1000)
        self.tick()
        self.remove(schedule)

    def _was_replaced(self, run):
        if not (run.lock or run.rate):
            return True
        return any(
            each.state == "missed" and ms(each.scheduled_for) <= run.slot <= ms(each.last_slot)
            for each in self.jobs.runs(run.owner.id)
        )

    def _add(self, schedule):
        self.schedules[schedule.id] = schedule
        assert self._register(schedule).status == "created"
        # On a queue that no worker serves, so that its runs and skips only mirror the endings before it.
        self.jobs.upsert_schedule(
            f"after-{schedule.id}", follows=schedule.id, queue="unserved", overlap="allow"
        )

    def upsert(self):
        if schedule := self._pick(self.schedules.values()):
            every = self.dice.choice([None, None, 2000, 3000])
            if every and not isinstance(schedule, External):
                schedule.redefine(every)
            schedule.tags = self.dice.sample(TAGS, self.dice.randrange(3))
            assert self._register(schedule).status != "created"

    def override(self):
        if schedule := self._pick(each for each in self.schedules.values() if not isinstance(each, External)):
            every, span = (
                self.dice.choice([None, 1000, 2000, 5000]),
                self.dice.choice([None, 2000, 3500, 9000]),
            )
            if every:
                self.jobs.override(schedule.id, every=every * MS, until=span and span * MS)
            else:
                self.jobs.clear_override(schedule.id)
            kept = schedule.override_until if (schedule.override_until or 0) > self.clock.now else None
            schedule.override(every, self.clock.now + span if span else kept)

    def _make_overrides_endless(self):
        """Other tests cover one that ends while its schedule is away."""
        for schedule in self.schedules.values():
            if schedule.override_until:
                request = overrides.Request(schedule.id, {"every": schedule.every * MS}, whole=True)
                self.rig.link.run(overrides.override(self.rig.link, request))
                schedule.override_until = None

    def pause(self):
        if schedule := self._pick(self.schedules.values()):
            span = self.dice.choice([None, 2000, 9000])
            self.jobs.pause(schedule.id, until=span and span * MS)
            schedule.pause(span and self.clock.now + span)

    def resume(self):
        if schedule := self._pick(self.schedules.values()):
            self.jobs.resume(schedule.id)
            schedule.resume()

    def remove(self, schedule=None):
        if schedule := schedule or self._pick(self.schedules.values()):
            self.compare()
            assert self.jobs.remove_schedule(schedule.id)
            assert self.jobs.remove_schedule(f"after-{schedule.id}")
            schedule.wind_down()
            schedule.paused_until = None
            self.removed[schedule.id] = self.schedules.pop(schedule.id)

    def prune_and_return(self):
        """It comes back with no history, and with its pause and its next slot."""
        if schedule := self._pick(each for each in self.schedules.values() if not each.active):
            self._make_overrides_endless()
            self.compare()
            self.jobs.sync([self.jobs.get_schedule(schedule.id)], group="app", adopt=True)
            assert self.jobs.sync([], group="app", prune=True, force=True).removed == [schedule.id]
            assert self.jobs.remove_schedule(f"after-{schedule.id}")
            for id in (schedule.id, f"after-{schedule.id}"):  # the model keeps no removed history
                self.rig.link.client.delete(f"{self.rig.link.keys.own}removed:{id}")
            schedule.come_back()
            self._add(schedule)
            self.met["pruned and back"] += 1

    def lose_data(self):
        """Every run is lost, and so is every process that had one. The schedules come back."""
        self._make_overrides_endless()
        self.do("sweep")
        self.rig.link.client.flushall()
        for owner in self._known():
            owner.lose_runs()
        self.workers, self.dead, self.callers, self.gone, self.removed = [], [], [], [], {}
        self.rate.starts, self.rate.hold = [], 0
        for span in (0, 3000, 1000):
            self._pass(span)
            while self.rig.ticker.sweep():
                pass
        self.swept_steadily_since = self.clock.now
        self.do("sweep")
        self.met["data lost"] += 1

    # Time and tickers

    def wait(self):
        self._pass(self.dice.choice([1, 1, 1, 2, 7]) * 1000)

    def tick(self):
        if expired := self.rig.link.run(slots.read_due("ticker", 1)).expired:
            self.rig.link.run(overrides.end_expired(self.rig.link, expired))
        for schedule in self.schedules.values():
            schedule.end_override_if_due()
        while plans := plan_batch(self.rig.link.run(slots.read_due("ticker", 100)))[0]:
            self.rig.link.run(slots.apply_plans(plans))
            self.old_plans.append(plans)
        for schedule in self.schedules.values():
            schedule.tick()

    def resend(self):
        if self.old_plans:
            assert self.rig.link.run(slots.apply_plans(self.dice.choice(self.old_plans))) == []

    def sweep(self):
        now = self.clock.now
        self.attend()
        self.rig.link.run(leases.renew(LEASE, IDLE, [leases.Member("idle", 1, False, True)], [], []))
        for worker in self.workers:
            if now - worker.renewed > LEASE - 2000:
                self._renew(worker)
        expired = [worker for worker in self.dead if now >= worker.held_until(worker.renewed)]
        if now - self.swept > 1000:
            self.swept_steadily_since = now
        self.swept = now

        while self.rig.ticker.sweep():
            pass
        for owner in self._owners():
            owner.sweep()
        self.rate.sweep(now)
        self._follow_lost_callers()
        for worker in list(self.dead):
            if not self._is_running(worker):
                assert worker in expired
                self._bury(worker)
            else:
                # A gap in the sweeps looks like an outage of Redis, after which a worker has one more lease.
                assert now <= worker.held_until(max(worker.renewed, self.swept_steadily_since))

    def outlast_the_dead(self):
        while self.dead or self.gone:
            self._pass(1000)
            self.do("sweep")

    # Workers

    def take(self):
        self.attend()
        hand = self._take_in_a_lane() if self.dice.random() < 0.5 else self.rig.take()
        self._follow_deadlines()
        if not hand and self.attend():  # a lock was on offer to a caller
            return True
        holders = Counter(worker.run.lock for worker in self.workers + self.dead)
        held = {lock for lock, size in LOCKS.items() if holders[lock] >= size}
        ready = [run for run in self._ready() if not run.overdue(self.clock.now)]
        self.met["kept out by a lock"] += any(run.lock in held for run in ready)
        self.met["kept out by a lock of two"] += any(run.lock == "pool" for run in ready) and "pool" in held
        self.met["kept out by a rate"] += any(run.rate for run in ready) and not self.rate.allows(
            self.clock.now
        )
        if not hand:
            # A permit can be on offer to a caller that has died, until its lease ends.
            held |= {each.run.lock for each in self.gone if each.run.lock and each.run.ready}
            # Only a ticker tells the runs in a rate's line that time has passed.
            assert not [
                run for run in ready if run.lock not in held and (not run.rate or run.rate.allows(self.swept))
            ]
            return False
        owner = next(owner for owner in self._owners() if owner.id == hand.run.schedule_id)
        run = owner.runs[ms(hand.run.scheduled_for)]
        assert run in ready
        assert run.lock not in held
        assert not run.rate or run.rate.allows(self.clock.now)
        limit = run.lock or run.rate
        rivals = [
            other for other in ready if limit and limit in (other.lock, other.rate) and other is not run
        ]
        assert [other for other in rivals if other.owner is owner and other.comes_before(run)] == []
        self.met["lock wanted by a schedule and a task"] += any(
            type(other.owner) is not type(owner) for other in rivals
        )
        assert (owner.id, run.slot, hand.run.attempt) not in self.started
        self.started.add((owner.id, run.slot, hand.run.attempt))
        owner.start(run)
        assert hand.run.attempt == run.attempts
        assert run.id in (None, hand.run.id)
        run.id = hand.run.id
        running = [each for each in owner.released if each.state == "running" and not each.forced]
        assert owner.overlap == "allow" or len(running) <= 1
        self.workers.append(Worker(hand, run, self.clock.now))
        self._lease_renewed(hand.holder)
        return True

    def take_and_lack_the_task(self):
        before = len(self.workers)
        if self.take() and len(self.workers) > before and self.workers[-1] not in self.callers:
            worker = self.workers[-1]
            if isinstance((run := worker.run).owner, Task) and not run.offered_at:
                self.workers.remove(worker)
                self.started.remove((run.owner.id, run.slot, run.attempts))
                for _ in range(self.dice.randint(1, 2)):
                    worker.hand.hand_back("unknown")
                self.met["left for another worker"] += 1
                run.owner.hand_back(run)

    def redeclare(self):
        """A worker starts whose code declares other attempts. Runs that were given theirs keep them."""
        task = self._pick(self.tasks.values())
        task.declared = self.dice.choice([1, ATTEMPTS])
        version = str(task.declared)
        entry = {"policy": {"attempts": task.declared}, "version": version, "digest": version}

        def publish():
            request = {"declarations": {task.id: entry}, "worker": "w", "starting": True}
            while (yield Call("declarations/publish", request))["more"]:
                request = {}

        self.rig.link.run(publish())
        for run in task.active:
            if run.state != "running" and not run.given:
                self.met["waiting run redeclared"] += run.allowed != task.declared
                run.allowed = task.declared

    def finish(self, result=None, worker=None):
        if worker := worker or self._pick(self.workers):
            self.workers.remove(worker)
            results = RESULTS + ["interrupted"] * 4 * (worker.run.allowed == 1)
            result = result or self.dice.choice(RESULTS[:2] if worker in self.callers else results)
            self._renew(worker)
            for _ in range(self.dice.randint(1, 2)):
                worker.hand.finish(result, wait=PUT_OFF if result == "later" else None)
            self.met[f"attempt {result}"] += 1
            worker.run.owner.finish(worker.run, result)

    def finish_together(self):
        if len(batch := self._workers_of(self.shared)) > 1:
            self._renew(batch[0])
            results = self.dice.choices(["succeeded", "failed", "interrupted"], k=len(batch))
            reports = [worker.hand.report(result) for worker, result in zip(batch, results, strict=True)]
            for _ in range(self.dice.randint(1, 2)):
                self.rig.link.run(attempts.exchange(self.shared, reports, attempts.Wanted()))
            for worker, result in zip(batch, results, strict=True):
                self.workers.remove(worker)
                worker.run.owner.finish(worker.run, result)
            self.met["batch reported"] += 1

    def die(self):
        if victim := self._pick(self.workers):
            dying = self._workers_of(victim.hand.holder)
            if victim not in self.callers and self.clock.step % 3 == 0:
                self._renew(victim)
                victim.hand.renew(draining=True)
                self.met["died in a shutdown"] += 1
                for worker in dying:
                    worker.death = "interrupted"
            self.workers = [worker for worker in self.workers if worker not in dying]
            self.dead += dying
            self.met["shared process died"] += len(dying) > 1
            if victim.hand.holder == self.shared:
                self.shared = self.shared._replace(name=f"shared-{self.clock.step}")

    # What people and programs ask for

    def enqueue(self, lock=None):
        self._pass(1)  # so that its time tells the run from all others
        task = self._pick(self.tasks.values())
        limits = self._limits(lock or self.dice.choice([None, "rate", *LOCKS]))
        key, delay = None if lock else self.dice.choice([None, "a", "b"]), self.dice.choice([0, 0, 0, 3000])
        replace = bool(key) and self.dice.random() < 0.7
        self._enqueue(task, limits, key, replace, delay)

    def replace_a_running_run(self):
        if worker := self._pick(worker for worker in self.workers if worker.run.key):
            self._pass(1)
            self._enqueue(worker.run.owner, self._limits(None), worker.run.key, True, 0)
            if self.dice.random() < 0.6:
                self.finish("failed", worker)

    def _enqueue(self, task, limits, key, replace, delay):
        given = self.dice.choice([None, None, 1, ATTEMPTS])
        attempts = {"given": given, "allowed": given or task.declared}
        run = task.enqueue(self.clock.now + delay, key, replace, **attempts, **limits)
        fields = self._fields(task) | self._limit_fields(**limits) | {"attempts": given}
        stored = self.jobs.enqueue(task.id, key=key, replace=replace, delay=delay * MS, **fields)
        assert run.id in (None, stored.id)
        self._made(run, stored)

    def dismiss(self):
        if owner := self._pick(owner for owner in self._known() if owner.failures):
            runs = self.dice.choice([owner.failures, owner.failures[:1]])
            assert self.jobs.dismiss(self._id(runs[0]) if len(runs) == 1 else owner.id) == len(runs)
            self.met["failure dismissed"] += 1
            for run in runs:
                owner.resolve(run)

    def trigger(self):
        if schedule := self._pick(self.schedules.values()):
            self._pass(1)
            if isinstance(schedule, External):
                with pytest.raises(StateError, match="it is external"):
                    self.jobs.trigger(schedule.id)
                return
            force = self.dice.random() < 0.3
            run = schedule.trigger(force)
            self._made(run, self.jobs.trigger(schedule.id, force=force))
            self.met["trigger skipped" if run.state == "skipped" else "trigger admitted"] += 1

    def cancel_run(self):
        if run := self._pick(run for owner in self._known() for run in owner.active):
            assert self.jobs.cancel(self._id(run)) == [run.id]
            self.met["cancel of a run"] += 1
            run.owner.cancel([run])

    def cancel_all(self):
        if owner := self._pick(owner for owner in self._known() if owner.active):
            ids = sorted(map(self._id, owner.active))
            assert sorted(self.jobs.cancel(owner.id)) == ids
            self.met["cancel of a schedule" if owner.id in self.schedules else "cancel of a task"] += 1
            owner.cancel(owner.active)

    def retry(self):
        runs = [run for owner in self._known() for run in owner.runs.values() if run.admitted]
        state = self._pick(sorted({run.state for run in runs}))
        if run := self._pick(run for run in runs if run.state == state):
            self._pass(1)
            if state in ("queued", "running", "succeeded") or not run.owner.may_retry(run):
                with pytest.raises(StateError):
                    self.jobs.retry(self._id(run), original=True)
                self.met["retry refused"] += 1
            else:
                assert self.jobs.retry(self._id(run), original=True).id == run.id
                self.met[f"retry of a {state} run"] += 1
                run.owner.retry(run)

    # Verdicts

    def compare(self):
        stored = [each for each in self.jobs.get_schedules() if not each.follows]
        for id, schedule in self.schedules.items():
            released = [ms(run.scheduled_for) for run in self.jobs.runs(f"after-{id}", state="queued")]
            assert sorted(released) == sorted(
                run.slot for run in schedule.runs.values() if run.state == "succeeded"
            )
        assert [each.id for each in stored] == sorted(self.schedules)
        for schedule in stored:
            assert (schedule.next and ms(schedule.next)) == self.schedules[schedule.id].next_to_run()
            assert bool(schedule.override) == bool(self.schedules[schedule.id].own_every)
        for tag in TAGS:
            tagged = sorted(id for id, each in self.schedules.items() if tag in each.tags)
            assert [each.id for each in self.jobs.get_schedules(tag=tag)] == tagged
        running = sorted(run.id for worker in self.jobs.workers() for run in worker.running)
        assert running == sorted(worker.run.id for worker in self.workers + self.dead)
        failed = [run for owner in self._known() for run in self.jobs.runs(owner.id, state="failed")]
        assert set(self.jobs.runs(since="1d", state="failed")) == set(failed)
        problems = {
            each.schedule: each.count
            for each in self.rig.link.run(take_snapshot()).incidents
            if each.kind == "failed"
        }
        for owner in self._known():
            assert (problems.get(owner.id) or 0) == len(owner.failures)
            timed, recorded = [slot for slot, run in owner.runs.items() if not run.manual], []
            for entry in self.jobs.runs(owner.id):
                first, last = ms(entry.scheduled_for), ms(entry.last_slot)
                covered = [first] if first == last else [slot for slot in timed if first <= slot <= last]
                assert len(covered) == entry.slots
                recorded += [(slot, entry.state, len(entry.attempts)) for slot in covered]
            assert sorted(recorded) == sorted(
                (run.slot, run.state, run.attempts) for run in owner.runs.values()
            )

    def drain(self):
        """With no new slots, and nothing cancelled, all that is active must end and leave the locks free."""
        self.outlast_the_dead()
        for schedule in self.schedules.values():
            self.jobs.resume(schedule.id)
            schedule.resume()
        for lock in LOCKS:
            self.do("enqueue", lock)
        while any(owner.active for owner in self._owners()):
            while self.do("take") or self.workers:
                self.do("finish", "succeeded")
            self._pass(1000)
            self.do("sweep")
        assert not self.do("take")
        assert [
            run for owner in self._owners() for run in self.jobs.runs(owner.id) if run.state in ACTIVE
        ] == []

    def _known(self):
        return [*self.schedules.values(), *self.tasks.values()]

    def _owners(self):
        return [*self._known(), *self.removed.values()]

    def _ready(self):
        owners = [owner for owner in self._owners() if not isinstance(owner, External)]
        return [run for owner in owners for run in owner.released if run.ready]

    def _pick(self, choices):
        choices = list(choices)
        return self.dice.choice(choices) if choices else None

    def _pass(self, span):
        self.clock.now += span
        self.rig.sleep(span * MS)

    def _fields(self, owner):
        return {
            "attempts": ATTEMPTS,
            "backoff": owner.backoff * MS,
            "backoff_max": owner.backoff * MS,
            "keep_succeeded": 1000,
            "keep_failed": 1000,
        }

    def _limits(self, name):
        return {"lock": name if name in LOCKS else None, "rate": self.rate if name == "rate" else None}

    def _limit_fields(self, lock, rate):
        if rate:
            return {"rate": f"{rate.most}/{rate.span}ms", "rate_key": "api"}
        return {"lock": lock, "lock_size": LOCKS.get(lock)}

    def _register(self, schedule):
        version = self.dice.randrange(2)
        return self.jobs.upsert_schedule(
            schedule.id,
            every=(schedule.own_every or schedule.every) * MS,
            overlap=schedule.overlap,
            missed=schedule.missed,
            **self._limit_fields(schedule.lock, schedule.rate),
            deadline=schedule.deadline and schedule.deadline * MS,
            **(
                {"external": True, "command": str(version)}
                if isinstance(schedule, External)
                else {"args": [version]}
            ),
            tags=schedule.tags,
            max_duration="2s",
            min_duration="1ms",
            alert_failures=2,
            **self._fields(schedule),
        )

    def _made(self, run, stored):
        assert (ms(stored.scheduled_for), stored.state) == (run.slot, run.state)
        run.id = stored.id

    def _id(self, run):
        if run.id is None:
            for entry in self.jobs.runs(run.owner.id):
                run.owner.runs[ms(entry.scheduled_for)].id = entry.id
        return run.id

    def _renew(self, worker):
        holding = worker.hand.renew()
        assert holding
        assert bool(holding.stop) == worker.run.stopping
        self._lease_renewed(worker.hand.holder)

    def _workers_of(self, holder):
        return [worker for worker in self.workers if worker.hand.holder == holder]

    def _lease_renewed(self, holder):
        for worker in self._workers_of(holder):
            worker.renewed = self.clock.now

    def _take_in_a_lane(self):
        used = {worker.hand.lane for worker in self._workers_of(self.shared)}
        wanted = attempts.Wanted([min(set(range(self.shared.lanes)) - used)], ["jobs"])
        taken = self.rig.link.run(attempts.exchange(self.shared, (), wanted)).taken
        return Hand(self.rig, self.shared, taken[0]) if taken else None

    def _follow_deadlines(self):
        """A worker that comes upon a run past its deadline records that, without waiting for a ticker."""
        for owner in self.schedules.values():
            for run in [run for run in owner.active if run.overdue(self.clock.now)]:
                if self.jobs.get_run(self._id(run)).state == "missed":
                    self.met["deadline found by a worker"] += 1
                    owner.end(run, "missed")

    def _is_running(self, worker):
        stored = self.jobs.get_run(worker.run.id)
        return stored is not None and stored.state == "running"

    def _bury(self, worker):
        self.dead.remove(worker)
        self.met["lease ran out with a lock" if worker.run.lock else "lease ran out"] += 1
        worker.run.owner.finish(worker.run, worker.death)
        # If it was only cut off, it now comes back, to find that the run is no longer its own.
        assert not worker.hand.renew()
        for other in self.dead:  # that renews the lease under which its process has others, and they go on
            if other.hand.holder == worker.hand.holder and self._is_running(other):
                other.renewed = self.clock.now
        worker.hand.finish("succeeded")


def ms(moment):
    return (moment - MONDAY) // MS
