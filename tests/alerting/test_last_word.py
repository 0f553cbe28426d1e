"""Whatever happens between rounds, what a route has last heard is true."""

import json
import random
from collections import Counter
from datetime import timedelta

import pytest

from alerting.outcomes import end, numbered, register
from faults.observing import finish_together
from jobtick import Schedule
from support.listening import HandWatchdog, Listener


def test_alternating_outcomes_in_one_round_end_on_the_last(rig, ops, watchdog):
    register(rig, "a")
    for number in range(23):
        end(rig, "succeeded" if number % 2 else "failed", "a")
    watchdog.round(2)
    assert ops.story() == [("firing", "a"), ("resolved", "a"), ("firing", "a")]
    assert "11 times" in ops.of()[0].message
    end(rig, "succeeded", "a")
    watchdog.round()
    assert (ops.of()[-1].state, ops.of()[-1].incident) == ("resolved", ops.of()[-2].incident)


def test_a_storm_resolves_with_its_last_member_and_says_meanwhile_who_is_left(rig, ops, watchdog):
    ids = numbered(12)
    register(rig, *ids)
    end(rig, "failed", *ids)
    watchdog.round()
    end(rig, "succeeded", ids[0])
    watchdog.round()
    assert ops.story() == [("firing", 12)]
    rig.sleep("5m")
    watchdog.round(2)
    assert ops.story() == [("firing", 12), ("firing", 11)]
    assert (ops.of()[1].reminder, sorted(ops.of()[1].schedules)) == (True, sorted(ids[1:]))
    end(rig, "succeeded", *ids[1:])
    watchdog.round()
    assert ops.story()[2:] == [("resolved", 12)]
    assert len({each.incident for each in ops.of()}) == 1


def test_the_end_of_a_storm_does_not_name_one_that_has_failed_again(rig, ops, watchdog):
    ids = numbered(11)
    register(rig, *ids)
    for result, some in [
        ("failed", ids),
        ("succeeded", ids[:1]),
        ("failed", ids[:1]),
        ("succeeded", ids[1:]),
    ]:
        end(rig, result, *some)
        watchdog.round()
    assert ops.story() == [("firing", 11), ("firing", ids[0]), ("resolved", 11)]
    assert sorted(ops.of()[-1].schedules) == sorted(ids[1:])


def fail_all(rig):
    rig.tick()
    while hands := rig.take_many(100):
        finish_together(rig, hands, "failed")


@pytest.mark.long
def test_a_failure_is_told_by_itself_though_12000_others_have_pushed_it_out_of_the_stream(
    rig, redis, ops, watchdog
):
    register(rig, "backup")
    end(rig, "failed", "backup")
    rig.jobs.upsert_schedules(Schedule(id, at=rig.now, attempts=1) for id in numbered(12_000))
    fail_all(rig)
    assert b"backup" not in redis.xrange("jobs:alerts", count=1)[0][1][b"incident"]
    assert "backup" in {each.schedule for each in rig.jobs.check()}
    HandWatchdog(rig, ops).round(2)
    assert ops.story() == [("firing", "backup"), ("firing", 12_000)]


def test_with_no_announcements_at_all_the_state_is_still_told(rig, redis, ops, watchdog):
    register(rig, "a")
    for result in ("failed", "succeeded"):
        end(rig, result, "a")
        redis.delete("jobs:alerts")
        watchdog.round()
    assert ops.story() == [("firing", "a"), ("resolved", "a")]


@pytest.mark.parametrize("later", [0, 700])
def test_hundreds_that_are_overdue_hide_no_other_and_each_resolves(rig, jobs, ops, watchdog, later):
    register(rig, *numbered(700), alert_after="1m")
    rig.sleep("1m")
    watchdog.round()
    register(rig, "backup", alert_after="1m")
    jobs.trigger("backup")
    hand = rig.take()
    rig.sleep("1s")
    register(rig, *numbered(later, "site:"), alert_after="1m")
    rig.sleep("1m")
    watchdog.round()
    assert sorted(ops.story("overdue"), key=str) == sorted(
        [("firing", 700), ("firing", "backup")] + [("firing", later)] * bool(later), key=str
    )
    findings = jobs.check()
    assert "is still running" in next(each.message for each in findings if each.schedule == "backup")
    assert f"{201 + later} more are overdue." in [each.message for each in findings]
    hand.finish()
    watchdog.round()
    assert ops.story("overdue")[-1] == ("resolved", "backup")


def test_what_was_firing_when_redis_lost_its_data_is_resolved_and_the_loss_is_in_check(
    rig, redis, jobs, ops, watchdog
):
    register(rig, "a")
    end(rig, "failed", "a")
    watchdog.round()
    redis.flushall()
    watchdog.round()
    rig.sleep("3s")
    watchdog.round()
    assert (ops.story(), ops.story("emptied")) == ([("firing", "a"), ("resolved", "a")], [("firing", 1)])
    assert "has lost its data" in next(each.message for each in jobs.check() if each.kind == "emptied")
    register(rig, "a")
    watchdog.round(2)
    assert "emptied" in {each.kind for each in jobs.check()}
    jobs.dismiss(kind="emptied")
    watchdog.round(2)
    assert ops.story("emptied") == [("firing", 1), ("resolved", 1)]
    assert "emptied" not in {each.kind for each in jobs.check()}


def test_an_alert_resolves_though_redis_has_evicted_every_key_that_has_a_ttl(rig, redis, ops, watchdog):
    register(rig, "a")
    end(rig, "failed", "a")
    watchdog.round()
    rig.sleep("5m")  # that watchdog has gone, with what it remembered
    for key in [key for key in redis.scan_iter() if redis.ttl(key) >= 0]:
        redis.delete(key)
    end(rig, "succeeded", "a")
    HandWatchdog(rig, ops).round()
    assert ops.story() == [("firing", "a"), ("resolved", "a")]


def test_a_route_is_forgotten_30_days_after_its_last_use(rig, redis, jobs, watchdog):
    register(rig, "a")
    end(rig, "failed", "a")
    watchdog.round()
    rig.tick("29d")
    assert redis.exists("jobs:route:general", "jobs:told:general") == 2
    rig.tick("1d")
    assert redis.exists("jobs:route:general", "jobs:told:general") == 0


def test_an_alert_that_is_always_refused_holds_up_only_those_on_the_same_schedule(rig, ops, watchdog):
    register(rig, "a", "b")
    end(rig, "failed", "a")
    watchdog.round()
    ops.refuses = lambda alert: alert.state == "resolved"
    end(rig, "succeeded", "a")
    end(rig, "failed", "a", "b")
    watchdog.round(12)
    assert ops.story() == [("firing", "a"), ("firing", "b")]
    ops.refuses = lambda alert: False
    watchdog.round()
    assert ops.story()[2:] == [("resolved", "a"), ("firing", "a")]


def test_a_route_that_has_only_its_position_goes_on_with_no_repeat_and_no_loose_end(rig, redis, ops):
    register(rig, "open", "repaired", "new")
    end(rig, "failed", "open", "repaired")
    position = redis.xrevrange("jobs:alerts", count=1)[0][0].decode()
    redis.hset(
        "jobs:route:general",
        "progress",
        json.dumps({"position": position, "pending": [], "position_only": True}),
    )
    end(rig, "succeeded", "repaired")
    end(rig, "failed", "new")
    watchdog = HandWatchdog(rig, ops)
    watchdog.round()
    end(rig, "succeeded", "open")
    watchdog.round()
    assert ops.story() == [("resolved", "repaired"), ("firing", "new"), ("resolved", "open")]


IDS = ["backup", "billing", "report", *numbered(14), *numbered(12, "site:")]
TAGS = {"backup": ["db"], "billing": ["db", "pay"], **dict.fromkeys(numbered(12, "site:"), ("pay",))}


class Night:
    """Random trouble, with a record of what is true."""

    def __init__(self, rig, redis, seed):
        self.rig, self.redis, self.dice = rig, redis, random.Random(seed)
        self.routes = {name: Listener(name) for name in ("rest", "db", "pay")}
        self.repeat = self.dice.choice([None, 3_600_000])
        self.watchdogs = [self.new_watchdog(), self.new_watchdog()]
        self.failing, self.silenced = set(), {}
        for id in IDS:
            register(rig, id, tags=TAGS.get(id))

    def new_watchdog(self):
        rest, db, pay = self.routes.values()
        return HandWatchdog(self.rig, rest, repeat=self.repeat, db=db, pay=pay)

    def outcome(self, ids=None):
        ids, result = ids or [self.dice.choice(IDS[:5] + IDS[-2:])], self.dice.choice(["failed", "succeeded"])
        end(self.rig, result, *ids)
        self.failing = self.failing | set(ids) if result == "failed" else self.failing - set(ids)

    def storm(self):
        self.outcome(self.dice.sample(IDS, self.dice.randint(len(IDS) - 4, len(IDS))))

    def make_anew(self):
        id = self.dice.choice(IDS)
        self.rig.jobs.remove_schedule(id)
        register(self.rig, id, tags=TAGS.get(id))
        self.failing.discard(id)
        self.silenced.pop(id, None)

    def silence(self):
        id = self.dice.choice(IDS[:5])
        self.silenced[id] = self.rig.jobs.silence(id, self.dice.choice(["0s", "1m", "2h"])) or self.rig.now

    def wait(self):
        self.rig.sleep(self.dice.choice(["10s", "2m", "50m"]))

    def upset_a_route(self):
        self.dice.choice([*self.routes.values()]).trouble = self.dice.choice([None, None, "down", "mute"])

    def restart_a_watchdog(self):
        self.watchdogs[self.dice.randrange(2)] = self.new_watchdog()

    def lose_announcements(self):
        self.redis.xtrim("jobs:alerts", self.dice.randrange(3), approximate=False)

    def round(self):
        before = {name: len(each.heard) for name, each in self.routes.items()}
        self.dice.choice(self.watchdogs).round()
        for name, route in self.routes.items():
            for alert in route.heard[before[name] :]:
                if (alert.kind, alert.state) == ("failed", "firing"):
                    assert self.silenced.get(alert.schedule, self.rig.now) <= self.rig.now

    def calm_down(self):
        for route in self.routes.values():
            route.trouble = None
        for _ in range(3):
            self.rig.sleep(timedelta(hours=5))
            for _ in range(4):
                self.round()


def beliefs(heard):
    """The latest alert of each incident that is still firing, and the state last given for each name."""
    firing, over, named = {}, set(), {}
    for alert in heard:
        if alert.state == "firing":
            assert alert.incident not in over or not alert.reminder
            over.discard(alert.incident)
            firing[alert.incident] = alert
        else:
            assert firing.pop(alert.incident, None) or alert.incident in over, "resolved, and never fired"
            over.add(alert.incident)
        named |= dict.fromkeys([alert.schedule] if alert.schedule else alert.schedules, alert.state)
    return list(firing.values()), named


WEIGHTS = {
    "outcome": 30, "storm": 5, "make_anew": 2, "silence": 5, "wait": 10, "upset_a_route": 6,
    "restart_a_watchdog": 2, "lose_announcements": 2, "round": 25,
}  # fmt: skip


@pytest.mark.sampled(1)
@pytest.mark.parametrize("seed", range(20))
def test_once_things_are_quiet_each_routes_last_word_on_every_schedule_is_true(rig, redis, seed):
    night, met = Night(rig, redis, seed), Counter()
    for _ in range(4):
        for step in night.dice.choices(list(WEIGHTS), list(WEIGHTS.values()), k=70):
            getattr(night, step)()
        night.calm_down()
        for name, route in night.routes.items():
            truth = {id for id in night.failing if name in TAGS.get(id, ["rest"])}
            firing, named = beliefs(route.of("failed"))
            assert sum(each.count for each in firing) == len(truth)
            believed = {
                id for each in firing for id in ([each.schedule] if each.schedule else each.schedules)
            }
            assert believed == truth
            assert all(named[id] == "firing" for id in truth)
            met.update((each.state, each.count > 1) for each in route.of("failed"))
    assert len(met) == 4
