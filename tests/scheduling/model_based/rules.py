"""What the docs say becomes of runs, with no Redis. Times are milliseconds from the start of the rig's clock."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

ATTEMPTS = 2
# How long a run that raises RetryAfter asks to wait.
PUT_OFF = 1700
LOCKS = {"database": 1, "printer": 1, "pool": 2}  # with their sizes
# Both lie between the whole seconds by which the clock moves, a backoff even with its random tenth.
BACKOFF, DEADLINE = 1500, 2500
ACTIVE = ("queued", "running", "retrying")


@dataclass
class Clock:
    now: int = 0
    step: int = 0  # counts operations, to order those that happen at one instant


@dataclass(eq=False)
class Rate:
    most: int
    span: int
    starts: list = field(default_factory=list)
    hold: int = 0
    held_by: object = field(default=None, repr=False, compare=False)

    @property
    def window(self):
        return self.span + (min(self.span // 32, 50) if self.hold else 0)

    def allows(self, now):
        since = now - self.window
        return now >= self.hold and sum(start > since for start in self.starts[-self.most :]) < self.most

    def sweep(self, now):
        if self.hold and max(self.hold, *self.starts) + 2 * self.window <= now:
            self.hold = 0


@dataclass(eq=False)
class Run:
    """A run, or a slot that became none. Its state is what the history must say."""

    owner: "Owner" = field(repr=False)
    slot: int
    lock: str | None = None
    state: str = "queued"
    id: str | None = None  # once the store has told it
    fenced: bool = False  # by its schedule's overlap policy at the time
    unheld: bool = False  # it was triggered during the pause
    manual: bool = False
    forced: bool = False
    admitted: bool = False  # otherwise it is only an entry in the history, and cannot be retried
    expires: int | None = None
    retry_at: int | None = None
    started: int = 0  # its latest attempt
    attempts: int = 0
    allowed: int = ATTEMPTS
    given: int | None = None  # the attempts that an enqueued run was given, and else it has its task's
    failures: int = 0
    stopping: bool = False
    final: bool = False
    ready_since: int = 0  # the step at which it last became ready
    urgent: bool = False  # after its worker's death it goes to the front of its line
    put_off: bool = False  # by RetryAfter or a hand-back, so it keeps its place ahead of those that wait
    rate: "Rate | None" = None
    delayed: bool = False
    offered_at: int = 0  # when it is offered again, after a worker has lacked its task
    key: str | None = None
    predecessor: "Run | None" = field(default=None, repr=False)
    successor: "Run | None" = field(default=None, repr=False)
    behind: bool = False  # its predecessor is running
    unresolved: bool = False

    @property
    def ready(self):
        return self.state == "queued" and not (self.delayed or self.behind)

    def overdue(self, now):
        return self.expires is not None and now > self.expires

    def comes_before(self, other):
        """Whether it must have their lock, or a start under their rate, before the other does."""
        return not (other.put_off or other.urgent) and self.ready_since < other.ready_since


@dataclass(kw_only=True)
class Owner:
    """What has runs and a history."""

    id: str
    clock: Clock
    met: Counter  # how often each behaviour has come up
    backoff: int = 0
    overlap: str = "allow"
    runs: dict = field(default_factory=dict)  # by slot
    released: list = field(default_factory=list)  # active, and not waiting for their turn
    parked: list = field(default_factory=list)

    paused = False
    # Only Redis knows whether a run with a limit has yet had to wait for it.
    is_in_its_queue: Callable = field(default=lambda run: False, repr=False)

    @property
    def active(self):
        return self.parked + self.released

    @property
    def failures(self):
        return [run for run in self.runs.values() if run.unresolved]

    def add(self, slot, **facts):
        assert slot not in self.runs
        self.runs[slot] = Run(self, slot, fenced=self.overlap != "allow", **facts)
        return self.runs[slot]

    def admit(self, run, overlap):
        """`overlap` may also be "wait", for a run that is never skipped."""
        parked = [] if run.unheld else self.parked
        if overlap == "skip" and self.makes_way(run):
            self.met["slot took the place of one that had no worker"] += 1
            [earlier] = self.released
            self.end(earlier, "missed")
            earlier.admitted = False
        if (overlap == "skip" and self.released + parked) or (overlap == "queue" and parked):
            run.state = "skipped"
            return
        run.state, run.admitted = "queued", True
        if overlap == "allow" or (run.unheld and not self.released):
            self.released.append(run)
            self.make_ready(run)
            return
        if overlap == "replace":
            self.cancel(self.active)
        self.parked.append(run)
        self.promote()

    def makes_way(self, run):
        """Whether the only active run is a slot's that has never started, and lacks nothing but a worker."""
        if run.manual or self.parked or len(self.released) != 1:
            return False
        [earlier] = self.released
        return earlier.ready and not (earlier.manual or earlier.attempts) and self.is_in_its_queue(earlier)

    def holds(self, run):
        return False

    def make_ready(self, run, urgent=False):
        run.state, run.retry_at = "queued", None
        if self.holds(run):
            self.met["run held by a pause"] += 1
            self.released.remove(run)
            self.parked.append(run)
            run.put_off = False
            self.promote()
            return
        run.ready_since, run.urgent = self.clock.step, urgent

    def promote(self):
        while self.parked and (self.overlap == "allow" or not self.released):
            oldest = min(self.parked, key=lambda run: run.slot)
            if self.paused and self.holds(oldest := max(self.parked, key=lambda run: run.slot)):
                return
            self.parked.remove(oldest)
            self.released.append(oldest)
            self.make_ready(oldest)

    def start(self, run):
        run.started = self.clock.now
        run.state, run.expires = "running", None
        run.attempts, run.put_off = run.attempts + 1, False
        if run.rate:
            run.rate.starts.append(self.clock.now)

    def finish(self, run, result):
        """The result is "succeeded", "failed", "skipped", "lost", and at no cost "interrupted" or "later"."""
        run.failures += result in ("failed", "lost")
        if result == "later" and run.rate and self.clock.now + PUT_OFF > run.rate.hold:
            run.rate.hold, run.rate.held_by = self.clock.now + PUT_OFF, run
        final = run.final or run.successor
        if result in ("succeeded", "skipped"):
            self.end(run, result)
        elif run.stopping:
            self.met["cancelled while running"] += 1
            self.end(run, "cancelled")
        elif final and result in ("interrupted", "later"):
            self.end(run, "cancelled")
        elif result == "interrupted" and run.allowed == 1:
            self.met["only attempt interrupted"] += 1
            self.end(run, "failed")
        elif run.failures >= run.allowed or final:
            self.end(run, "failed")
        elif result == "later":
            run.state, run.retry_at, run.put_off = "retrying", self.clock.now + PUT_OFF, True
        elif result == "failed" and self.backoff:
            run.state, run.retry_at = "retrying", self.clock.now + self.backoff
        else:
            self.make_ready(run, urgent=result != "failed")

    def lift_hold(self, run):
        if run.rate and run.rate.held_by is run and run.rate.hold > self.clock.now:
            self.met["hold lifted"] += 1
            run.rate.hold = self.clock.now

    def end(self, run, state):
        self.lift_hold(run)
        (self.parked if run in self.parked else self.released).remove(run)
        if run.unresolved and state == "cancelled":
            self.met["retry of a failure called off"] += 1
            state = "failed"
        run.unresolved = state == "failed" and self.keeps_failure(run)
        run.state, run.expires, run.retry_at, run.stopping, run.final = state, None, None, False, False
        run.put_off = False
        self.promote()

    def keeps_failure(self, run):
        return True

    def resolve(self, run):
        run.unresolved = False

    def cancel(self, runs):
        for run in runs:
            if run.state == "running":
                run.stopping = True
            else:
                self.end(run, "cancelled")

    def lose_runs(self):
        self.runs, self.released, self.parked = {}, [], []

    def may_retry(self, run):
        return True

    def retry(self, run):
        if run.state == "retrying":
            self.lift_hold(run)
            self.make_ready(run)
        else:
            run.failures, run.forced = 0, False
            self.admit(run, "allow" if self.overlap == "allow" else "wait")

    def end_pause_if_due(self):
        pass

    def sweep(self):
        for run in self.active:
            if run.overdue(self.clock.now):
                self.met["deadline found by a ticker"] += 1
                self.end(run, "missed")
        self.end_pause_if_due()
        for run in self.active:
            if run.state == "retrying" and run.retry_at <= self.clock.now:
                self.met["backoff over"] += 1
                self.make_ready(run)


@dataclass(kw_only=True)
class Task(Owner):
    """A task that is enqueued."""

    keys: dict = field(default_factory=dict)
    declared: int = 5  # its attempts

    def enqueue(self, slot, key, replace, **limits):
        holder = self.keys.get(key)
        if holder and not replace:
            self.met["key held"] += 1
            return holder
        if holder and holder.state in ACTIVE and not holder.attempts:
            self.met["run rewritten"] += 1
            run = holder
            vars(run).update(limits, offered_at=0)
            self.move(run, slot)
        else:
            run = self.add(slot, manual=True, key=key, **limits)
            self.admit(run, "allow")
            if key:
                self.keys[key] = run
            if holder:
                self.succeed(holder, run)
        self.place(run)
        return run

    def lose_runs(self):
        super().lose_runs()
        self.keys, self.declared = {}, Task.declared

    def finish(self, run, result):
        super().finish(run, result)
        run.allowed = run.given or self.declared

    def hand_back(self, run):
        """Its worker lacks the task. It is as if it had not been taken, but that it waits a second."""
        run.attempts -= 1
        if run.rate:
            run.rate.starts.pop()
        run.state, run.delayed, run.offered_at = "queued", True, self.clock.now + 1000
        run.put_off = True

    def move(self, run, slot):
        assert slot not in self.runs
        self.runs[slot] = self.runs.pop(run.slot)
        run.slot = slot

    def place(self, run):
        run.delayed = not run.behind and run.slot > self.clock.now
        self.make_ready(run)

    def succeed(self, earlier, run):
        run.predecessor = earlier
        if earlier.state == "running":
            self.met["successor of a running run"] += 1
            earlier.successor, run.behind = run, True
        elif earlier.state in ACTIVE:
            self.end(earlier, "failed" if earlier.failures or earlier.unresolved else "cancelled")

    def end(self, run, state):
        freeing, earlier = run.stopping or state == "cancelled", run.predecessor
        super().end(run, state)
        run.delayed = run.behind = False
        run.offered_at = 0
        if freeing and not run.unresolved and self.keys.get(run.key) is run:
            del self.keys[run.key]
            if earlier and (earlier.state in ACTIVE or earlier.unresolved):
                self.keys[run.key], earlier.successor = earlier, None
        while state == "succeeded" and earlier and earlier.state != "succeeded":
            self.met["failure resolved by a successor"] += earlier.unresolved
            self.resolve(earlier)
            earlier = earlier.predecessor
        if run.successor and run.successor.behind:
            run.successor.behind = False
            self.place(run.successor)
        run.successor = None

    def resolve(self, run):
        if run.unresolved and run.state not in ACTIVE and self.keys.get(run.key) is run:
            del self.keys[run.key]
        run.unresolved = False

    def may_retry(self, run):
        return self.keys.get(run.key, run) is run

    def retry(self, run):
        run.allowed = run.given or self.declared
        if run.key:
            self.keys[run.key] = run
        if run.slot > self.clock.now:
            self.move(run, self.clock.now)
        super().retry(run)

    def sweep(self):
        super().sweep()
        for run in self.active:
            if run.delayed and max(run.slot, run.offered_at) <= self.clock.now:
                self.met["delay over"] += 1
                self.place(run)


@dataclass(kw_only=True)
class Schedule(Owner):
    created: int
    every: int
    missed: str
    next: int | None
    lock: str | None
    rate: Rate | None
    deadline: int | None
    paused_until: int | None = None
    tags: tuple = ()
    own_every: int | None = None  # its definition's, while an override sets `every`
    override_until: int | None = None
    resumed: int = 0

    def keeps_failure(self, run):
        return self.missed == "all" and not run.manual

    def following_slot(self):
        return self.clock.now + self.every - (self.clock.now - self.created) % self.every

    def due(self, last=None):
        return [] if self.next is None else list(range(self.next, (last or self.clock.now) + 1, self.every))

    def tick(self, last=None):
        if due := self.due(last):
            overlap = "wait" if self.missed == "all" and self.overlap != "allow" else self.overlap
            for slot in due:
                run = self.add(
                    slot, lock=self.lock, rate=self.rate, expires=self.deadline and slot + self.deadline
                )
                if run.overdue(self.clock.now) or (self.missed != "all" and slot != due[-1]):
                    run.state = "missed"
                else:
                    self.admit(run, overlap)
            self.next = self.following_slot()

    def trigger(self, force):
        run = self.add(
            self.clock.now, lock=self.lock, rate=self.rate, manual=True, forced=force, unheld=self.paused
        )
        self.admit(run, "allow" if force else self.overlap)
        return run

    def skip_overdue(self):
        for slot in self.due():
            self.add(slot, state="skipped")

    def change_timing(self, every):
        self.skip_overdue()
        self.every = every
        self.next = None if self.next is None else self.following_slot()

    def redefine(self, every):
        if self.own_every:
            self.met["override outlasted an upsert"] += every != self.every
            self.own_every = every
            self.override(self.every, self.override_until)
        elif every != self.every:
            self.change_timing(every)

    def override(self, every, until=None):
        """With no `every`, it is cleared."""
        own = self.own_every or self.every
        if (every := every or own) != self.every:
            self.change_timing(every)
        self.own_every, self.override_until = (None, None) if every == own else (own, until)

    def own_slot_from(self, time):
        return time + (self.created - time) % self.own_every

    def end_override_if_due(self):
        if self.override_until and self.override_until <= self.clock.now:
            self.met["override over"] += 1
            ends = max(self.override_until, self.resumed)
            if self.next is not None:
                self.tick(ends - 1)
                self.next = self.own_slot_from(ends + (ends in self.runs))
            self.every, self.own_every, self.override_until = self.own_every, None, None

    def next_to_run(self):
        is_beyond = self.next is not None and self.override_until and self.next >= self.override_until
        return self.own_slot_from(self.override_until) if is_beyond else self.next

    def pause(self, until=None):
        """Pausing again can only put off the end, and a run that was triggered meanwhile goes on."""
        if self.next is not None:
            self.paused, self.paused_until = True, until
            for run in self.active:
                run.unheld = False
            for run in list(self.released):
                if run.state == "queued":
                    self.make_ready(run)
            self.skip_overdue() if isinstance(self, External) else self.tick()
            self.next = None
        elif self.paused_until:
            self.paused_until = until and max(until, self.paused_until)

    def resume(self):
        if self.next is None:
            self.next, self.paused_until, self.resumed = self.following_slot(), None, self.clock.now
            self.release()

    def holds(self, run):
        return self.paused and not run.unheld

    def release(self):
        self.paused = False
        self.met["run released by a resume"] += bool(self.parked)
        self.promote()

    def end_pause_if_due(self):
        if self.paused_until and self.paused_until <= self.clock.now:
            self.met["pause over"] += 1
            self.end_pause()

    def lose_runs(self):
        """The slots that were due may have run, so they do not run now."""
        super().lose_runs()
        if self.due():
            self.next = self.following_slot()

    def come_back(self):
        self.runs = {}
        if self.paused_until and self.paused_until <= self.clock.now:
            self.end_pause()

    def end_pause(self):
        self.next = self.paused_until + (self.created - self.paused_until) % self.every
        self.paused_until, self.resumed = None, self.paused_until
        self.release()

    def wind_down(self):
        for run in self.active:
            if run.state == "running":
                run.final = True
            else:
                self.end(run, "cancelled")


@dataclass(kw_only=True)
class External(Schedule):
    """Its slots become runs only when a caller claims them."""

    def tick(self):
        for slot in self.due():
            if self.clock.now > slot + self.deadline:
                self.met["slot unclaimed at its deadline"] += 1
                self.miss(slot)

    def miss(self, slot):
        self.add(slot, state="missed")
        self.next = slot + self.every

    def nearer_slot(self):
        coming = self.following_slot()
        return coming if 2 * (coming - self.clock.now) < self.every else coming - self.every

    def verdict(self):
        slot = self.nearer_slot()
        if self.next is None:
            return "paused"
        if slot > self.clock.now:
            return "early"
        if self.clock.now > slot + self.deadline:
            return "late"
        return "taken" if slot < self.next else "claimed"

    def claim(self):
        *unclaimed, slot = self.due()
        for each in unclaimed:
            self.miss(each)
        run = self.add(slot, lock=self.lock, expires=slot + self.deadline)
        self.admit(run, self.overlap)
        self.next = slot + self.every
        return run

    def finish(self, run, result):
        run.final = run.final or result == "lost"
        super().finish(run, result)

    def may_retry(self, run):
        return False
