"""`check` says ok only if no work is lost or stuck, and it does say so of a healthy fleet.

What was due and what was done are worked out here. Redis is believed only about what it has on record.
"""

import random
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta

import pytest

from jobtick import StateError
from jobtick.store.records import Process
from jobtick.store.runs import leases
from support.rig import LEASE, MONDAY

MINUTE, HOUR, DAY = timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
WORKER = Process(role="worker", name="w", host="h", pid=1, patience=LEASE, queues=("jobs",), concurrency=3)
MEMBER = leases.Member("w-child", 2, busy=False, takes_runs=True)
KEPT = {"attempts": 2, "backoff": "1m", "keep_for": "365d"}


def problems(jobs):
    found = [each for each in jobs.check() if each.severity == "problem"]
    in_one_line = {("overdue", each.schedule) for each in found if "It is also overdue" in each.message}
    return {(each.kind, each.schedule) for each in found} | in_one_line


@dataclass
class Plan:
    """A schedule, or with no timing an enqueued task."""

    id: str
    fields: dict = field(default_factory=dict)
    created: datetime = MONDAY
    paused: bool = False
    paused_until: datetime | None = None
    counted_to: datetime = MONDAY - MINUTE  # its slots up to here are in `due`
    resumed: datetime = MONDAY
    due: dict = field(default_factory=dict)  # each slot, and since when it has been wanted
    done: set = field(default_factory=set)
    dismissed: set = field(default_factory=set)

    def count_slots(self, now):
        if self.paused_until and self.paused_until <= now:
            self.resume(self.paused_until, self.paused_until - timedelta(milliseconds=1))
        if self.paused:
            return
        if (at := self.fields.get("at")) and at <= now:
            self.due.setdefault(at, max(at, self.resumed))
        if every := self.fields.get("every"):
            slot = self.counted_to + every - (self.counted_to - self.created) % every
            while slot <= now:
                self.due.setdefault(slot, slot)
                slot += every
        self.counted_to = now

    def resume(self, time, counted_to):
        self.paused, self.paused_until, self.resumed, self.counted_to = False, None, time, counted_to


class Fleet:
    def __init__(self, rig, seed):
        self.rig, self.jobs, self.dice = rig, rig.jobs, random.Random(seed)
        self.ticking = self.working = True
        self.hands = {}  # until when each hangs
        self.met = Counter()
        self.task = Plan("mail")
        self.plans = [
            Plan("default", {"every": 20 * MINUTE}),
            Plan("billing", {"every": HOUR, "missed": "all"}),
            Plan("prompt", {"every": HOUR, "missed": "skip", "deadline": "30m", "overlap": "queue"}),
            Plan("together", {"every": 3 * HOUR, "overlap": "allow"}),
        ]
        for plan in self.plans:
            self.register(plan)

    def register(self, plan):
        self.jobs.upsert_schedule(plan.id, **plan.fields, **KEPT)

    # What happens

    def pass_time(self):
        self.rig.sleep(self.dice.choice([1, 5, 10, 20, 20, 45]) * MINUTE)
        for hand in list(self.hands):
            if not self.working or not hand.renew():
                del self.hands[hand]
        if self.ticking:
            self.rig.tick()
            self.rig.tick("2s", times=self.dice.choice([0, 0, 0, 40]))  # in which leases and fences end
        for plan in self.plans:
            plan.count_slots(self.rig.now)
        if self.working:
            self.work()

    def work(self):
        self.rig.link.run(leases.renew(LEASE, WORKER, [MEMBER], [], []))
        while True:
            for hand in [hand for hand, until in self.hands.items() if until <= self.rig.now]:
                del self.hands[hand]
                if hand.finish(self.dice.choice(["succeeded", "succeeded", "failed"])).ended == "succeeded":
                    self.plan_of(hand.run.schedule_id).done.add(hand.run.scheduled_for)
            if len(self.hands) == WORKER.concurrency or not (hand := self.rig.take()):
                return
            self.hands[hand] = self.rig.now + self.dice.choice([0] * 30 + [1, 1, 2, 4, 30]) * HOUR

    def toggle_tickers(self):
        self.ticking = self.dice.random() < 0.7

    def toggle_workers(self):
        self.working = self.dice.random() < 0.7

    def enqueue(self):
        if (time := self.rig.now) not in self.task.due:
            self.jobs.enqueue(self.task.id, **KEPT)
            self.task.due[time] = time

    def add_a_one_off(self):
        plan = Plan(f"once-{len(self.plans)}", {"at": self.rig.now + HOUR})
        self.plans.append(plan)
        self.register(plan)
        if self.dice.random() < 0.5:
            self.pause(plan)

    def pause(self, plan=None):
        plan, until = plan or self.dice.choice(self.plans), self.dice.choice([None, self.rig.now + 2 * HOUR])
        if not self.jobs.get_schedule(plan.id).paused:
            self.jobs.pause(plan.id, until=until)
            plan.paused, plan.paused_until = True, until

    def resume(self):
        for plan in [each for each in self.plans if each.paused][:1]:
            self.jobs.resume(plan.id)
            plan.resume(self.rig.now, self.rig.now)

    def upsert(self):
        plan = self.dice.choice(self.plans[:2])
        if self.jobs.get_schedule(plan.id).paused == plan.paused:
            plan.fields["every"] = self.dice.choice([20, 40, 60]) * MINUTE
            self.register(plan)

    def backfill(self):
        plan = self.plans[1]
        try:
            runs = self.jobs.backfill(plan.id, self.rig.now - 6 * HOUR, self.rig.now - HOUR)
        except StateError:
            return
        for run in runs:
            assert run.scheduled_for not in plan.done
            plan.due[run.scheduled_for] = self.rig.now
            self.met["backfilled"] += 1

    def cancel(self):
        self.jobs.cancel(self.dice.choice(self.plans).id)

    def dismiss(self):
        plan = self.dice.choice([*self.plans, self.task])
        if plan.due:
            plan.dismissed |= {run.id for run in self.jobs.runs(plan.id) if run.state in ("failed", "missed")}
            self.jobs.dismiss(plan.id)

    # What must hold

    def plan_of(self, id):
        return next(plan for plan in (*self.plans, self.task) if plan.id == id)

    def judge(self):
        named = problems(self.jobs)
        for plan in (*self.plans, self.task):
            undone = plan.due.keys() - plan.done
            history = self.jobs.runs(plan.id) if undone else []
            for slot in undone:
                entries = [run for run in history if run.scheduled_for <= slot <= run.last_slot]
                entry = min(entries, key=lambda run: not run.state.active, default=None)
                excuse = self.excuse(plan, slot, entry, named)
                assert excuse, (
                    f"{plan.id} at {slot}, {entry and entry.state}. At {self.rig.now}, check names {named}"
                )
                self.met[excuse] += 1

    def excuse(self, plan, slot, entry, named):
        """Why it is no silent loss that this slot has not been done."""
        own = {kind for kind, id in named if id == plan.id}
        kinds, now = {kind for kind, _ in named}, self.rig.now
        if entry is None:
            fresh = now - plan.due[slot] < 2 * MINUTE
            return "fresh" if fresh else ({"no-ticker"} & kinds or {"overdue"} & own) and "named unticked"
        if entry.state.active:
            if self.jobs.get_schedule(plan.id) and self.jobs.get_schedule(plan.id).paused:
                return "held by a pause"
            since = max(plan.due[slot], plan.resumed, *(each.started_at for each in entry.attempts))
            if now - since <= self.patience(plan, entry):
                return "under way"
            # These workers do not sweep when no ticker does, as real ones would.
            waits = kinds & (
                {"no-ticker"} if entry.state == "running" else {"late", "no-worker", "no-ticker"}
            )
            return ({"overdue", "slow", "late"} & own or waits) and f"named {entry.state}"
        if entry.state in ("skipped", "cancelled"):
            return entry.reason and f"{entry.state} on record"
        if entry.state in own:
            return f"named {entry.state}"
        if entry.id in plan.dismissed:
            return "dismissed"
        each_counts = plan is self.task or (plan.fields.get("missed") == "all" and entry.state == "failed")
        return not each_counts and any(later > slot for later in plan.done) and "made good by a later slot"

    def patience(self, plan, entry):
        if entry.state == "queued" and not entry.reason and not entry.attempts and plan is self.task:
            return 15 * MINUTE
        if plan is self.task:
            return HOUR if entry.state == "running" else DAY
        is_watched = "every" in plan.fields and plan.fields.get("overlap") != "allow" and not entry.reason
        # The wait for `overdue` is two intervals from a slot, which may be up to one interval away.
        return (3 * HOUR if is_watched else DAY) + MINUTE


WEIGHTS = {"pass_time": 30, "toggle_tickers": 3, "toggle_workers": 3, "enqueue": 4, "resume": 2, "pause": 2}
WEIGHTS |= dict.fromkeys(("add_a_one_off", "upsert", "backfill", "cancel", "dismiss"), 1)


@pytest.mark.long
@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 12))])
def test_work_that_is_not_done_is_named_or_was_given_up_on_record(rig, seed):
    fleet = Fleet(rig, seed)
    for step, name in enumerate(fleet.dice.choices(list(WEIGHTS), list(WEIGHTS.values()), k=300)):
        getattr(fleet, name)()
        if name == "pass_time" and step % 2:
            fleet.judge()
    named = {excuse for excuse in fleet.met if excuse.startswith("named")}
    assert len(named) >= 4, fleet.met
    assert {"held by a pause", "skipped on record"} <= fleet.met.keys()


@pytest.mark.slow
def test_a_healthy_fleet_raises_no_problem_in_a_week(rig, jobs):
    dice, hands, done = random.Random(0), {}, Counter()
    lasts = {"backup": 3 * HOUR, "export": 40 * MINUTE}

    def deploy(release):
        for id, fields in {
            "poll": {"every": "15m"},
            "backup": {"cron": "0 2 * * *", "lock": "db"},
            "billing": {"cron": "0 * * * *", "missed": "all", "jitter": "5m"},
            "report": {"follows": "backup"},
            "payroll": {"cron": "0 9 * * *", "days_off": ["sat", "sun", "US"]},
        }.items():
            jobs.upsert_schedule(id, args=[release], **fields)
        for hand in list(hands):
            hand.finish("interrupted")
            del hands[hand]

    deploy(0)
    jobs.enqueue_many(["crawl"] * 600, rate="1/15m")
    for step in range(1, 7 * 24 * 12):
        rig.sleep("5m")
        for hand in hands:
            hand.renew()
        rig.link.run(leases.renew(LEASE, WORKER, [MEMBER], [], []))
        rig.tick()
        if step % 100 == 0:
            deploy(step)
            jobs.enqueue("export")
        if step % 288 == 150:
            jobs.enqueue_many(["mail"] * 60)
            jobs.pause("billing", until="2h")
        for _ in range(30):
            if hand := rig.take():
                hands[hand] = rig.now + lasts.get(hand.run.schedule_id, timedelta())
            for ended in [each for each, until in hands.items() if until <= rig.now]:
                del hands[ended]
                fails = ended.run.attempt == 1 and dice.random() < 0.1
                done[ended.finish("failed" if fails else "succeeded").ended] += 1
            if not hand:
                break
        assert [each.message for each in jobs.check() if each.severity == "problem"] == [], rig.now
    assert done["succeeded"] > 1700 and done["retrying"] > 100
