"""`gather`, on the real scripts and a clock that the test moves."""

import asyncio
import json
from datetime import timedelta
from decimal import Decimal

import pytest

from jobtick import ChildrenFailed, Progress, ScheduleError, Skip, StateError, call, current_run, task
from jobtick.store.runs.attempts import Outcome
from jobtick.testing import drain, run_until, set_time
from support import invariants
from support.rig import after


class Shop:
    """`bill` gathers a `charge` for each customer, and reports the sum."""

    def __init__(self, app):
        self.app, self.declined, self.charged, self.reports = app, set(), [], []

        @task(attempts=1)
        def charge(customer):
            if customer in self.declined:
                raise OSError("declined" if customer % 5 else "timed out")
            self.charged.append(customer)
            return customer

        @task(keep_result=True)
        def bill(count, keyed=False, **options):
            run = current_run()
            calls = (
                call(charge, each).options(key=str(each) if keyed else None, **options)
                for each in range(count)
            )
            totals = run.gather("charge", calls)
            run.step("report", self.reports.append, totals)
            return len(totals)

        self.charge, self.bill = charge, bill

    def start(self, rig, count, **options):
        """Gives the parent's id, once it waits for children of which none has started."""
        run = self.app.enqueue(call(self.bill, count, **options))
        assert rig.take().perform().ended == "waiting"
        rig.tick()
        return run.id

    def end(self, id):
        drain(self.app)
        return self.app.get_run(id)


@pytest.fixture
def shop(app, redis):
    yield Shop(app)
    assert invariants.faults(redis) == []


def states(runs):
    return [run.state for run in runs]


def test_a_schedule_answers_for_its_children_and_one_retry_runs_only_those_that_failed(app, shop, rig, redis):
    app.upsert_schedule("bill", every="1h", args=[450])
    app.upsert_schedule("after", follows="bill", task=task("after")(lambda: None))
    shop.declined = {3, 4, 5, 449}
    rig.tick()
    rig.take().perform()
    rig.tick()
    for _ in range(449):
        rig.take().perform()
    rig.tick("1h")
    skipped, parent = app.runs("bill")
    assert (skipped.state, parent.state, parent.reason) == (
        "skipped",
        "waiting",
        'waiting for the children of "charge"',
    )
    assert parent.progress == Progress(449, 450, "3 failed")
    assert parent.steps[0].children == {"active": 1, "succeeded": 446, "failed": 3}
    assert "queued" not in states(app.runs("after"))

    parent = shop.end(parent.id)
    assert (parent.state, parent.steps[0].state) == ("failed", "failed")
    assert parent.attempts[-1].error == (
        'ChildrenFailed: 4 of the 450 children of "charge" failed, 3 of them with OSError: declined'
    )
    assert [run.args for run in app.runs(parent=parent.id, state="failed")] == [[3], [4], [5], [449]]
    assert [(run.args, run.parent) for run in app.runs(parent=parent.id, limit=2)] == [
        ([0], parent.id),
        ([1], parent.id),
    ]

    app.pause("bill")
    rig.tick("8d")
    assert len(app.runs("charge")) == 4  # the successes have left the history
    shop.declined.clear()
    app.resume("bill")
    app.retry(parent.id)
    assert shop.end(parent.id).state == "succeeded"
    assert sorted(shop.charged) == [*range(450)] and shop.reports == [[*range(450)]]
    assert [run.scheduled_for for run in app.runs("after", state="succeeded")] == [parent.scheduled_for]
    assert "failed" not in [each.kind for each in app.check()]
    assert redis.keys("jobs:calls:*") + redis.keys("jobs:gathered:*") == []


def test_results_come_in_order_as_their_types_and_a_skipped_child_gives_none(app):
    @task
    def price(number) -> Decimal:
        if number == 1:
            raise Skip
        return Decimal(number)

    @task(keep_result=True)
    def parent():
        return current_run().gather(
            "all", [call(price, 2).options(delay="1m"), call(price, 1), call(price, 0)]
        )

    id = app.enqueue(parent).id
    run_until(app, after("1m"))
    assert app.get_run(id).result == [Decimal(2), None, Decimal(0)]
    assert [run.result for run in app.runs("price")] == [None] * 3  # they did not ask to keep it


def test_an_empty_gather_goes_straight_on_and_stays_empty(app, shop):
    seen = []

    @task
    def parent():
        run = current_run()
        seen.append(run.gather("all", [call(shop.charge, 1)] * (run.attempt - 1)))
        run.sleep("wait", 0)

    run = shop.end(app.enqueue(parent).id)
    assert (run.state, len(run.attempts), seen, shop.charged) == ("succeeded", 2, [[], []], [])


def test_a_parent_can_catch_the_failures(app, shop):
    shop.declined = {1}

    @task(keep_result=True)
    def parent():
        try:
            current_run().gather("all", [call(shop.charge, each) for each in range(3)])
        except ChildrenFailed as error:
            return error.results, [(run.args, run.attempts[-1].error) for run in error.failed]

    assert shop.end(app.enqueue(parent).id).result == ([0, None, 2], [([1], "OSError: declined")])
    assert [each.schedule for each in app.check() if each.kind == "failed"] == ["charge"]


def test_a_child_has_its_own_retries_and_an_interrupted_one_has_not_ended(app, shop, rig):
    id = shop.start(rig, 1, attempts=2, backoff="0s")
    for result in ("interrupted", "failed", "later"):
        rig.take().finish(result, wait=0)
        assert app.get_run(id).steps[0].children == {"active": 1}
    assert (shop.end(id).state, shop.reports) == ("succeeded", [[0]])


UNDOINGS = {
    "cancelled": lambda app, redis, child: app.cancel(child.id),
    "cancelled with its task": lambda app, redis, child: app.cancel("charge"),
    "cancelled and removed": lambda app, redis, child: app.cancel("charge") and app.remove_schedule("charge"),
    "deleted by hand": lambda app, redis, child: redis.hdel("jobs:runs", child.id),
}


@pytest.mark.parametrize("how", UNDOINGS)
def test_a_parent_does_not_wait_for_ever_and_its_retry_makes_the_child_again(app, rig, redis, how):
    shop = Shop(app)
    id = shop.start(rig, 2)
    rig.take().perform()
    UNDOINGS[how](app, redis, app.runs(parent=id)[1])
    run = shop.end(id)
    assert (
        run.state == "failed" and '1 of the 2 children of "charge" were cancelled' in run.attempts[-1].error
    )
    rig.tick("3d")
    app.retry(id)
    assert (shop.end(id).state, shop.charged, shop.reports) == ("succeeded", [0, 1], [[0, 1]])


def test_a_child_that_the_history_drops_at_once_still_gives_its_result(app, shop, rig):
    id = shop.start(rig, 3, keep_succeeded=0)
    assert (shop.end(id).state, shop.reports, app.runs(parent=id)) == ("succeeded", [[0, 1, 2]], [])


def test_a_dismissed_child_is_not_run_again_and_gives_none(app, shop, rig):
    shop.declined = {1}
    id = shop.start(rig, 3)
    _, declined, cancelled = app.runs(parent=id)
    app.cancel(cancelled.id)
    assert "failed or were cancelled" in shop.end(id).attempts[-1].error
    assert app.dismiss(declined.id) == app.dismiss(cancelled.id) == 1
    shop.declined.clear()
    app.retry(id)
    assert (shop.end(id).state, shop.charged, shop.reports) == ("succeeded", [0], [[0, None, None]])


def test_a_child_that_is_retried_by_itself_is_waited_for_and_not_run_twice(app, shop, rig):
    shop.declined = {0}
    id = shop.start(rig, 2)
    for _ in range(2):
        rig.take().perform()
    shop.declined.clear()
    assert app.get_run(id).state == "queued"
    app.retry("charge")
    assert (shop.end(id).state, shop.charged, shop.reports) == ("succeeded", [1, 0], [[0, 1]])


def test_a_parent_that_is_killed_while_it_makes_children_makes_none_twice(app, shop, rig):
    id = app.enqueue(call(shop.bill, 450)).id
    hand = rig.take()
    assert hand.attempt().result == "suspended"  # every call is stored, and Redis never hears of the end
    rig.tick()
    assert app.runs("charge") == []
    hand.abandon(Outcome("lost", "Killed."))
    assert (shop.end(id).state, sorted(shop.charged)) == ("succeeded", [*range(450)])


def test_a_parent_and_its_children_can_share_a_lock(app, shop):
    id = app.enqueue(call(shop.bill, 3, lock="db"), lock="db").id
    assert shop.end(id).state == "succeeded"


def test_a_plain_enqueue_inside_a_run_holds_nobody_up(app, shop):
    id = app.enqueue(task("parent")(lambda: app.enqueue(call(shop.charge, 1), delay="1h") and None)).id
    assert (shop.end(id).state, app.runs("charge")[0].parent) == ("succeeded", None)


# Keys


def test_a_call_whose_key_is_held_waits_for_that_run_and_makes_no_child(app, shop, rig):
    other = app.enqueue(call(shop.charge, 1), key="1", delay="1h", keep_result=True)
    id = shop.start(rig, 2, keyed=True)
    assert (shop.end(id).state, [run.args for run in app.runs(parent=id)]) == ("waiting", [[0]])
    run_until(app, after("1h"))
    assert (app.get_run(other.id).parent, shop.charged, shop.reports) == (None, [0, 1], [[0, 1]])


def test_cancelling_a_parent_leaves_the_run_that_holds_a_key(app, shop, rig):
    other = app.enqueue(call(shop.charge, 0), key="0", delay="1h")
    id = shop.start(rig, 1, keyed=True)
    app.cancel(id)
    assert states([app.get_run(id), app.get_run(other.id)]) == ["cancelled", "queued"]


def test_a_second_parent_gets_the_results_of_keyed_children_that_have_ended(app, shop):
    for _ in range(2):
        assert shop.end(app.enqueue(call(shop.bill, 3, keyed=True)).id).state == "succeeded"
    assert (shop.charged, shop.reports) == ([0, 1, 2], [[0, 1, 2]] * 2)


def test_a_key_that_a_failure_holds_fails_the_gather_until_a_retry(app, shop):
    shop.declined = {0}
    other = shop.end(app.enqueue(call(shop.charge, 0), key="0", keep_result=True).id)
    id = app.enqueue(call(shop.bill, 1, keyed=True)).id
    assert shop.end(id).state == "failed"
    shop.declined.clear()
    app.retry(id)
    assert states([shop.end(id), app.get_run(other.id)]) == ["succeeded"] * 2
    assert (shop.charged, shop.reports) == ([0], [[0]])


def test_calls_that_share_a_key_are_one_child(app, shop):
    @task(keep_result=True)
    def parent():
        return current_run().gather(
            "all", [call(shop.charge, n % 2).options(key=str(n % 2)) for n in range(300)]
        )

    assert (shop.end(app.enqueue(parent).id).result, shop.charged) == ([0, 1] * 150, [0, 1])


def test_any_number_of_parents_can_wait_for_one_key(app, shop):
    app.enqueue(call(shop.charge, 0), key="0", delay="10s", keep_result=True)
    app.enqueue_many([call(shop.bill, 1, keyed=True)] * 103)
    run_until(app, after("12s"))
    assert (shop.charged, shop.reports) == ([0], [[0]] * 103)


def test_a_call_whose_key_is_its_own_parents_does_not_wait_for_ever(app):
    @task
    def again():
        current_run().gather("all", [call(again).options(key="k")])

    id = app.enqueue(again, key="k").id
    drain(app)
    assert f"its key is held by run {id}, which waits for it" in app.get_run(id).attempts[-1].error


# Results that are not known


def test_a_result_that_could_not_be_kept_raises_only_when_it_is_read(app):
    seen = []

    @task
    def child(number):
        return object() if number == 1 else number

    @task
    def parent():
        calls = [call(child, 0), call(child, 1), call(child, 2).options(key="held")]
        seen.append(current_run().gather("all", calls))

    app.enqueue(call(child, 2), key="held")
    app.enqueue(parent)
    assert set(states(drain(app))) == {"succeeded"}
    [results] = seen
    assert (len(results), results[0], results[:1]) == (3, 0, [0])
    for read in (
        lambda: results[1],
        lambda: sum(results),
        lambda: list(results),
        lambda: json.dumps(results),
    ):
        with pytest.raises(StateError, match="could not be kept"):
            read()
    with pytest.raises(StateError, match="has no keep_result"):
        results[2]


def test_results_beyond_sixteen_mebibytes_are_not_kept(app):
    seen, big = [], task("big")(lambda: "x" * 60_000)
    app.enqueue(task("parent")(lambda: seen.append(current_run().gather("all", [call(big)] * 281))))
    drain(app)
    assert len(seen[0][278]) == 60_000
    with pytest.raises(StateError, match="more than 16 MiB"):
        seen[0][280]


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        (lambda child: (child for _ in iter(int, 1)), "more than 100,000 calls"),
        (lambda child: [child, child.options(attempts=0)], "Call 2: Invalid value for attempts"),
        (lambda child: [child.options(key="k", replace=True)], "Call 1 has replace"),
    ],
)
def test_a_gather_with_a_fault_makes_no_child(app, shop, calls, message):
    id = app.enqueue(task("parent")(lambda: current_run().gather("all", calls(call(shop.charge, 1))))).id
    assert message in shop.end(id).attempts[-1].error
    assert (app.get_run(id).state, app.runs("charge")) == ("failed", [])


# Descendants


@pytest.fixture
def tree(app):
    """`tree(levels, width)` counts its leaves."""

    @task(keep_result=True)
    def tree(levels, width):
        return sum(current_run().gather("below", [call(tree, levels - 1, width)] * width)) if levels else 1

    return tree


def test_children_nest_ten_deep_and_no_deeper(app, tree):
    ids = [app.enqueue(call(tree, *shape)).id for shape in ((3, 3), (10, 1), (11, 1))]
    drain(app)
    assert [app.get_run(id).result for id in ids] == [27, 1, None]
    assert "more than 10 deep" in app.get_run(ids[2]).attempts[-1].error


def grow(app, rig, **fields):
    """A schedule's run with 300 children. One of those waits for children too, and one is running."""
    app.upsert_schedule("nightly", every="1h", task="tree", args=[2, 300], **fields)
    for _ in range(2):
        rig.tick()
        rig.take().perform()
    rig.tick()
    return app.runs("nightly")[0].id, rig.take()


ENDINGS = {
    "cancel": lambda app, rig, id: app.cancel(id),
    "cancel of the schedule": lambda app, rig, id: app.cancel("nightly"),
    "remove": lambda app, rig, id: app.remove_schedule("nightly"),
    "replace": lambda app, rig, id: app.trigger("nightly"),
}


@pytest.mark.parametrize("how", ENDINGS)
def test_a_parent_that_is_given_up_cancels_its_descendants_and_ends_after_them(app, tree, rig, redis, how):
    id, running = grow(app, rig, overlap="replace")
    ENDINGS[how](app, rig, id)
    assert rig.take_many(50) == []
    rig.tick()
    assert "waiting for its children to stop" in app.get_run(id).reason
    assert running.renew().stop == f"its parent, run {id}, was cancelled"
    running.finish("interrupted")
    assert states(app.runs("tree")) == ["cancelled"] * 600
    assert [run.state for run in app.runs("nightly") if run.id == id] == ["cancelled"]
    assert bool(rig.take()) == (how == "replace")
    assert invariants.faults(redis) == []
    assert (redis.exists(f"jobs:children:{id}"), redis.exists(f"jobs:calls:{id}")) == (
        (0, 0) if how == "remove" else (1, 1)
    )


def test_cancelling_a_task_ends_all_its_runs_though_they_are_each_others_parents(app, tree, rig):
    app.enqueue(call(tree, 3, 12))
    for _ in range(30):
        rig.take().perform()
    app.cancel("tree")
    rig.tick()
    assert set(states(app.runs("tree"))) == {"cancelled"}


def test_replacing_a_parent_by_its_key_cancels_its_children_first(app, shop, rig):
    old = app.enqueue(call(shop.bill, 3), key="k").id
    rig.take().perform()
    running = rig.take()
    new = app.enqueue(call(shop.bill, 1), key="k", replace=True)
    assert (new.reason, rig.take()) == ("waiting for the run that it replaces to end", None)
    running.finish("interrupted")
    assert states([app.get_run(old), shop.end(new.id)]) == ["cancelled", "succeeded"]
    assert shop.charged == [0]


def test_a_parent_that_was_cancelled_before_all_were_made_makes_the_rest_on_a_retry(app, shop, rig):
    id = app.enqueue(call(shop.bill, 450)).id
    rig.take().perform()
    rig.take().perform()
    app.cancel(id)
    assert app.get_run(id).steps[0].children == {"succeeded": 1, "cancelled": 449}
    app.retry(id)
    assert (shop.end(id).state, sorted(shop.charged)) == ("succeeded", [*range(450)])


@pytest.mark.parametrize("timed", [False, True])
def test_pausing_the_schedule_holds_its_descendants(app, tree, rig, redis, timed):
    _, running = grow(app, rig)
    app.pause("nightly", until="30m" if timed else None)
    running.perform()
    assert run_until(app, after("20m")) == []
    assert {run.reason for run in app.runs("tree", state="queued")} == {
        "held by the pause of its parent's schedule"
    }
    assert invariants.faults(redis) == []
    rig.set(after("30m"))
    if not timed:
        app.resume("nightly")
    rig.tick()
    assert {run.reason for run in app.runs("tree", state="queued")} == {None}
    assert rig.take().perform() and "late" not in [each.kind for each in app.check()]


def test_a_run_that_is_triggered_in_a_pause_runs_its_children(app, tree):
    app.upsert_schedule("nightly", every="1h", task="tree", args=[2, 2], paused=True)
    id = app.trigger("nightly").id
    drain(app)
    assert app.get_run(id).result == 4


def test_max_duration_is_for_the_whole_run_and_timeout_for_each_attempt(app, shop):
    app.upsert_schedule("bill", every="1d", args=[1], kwargs={"delay": "2h"}, max_duration="1h", timeout="1m")

    def slow():
        return [each.schedule for each in app.check() if each.kind == "slow"]

    run_until(app, after("59m"))
    assert slow() == []
    set_time(app, after("61m"))
    assert slow() == ["bill"]
    run_until(app, after("3h"))
    assert (slow(), app.get_schedule("bill").last_duration) == ([], timedelta(hours=2))


def test_async_gathers_side_by_side_each_get_their_own_results(app, shop):
    async def calls(numbers):
        for each in numbers:
            yield call(shop.charge, each)

    @task(keep_result=True)
    async def parent():
        run = current_run()
        return await asyncio.gather(run.agather("a", calls([1, 2])), run.agather("b", [call(shop.charge, 3)]))

    assert (shop.end(app.enqueue(parent).id).result, sorted(shop.charged)) == ([[1, 2], [3]], [1, 2, 3])


def test_the_command_line_lists_steps_and_children(app, shop, cli):
    shop.declined = {1}
    id = shop.end(app.enqueue(call(shop.bill, 2)).id).id
    assert '"charge" failed' in cli("runs", "bill").stdout
    shown = cli("runs", "--parent", id, "--state", "failed").stdout
    assert "1 succeeded, 1 failed" in shown and "charge(1)" in shown and "charge(0)" not in shown
    assert [each["parent"] for each in json.loads(cli("runs", "--parent", id, "--json").stdout)] == [id, id]
    [step] = json.loads(cli("runs", "bill", "--json").stdout)[0]["steps"]
    assert (step["kind"], step["children"]) == ("gather", {"succeeded": 1, "failed": 1})
    assert "No run" in cli("runs", "--parent", "nobody").stderr
    with pytest.raises(ScheduleError, match="Both parent and an id"):
        app.runs("bill", parent=id)


def test_an_attempt_that_has_lost_its_run_is_given_no_results_that_are_gone(app, rig):
    seen = []
    child = task("child")(lambda: 7)
    parent = task("parent", backoff="0s")(lambda: seen.append(current_run().gather("one", [call(child)])))
    app.enqueue(parent)
    for _ in range(2):
        rig.take().perform()
        rig.tick()
    cut_off = rig.take()
    cut_off.abandon(Outcome("lost", "It was cut off."))
    rig.tick("2m")
    assert rig.take().perform().ended == "succeeded"
    assert cut_off.attempt().result != "succeeded"
    assert seen == [[7]]
