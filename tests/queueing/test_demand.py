"""Workers that start when there is work, and exit when there is none."""

from dataclasses import replace

import pytest

from jobtick.store.monitoring import alerts
from jobtick.store.upkeep.processes import this_process
from support.dashboard import dashboard_client
from support.kinds import at_both
from support.waiting import wait_for


@pytest.fixture
def demand(url, rig):
    client = dashboard_client(url)

    def demand(queue="jobs"):
        [count] = [
            each["demand"] for each in client.get("/api/status").json["queues"] if each["name"] == queue
        ]
        assert f'jobs_queue_demand{{queue="{queue}"}} {count}.0' in client.get("/metrics").text
        return count

    return demand


def test_demand_rises_before_a_slot_and_is_zero_and_not_absent_when_idle(jobs, rig, demand):
    assert demand() == 0
    jobs.upsert_schedule("report", cron="5 0 * * *", queue="reports")
    rig.tick("3m")
    assert demand("reports") == 0
    rig.tick("1m")
    assert demand("reports") == 1
    rig.tick("1m")
    assert demand("reports") == 1
    hand = rig.take(["reports"])
    assert demand("reports") == 1
    hand.finish("failed")
    assert demand("reports") == 1
    jobs.remove_schedule("report")
    rig.tick("2d", times=2)
    assert demand("reports") == 0


def test_demand_leaves_out_what_could_not_start(jobs, rig, demand):
    jobs.enqueue_many(["plain"] * 700, delay="30s")
    jobs.enqueue("later", delay="2m")
    jobs.enqueue_many(["locked"] * 500, lock="db", lock_size=3)
    jobs.enqueue_many(["rated"] * 500, rate="2/10m")
    assert demand() == 700 + 3 + 2
    jobs.pause(task="plain")
    assert (len(rig.take_many(9)), demand()) == (5, 5)
    jobs.pause(queue="jobs")
    assert demand() == 5


def lacking(jobs):
    return [each.queue for each in jobs.check() if each.kind == "no-worker"]


def test_a_watchdog_tells_every_check_which_queues_are_on_demand(jobs, spawn):
    jobs.upsert_schedule("a", cron="5 0 1 1 *", queue="reports")
    assert lacking(jobs) == ["reports"]
    watchdog = spawn("watch", "--on-demand", "reports", "--interval", "100ms")
    wait_for(lambda: not lacking(jobs))
    watchdog.wait_for_output("no-ticker")
    assert "no-worker" not in watchdog.output


def test_a_queue_on_demand_lacks_a_worker_once_a_run_has_waited_five_minutes(jobs, rig):
    jobs.enqueue("t", queue="reports")
    watchdog = replace(this_process("watchdog", 3_600_000), on_demand=("reports",))
    rig.link.run(alerts.reconcile(watchdog, rig.link.clock(), []))
    rig.sleep("299s")
    assert lacking(jobs) == []
    rig.sleep("1s")
    assert lacking(jobs) == ["reports"]


@at_both
def test_a_burst_worker_runs_all_that_could_start_and_exits(jobs, worker):
    runs = jobs.enqueue_many(["sample_tasks:slow"] * 30, args=[0.01], lock="db", lock_size=2)
    runs.append(jobs.enqueue("sample_tasks:flaky", args=[1], backoff="0s"))
    runs.append(jobs.enqueue("record", delay="1ms"))
    runs.append(jobs.enqueue("queueing.tasks:fans_out", args=[450]))
    later = jobs.enqueue("record", delay="1h")
    assert worker("--burst", concurrency=2).wait() == 0
    assert {jobs.get_run(run.id).state for run in runs} == {"succeeded"}
    assert jobs.get_run(later.id).state == "queued"
    assert worker("--burst").wait() == 0
