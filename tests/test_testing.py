import asyncio
from datetime import datetime

import pytest

from jobtick import ScheduleError, current_run, task, upsert_schedule
from jobtick.testing import run_task, run_until, scheduler, set_time  # noqa: F401


@task("tests-facts")
async def facts(*args):
    return current_run(), args


@task("tests-third-time-lucky")
def third_time_lucky():
    assert current_run().attempt == 3


def test_a_task_runs_with_a_chosen_run_and_json_arguments():
    run, args = run_task(facts, args=[(1, 2)], scheduled_for="2027-01-04T03:30+05:00", attempt=2, id="r1")
    assert (run.id, run.attempt, run.scheduled_for) == ("r1", 2, datetime.fromisoformat("2027-01-03T22:30Z"))
    assert args == ([1, 2],)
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
