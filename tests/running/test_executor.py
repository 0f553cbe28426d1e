"""The worker's parts, in this process: no fork, no signal and no Redis."""

import asyncio
import gc
import queue
import random
import threading
import time
import weakref
from datetime import UTC, datetime, timedelta

import pytest

from jobtick import CurrentRun, Schedule, current_run, task
from jobtick.store.runs.attempts import Outcome
from jobtick_workers.deadlines import Deadlines
from jobtick_workers.executor.executor import Attempt, Executor, Start
from jobtick_workers.executor.work import Stopped
from jobtick_workers.messages import Began, Ended, Printed, Unpacker, pack
from jobtick_workers.output import TAIL, Output
from jobtick_workers.supervisor.verdicts import Stall, Tracked, after_death
from support.waiting import wait_for

seen = []


@task("tests-awaits")
async def awaits(seconds):
    seen.append(current_run().id)
    await asyncio.sleep(seconds)
    seen.append(current_run().id)


@task("tests-spins")
def spins(seconds):
    seen.append(current_run().id)
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        time.sleep(0.001)


@pytest.fixture
def start():
    """Starts an attempt on an executor whose loop runs on a thread. Gives the attempt, and where its ending will be."""
    executor, over = Executor(threads=50), threading.Event()
    loop, executor.loop.running = executor.loop.get(), True
    thread = threading.Thread(target=executor.loop.run_until, args=[over.is_set])
    thread.start()
    seen.clear()

    def start(id, **fields):
        now, endings = datetime.now(UTC), queue.SimpleQueue()
        run = CurrentRun(
            id=id, schedule_id="s", scheduled_for=now, attempt=1, lateness=timedelta(0), last_success=None
        )
        attempt = Attempt(run, Schedule("s", every="1h", **fields))
        attempt.sink = (printed := bytearray()).extend
        executor.start([Start(attempt, endings.put)])
        return attempt, endings, printed

    yield start
    over.set()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    executor.close()


def test_each_of_many_attempts_sees_its_own_run(start):
    started = [start(str(number), task="tests-awaits", args=[0.05]) for number in range(100)]
    assert {endings.get(timeout=30).outcome.result for _, endings, _ in started} == {"succeeded"}
    assert sorted(seen) == sorted([str(number) for number in range(100)] * 2)


@pytest.mark.parametrize(
    ("name", "error"), [("tests-awaits", asyncio.CancelledError), ("tests-spins", Stopped)]
)
def test_a_stop_reaches_the_task(start, name, error):
    attempt, endings, _ = start("a", task=name, args=[600])
    wait_for(lambda: seen)
    attempt.stop()
    assert isinstance(endings.get(timeout=30).error, error)


def test_an_async_attempt_that_is_over_is_freed_with_no_garbage_collection(start):
    gc.disable()
    try:
        attempt, endings, _ = start("a", task="tests-awaits", args=[0])
        endings.get(timeout=30)
        attempt.close(lambda data: None)
        remains = weakref.ref(attempt)
        del attempt
        wait_for(lambda: remains() is None)
    finally:
        gc.enable()


def test_a_command_that_ignores_its_stop_is_killed_when_the_grace_is_over(start):
    attempt, endings, printed = start("a", command="trap '' TERM; echo deaf; sleep 600")
    wait_for(lambda: printed == b"deaf\n")
    attempt.stop(grace=0.2)
    assert endings.get(timeout=30).outcome.error == "Killed by SIGKILL."


def test_a_stop_that_races_with_the_end_never_reaches_the_threads_next_attempt(start):
    dice = random.Random(1)
    for _ in range(200):
        attempt, endings, _ = start("a", task="tests-spins", args=[0.001])
        time.sleep(dice.uniform(0, 0.003))
        attempt.stop()
        endings.get(timeout=30)
        assert start("b", task="tests-spins", args=[0])[1].get(timeout=30).error is None


def tracked(serial=1, timeout=10, on_loop=True, **more):
    return Tracked(
        Began(serial, 0, "s", "r", 1, 0, 0, timeout, on_loop=on_loop), Deadlines(0, timeout), **more
    )


@pytest.mark.parametrize(
    ("work", "stall", "until", "excused"),
    [
        (tracked(), Stall(9.5, 2, "another", True), 11, True),
        (tracked(), Stall(2, 2, "another", True), 3.5, True),
        (tracked(), Stall(2, 2, "another", True), 2.5, False),
        (tracked(), Stall(10.5, 2, "another", True), 20, False),
        (tracked(), Stall(2, 1, "itself", True), 20, False),
        (tracked(on_loop=False), Stall(2, 2, "another", True), 20, False),
        (tracked(on_loop=False, had_neighbours=True), Stall(2, 0, "someone", False), 20, True),
        (tracked(on_loop=False), Stall(2, 0, "someone", False), 20, False),
    ],
)
def test_which_stalls_excuse_a_timeout(work, stall, until, excused):
    work.deadlines.advance(now=20, renewed_at=20)
    work.count_stall(stall, until)
    assert work.final_verdict().result == ("interrupted" if excused else "failed")


def test_the_groups_after_a_crash_shrink_to_one():
    sizes = [200]
    while (outcome := after_death(tracked(), "It died.", sizes[-1], None)).result == "interrupted":
        sizes.append(outcome.crowd)
    assert (sizes, outcome) == ([200, 50, 12, 3, 1], Outcome("lost", "It died."))


def test_messages_arrive_whole_however_the_pipe_cuts_them():
    sent = [Printed(1, b"\xff\0"), Ended(1, Outcome("failed", "é" * 5000), 2.5, False), Printed(2, b"")]
    data, unpacker = b"".join(map(pack, sent)), Unpacker()
    assert [
        each for start in range(0, len(data), 3) for each in unpacker.feed(data[start : start + 3])
    ] == sent


@pytest.mark.parametrize("seed", range(5))
def test_the_pieces_of_live_output_add_up_to_what_was_printed(seed):
    dice, output, stored = random.Random(seed), Output(), ""
    data, sent = ("zażółć 報告 🙂\n" * 12_000).encode(), 0
    while output.size < len(data):
        output.add(data[output.size : output.size + dice.randint(1, 400)])
        if news := output.news():
            stored, sent = news.text if news.whole else stored + news.text, sent + len(news.text.encode())
        latest = data[max(output.size - 10_000, 0) : output.size]
        assert latest.decode(errors="ignore").endswith(stored[-2000:])
    assert len(stored.encode()) < 3 * TAIL
    assert sent < 3 * len(data)
