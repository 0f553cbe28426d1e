"""Steps, cursors and sleeps, on the real scripts and a clock that the test moves."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest

from jobtick import RetryAfter, StateError, around_attempt, current_run, task
from jobtick.testing import drain, run_until, set_time
from support import invariants
from support.rig import MONDAY, after


@dataclass
class Batch:
    id: UUID
    total: Decimal


def outcome(app, function, **fields):
    run = app.enqueue(task(function), **fields)
    drain(app)
    return app.get_run(run.id)


def states(run):
    return [(step.name, step.state) for step in run.steps]


def test_a_retry_never_repeats_a_finished_step(app, redis):
    ran, broken = [], {"b", "c"}

    def part(name):
        ran.append(name)
        if name in broken:
            broken.remove(name)
            raise OSError(name)
        return name.upper()

    def job():
        return [current_run().step(name, part, name) for name in "abc"]

    run = outcome(app, job, attempts=1, keep_result=True)
    assert (run.state, states(run)) == ("failed", [("a", "succeeded"), ("b", "failed")])
    for _ in range(2):
        app.retry(run.id)
        drain(app)
    run = app.get_run(run.id)
    assert (run.result, ran) == (["A", "B", "C"], [*"abbcc"])
    assert states(run) == [(name, "succeeded") for name in "abc"]
    assert redis.keys("jobs:steps:*") == []
    assert invariants.faults(redis) == []


def test_a_retry_from_the_start_forgets_steps_and_cursor(app, cli):
    seen = []

    def job():
        run = current_run()
        seen.append(run.cursor)
        run.step("a", seen.append, "a")
        run.checkpoint(7)
        raise OSError

    run = outcome(app, job, attempts=1)
    app.retry(run.id)
    drain(app)
    assert cli("retry", run.id, "--from-start").returncode == 0
    assert app.get_run(run.id).steps == ()
    drain(app)
    assert seen == [None, "a", 7, None, "a"]
    assert "for one run" in cli("retry", "job", "--all", "--from-start").stderr


def test_attempts_counts_the_failures_since_the_last_progress(app):
    tries = []

    def job():
        run = current_run()
        tries.append(run.attempt)
        run.step(f"step {min(run.attempt, 3)}", int)
        run.checkpoint(min(run.attempt, 5))
        raise OSError

    run = outcome(app, job, attempts=2, backoff="0s")
    assert (tries, run.state, run.reason) == ([1, 2, 3, 4, 5, 6], "failed", "2 attempts failed")


def test_a_result_is_the_same_on_every_attempt(app):
    seen, batch = [], Batch(UUID(int=1), Decimal("1.50"))

    def open_batch() -> Batch:
        return batch

    def job():
        run = current_run()
        seen.append((run.step("open", open_batch), run.step("pair", lambda: (1, date(2027, 1, 1)))))
        run.sleep("wait", "0s")

    assert outcome(app, job).state == "succeeded"
    assert seen == [(batch, (1, date(2027, 1, 1)))] * 2
    assert seen[0][0] is not batch


@pytest.mark.parametrize(
    "value",
    [
        0,
        "7",
        1.0,
        True,
        10**30,
        {"page": [1, None]},
        UUID(int=7),
        Decimal("1.10"),
        date(2027, 1, 1),
        datetime(2027, 1, 1, 1, 1, 1, 5, UTC),
        datetime(2027, 10, 31, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"), fold=1),
        (datetime(2027, 1, 1, tzinfo=UTC), 5),
    ],
    ids=repr,
)
def test_a_cursor_comes_back_as_it_was_given(app, value):
    seen = []

    def job():
        run = current_run()
        seen.append(run.cursor)
        run.checkpoint(value)
        if run.attempt == 1:
            raise RetryAfter(0)

    outcome(app, job)
    assert seen == [None, value] and type(seen[1]) is type(value) and str(seen[1]) == str(value)


def test_a_cursor_skips_no_row_and_is_not_changed_with_its_object(app):
    written = []

    def job():
        run = current_run()
        position = run.cursor or {"row": 0}
        while position["row"] < 5:
            position["row"] += 1
            if position["row"] == 3 and run.attempt == 1:
                raise OSError
            written.append(position["row"])
            run.checkpoint(position)

    assert outcome(app, job, backoff="0s").state == "succeeded"
    assert written == [1, 2, 3, 4, 5]


def test_a_cursor_inside_a_step_is_that_steps_own(app):
    seen = []

    def loop(name):
        run = current_run()
        seen.append((name, run.cursor))
        run.checkpoint(name)
        if (name, name) not in seen:
            raise OSError

    def job():
        run = current_run()
        run.checkpoint("outer")
        run.step("a", loop, "a")
        run.step("b", loop, "b")
        seen.append(run.cursor)

    outcome(app, job, backoff="0s")
    assert seen == [("a", None), ("a", "a"), ("b", None), ("b", "b"), "outer"]


def test_a_step_that_is_renamed_between_attempts_runs_and_the_others_do_not(app):
    ran = []

    def job():
        run = current_run()
        for name in ("a", "b", "c") if run.attempt == 1 else ("new", "c", "b2", "a"):
            run.step(name, ran.append, name)
        run.sleep("deploy", "0s")

    assert outcome(app, job).state == "succeeded"
    assert ran == ["a", "b", "c", "new", "b2"]


async def nothing():
    pass


def change_kind(run):
    run.step("a", int) if run.attempt == 1 else run.sleep("a", "1s")
    run.sleep("deploy", "0s")


MISUSES = {
    'The name "a" is used twice': lambda run: [run.step("a", int) for _ in range(2)],
    'The step "b" is inside step "a"': lambda run: run.step("a", run.step, "b", int),
    'The sleep "b" is inside step "a"': lambda run: run.step("a", run.sleep, "b", "1s"),
    'The gather "b" is inside step "a"': lambda run: run.step("a", run.gather, "b", []),
    'step "a" cannot be kept: the type object': lambda run: run.step("a", object),
    'step "a" cannot be kept: it is more than 64 KiB': lambda run: run.step("a", lambda: "x" * 70_000),
    'step "17" cannot be kept: the run\'s results would be more than 1 MiB': lambda run: [
        run.step(str(each), lambda: "é" * 30_000) for each in range(40)
    ],
    "Use `await run.astep": lambda run: run.step("a", nothing),
    'Step "a" is given no function': lambda run: run.step("a", 5),
    "Invalid value for step: 5": lambda run: run.step(5, int),
    "checkpoint cannot be kept: the type object": lambda run: run.checkpoint(object()),
    "checkpoint cannot be kept: it is more than 2 KiB": lambda run: run.checkpoint("x" * 3000),
    'Invalid value for sleep: "soon"': lambda run: run.sleep("a", "soon"),
    "sleep for up to a year": lambda run: run.sleep("a", "400d"),
    "up to a year": lambda run: run.sleep("a", datetime(2029, 1, 1, tzinfo=UTC)),
    '"a" was a step in an earlier attempt, and is a sleep now': change_kind,
    'Gather "a" takes a list of calls': lambda run: run.gather("a", "charge"),
}


@pytest.mark.parametrize("message", MISUSES)
def test_a_misuse_fails_the_run_for_good_even_if_it_is_caught(app, message):
    def job():
        with suppress(Exception):
            MISUSES[message](current_run())

    run = outcome(app, job, backoff="0s")
    assert (run.state, run.reason) == ("failed", "the error is permanent")
    assert message in run.attempts[-1].error


@pytest.mark.long
def test_a_run_has_at_most_a_thousand_steps(app):
    def job():
        for each in range(1001):
            current_run().step(str(each), int)

    run = outcome(app, job)
    assert len(run.steps) == 1000 and "A run can have 1,000 steps" in run.attempts[-1].error


def test_a_run_keeps_its_first_and_its_latest_hundred_attempts(app, redis):
    def job():
        for each in range(110):
            current_run().sleep(str(each), 0)

    run = outcome(app, job, attempts=1)
    assert run.state == "succeeded"
    assert [each.number for each in run.attempts] == [1, *range(12, 112)]


@pytest.mark.parametrize("until", ["2h", timedelta(hours=2), 7200, after("2h"), "2027-01-04T02:00Z"], ids=str)
def test_a_sleep_holds_no_worker_and_no_lock_and_is_never_slow_or_late(app, redis, until):
    woke = []

    @task
    def job():
        current_run().sleep("settle", until)
        woke.append(current_run().lateness)

    app.upsert_schedule("job", every="1d", lock="db", max_duration="1m", attempts=1)
    app.enqueue(task("other")(lambda: None), lock="db", delay="1m")
    [run, other] = run_until(app, after("1h59m"))
    assert (run.state, other.state) == ("waiting", "succeeded")
    assert run.reason == 'sleeping in "settle" until 2027-01-04T02:00:00Z'
    assert [(step.kind, step.state, step.wakes_at) for step in run.steps] == [
        ("sleep", "waiting", after("2h"))
    ]
    assert app.runs(state="waiting") == app.runs("job", state="waiting") == [run]
    assert invariants.faults(redis) == []
    [run] = run_until(app, after("3h"))
    assert (run.state, woke) == ("succeeded", [timedelta(hours=2)])
    assert [(each.suspended, each.error) for each in run.attempts] == [(True, None), (False, None)]
    assert [each.kind for each in app.check() if each.kind in ("slow", "late")] == []
    assert b"slow" not in repr(redis.xrange("jobs:alerts")).encode()


def test_catching_a_suspension_changes_nothing(app):
    went_on = []

    def job():
        run = current_run()
        with suppress(BaseException):
            run.sleep("settle", "1h")
        with suppress(BaseException):
            run.step("after", went_on.append, 1)
        raise OSError("on the way out")

    run = outcome(app, job)
    assert (run.state, went_on, states(run)) == ("waiting", [], [("settle", "waiting")])


def test_to_a_hook_a_suspension_is_a_return(app):
    events = []

    @around_attempt
    def transaction(run):
        yield
        events.append("commit")

    assert outcome(app, lambda: current_run().sleep("settle", "1h")).state == "waiting"
    assert events == ["commit"]


def test_a_sleeping_run_is_cancelled_at_once_and_a_retry_sleeps_to_the_same_time(app):
    run = outcome(app, lambda: current_run().sleep("settle", "1h"))
    assert app.cancel(run.id) == [run.id]
    assert (app.get_run(run.id).state, states(app.get_run(run.id))) == (
        "cancelled",
        [("settle", "interrupted")],
    )
    set_time(app, after("30m"))
    app.retry(run.id)
    assert [each.state for each in run_until(app, after("59m"))] == ["waiting"]
    with pytest.raises(StateError, match="it is waiting"):
        app.retry(run.id)
    assert [each.state for each in run_until(app, after("1h"))] == ["succeeded"]


def test_a_pause_holds_a_run_that_wakes(app):
    task("job")(lambda: current_run().sleep("settle", "1h"))
    app.upsert_schedule("job", every="1d")
    drain(app)
    app.pause("job")
    assert run_until(app, after("2h")) == []
    app.resume("job")
    assert [run.state for run in drain(app)] == ["succeeded"]


def test_steps_beside_one_that_ends_the_attempt_finish_first_and_run_once(app):
    ran = []

    async def part(name):
        await asyncio.sleep(0.05)
        ran.append(name)
        return name

    async def job():
        run = current_run()
        return await asyncio.gather(run.astep("a", part, "a"), run.astep("b", part, "b"), run.asleep("c", 0))

    run = outcome(app, job, keep_result=True)
    assert (run.result, sorted(ran), len(run.attempts)) == (["a", "b", None], ["a", "b"], 2)


def test_only_the_holder_of_the_attempt_can_record(app, rig):
    ran = []
    run = app.enqueue(task("job")(lambda: current_run().step("a", ran.append, 1)))
    stale = rig.take()
    stale.abandon(stale.report("lost").outcome)
    fresh = rig.take()
    assert (stale.perform().ended, ran, app.get_run(run.id).steps) == ("stale", [], ())
    assert (fresh.perform().ended, ran) == ("succeeded", [1])


def test_a_run_that_is_cancelled_begins_no_further_step(app, rig):
    ran = []

    def job():
        current_run().step("a", app.cancel, current_run().id)
        current_run().step("b", ran.append, 1)

    run = outcome(app, job)
    assert (run.state, states(run), ran) == ("cancelled", [("a", "succeeded")], [])


def test_a_run_cannot_record_outside_its_attempt(app):
    kept = []
    outcome(app, lambda: kept.append(current_run()))
    with pytest.raises(StateError, match="outside its attempt"):
        kept[0].checkpoint(1)


def test_a_secret_that_a_step_returns_is_masked_in_later_errors(app):
    def job():
        login = current_run().step("login", lambda: {"token": "s3cr3t-value-1"})
        current_run().sleep("wait", 0)
        raise OSError(f"refused {login['token']}")

    assert outcome(app, job, attempts=1).attempts[-1].error == "OSError: refused ***"


def test_the_whole_run_counts_for_min_duration(app):
    task("job")(lambda: current_run().sleep("settle", "1h"))
    app.upsert_schedule("job", at=MONDAY, min_duration="1m")
    run_until(app, after("2h"))
    assert "fast" in [each.kind for each in app.check()]  # a sleep is no work
