"""`run_task` acts out steps, cursors, sleeps and children, with no Redis."""

import pytest

from jobtick import ChildrenFailed, PermanentError, call, current_run, task
from jobtick.testing import run_task

pytestmark = pytest.mark.usefixtures("no_tasks")


@pytest.mark.parametrize(("interrupt", "attempts"), [(False, 2), (True, 5)])
def test_children_run_at_once_and_sleeps_are_skipped(interrupt, attempts):
    starts, steps = [], []

    @task
    async def square(number):
        return await current_run().astep("square", pow, number, 2)

    def job():
        run = current_run()
        starts.append(run.attempt)
        run.step("open", steps.append, "open")
        squares = run.gather("all", [call(square, each) for each in range(4)])
        run.sleep("settle", "30d")
        run.step("close", steps.append, "close")
        return squares

    assert run_task(job, interrupt=interrupt) == [0, 1, 4, 9]
    assert (starts, steps) == ([*range(1, attempts + 1)], ["open", "close"])


def test_an_async_parent_gets_the_failures_of_its_children():
    @task
    def invert(number):
        return 1 / number

    async def job():
        await current_run().agather("all", [call(invert, 0), call(invert, 2)])

    with pytest.raises(ChildrenFailed, match=r"1 of the 2 .* ZeroDivisionError") as caught:
        run_task(job)
    assert (caught.value.results, [run.args for run in caught.value.failed]) == ([None, 0.5], [[0]])


@pytest.mark.parametrize(("resumes", "expected"), [(True, [1, 2, 3]), (False, [1, 1, 2, 1, 2, 3, 1, 2, 3])])
def test_interrupting_shows_whether_a_loop_goes_on_from_its_cursor(resumes, expected):
    written = []

    def loop():
        run = current_run()
        for row in range(((resumes and run.cursor) or 0) + 1, 4):
            written.append(row)
            run.checkpoint(row)

    run_task(loop, interrupt=True)
    assert written == expected
    written.clear()
    run_task(lambda: current_run().step("loop", loop), interrupt=True)
    assert written == expected


def test_a_misuse_is_raised():
    with pytest.raises(PermanentError, match="used twice"):
        run_task(lambda: [current_run().step("a", int) for _ in range(2)])
