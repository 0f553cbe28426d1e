"""A task's aliases share its keys, limits, history and failures."""

import pytest

from jobtick import task
from jobtick.store.declarations import entries


@pytest.fixture
def rename(rig, no_tasks):
    """A worker that has the new name starts. The client never has the function."""

    def rename(name="charge", aliases=("bill",), whole=True):
        task(name, aliases=aliases)(lambda: None)
        if whole:
            rig.publish()
        else:
            rig.link.run(entries.publish("worker", starting=True))
        no_tasks()

    return rename


def test_one_key_under_both_names_makes_one_run_which_either_name_cancels(jobs, rename):
    rename()
    for first, second in (("bill", "charge"), ("charge", "bill")):
        run = jobs.enqueue(first, key="7")
        assert (run.task, jobs.enqueue(second, key="7").id) == ("charge", run.id)
        assert jobs.cancel(second, key="7") == [run.id]
    assert jobs.enqueue("bill").task == "charge"


def test_both_names_share_a_rate(jobs, rig, rename):
    jobs.enqueue("bill", rate="1/h", delay="1s")
    rename()
    jobs.upsert_schedule("rent", task="bill", every="1d", rate="1/h")
    jobs.enqueue("bill", rate="1/h")
    jobs.enqueue("charge", rate="1/h")
    rig.tick("1s")
    assert len(rig.work()) == 1


def test_all_that_was_enqueued_under_the_old_name_comes_to_the_new_one(jobs, rig, rename, cli):
    def ended(name, key, result, **fields):
        rig.sleep("1ms")
        run = jobs.enqueue(name, key=key, **fields)
        rig.take().finish(result, "printed", value="7")
        return run

    runs = {
        "done": ended("bill", "done", "succeeded", keep_result=True),
        "dropped": ended("bill", "dropped", "succeeded", keep_succeeded=0),
        "failed": ended("bill", "failed", "permanent"),
        "failed anew": ended("charge", "failed anew", "permanent"),
        "running": jobs.enqueue("bill", key="running"),
    }
    running = rig.take()
    runs["waiting"] = jobs.enqueue("bill", key="waiting")
    rename()

    assert {key: jobs.enqueue("charge", key=key).id for key in runs} == {key: runs[key].id for key in runs}
    kept = {run.id for key, run in runs.items() if key != "dropped"}
    assert {run.id for run in jobs.runs("charge")} == {run.id for run in jobs.runs("bill")} == kept
    assert {run.id for run in jobs.runs("bill", since="1h")} == kept
    assert [each.message[:26] for each in jobs.check() if each.kind == "failed"] == [
        '"charge" has 2 failed runs'
    ]
    assert "bill" not in cli("list", "--tasks").stdout
    assert jobs.logs(runs["failed"].id) == "printed"
    assert running.finish().ended == "succeeded"
    assert jobs.retry_failed("bill") == 2
    assert [run.task for run in rig.work("permanent")] == ["charge"] * 3
    assert jobs.dismiss("bill") == 3


def test_keys_and_cancelling_do_not_wait_for_a_long_backlog_to_be_moved(jobs, rig, rename):
    runs = [jobs.enqueue("bill", key=str(number)) for number in range(120)]
    rename(whole=False)
    assert jobs.enqueue("charge", key="119").id == runs[119].id
    assert jobs.cancel("charge", key="118") == [runs[118].id]
    assert len(jobs.cancel("charge")) == 119
    rig.tick()  # a ticker goes on with it too
    assert len(jobs.runs("charge", state="cancelled")) == 120


def test_a_rename_can_be_taken_back(jobs, rig, rename):
    run = jobs.enqueue("bill", key="7")
    rename()
    rename("bill", ["charge"])
    assert jobs.enqueue("charge", key="7").id == run.id
    assert [each.task for each in rig.work()] == ["bill"]


def test_a_name_that_is_no_longer_an_alias_is_its_own(jobs, rename):
    rename()
    rename(aliases=[])
    assert jobs.enqueue("bill").task == "bill"


def test_a_client_that_is_deployed_first_takes_no_waiting_run_from_the_old_workers(jobs, rig):
    jobs.enqueue("bill")
    task("charge", aliases=["bill"])(lambda: None)
    jobs.enqueue("charge")
    rig.tick()
    assert [each.task for each in rig.work()] == ["bill", "charge"]
    rig.publish()
    assert len(jobs.runs("charge")) == 2
