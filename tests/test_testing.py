import asyncio
import sys
from datetime import UTC, datetime

import pytest

from jobtick import (
    Schedule,
    ScheduleError,
    Scheduler,
    StateError,
    current_run,
    task,
    testing,
    upsert_schedule,
)
from jobtick.testing import drain, run_task, run_until, scheduler, set_time  # noqa: F401


@task("tests-facts")
async def facts(*args):
    return current_run(), args


@task("tests-third-time-lucky")
def third_time_lucky():
    assert current_run().attempt == 3


def test_a_task_runs_with_a_chosen_run_and_its_arguments():
    run, args = run_task(facts, args=[(1, 2)], scheduled_for="2027-01-04T03:30+05:00", attempt=2, id="r1")
    assert (run.id, run.attempt, run.scheduled_for) == ("r1", 2, datetime.fromisoformat("2027-01-03T22:30Z"))
    assert args == ((1, 2),)
    with pytest.raises(AssertionError):
        run_task("tests-third-time-lucky")


def test_an_async_test_can_run_an_async_task():
    async def main():
        return run_task("tests-facts", attempt=4)

    assert asyncio.run(main())[0].attempt == 4


def test_run_until_runs_each_slot_and_retry_on_the_way(scheduler):  # noqa: F811
    set_time(scheduler, "2027-01-04T12:00Z")
    scheduler.upsert_schedule("tests-third-time-lucky", cron="30 3 * * *", tz="Asia/Tashkent", backoff="10m")
    scheduler.upsert_schedule("shell", at="2027-01-05T00:00Z", command="exit 4", attempts=1, queue="other")
    assert run_until(scheduler, "2027-01-04T22:29:59Z") == []
    runs = run_until(scheduler, "2027-01-05T22:30Z")
    assert [(f"{run.scheduled_for:%d %H:%M}", run.state, len(run.attempts)) for run in runs] == [
        ("04 22:30", "succeeded", 3),
        ("05 00:00", "failed", 1),
        ("05 22:30", "retrying", 1),
    ]
    with pytest.raises(ScheduleError, match="use set_time to go back"):
        run_until(scheduler, "2027-01-01")


def test_the_fixtures_server_is_the_one_that_the_application_finds(scheduler):  # noqa: F811
    first = upsert_schedule("tests-facts", cron="30 3 * * *").next
    assert [run.scheduled_for for run in run_until(scheduler, first)] == [first]


def test_run_until_now_runs_what_is_due(scheduler):  # noqa: F811
    now = datetime.now(UTC)
    run = scheduler.enqueue("tests-facts")
    with pytest.raises(ScheduleError, match="use set_time to go back"):
        run_until(scheduler, "2020-01-01")
    assert [(each.id, each.state) for each in run_until(scheduler, now)] == [(run.id, "succeeded")]


@task("tests-parent")
def parent(children=2):
    with Scheduler() as jobs:
        jobs.enqueue_many([facts] * children, queue="other", lock="one-by-one")


@task("tests-endless")
def endless():
    with Scheduler() as jobs:
        jobs.enqueue(endless)


def test_drain_runs_what_is_queued_and_due_with_its_children_and_leaves_what_waits(scheduler):  # noqa: F811
    scheduler.enqueue(parent)
    later = scheduler.enqueue(facts, delay="1h")
    scheduler.enqueue(third_time_lucky)
    scheduler.upsert_schedule("due", at="2020-01-01", task=facts)
    assert sorted((run.schedule_id, run.state) for run in drain(scheduler)) == [
        ("due", "succeeded"),
        ("tests-facts", "succeeded"),
        ("tests-facts", "succeeded"),
        ("tests-parent", "succeeded"),
        ("tests-third-time-lucky", "retrying"),
    ]
    assert scheduler.get_run(later.id).state == "queued"
    assert drain(scheduler) == []
    before = datetime.now(UTC).replace(microsecond=0)
    assert scheduler.enqueue(facts).scheduled_for >= before  # the clock still runs


def test_drain_gives_up_on_a_task_that_enqueues_itself(scheduler, monkeypatch):  # noqa: F811
    monkeypatch.setattr(testing, "_MOST_DRAINED", 20)
    scheduler.enqueue(endless)
    with pytest.raises(StateError, match="after 20 attempts, the last of tests-endless"):
        drain(scheduler)


THEIR_CONFTEST = """
import os
from jobtick import Scheduler, upsert_schedule

REAL, early = os.environ.get("JOBS_REDIS_URL") or os.environ["REDIS_URL"], Scheduler()
upsert_schedule("in-conftest", cron="@yearly")
pytest_plugins = ["jobtick.testing"]
"""
THEIR_TESTS = """
import asyncio, os, subprocess, sys
from conftest import REAL, early
from jobtick import AsyncScheduler, Schedule, Scheduler
from jobtick.testing import drain

real = Scheduler(REAL)
bare, by_name, awaited = Scheduler(), Scheduler(os.environ["JOBS_REDIS_URL"]), AsyncScheduler()
bare.upsert_schedule("at-import", every="1d")
late = [early]


def use_them(scheduler):
    late.append(Scheduler())
    for client in (bare, by_name, *late):
        client.enqueue("work")
    asyncio.run(awaited.enqueue("work"))
    assert len(scheduler.runs("work")) == 3 + len(late)


def test_first(scheduler):
    use_them(scheduler)


def test_second(scheduler):
    use_them(scheduler)


def test_without_the_fixture():
    for client in (bare, by_name, real, *late):
        assert client.get_schedule("at-import")
    assert [run.task for run in drain(bare)] == ["at-import"]
    bare.upsert_schedule("real", every="5m")
    bare.sync([Schedule("other", every="1d")], group="app", prune=True)
    subprocess.run([sys.executable, "-m", "jobtick", "enqueue", "work"], check=True)
    assert len(bare.runs("work")) == 1
"""


@pytest.mark.sampled(1)
@pytest.mark.parametrize("variable", ["REDIS_URL", "JOBS_REDIS_URL"])
def test_under_the_plugin_no_client_reaches_the_real_server(jobs, processes, url, tmp_path, variable):
    jobs.sync([Schedule("real", cron="@yearly")], group="app")
    waiting = jobs.enqueue("work")
    (tmp_path / "conftest.py").write_text(THEIR_CONFTEST)
    (tmp_path / "test_app.py").write_text(THEIR_TESTS)
    process = processes.start(
        sys.executable, "-m", "pytest", env={variable: url, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}, cwd=tmp_path
    )
    assert process.wait() == 0
    assert "3 passed" in process.output
    assert jobs.runs("work") == [waiting]
    assert [(each.id, each.cron) for each in jobs.get_schedules()] == [("real", "@yearly")]


def test_run_task_keeps_a_tasks_clients_off_the_real_server(jobs, url, monkeypatch):
    monkeypatch.setenv("REDIS_URL", url)
    early = Scheduler()
    assert (
        run_task(lambda: [client.enqueue("work").state for client in (early, Scheduler())]) == ["queued"] * 2
    )
    assert jobs.runs("work") == []
    assert early.enqueue("work") == jobs.runs("work")[0]


def test_a_tasks_own_client_shares_the_server_and_the_moved_clock(url):
    application = Scheduler()

    @task("tests-reminds")
    def reminds():
        application.enqueue(facts, delay="3d")

    with Scheduler(url, "elsewhere") as jobs:
        set_time(jobs, "2031-01-04T12:00Z")
        jobs.enqueue(reminds)
        assert len(run_until(jobs, "2031-01-07T11:59Z")) == 1
        assert [run.task for run in run_until(jobs, "2031-01-07T12:00Z")] == ["tests-facts"]
