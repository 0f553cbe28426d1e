"""For each way in which a script writes, a scene: it sets the stage, and returns the step that runs the script."""

import json
import time
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

from faults.observing import contents, go_back_to
from fixtures.keyspace import restore
from jobtick import Schedule, call
from jobtick.model.enqueue_request import make_request
from jobtick.runtime.framework import Project
from jobtick.services.ticker import plan_batch
from jobtick.store.constants import COUNTED_HOURS
from jobtick.store.history import timeline
from jobtick.store.migrations import migration
from jobtick.store.monitoring import alerts
from jobtick.store.outbox import delivery, messages
from jobtick.store.queue import names
from jobtick.store.records import Process
from jobtick.store.runs import actions, attempts, external, failures, leases
from jobtick.store.schedules import changes, overrides, ownership, slots, sync_turns
from jobtick.store.schedules.sync_turns import Owner
from jobtick.store.scripts import Call
from jobtick.store.steps import recording
from jobtick.store.upkeep import processes, recovery
from leaks.leaky_calls import connect
from support.rig import LEASE, MONDAY, after

SCENES = {}
WORKER = Process(role="worker", name="w", host="here", pid=1, patience=LEASE, queues=("jobs",), concurrency=1)


def scene(script):
    def register(function):
        SCENES[function.__name__] = script, function
        return function

    return register


def busy(rig, **fields):
    """Schedule "a" runs and holds a lock. Another of its runs waits its turn, and one of "b" waits for the lock."""
    fields = {
        "every": "1m",
        "lock": "db",
        "overlap": "queue",
        "keep_succeeded": 1,
        "keep_failed": 1,
        **fields,
    }
    rig.jobs.sync([Schedule("a", **fields)], group="app")
    rig.tick()
    rig.work()
    rig.tick("1m")
    hand = rig.take()
    rig.jobs.upsert_schedule("b", every="1h", lock="db", deadline="10m")
    rig.tick()
    rig.jobs.trigger("a")
    assert rig.take() is None
    return hand


@scene("schedules/upsert")
def creating(rig):
    new = [Schedule("c", every="1m", alert_after="1h", tags=["db"]), Schedule("d", every="1m", paused=True)]
    return lambda: rig.link.run(changes.upsert_all(rig.link, new, Owner("app")))


@scene("schedules/apply")
def changing(rig):
    busy(rig)
    rig.sleep("2m")
    return lambda: rig.jobs.upsert_schedule("a", every="5m", queue="other")


@scene("schedules/apply")
def pausing(rig):
    busy(rig)
    return lambda: vars(rig.jobs.pause("b"))


@scene("schedules/apply")
def pausing_for_a_while(rig):
    busy(rig, tags=["db"])
    return lambda: vars(rig.jobs.pause("a", until="1h", reason="CHG-1"))


@scene("upkeep/sweep")
def ending_a_pause(rig):
    rig.jobs.upsert_schedule("a", every="1d", alert_after="2d")
    rig.jobs.pause("a", until="1s")
    rig.sleep("1s")
    return lambda: rig.link.run(recovery.fire_timers())


@scene("schedules/silence")
def silencing(rig):
    busy(rig)
    rig.jobs.enqueue("a")
    return lambda: rig.jobs.silence("a", "1h")


@scene("runs/report_and_take")
def ending_too_late_and_too_soon(rig):
    hand = busy(rig, max_duration="10s", min_duration="1s", alert_failures=2)
    rig.sleep("11s")
    hand.renew()
    return lambda: hand.finish(then_take=["jobs"]).ended


def followed(rig):
    rig.jobs.upsert_schedule("a", at=MONDAY, attempts=1)
    rig.jobs.upsert_schedule("b", follows="a", jitter="1s", deadline="1h")
    rig.jobs.upsert_schedule("c", follows=["a", "b"])
    rig.tick()
    return rig.take()


@scene("runs/report_and_take")
def releasing_followers(rig):
    hand = followed(rig)
    return lambda: hand.finish(value="1", then_take=["jobs"]).ended


@scene("runs/report_and_take")
def skipping_followers(rig):
    hand = followed(rig)
    return lambda: hand.finish("failed").ended


def losing_data(rig):
    """The data goes back to a time when "a" had runs under way. Gives the restore, as far as its roll call."""
    hand = busy(rig, tags=["db"])
    rig.jobs.upsert_schedule("gone", every="1h")
    older = contents(rig.link.client)
    hand.finish()
    rig.jobs.pause("b", until="1h")
    rig.jobs.sync([Schedule("c", follows="a")], group="other", generation=3)
    rig.jobs.remove_schedule("gone")
    rig.tick("1m")
    rig.work()
    rig.tick("1m")
    go_back_to(rig.link.client, older)
    rig.tick()
    rig.sleep("3s")
    return rig.ticker._keeper._restore


def restoring_step(rig, steps_before):
    restore = losing_data(rig)
    for _ in range(steps_before):
        rig.link.run(restore.step(rig.link.clock()))
    # The ticker goes on from its own mark, which the data that a test goes back to must have.
    return lambda: rig.link.run(deepcopy(restore).step(rig.link.clock()))


@scene("losses/restore")
def calling_the_roll(rig):
    return restoring_step(rig, 0)


@scene("losses/restore")
def removing_again(rig):
    return restoring_step(rig, 1)


@scene("losses/restore")
def ending_past_runs_and_putting_back(rig):
    return restoring_step(rig, 2)


@scene("losses/dismiss")
def dismissing_a_loss(rig):
    losing_data(rig)
    return lambda: rig.jobs.dismiss(kind="emptied")


@scene("schedules/replan")
def replanning(rig):
    rig.jobs.upsert_schedule("a", cron="@yearly", alert_after="1h")
    state = json.loads(rig.link.client.hget("jobs:states", "a"))
    slot = state["next"] - 1000
    change = {"id": "a", "rev": state["rev"], "seen": state["next"], "at": slot, "due": slot, "rewound": True}
    return lambda: rig.link.run(recovery.replan([change], "rules"))


@scene("schedules/remove")
def removing(rig):
    busy(rig, attempts=1).finish("failed", output="text")
    rig.jobs.enqueue("a")
    return lambda: rig.jobs.remove_schedule("a")


@scene("schedules/remove")
def clearing_a_task(rig):
    rig.jobs.enqueue("t", attempts=1)
    rig.work("failed")
    rig.jobs.enqueue("t")
    return lambda: rig.jobs.remove_schedule("t")


@scene("schedules/take_sync_turn")
def pruning(rig):
    busy(rig)
    return lambda: rig.jobs.sync([Schedule("c", every="1m")], group="app", prune=True)


@scene("schedules/take_sync_turn")
def recording_a_generation(rig):
    busy(rig)
    return lambda: rig.link.run(sync_turns.check_generation(Owner("app", 7), record=True))


@scene("schedules/take_sync_turn")
def recording_a_project(rig):
    return lambda: rig.link.run(ownership.check_project("app", Project("site", ("shop",)), False, True))


@scene("schedules/upsert")
def coming_back_after_a_prune(rig):
    schedules = [Schedule("a", every="1m"), Schedule("b", every="1m")]
    rig.jobs.sync(schedules, group="app")
    rig.jobs.pause("b", until="1d")
    rig.jobs.sync([], group="app", prune=True, force=True)
    rig.sleep("2h")
    return lambda: rig.jobs.upsert_schedules(schedules)


@scene("schedules/upsert")
def adopting(rig):
    busy(rig)
    rig.jobs.upsert_schedule("by-hand", every="1m")
    taken = [Schedule("by-hand", every="1m"), Schedule("a", **rig.jobs.get_schedule("a").to_dict())]
    return lambda: rig.link.run(changes.upsert_all(rig.link, taken, Owner("other", 1, adopt=True)))


@scene("schedules/read_due")
def reading_a_full_batch(rig):
    rig.jobs.upsert_schedule("a", every="1m")
    return lambda: rig.link.run(slots.read_due("ticker", 1))


@scene("schedules/apply_plans")
def ticking(rig):
    busy(rig, overlap="replace")
    rig.jobs.upsert_schedule("once", at=after("2m"), deadline="1h")
    rig.sleep("3m")
    plans, _ = plan_batch(rig.link.run(slots.read_due("ticker", 100)))
    return lambda: rig.link.run(slots.apply_plans(plans))


@scene("runs/trigger")
def triggering(rig):
    busy(rig)
    return lambda: rig.jobs.trigger("a", force=True)


@scene("runs/enqueue")
def enqueuing(rig):
    return lambda: rig.jobs.enqueue("t", lock="db")


@scene("runs/backfill")
def backfilling(rig):
    rig.jobs.upsert_schedule("a", every="1m")
    rig.tick()
    rig.jobs.cancel("a")
    return lambda: rig.jobs.backfill("a", MONDAY.replace(day=3, hour=23, minute=59), MONDAY, force=True)


@scene("runs/cancel")
def cancelling_a_schedule(rig):
    busy(rig)
    return lambda: rig.jobs.cancel("a")


@scene("runs/cancel")
def cancelling_the_heir_to_a_lock(rig):
    hand = busy(rig)
    rig.jobs.enqueue("t", lock="db")
    assert rig.take() is None
    hand.finish()
    [heir] = rig.jobs.runs("b")
    return lambda: rig.jobs.cancel(heir.id)


@scene("runs/retry")
def retrying(rig):
    hand = busy(rig, attempts=1)
    hand.finish("failed")
    return lambda: rig.jobs.retry(hand.run.id)


@scene("runs/report_and_take")
def succeeding_and_taking(rig):
    hand = busy(rig)
    return lambda: hand.finish(output="text", then_take=["jobs"])


@scene("runs/report_and_take")
def overflowing_a_pack(rig):
    rig.jobs.upsert_schedule("a", every="1m", keep_succeeded=11)
    for _ in range(11):
        rig.tick()
        rig.take().finish(output="text")
        rig.sleep("1m")
    rig.tick()
    hand = rig.take()
    return lambda: hand.finish(output="more").ended


@scene("runs/report_and_take")
def failing_for_good(rig):
    hand = busy(rig, attempts=1, keep_failed=0)
    return lambda: hand.finish("failed", output="text")


@scene("runs/report_and_take")
def failing_with_a_backoff(rig):
    hand = busy(rig)
    return lambda: hand.finish("failed").ended


@scene("runs/report_and_take")
def taking_past_a_lock_and_a_deadline(rig):
    busy(rig)
    rig.jobs.upsert_schedule("c", every="1h", deadline="1s")
    rig.tick()
    rig.jobs.enqueue("t", lock="db")
    rig.jobs.enqueue("t")
    rig.sleep("2s")
    return lambda: (hand := rig.take(holder="taker")) and hand.run


@scene("runs/renew")
def renewing(rig):
    hand = busy(rig)
    rig.sleep("1s")
    return lambda: hand.renew(process=WORKER, draining=True)


@scene("runs/renew")
def telling_of_parameters(rig):
    return lambda: rig.link.run(leases.renew(LEASE, WORKER, [], [], [], (), {"login": "user password"}))


@scene("schedules/upsert")
def creating_with_a_secret(rig):
    return lambda: rig.jobs.upsert_schedule("a", every="1m", task=call(connect, "db1", "made-up"))


@scene("runs/enqueue")
def enqueueing_a_secret(rig):
    return lambda: rig.jobs.enqueue(call(connect, "db1", "made-up"))


@scene("runs/save_output")
def printing(rig):
    hand = busy(rig)
    hand.print("so far", whole=True)
    return lambda: hand.print(", and more")


@scene("runs/report_and_take")
def exchanging_a_batch(rig):
    for lock in ("db", None, None, None, "db", "db", None):
        rig.jobs.enqueue("t", lock=lock, attempts=2, backoff="1s")
    hands = rig.take_many(4)
    hands[1].print("so far", whole=True)
    reports = [hands[0].report(), hands[1].report("failed"), hands[2].report("interrupted", crowd=1)]
    wanted = attempts.Wanted([0, 1, 2], ["jobs"], notices=True, count_backlog=True)
    return lambda: rig.link.run(attempts.exchange(hands[0].holder, reports, wanted))


@scene("runs/report_and_take")
def handing_back_and_prefetching(rig):
    rig.jobs.enqueue_many(["t"] * 5)
    first, second, third = rig.take_batch(["t"], 3)
    reports = [
        first.report(),
        second.report(),
        attempts.Report.unstarted(third.lane, third.run.id, third.batch),
    ]
    wanted = attempts.Wanted([0, 1, 2], ["jobs"], batch=third.batch + 1, brief=["t"])
    return lambda: rig.link.run(attempts.exchange(first.holder, reports, wanted))


@scene("schedules/apply_plans")
def ticking_a_burst(rig):
    rig.jobs.upsert_schedules(Schedule(f"s{n}", every="1m", queue=f"q{n % 2}", limit=1 + n) for n in range(4))
    plans, _ = plan_batch(rig.link.run(slots.read_due("ticker", 100)))
    return lambda: rig.link.run(slots.apply_plans(plans))


@scene("runs/report_and_take")
def packing_a_batch_and_taking_past_a_missed_run(rig):
    rig.jobs.upsert_schedules(
        Schedule(f"s{n:02}", every="1h", deadline="1s" if n == 22 else None) for n in range(25)
    )
    rig.tick()
    hands = rig.take_many(20)
    rig.sleep("2s")
    reports, wanted = [hand.report(output="text") for hand in hands], attempts.Wanted([*range(20)], ["jobs"])
    return lambda: rig.link.run(attempts.exchange(hands[0].holder, reports, wanted))


@scene("runs/report_and_take")
def taking_isolated_runs(rig):
    for _ in range(3):
        rig.jobs.enqueue("t")
    for hand in rig.take_many(3):
        hand.finish("interrupted", crowd=2)
    assert rig.take_many(3) == []
    return lambda: [hand.run for hand in rig.take_many(3, holder="taker", isolated=True)]


@scene("upkeep/sweep")
def ending_a_shared_lease(rig):
    for lock in ("db", "db", None):
        rig.jobs.enqueue("t", lock=lock)
    rig.tick()
    rig.take_many(3)
    rig.tick("1s", times=14)
    rig.sleep("1s")
    return lambda: rig.link.run(recovery.sweep(None))


@scene("runs/report_for_children")
def abandoning(rig):
    hand = busy(rig, attempts=1)
    return lambda: hand.abandon(attempts.Outcome("lost", "It died."), "last words")


@scene("upkeep/sweep")
def sweeping(rig):
    busy(rig).renew(process=WORKER)
    rig.jobs.upsert_schedule("once", at=rig.now, forget_after="1m", queue="once")
    rig.jobs.enqueue("t", queue="other")
    rig.tick()
    rig.take(["once"]).finish()
    rig.take(["other"]).finish("failed")
    rig.jobs.enqueue("t", queue="emptied")
    rig.link.client.delete("rq:queue:emptied")
    rig.tick("1s", times=14)
    rig.sleep("20m")
    rig.link.client.hset("jobs:meta", "swept", rig.link.clock())
    return lambda: rig.link.run(recovery.sweep(replace(WORKER, role="ticker", name="t")))


@scene("upkeep/sweep")
def letting_an_offer_lapse(rig):
    hand = busy(rig)
    rig.jobs.enqueue("t", lock="db", queue="other")
    assert rig.take(["other"]) is None
    hand.finish()
    rig.sleep("1s")
    return lambda: rig.link.run(recovery.sweep(None))


@scene("upkeep/repair")
def repairing(rig):
    hand = busy(rig)
    rig.link.client.delete("jobs:held", "jobs:leases", "jobs:waiters:lock db")
    rig.link.client.hset("jobs:suspects", f"run:{hand.run.id}", "")
    return lambda: [rig.link.run(recovery.repair()) for _ in range(2)]


@scene("monitoring/reconcile")
def reconciling(rig):
    def reconcile(queue):
        wrong = alerts.Condition("no-worker", None, "Nobody is there.", queue)
        closing = alerts.Closing("0", [wrong.key], ())
        return rig.link.run(
            alerts.reconcile(replace(WORKER, role="watchdog"), rig.link.clock(), [wrong], closing)
        )

    reconcile("one")
    return lambda: reconcile("other")


@scene("monitoring/use_route")
def using_a_route(rig):
    hold = alerts.Hold("route", "watchdog", 1000)
    return lambda: rig.link.run(hold.save("1 watchdog", {"failed:a": "1 1", "failed:b": None}, "so far"))


@scene("upkeep/sweep")
def holding_an_attempt_for_its_fence(rig):
    for lock in ("db", None):
        rig.jobs.enqueue("t", lock=lock)
    rig.take_many(2)[0].renew(draining=True)
    rig.tick("1s", times=14)
    rig.sleep("2s")
    return rig.ticker.sweep


@scene("queue/claim_names")
def claiming_queues(rig):
    return lambda: rig.link.run(names.claim(["jobs", "mail"]))


@scene("upkeep/leave")
def leaving(rig):
    busy(rig).renew(process=WORKER)
    return lambda: rig.link.run(processes.leave(WORKER.name))


def limited(rig):
    """Under a lock of two and a rate of three a minute, two runs of "t" are running and three wait."""
    for number in range(5):
        rig.jobs.enqueue("t", lock="db", lock_size=2, rate="3/m", key=str(number), attempts=1)
    return rig.take(), rig.take()


@scene("runs/enqueue")
def enqueuing_into_wait_queues_and_timers(rig):
    limited(rig)
    return lambda: rig.jobs.enqueue_many(["t", "u"], lock="db", lock_size=2, rate="3/m")


@scene("runs/enqueue")
def replacing_a_waiting_run(rig):
    limited(rig)
    return lambda: rig.jobs.enqueue("t", key="2", replace=True, args=[1], delay="10s")


@scene("runs/enqueue")
def replacing_a_running_run(rig):
    limited(rig)
    return lambda: rig.jobs.enqueue("t", key="0", replace=True)


@scene("runs/enqueue")
def replacing_a_retrying_run(rig):
    rig.jobs.enqueue("t", key="k")
    rig.work("failed")
    return lambda: rig.jobs.enqueue("t", key="k", replace=True)


@scene("runs/report_and_take")
def moving_wait_queues_and_releasing_a_successor(rig):
    hand, _ = limited(rig)
    rig.jobs.enqueue("t", key="0", replace=True)
    return lambda: hand.finish("failed", output="text", then_take=["jobs"]).ended


@scene("runs/report_and_take")
def putting_off(rig):
    hand, _ = limited(rig)
    return lambda: hand.finish("later", wait=5000).ended


@scene("runs/report_and_take")
def resolving_a_predecessor_and_dropping_the_oldest(rig):
    fields = {"key": "k", "replace": True, "attempts": 1, "keep_succeeded": 1}
    for result in ("succeeded", "failed"):
        rig.jobs.enqueue("t", **fields)
        rig.work(result)
    run = rig.jobs.enqueue("t", **fields)
    with suppress(TimeoutError):
        rig.jobs.wait(run.id, 0)
    hand = rig.take()
    return lambda: hand.finish(value="7").ended


@scene("runs/report_and_take")
def dropping_several_of_the_oldest(rig):
    for keep_for in (None, "1h", None, None, None, None):
        rig.jobs.enqueue("t", keep_succeeded=2, keep_for=keep_for)
    rig.take().finish(output="text")
    hands = rig.take_many(5)
    reports = [hand.report() for hand in hands]
    return lambda: rig.link.run(attempts.exchange(hands[0].holder, reports, attempts.Wanted()))


@scene("runs/await")
def awaiting(rig):
    run = rig.jobs.enqueue("t")

    def look():
        return (yield Call("runs/await", {"id": run.id}))

    return lambda: rig.link.run(look())


@scene("runs/cancel")
def cancelling_by_key(rig):
    limited(rig)
    rig.jobs.enqueue("t", key="0", replace=True)
    return lambda: rig.jobs.cancel("t", key="0")


@scene("runs/retry")
def retrying_all(rig):
    for hand in limited(rig):
        hand.finish("failed")
    return lambda: rig.jobs.retry_failed("t")


@scene("runs/dismiss")
def dismissing(rig):
    for hand in limited(rig):
        hand.finish("failed", output="text")
    return lambda: rig.jobs.dismiss("t")


@scene("runs/report_and_take")
def failing_a_slot_that_counts(rig):
    hand = busy(rig, attempts=1, missed="all")
    return lambda: hand.finish("failed", output="text")


@scene("runs/dismiss")
def dismissing_a_slot_that_counts(rig):
    failing_a_slot_that_counts(rig)()
    return lambda: rig.jobs.dismiss("a")


@scene("runs/cancel")
def calling_off_retries(rig):
    retrying_all(rig)()
    return lambda: rig.jobs.cancel("t")


@scene("runs/dismiss")
def dismissing_some_failures(rig):
    ids = [run.id for run in rig.jobs.enqueue_many(["t"] * 3, attempts=1)]
    rig.work("failed")
    return lambda: rig.link.run(failures.dismiss_runs(ids[1:]))


@scene("runs/cancel")
def counting_an_hour_too_many(rig):
    for _ in range(COUNTED_HOURS):
        rig.jobs.cancel(rig.jobs.enqueue("t", keep_for="1s").id)
        rig.tick("1h")
    run = rig.jobs.enqueue("t")
    return lambda: rig.jobs.cancel(run.id)


@scene("upkeep/sweep")
def opening_a_rate_and_expiring(rig):
    rig.jobs.enqueue("old", key="k", keep_for="10s", rate="1/s")
    rig.work()
    for _ in range(2):
        rig.jobs.enqueue("t", rate="1/10s")
    rig.jobs.enqueue("t", delay="10s")
    rig.work()
    rig.sleep("10s")
    return lambda: rig.link.run(recovery.sweep(None))


def called(rig, **fields):
    """External schedule "e" has a follower, and a caller in its attempt."""
    rig.jobs.upsert_schedule("e", every="1m", external=True, command="true", lock="db", **fields)
    rig.jobs.upsert_schedule("f", follows="e")
    return rig.call("e")


def claim(rig, **options):
    return lambda: rig.link.run(external.claim(rig.link, "e", attempts.Holder("host", LEASE), **options))


@scene("runs/claim")
def claiming_past_an_unclaimed_slot_and_a_dead_caller(rig):
    called(rig)
    rig.sleep("2m")
    return claim(rig, reap=True)


@scene("runs/claim")
def claiming_behind_a_lock(rig):
    busy(rig)
    rig.jobs.upsert_schedule("e", every="1m", external=True, command="true", lock="db")
    return claim(rig)


@scene("runs/attend")
def reporting_for_exec(rig):
    caller = called(rig)
    return lambda: caller.finish(output="text")


@scene("runs/attend")
def retrying_inside_exec(rig):
    caller = called(rig, attempts=2, backoff="1s")
    caller.finish("failed")
    rig.sleep("2s")
    return caller.attend


@scene("runs/attend")
def leaving_between_attempts(rig):
    caller = called(rig, attempts=2)
    caller.finish("failed")
    return lambda: caller.attend(leaving="its jobtick exec got SIGTERM")


@scene("upkeep/sweep")
def losing_callers(rig):
    first = called(rig, overlap="queue")
    rig.sleep("1m")
    first.renew()
    rig.call("e")
    rig.sleep("16s")
    rig.link.client.hset("jobs:meta", mapping={"swept": rig.link.clock(), "back": 0, "blink": 0})
    return lambda: rig.link.run(recovery.sweep(None))


DECLARED = {"policy": {"rate_key": "new", "queue": "other", "lock": "gate"}, "version": "1", "digest": "1"}
RENAMED = {"new": {**DECLARED, "aliases": ["old"]}, "old": {**DECLARED, "alias_of": "new"}}


def published(rig, declarations):
    def operation():
        request = {"declarations": declarations, "worker": "w"}
        while (yield Call("declarations/publish", request))["more"]:
            request = {}

    return rig.link.run(operation())


@scene("declarations/publish")
def redeclaring(rig):
    rig.jobs.upsert_schedule("a", task="new", every="1h")
    rig.tick()
    for fields in ({}, {"delay": "1s"}, {"rate": "1/s"}, {"rate": "1/s"}):
        rig.jobs.enqueue("new", **fields)
    return lambda: published(rig, {"new": DECLARED})


@scene("declarations/publish")
def renaming(rig):
    for key, result in enumerate(("succeeded", "permanent")):
        rig.jobs.enqueue("old", key=str(key))
        rig.take().finish(result, "printed")
    rig.jobs.enqueue("old", key="2")
    return lambda: published(rig, RENAMED)


@scene("runs/report_and_take")
def handing_back_for_a_declaration(rig):
    rig.jobs.enqueue("old", rate="5/s", key="1")
    hand = rig.take()
    return lambda: hand.finish("undeclared", then_take=["other"], task="old", declarations=RENAMED).ended


@scene("runs/report_and_take")
def leaving_for_another_worker(rig):
    hand = busy(rig, deadline="1h", rate="5/s")
    return lambda: hand.finish("unknown", task="a").ended


@scene("runs/report_and_take")
def taking_what_another_has_left(rig):
    rig.jobs.enqueue("t")
    rig.take().finish("unknown", task="t")
    return lambda: [hand.run.id for hand in rig.take_many(1, holder="h", tasks=["t"])]


@scene("runs/report_for_children")
def passing_on_a_hook(rig):
    rig.jobs.enqueue("t", attempts=1)
    hand = rig.take()
    rig.link.run(attempts.exchange(hand.holder, [hand.report("failed")], attempts.Wanted(hooks=True)))
    departure = leases.Departure(hand.holder.name, attempts.Outcome("lost", "It died."))
    return lambda: rig.link.run(leases.report_for_children([], [departure], []))


def gathering(rig, count=2):
    """Schedule "a" is in the attempt that gathers. Gives that, and the outcome with which it has the children made."""
    rig.jobs.upsert_schedule("a", every="1d", max_duration="1h", attempts=1)
    rig.tick()
    hand = rig.take()
    calls = [make_request("t", {"attempts": 1, "key": "k" if place else None}) for place in range(count)]
    stored = partial(recording.store_calls, recording.Recorder(hand.held, 1), "all", calls, None)
    return hand, stored, attempts.Outcome("suspended", step={"name": "all", "kind": "gather", "size": count})


def with_children(rig):
    hand, stored, outcome = gathering(rig)
    rig.link.run(stored())
    hand.perform(outcome)
    return hand.run.id


@scene("steps/record")
def finishing_a_step(rig):
    by, cursors = recording.Recorder(busy(rig).held, 1), attempts.Cursors(1, {"": "7"})
    return lambda: rig.link.run(recording.record(by, "open", "succeeded", cursors, "1"))


@scene("steps/store_calls")
def storing_calls(rig):
    _, stored, _ = gathering(rig)
    return lambda: rig.link.run(stored())


@scene("runs/report_and_take")
def making_children(rig):
    hand, stored, outcome = gathering(rig)
    rig.link.run(stored())
    return lambda: hand.perform(outcome).ended


@scene("runs/report_and_take")
def ending_the_last_child(rig):
    with_children(rig)
    rig.take().finish("failed")
    hand = rig.take()
    return lambda: hand.finish(value="1", unkept=True).ended


@scene("runs/report_and_take")
def running_a_child_again(rig):
    id = with_children(rig)
    rig.take().finish("failed")
    rig.take().finish()
    rig.take().finish("permanent")
    rig.jobs.retry(id)
    hand = rig.take()
    return lambda: hand.perform(attempts.Outcome("suspended", step={"name": "all", "kind": "gather"})).ended


@scene("runs/cancel")
def cancelling_a_parent(rig):
    id = with_children(rig)
    return lambda: rig.jobs.cancel(id)


@scene("schedules/apply")
def releasing_descendants(rig):
    with_children(rig)
    rig.jobs.pause("a")
    assert rig.take() is None
    return lambda: vars(rig.jobs.resume("a"))


@scene("upkeep/sweep")
def waking(rig):
    rig.jobs.enqueue("t", lock="db", max_duration="1h")
    rig.take().perform(attempts.Outcome("suspended", step={"name": "nap", "kind": "sleep", "wait": 1000}))
    rig.sleep("1s")
    return lambda: rig.link.run(recovery.fire_timers())


def migrate_sample(rig, name):
    restore(rig.link.client, json.loads((Path(__file__).parents[1] / "fixtures" / name).read_text()))
    rig.set(after("10m"))
    return lambda: rig.link.run(migration.migrate(rig.link))


@scene("migrations/advance")
def migrating_format_1(rig):
    return migrate_sample(rig, "format-1.json")


@scene("migrations/advance")
def migrating_format_2(rig):
    return migrate_sample(rig, "format-2.json")


def tenants(rig):
    """Lines of three tenants wait for a lock and a rate together, and another line is open."""
    for tenant in "abc":
        rig.jobs.enqueue_many(["t"] * 2, fair_key=tenant, lock="db", rate="2/s")
    hand = rig.take()
    assert rig.take() is None
    rig.jobs.enqueue_many(["t", "u"], priority="low")
    return hand


@scene("runs/report_and_take")
def passing_on_two_limits(rig):
    hand = tenants(rig)
    return lambda: hand.finish(then_take=["jobs"]).ended


@scene("runs/report_and_take")
def holding_lines_back(rig):
    for tenant in "abc":
        rig.jobs.enqueue("t", fair_key=tenant, lock="db", rate="2/s")
    return lambda: [hand.run.id for hand in rig.take_many(3, holder="h")]


@scene("queue/pause")
def pausing_a_task(rig):
    tenants(rig)
    return lambda: rig.jobs.pause(task="t", until="1h", reason="INC-7")


@scene("queue/pause")
def resuming_a_task(rig):
    tenants(rig)
    rig.jobs.pause(task="t")
    return lambda: rig.jobs.resume(task="t")


@scene("upkeep/sweep")
def ending_the_pause_of_a_queue(rig):
    rig.jobs.enqueue("t")
    rig.jobs.pause(queue="jobs", until="1s")
    rig.sleep("1s")
    return lambda: rig.link.run(recovery.fire_timers())


@scene("runs/cancel")
def cancelling_a_queues_runs(rig):
    tenants(rig)
    ids = rig.link.run(timeline.on_queue("jobs"))
    return lambda: rig.link.run(actions.cancel_runs(ids))


@scene("schedules/apply")
def overriding(rig):
    busy(rig)
    return lambda: rig.jobs.override("a", cron="0 5 * * *", until="2d", reason="CHG-1").next


@scene("schedules/apply")
def ending_an_override_late(rig):
    rig.jobs.upsert_schedule("a", every="1d", tags=["db"])
    rig.jobs.override("a", every="1m", until="90s")
    rig.sleep("2m")
    return lambda: rig.link.run(overrides.end_expired(rig.link, ["a"]))


def _rows(*said):
    return [
        delivery.Row(id, f"token{id}", each.subject, messages.encode(each), 0, 0, None)
        for id, each in enumerate(said)
    ]


@scene("outbox/enqueue")
def delivering_rows(rig):
    rows = _rows(*(messages.Enqueue.of(make_request("t", {"key": key}), "jobs") for key in (None, None, "k")))
    rig.link.run(delivery.deliver(rig.link, rows[:1], time.monotonic()))
    [request] = islice(delivery.deliver(rig.link, rows, time.monotonic()), 1)
    return lambda: rig.link._serve(request)


@scene("outbox/mark")
def marking_rows(rig):
    rig.link._serve(Call("outbox/mark", {"delivered": ["a"]}))
    return lambda: rig.link._serve(
        Call("outbox/mark", {"delivered": ["b"], "deleted": ["a"], "kept_for": 1000})
    )


@scene("outbox/report")
def reporting_a_stuck_outbox(rig):
    return lambda: rig.link.run(delivery.report("outbox", _rows(messages.Remove.of("a"))[0], 1))
