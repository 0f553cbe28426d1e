"""Helpers for an application's own tests. They use a real server and the real scripts.

For the `scheduler` fixture, put `pytest_plugins = ["jobtick.testing"]` in conftest.py.
"""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from datetime import UTC, datetime, timedelta
from functools import partial
from importlib.util import find_spec
from itertools import islice
from typing import Any, TypeVar

from jobtick.client.blocking import Scheduler
from jobtick.errors import StateError
from jobtick.model.calls import Call, as_call
from jobtick.model.keywords import Task, Time
from jobtick.model.registry import declaration_of, registry
from jobtick.model.run import CurrentRun, Run
from jobtick.model.values import check_name, invalid
from jobtick.model.work import make_work
from jobtick.outbox.relay import deliver_for_test
from jobtick.runtime.stand_in import (
    guard_pytest,
    in_place_of_the_real_server,
    private_server,
    pytest_guard,
    stand_in,
)
from jobtick.runtime.surroundings import Place, surroundings
from jobtick.services.ticker import Ticker
from jobtick.store import definitions
from jobtick.store.connection.link import Link
from jobtick.store.constants import LEASE
from jobtick.store.declarations import entries
from jobtick.store.history import reading
from jobtick.store.monitoring.snapshot import take_snapshot
from jobtick.store.runs import attempts
from jobtick.store.runs.attempts import Holder, Wanted
from jobtick.store.schedules.catalog import server_time
from jobtick.store.upkeep import recovery
from jobtick.store.upkeep.processes import unique_name
from jobtick.timing.instants import format_time, from_ms, parse_time, to_ms
from jobtick_workers.executor.executor import Attempt, Executor
from jobtick_workers.executor.local_runs import call_locally
from jobtick_workers.executor.stored_journal import StoredJournal
from jobtick_workers.executor.work import RunningWork

__all__ = ["drain", "private_scheduler", "run_task", "run_until", "set_time"]

T = TypeVar("T")

# A time that was read from a clock that still runs may be this many ms old, and mean now.
_JUST_NOW = 60_000
_MOST_DRAINED = 200_000


def run_task(
    task: Task,
    *,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    id: str = "test-run",
    schedule_id: str = "test",
    scheduled_for: Time | None = None,
    attempt: int = 1,
    lateness: timedelta = timedelta(0),
    last_success: Time | None = None,
    last_result: Any = None,
    nominal: Time | None = None,
    upstream: Mapping[str, Any] | None = None,
    interrupt: bool = False,
) -> Any:
    """Call a task, by name, as a function or as a `call`, with this `current_run()`. It needs no Redis.

    The arguments are stored and read back, and the `around_attempt` hooks apply, as on a worker. What the task returns
    or raises reaches the caller. Its children run at once, with one attempt each, and its sleeps are skipped. With
    `interrupt`, it is stopped and resumed at every step and checkpoint.
    """
    check_name(schedule_id, "id")
    if isinstance(task, Call) or callable(task):
        call = task if isinstance(task, Call) else as_call(task, args, kwargs or {})
        function, name = call._function, _name_of(call._function)
        work = make_work(schedule_id, {"task": name}, call._arguments)
    else:
        function, name = None, task
        work = make_work(schedule_id, {"task": name, "args": args, "kwargs": kwargs})
    slot = parse_time(scheduled_for or datetime.now(UTC), "scheduled_for")
    run = CurrentRun(
        id=id,
        schedule_id=schedule_id,
        scheduled_for=slot,
        attempt=attempt,
        lateness=lateness,
        last_success=None if last_success is None else parse_time(last_success, "last_success"),
        task=name,
        _last_result=lambda: last_result,
        nominal=slot if nominal is None else parse_time(nominal, "nominal"),
        _upstream=lambda: dict(upstream or {}),
    )
    stored = definitions.decode_work(schedule_id, definitions.encode_enqueued(work)[0])
    with nullcontext() if surroundings.test() else in_place_of_the_real_server("stand_in", stand_in()):
        return _execute(lambda executor: call_locally(executor, run, stored, function, interrupt))


def _name_of(function: Callable[..., Any]) -> str:
    declared = declaration_of(function)
    return declared.name if declared else getattr(function, "__name__", "task")


def set_time(scheduler: Scheduler, time: Time) -> None:
    """Stop this server's clock at a time, running nothing. Use it before registering, or to act out an outage."""
    scheduler._link.fixed_time = to_ms(parse_time(time, "time"))


def run_until(scheduler: Scheduler, time: Time) -> list[Run]:
    """Move the scheduler's clock to a time, and run in this process each slot and retry that falls due on the way.

    Answers the runs that were attempted, in order, as they stand after their last attempt. The clock then
    stays at `time`. An attempt takes no time on it, so `timeout` never applies, and no `ping_url` is called.
    """
    link, until = scheduler._link, to_ms(parse_time(time, "time"))
    now = link.run(server_time())
    if link.fixed_time is None and now - _JUST_NOW < until < now:
        until = now
    if until < now:
        raise invalid(
            "time", str(time), f"the clock is at {format_time(from_ms(now))}; use set_time to go back"
        )
    return _execute(lambda executor: _advance(link, executor, now, until), link)


def drain(scheduler: Scheduler) -> list[Run]:
    """Run in this process all that is queued or due, and all that those runs enqueue. It moves no clock.

    Answers the runs as `run_until` does. One that waits for a delay, a sleep, a retry or a rate is left waiting.
    """
    return _execute(lambda executor: _drain(scheduler._link, executor), scheduler._link)


def _start_worker(link: Link) -> Holder:
    holder = Holder(unique_name(), LEASE)
    for register in registry.before_declaring:
        register()
    more = link.run(entries.publish(holder.name, starting=True))
    while more:
        more = link.run(entries.go_on())
    return holder


def _drain(link: Link, executor: Executor) -> list[Run]:
    ticker, holder = Ticker(link, None), _start_worker(link)
    deliver_for_test()
    # Only the slots that are due at the start, or a frequent schedule would keep it going.
    start = link.run(server_time())
    while any(due.slot and due.slot.due <= start for due in ticker.tick().schedules):
        pass
    attempted: list[Run] = []
    while len(attempted) < _MOST_DRAINED:
        while ticker.sweep() or link.run(recovery.fire_timers()).more:
            pass
        runs = list(islice(_work(link, executor, holder), _MOST_DRAINED - len(attempted)))
        if not (deliver_for_test() or runs):
            return list({run.id: run for run in attempted}.values())
        attempted += runs
    raise StateError(
        f"drain stopped after {_MOST_DRAINED:,} attempts, the last of {attempted[-1].schedule_id}. "
        "Does a task enqueue itself for ever?"
    )


def _advance(link: Link, executor: Executor, now: int, until: int) -> list[Run]:
    ticker, holder = Ticker(link, None), _start_worker(link)
    attempted: dict[str, Run] = {}
    while True:
        link.fixed_time = now
        deliver_for_test()
        while ticker.sweep() or ticker.tick().schedules:
            pass
        worked = False
        for run in _work(link, executor, holder):
            attempted[run.id], worked = run, True
        if not worked:
            reading = ticker.tick()
            now = min(
                moment for moment in (reading.slot_at, reading.timer_at, until + 1) if moment is not None
            )
            if now > until:
                link.fixed_time = until
                while ticker.sweep():  # what has expired on the way
                    pass
                return list(attempted.values())


def _work(link: Link, executor: Executor, holder: Holder) -> Iterator[Run]:
    def every_queue() -> Wanted:
        return Wanted([0], [queue.name for queue in link.run(take_snapshot()).queues])

    wanted = every_queue()
    while (reply := link.run(attempts.exchange(holder, (), wanted))).taken or reply.more:
        for work in reply.taken:
            if isinstance(work, attempts.PlainJob):
                rejected = work._replace(rejected="jobtick.testing runs only jobtick's own jobs.")
                link.run(attempts.exchange(holder, [rejected], Wanted()))
            elif isinstance(work, attempts.Assignment):
                if _attempt(link, executor, holder, work).result == "undeclared":
                    wanted = every_queue()
                elif run := link.run(reading.get_run(work.run.id)):
                    yield run


def _attempt(link: Link, executor: Executor, holder: Holder, work: attempts.Assignment) -> attempts.Outcome:
    def reraise(fault: BaseException) -> None:
        raise fault

    attempt = Attempt.of(work, link.prefix)
    attempt.open_journal = partial(StoredJournal, link, holder.name, work)
    outcome, error = executor.perform(attempt)
    if isinstance(error, KeyboardInterrupt):
        raise error
    report = attempts.Report(work.lane, work.run.id, work.run.attempt, outcome)
    [ended] = link.run(attempts.exchange(holder, [report], Wanted())).ended
    if ended.notice:
        executor.call_failure_hooks(RunningWork(), ended.notice.run, error, reraise)
    return outcome


def _execute(work: Callable[[Executor], T], link: Link | None = None) -> T:
    """Async tasks get a loop of their own, which cannot start on a thread whose loop is running."""

    def run() -> T:
        with closing(Executor()) as executor:
            if link:
                executor.context.run(surroundings.task.set, Place(link.server, link.prefix))
            return work(executor)

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(run).result()
    return run()


@contextmanager
def private_scheduler() -> Iterator[Scheduler]:
    """A `Scheduler` on a new, empty server. It is the `scheduler` fixture, for tests without pytest.

    Meanwhile that server takes the place of the one that the environment or the settings name, for clients made
    earlier too.
    """
    with private_server() as place:
        place.prepare()
        with Scheduler(place.server) as jobs, in_place_of_the_real_server("chosen_by_test", place):
            yield jobs


if find_spec("pytest"):
    import pytest

    def pytest_addoption() -> None:
        """pytest calls it as it loads the plugin, and so before any other conftest.py or test module."""
        guard_pytest()

    def pytest_unconfigure() -> None:
        pytest_guard.close()

    @pytest.fixture
    def scheduler() -> Iterator[Scheduler]:
        """A `Scheduler` on a private embedded server, which `JOBS_REDIS_URL` names for the length of the test."""
        with private_scheduler() as jobs:
            yield jobs
