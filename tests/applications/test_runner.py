import asyncio
import logging
import os
import signal
import sys
import threading
from collections import Counter
from contextlib import suppress
from datetime import timedelta

import psutil
import pytest
from rq import Queue
from rq.serializers import JSONSerializer

from jobtick import AsyncScheduler, Runner, ScheduleError, StateError, UnavailableError, current_run, task
from jobtick.model.registry import registry
from jobtick_workers.hosted import services
from support.processes import alive
from support.waiting import attempts_spent, wait_for, wait_for_state

gates = {}


@pytest.fixture
def gate():
    gates["open"] = gate = threading.Event()
    gates["reached"] = threading.Event()
    yield gate
    gate.set()


@task("hosted-where", keep_result=True)
async def where():
    print("printed by", current_run().id)
    logging.getLogger("app").warning("logged")
    return id(asyncio.get_running_loop())


@task("hosted-plain", keep_result=True)
def plain():
    print("printed by", current_run().id)
    return threading.current_thread().name


@task("hosted-waits")
async def waits():
    while not gates["open"].is_set():
        await asyncio.sleep(0.01)


@task("hosted-blocks")
def blocks():
    while not gates["open"].is_set():
        # A stop can reach it on its way into the wait, but not once it is there.
        with suppress(BaseException):
            gates["reached"].set()
            gates["open"].wait()


@task("hosted-fails", attempts=1)
def fails():
    raise ValueError("no luck")


def our_threads():
    return [thread.name for thread in threading.enumerate() if thread.name.startswith("jobtick-")]


def test_async_tasks_run_on_the_applications_loop_and_others_on_threads(url, jobs, capsys):
    async def main():
        async with Runner(url), AsyncScheduler(url) as client:
            await client.upsert_schedule("shell", at="2020-01-01", command="echo hello")
            runs = [await client.wait((await client.enqueue(each)).id, 30) for each in (where, plain)]
            await asyncio.to_thread(wait_for, lambda: jobs.get_schedule("shell").last_state == "succeeded")
        assert runs[0].result == id(asyncio.get_running_loop())
        return runs

    first, second = asyncio.run(main())
    assert second.result.startswith("jobtick-task")
    assert jobs.logs(first.id) == f"printed by {first.id}\nWARNING app: logged\n"
    assert jobs.logs(second.id) == f"printed by {second.id}\n"
    assert jobs.logs(jobs.runs("shell")[0].id) == "hello\n"
    assert capsys.readouterr().out == f"printed by {first.id}\nprinted by {second.id}\n"


def test_it_touches_no_signal_descriptor_or_folder_and_leaves_nothing_behind(url, jobs):
    def state():
        return (
            [signal.getsignal(number) for number in signal.valid_signals()],
            [os.fstat(number).st_ino for number in (0, 1, 2)],
            os.getcwd(),
            dict(os.environ),
            psutil.Process().children(),
        )

    def leavings():
        return set(os.listdir("/dev/fd")), set(our_threads()), sys.stdout, logging.Logger.callHandlers

    jobs.check()
    before, clean, runner = state(), leavings(), Runner(url)
    for _ in range(2):
        with runner:
            wait_for_state(jobs, jobs.enqueue(plain), "succeeded")
            wait_for(lambda: {each.role for each in jobs.workers()} == {"worker", "ticker"})
            assert state() == before
            with pytest.raises(StateError, match="running already"), runner:
                pass
        assert jobs.workers() == []
        wait_for(lambda: all(now <= then for now, then in zip(leavings()[:2], clean, strict=False)))
        assert leavings()[2:] == clean[2:]


@pytest.mark.parametrize("per_process", [1, 3])
def test_it_takes_no_more_than_per_process_and_stops_what_times_out_or_is_cancelled(
    url, jobs, gate, per_process
):
    with Runner(url, queues=["jobs", "other"], per_process=per_process):
        timed_out = wait_for_state(
            jobs, jobs.enqueue(waits, timeout="100ms", attempts=1, queue="other"), "failed"
        )
        assert timed_out.attempts[0].error == "Timed out after 100ms."
        *first, last = jobs.enqueue_many([waits] * (per_process + 1))
        for run in first:
            wait_for_state(jobs, run, "running")
        assert jobs.get_run(last.id).state == "queued"
        jobs.cancel(first[0].id)
        wait_for_state(jobs, first[0], "cancelled")
        wait_for_state(jobs, last, "running")
        gate.set()
    assert jobs.get_run(last.id).state == "succeeded"


def test_on_exit_an_attempt_may_finish_within_the_grace(url, jobs, gate):
    with Runner(url):
        run = wait_for_state(jobs, jobs.enqueue(waits), "running")
        threading.Thread(
            target=lambda: wait_for(lambda: any(each.draining for each in jobs.workers())) and gate.set()
        ).start()
    assert jobs.get_run(run.id).state == "succeeded"


@pytest.mark.parametrize("hurried", [False, True], ids=["the grace ends", "the exit is cancelled"])
def test_after_the_grace_an_attempt_is_queued_again_at_no_cost(url, jobs, redis, gate, hurried):
    run = jobs.enqueue(waits)

    async def live():
        async with Runner(url, grace="1h" if hurried else "100ms"):
            await asyncio.to_thread(wait_for_state, jobs, run, "running")

    async def main():
        life = asyncio.create_task(live())
        if hurried:
            await asyncio.to_thread(wait_for, lambda: any(each.draining for each in jobs.workers()))
            life.cancel()
        await asyncio.wait([life])

    asyncio.run(main())
    assert (jobs.get_run(run.id).state, attempts_spent(redis, run)) == ("queued", 0)
    gate.set()
    with Runner(url):
        wait_for_state(jobs, run, "succeeded")


def with_lease(runner, ms):
    object.__setattr__(runner._settings, "lease", ms)
    return runner


@pytest.mark.long
def test_a_task_that_will_not_stop_keeps_its_run_and_lock_even_after_the_exit(
    url, jobs, gate, ticker, monkeypatch
):
    monkeypatch.setattr(services, "GRACE", 0.1)
    ticker()
    with with_lease(Runner(url, grace="0s"), 2000):
        run = jobs.enqueue(blocks, lock="one")
        wait_for(gates["reached"].is_set)  # Redis has it as running before its code has begun
    with Runner(url):
        behind = jobs.enqueue(plain, lock="one")
        wait_for_state(jobs, jobs.enqueue(plain, delay="4s"), "succeeded")  # two leases later
        assert [(each.state, len(each.attempts)) for each in map(jobs.get_run, (run.id, behind.id))] == [
            ("running", 1),
            ("queued", 0),
        ]
        gate.set()
        wait_for_state(jobs, behind, "succeeded")
        wait_for_state(jobs, run, "succeeded")


@pytest.mark.long
def test_a_blocked_loop_costs_no_lease(url, jobs, gate):
    async def main():
        async with with_lease(Runner(url), 2000):
            run = await asyncio.to_thread(wait_for_state, jobs, jobs.enqueue(waits), "running")
            wait_for_state(jobs, jobs.enqueue(plain, delay="4s"), "succeeded")  # blocks the loop
            gate.set()
        return jobs.get_run(run.id)

    run = asyncio.run(main())
    assert (run.state, len(run.attempts)) == ("succeeded", 1)


def test_hooks_are_called_and_a_failure_is_logged_and_alerted(url, jobs, webhook, monkeypatch, caplog):
    seen = []

    async def started():
        seen.append("start")

    monkeypatch.setattr(registry, "on_start", [started])
    monkeypatch.setattr(registry, "on_stop", [lambda: seen.append("stop")])
    monkeypatch.setattr(registry, "on_failure", [lambda run, error: seen.append(str(error))])
    monkeypatch.setattr(services, "_WATCH_EVERY", 0.1)
    with Runner(url, notify=webhook.url):
        run = jobs.enqueue(fails)
        assert webhook.wait("failed")["schedule"] == "hosted-fails"
    assert seen == ["start", "no luck", "stop"]
    assert "ValueError: no luck" in jobs.logs(run.id)
    assert ("jobtick.worker", "ERROR", "failed") in [
        (each.name, each.levelname, each.event) for each in caplog.records
    ]


def test_a_start_hook_that_raises_stops_the_start(url, monkeypatch):
    monkeypatch.setattr(registry, "on_start", [lambda: 1 / 0])
    with pytest.raises(ZeroDivisionError), Runner(url):
        pass


def test_plain_rq_jobs_run_too(url, redis):
    job = Queue("jobs", connection=redis, serializer=JSONSerializer).enqueue("math.sqrt", 9)
    with Runner(url):
        assert wait_for(lambda: job.return_value(refresh=True)) == 3


def test_redis_must_answer_at_the_start_and_a_later_outage_is_ridden_out(proxy, jobs, tmp_path):
    with pytest.raises(UnavailableError), Runner(f"unix://{tmp_path}/nothing"):
        pass
    with Runner(proxy.url):
        wait_for_state(jobs, jobs.enqueue(plain), "succeeded")
        proxy.cut()
        wait_for_state(jobs, jobs.enqueue(plain, delay="10ms"), "succeeded")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per_process": 0}, "per_process: 0"),
        ({"queues": ["mail=0"]}, "a weight is a whole number"),
        ({"queues": {"mail": 3}}, "queues.*give text"),
        ({"grace": 30}, "grace: 30"),
        ({"notify": "s3cret"}, "notify"),
    ],
)
def test_a_bad_argument_is_refused_at_once(options, message):
    with pytest.raises(ScheduleError, match=message) as caught:
        Runner(**options)
    assert "s3cret" not in str(caught.value)


REPLICA = """
import asyncio
from contextlib import asynccontextmanager

from fastapi import FastAPI
from jobtick import AsyncScheduler, Runner, declared_schedules, scheduled
from support.ledger import note


@scheduled("beat", every="200ms", overlap="allow", missed="all", keep_succeeded=1000)
async def beat():
    note("start")
    await asyncio.sleep(0.5)
    note("end")


@asynccontextmanager
async def lifespan(app):
    async with AsyncScheduler() as jobs, Runner():
        await jobs.sync(declared_schedules(), group="api", prune=True)
        yield


app = FastAPI(lifespan=lifespan)
"""


@pytest.mark.long
def test_three_replicas_run_each_slot_once_though_one_is_killed_and_one_restarted(
    serve, jobs, ledger, tmp_path
):
    (tmp_path / "replica.py").write_text(REPLICA)
    replicas = {process.pid: process for process in (serve("replica:app") for _ in range(3))}
    wait_for(lambda: {entry["pid"] for entry in ledger.entries("end")} == set(replicas))

    killed = replicas.pop(ledger.wait(len(ledger.entries("start")) + 1)[-1]["pid"])
    killed.signal(signal.SIGKILL)
    killed.wait()
    stopped = next(iter(replicas.values()))
    stopped.stop()
    assert "Application shutdown complete" in stopped.output
    restarted = serve("replica:app")
    wait_for(lambda: any(entry["pid"] == restarted.pid for entry in ledger.entries("end")))
    last = ledger.entries("start")[-1]["slot"]

    def so_far():
        return [run for run in jobs.runs("beat") if run.scheduled_for.timestamp() <= last]

    wait_for(
        lambda: {run.state for run in so_far()} == {"succeeded"}, "the killed replica's runs to be retried"
    )
    slots = sorted(run.scheduled_for for run in so_far())
    assert slots == [slots[0] + timedelta(milliseconds=200 * number) for number in range(len(slots))]
    assert {run.id for run in so_far()} <= {entry["run"] for entry in ledger.entries("end")}
    starts = Counter(entry["run"] for entry in ledger.entries("start") if entry["pid"] != killed.pid)
    assert set(starts.values()) == {1}
    assert any(len(run.attempts) == 2 for run in so_far())


def test_a_command_does_not_outlive_a_killed_application(processes, program_env, jobs, tmp_path):
    code = "import threading, jobtick\nwith jobtick.Runner(): threading.Event().wait()"
    process = processes.start(sys.executable, "-c", code, env=program_env, cwd=tmp_path)
    jobs.upsert_schedule("sleeper", at="2020-01-01", command="echo $$; exec sleep 600")
    pid = int(wait_for(lambda: "".join(jobs.logs(run.id) for run in jobs.runs("sleeper") if run.attempts)))
    process.signal(signal.SIGKILL)
    wait_for(lambda: not alive(pid))
