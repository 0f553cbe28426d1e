"""Delays, keys and replacing."""

import pytest

from jobtick import ScheduleError, StateError, call, task
from jobtick.model.registry import registry
from jobtick.testing import drain
from queueing import tasks
from support.kinds import at_both
from support.rig import after
from support.waiting import wait_for


@pytest.mark.parametrize("when", [{"delay": "3d"}, {"at": after("3d")}, {"at": "2027-01-07T05:00+05:00"}])
def test_a_run_waits_for_its_time_and_is_not_late(jobs, rig, when):
    run = jobs.enqueue("remind", **when)
    assert (run.state, run.reason, run.scheduled_for) == ("queued", "waiting for its time", after("3d"))
    rig.tick("2d23h59m59s")
    assert rig.take() is None
    rig.tick("1s")
    assert [each.id for each in rig.work()] == [run.id]
    assert "late" not in {problem.kind for problem in jobs.check()}


def test_a_time_that_has_passed_starts_at_once(jobs, rig):
    jobs.enqueue("remind", at="2020-01-01T00:00")
    assert len(rig.work()) == 1
    assert "late" not in {problem.kind for problem in jobs.check()}


def test_a_key_is_held_while_active_and_for_a_day_whatever_the_history_drops(jobs, rig):
    first = jobs.enqueue("mail", args=[1], key="k", keep_succeeded=0)
    again = jobs.enqueue("mail", args=[2], key="k")
    assert (again.id, again.args, again.key) == (first.id, [1], "k")
    assert jobs.enqueue("other", key="k").id != first.id
    rig.work()
    rig.tick("23h")
    held = jobs.enqueue("mail", key="k")
    assert (held.id, held.state, jobs.runs("mail")) == (first.id, "succeeded", [])
    rig.tick("1h")
    assert jobs.enqueue("mail", key="k").id != first.id


def test_a_failed_run_holds_its_key_until_it_is_dismissed(jobs, rig):
    run = jobs.enqueue("mail", key="k", attempts=1)
    rig.work("failed")
    rig.tick("9d")
    assert jobs.enqueue("mail", key="k").id == run.id
    jobs.dismiss(run.id)
    assert jobs.enqueue("mail", key="k").id != run.id
    with pytest.raises(StateError, match="has its key"):
        jobs.retry(run.id)


def test_cancel_finds_a_key_and_frees_it_once_the_run_has_stopped(jobs, rig):
    run = jobs.enqueue("mail", key="k")
    other = jobs.enqueue("mail", key="other", delay="1h")
    hand = rig.take()
    assert jobs.cancel("mail", key="k") == [run.id]
    assert jobs.enqueue("mail", key="k").id == run.id
    hand.finish("interrupted")
    assert jobs.enqueue("mail", key="k").id != run.id
    assert (jobs.cancel("mail", key="unused"), jobs.get_run(other.id).state) == ([], "queued")


def test_replace_moves_a_reminder(jobs, rig):
    first = jobs.enqueue("remind", args=[1], key="7", delay="1h")
    moved = jobs.enqueue("remind", args=[2], key="7", delay="2h", replace=True)
    assert (moved.id, moved.scheduled_for) == (first.id, after("2h"))
    rig.tick("1h")
    assert rig.take() is None
    rig.tick("1h")
    assert rig.take().schedule.args == [2]


def test_a_replaced_run_is_not_retried_and_its_successors_success_resolves_it(jobs, rig, failures):
    first = jobs.enqueue("index", key="k")
    hand = rig.take()
    second = jobs.enqueue("index", key="k", replace=True)
    assert rig.take() is None
    assert hand.finish("failed").ended == "failed"
    assert "index" in failures()
    assert [run.id for run in rig.work()] == [second.id]
    assert failures() == {}
    assert jobs.get_run(first.id).reason.endswith(f"resolved by run {second.id}")


def test_the_last_call_runs_even_after_a_success(jobs, rig):
    jobs.enqueue("index", key="k", replace=True)
    rig.work()
    jobs.enqueue("index", key="k", replace=True)
    assert len(rig.work()) == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"order_id": 1}, r'kwargs=\{"order_id"'),
        ({"cron": "* * * * *"}, "Use a schedule"),
        ({"dely": "1h"}, 'Did you mean "delay"'),
        ({"delay": "1h", "at": "2030-01-01T00:00"}, "Both delay and at"),
        ({"replace": True}, "no key"),
        ({"key": 7}, "key: 7"),
        ({"key": "a\tb"}, "tabs"),
        ({"rate": "fast"}, r'rate: "fast".*50/s'),
        ({"rate": "0/s"}, "allow 1 to"),
        ({"lock_size": 4}, "no lock"),
        ({"rate_key": "api"}, "no rate"),
    ],
)
def test_a_bad_field_is_refused_with_the_fix(jobs, redis, fields, message):
    with pytest.raises(ScheduleError, match=message):
        jobs.enqueue(tasks.child, args=[1], **fields)
    assert redis.keys() == []


def test_enqueue_many_checks_all_before_it_stores_any(jobs, redis):
    calls = [call(tasks.child, number) for number in range(300)]
    with pytest.raises(ScheduleError, match=r"Call 301: .*attempts"):
        jobs.enqueue_many([*calls, calls[0].options(attempts=0)])
    with pytest.raises(ScheduleError, match=r"options\(key="):
        jobs.enqueue_many(calls, key="k")
    assert redis.keys() == []
    assert [run.args for run in jobs.enqueue_many(iter(calls))] == [[number] for number in range(300)]


def test_two_calls_with_one_key_in_a_batch_make_one_run(jobs):
    first, second = jobs.enqueue_many(call(tasks.child, number).options(key="k") for number in (1, 2))
    assert (second.id, second.args) == (first.id, [1])


@at_both
def test_a_parent_that_is_retried_makes_each_child_once(jobs, worker, ledger):
    worker()
    parent = jobs.wait(jobs.enqueue(call(tasks.parent, 20), backoff="0s").id, "60s")
    assert (parent.state, len(parent.attempts)) == ("succeeded", 3)
    assert {jobs.wait(run.id, "30s").state for run in jobs.runs(tasks.child)} == {"succeeded"}
    assert sorted(entry["number"] for entry in ledger.entries()) == list(range(20))


def test_fifty_edits_make_one_run_and_an_edit_during_it_one_more(jobs, worker, ledger, tmp_path):
    def edit(version):
        return jobs.enqueue(call(tasks.reindex, version), key="page", replace=True)

    assert len({edit(version).id for version in range(1, 51)}) == 1
    worker(concurrency=2)
    ledger.wait()
    [last] = {edit(version).id for version in (51, 52)}
    wait_for(lambda: "replaces" in jobs.get_run(last).reason)
    (tmp_path / "gate").touch()
    assert jobs.wait(last, "30s").state == "succeeded"
    assert [entry["version"] for entry in ledger.entries("start")] == [50, 52]
    assert ledger.never_together()


@pytest.fixture
def inside(monkeypatch):
    """Enqueue a keyed child as the code of an attempt would."""

    def inside(hand, **fields):
        with monkeypatch.context() as patch:
            patch.setattr(registry, "find_run", lambda: hand.run)
            return hand.rig.jobs.enqueue("child", key="7", **fields)

    return inside


@pytest.mark.parametrize("fields", [{}, {"keep_succeeded": 0}, {"keep_for": "1h"}])
def test_a_key_holds_for_as_long_as_the_run_that_enqueued_it_can_be_retried(jobs, rig, redis, inside, fields):
    parent = jobs.enqueue("parent")
    hand = rig.take()
    child = inside(hand, **fields)
    hand.finish("permanent")
    rig.work()
    rig.tick("1d", times=3)
    assert jobs.enqueue("child", key="7").id == child.id
    jobs.retry(parent.id)
    hand = rig.take()
    assert inside(hand, **fields).id == child.id
    hand.finish()
    rig.tick("1h")
    assert not redis.exists("jobs:keys")
    assert jobs.enqueue("child", key="7").id != child.id


def test_an_old_failure_does_not_keep_a_key_from_its_schedules_later_runs(jobs, rig, inside):
    jobs.upsert_schedule("parent", cron="@yearly")
    made, parents = [], []
    for result in ("permanent", "succeeded"):
        parents.append(jobs.trigger("parent"))
        hand = rig.take()
        made.append(inside(hand).id)
        hand.finish(result)
        rig.work()
        rig.tick("2d")
    assert made[0] != made[1]
    jobs.retry(parents[0].id)
    assert inside(rig.take()).id == made[1]


def test_a_real_task_is_known_as_the_maker_of_its_keys(jobs, rig, no_tasks):
    @task("parent", attempts=1)
    def parent():
        jobs.enqueue(task("child")(child), key="7")
        raise OSError("after the child was made")

    def child():
        pass

    run = jobs.enqueue("parent")
    assert [each.task for each in drain(jobs)] == ["parent", "child"]
    rig.tick("3d")
    jobs.retry(run.id)
    assert [each.task for each in drain(jobs)] == ["parent"]
