"""Random operations against the real scripts, beside a model that knows only the documented rules."""

import pytest

from scheduling.model_based.families import Families
from scheduling.model_based.order import Order
from scheduling.model_based.outbox import Outboxes
from scheduling.model_based.world import World
from support import invariants

WEIGHTS = {
    "create": 4,
    "upsert": 5,
    "wait": 18,
    "tick": 18,
    "resend": 4,
    "sweep": 7,
    "take": 32,
    "take_and_lack_the_task": 5,
    "redeclare": 4,
    "finish": 22,
    "finish_together": 3,
    "die": 2,
    "outlast_the_dead": 2,
    "pause": 3,
    "override": 4,
    "resume": 6,
    "remove": 1,
    "prune_and_return": 1,
    "lose_data": 0.4,
    "leave_a_slot_untaken": 0.6,
    "enqueue": 9,
    "replace_a_running_run": 8,
    "dismiss": 1,
    "trigger": 3,
    "cancel_run": 2,
    "cancel_all": 2,
    "retry": 6,
    "create_external": 2,
    "call": 14,
    "kill_a_waiting_caller": 3,
}
BEHAVIOURS = {
    "kept out by a lock",
    "lock wanted by a schedule and a task",
    "deadline found by a ticker",
    "deadline found by a worker",
    "backoff over",
    "pause over",
    "override over",
    "override outlasted an upsert",
    "pruned and back",
    "data lost",
    "batch reported",
    "shared process died",
    "died in a shutdown",
    "lease ran out",
    "lease ran out with a lock",
    "trigger admitted",
    "trigger skipped",
    "cancel of a run",
    "cancel of a schedule",
    "cancel of a task",
    "cancelled while running",
    "retry of a failed run",
    "retry of a cancelled run",
    "retry of a missed run",
    "retry of a retrying run",
    "retry refused",
    "kept out by a lock of two",
    "kept out by a rate",
    "delay over",
    "key held",
    "run rewritten",
    "successor of a running run",
    "failure resolved by a successor",
    "failure dismissed",
    "attempt skipped",
    "attempt later",
    "only attempt interrupted",
    "left for another worker",
    "waiting run redeclared",
    *(f"call {verdict}" for verdict in ("claimed", "taken", "early", "late", "paused")),
    "slot unclaimed at its deadline",
    "caller kept out by a lock",
    "run held by a pause",
    "run released by a resume",
    "slot took the place of one that had no worker",
    "retry inside exec",
    "caller lost between attempts",
}
# A seed goes on past the least until it has met every behaviour.
LEAST_STEPS, MOST_STEPS = 700, 4000


def seeds(count):
    """CI has time for every third."""
    return [pytest.param(seed, marks=pytest.mark.slow if seed % 3 else ()) for seed in range(count)]


@pytest.mark.sampled(1)
@pytest.mark.parametrize("seed", seeds(12))
def test_the_scripts_agree_with_the_model(rig, redis, seed):
    world = World(rig, seed)

    def unmet():
        return {behaviour for behaviour in BEHAVIOURS if not world.met[behaviour]}

    for step, name in enumerate(world.dice.choices(list(WEIGHTS), list(WEIGHTS.values()), k=MOST_STEPS)):
        if step >= LEAST_STEPS and not unmet():
            break
        world.do(name)
        if step % 25 == 0:
            world.compare()
    world.compare()
    assert invariants.faults(redis) == []
    assert len(world.started) > 40
    assert unmet() == set()
    world.drain()
    world.compare()


FAMILY_WEIGHTS = {
    "begin": 3,
    "take": 30,
    "finish": 26,
    "wait": 8,
    "cancel": 1.5,
    "retry": 3,
    "dismiss": 0.5,
    "pause": 1,
    "resume": 3,
}
FAMILY_BEHAVIOURS = {
    "woke",
    "parent resumed",
    "nested parent resumed",
    "children failed",
    "parent retried",
    "child run again",
    "child retried by itself",
    "child dismissed",
    "descendant cancelled",
    "cancelled parent waited",
    "descendant held",
    "stopped by a drain",
    "killed with its calls stored",
}


@pytest.mark.sampled(1)
@pytest.mark.parametrize("seed", seeds(8))
def test_steps_sleeps_and_children_agree_with_the_model(rig, redis, no_tasks, seed):
    world = Families(rig, seed)
    names = world.dice.choices(list(FAMILY_WEIGHTS), list(FAMILY_WEIGHTS.values()), k=MOST_STEPS)
    for step, name in enumerate(names):
        if step >= LEAST_STEPS and {*+world.met} >= FAMILY_BEHAVIOURS:
            break
        getattr(world, name)()
        if step % 20 == 0:
            world.compare()
    assert invariants.faults(redis) == []
    assert FAMILY_BEHAVIOURS - {*+world.met} == set()
    world.drain()
    world.compare()


ORDER_WEIGHTS = {
    "enqueue": 16,
    "take": 24,
    "take_batch": 8,
    "finish": 26,
    "wait": 10,
    "cancel": 2,
    "pause": 2,
    "resume": 3,
}
ORDER_BEHAVIOURS = {
    "passed a lower priority",
    "held by its task's pause",
    "held by its queue's pause",
    "pause over",
    "prefetched and handed back",
}
LIMITED_BEHAVIOURS = {"kept out by a lock", "kept out by a rate", "started under both limits"}


@pytest.mark.sampled(2)
@pytest.mark.parametrize("limits", [False, True], ids=["plain", "limited"])
@pytest.mark.parametrize("seed", seeds(10))
def test_order_and_pauses_agree_with_the_model(rig, redis, seed, limits):
    world = Order(rig, seed, limits)
    wanted = ORDER_BEHAVIOURS | (LIMITED_BEHAVIOURS if limits else {"passed an older run of another key"})
    for step, name in enumerate(
        world.dice.choices(list(ORDER_WEIGHTS), list(ORDER_WEIGHTS.values()), k=MOST_STEPS)
    ):
        if step >= LEAST_STEPS and {*+world.met} >= wanted:
            break
        getattr(world, name)()
        if step % 50 == 0:
            assert invariants.faults(redis) == []
    assert wanted - {*+world.met} == set()
    world.drain()
    assert (
        not redis.keys("jobs:line*")
        + redis.keys("jobs:waiters*")
        + redis.keys("jobs:turns*")
        + redis.keys("*rq:job:*")
    )


OUTBOX_WEIGHTS = {"commit": 12, "read": 14, "step": 50, "die": 3, "wait": 3, "settle": 2}


@pytest.mark.sampled(1)
@pytest.mark.parametrize("seed", range(3))
def test_outboxes_agree_with_the_model(rig, redis, seed):
    world = Outboxes(rig, seed)
    for name in world.dice.choices(list(OUTBOX_WEIGHTS), list(OUTBOX_WEIGHTS.values()), k=1500):
        getattr(world, name)()
    world.settle()
    assert {*+world.met} >= {"late", "delivered", "delivered twice"}
    assert invariants.faults(redis) == []
    rig.tick("7m")
    assert 0 < redis.hlen("jobs:delivered") < world.written / 3
    rig.tick("365d")
    assert not redis.exists("jobs:delivered")
