"""jobtick beside RQ's own worker, commands and classes."""

import os
import re
import signal
import sys
from pathlib import Path

import pytest
from rq import Queue, Retry, Worker
from rq.job import Dependency, Job
from rq.rate_limit import RateLimit
from rq.serializers import JSONSerializer

from faults.observing import wait_until_dead
from jobtick import Scheduler
from jobtick.store.runs import attempts
from support.cluster import Cluster
from support.kinds import at_both
from support.processes import BIN
from support.rig import LEASE
from support.waiting import wait_for, wait_for_state

JSON = ("--serializer", "json")


@pytest.fixture
def stock_worker(url, processes, program_env, tmp_path):
    def start(*options):
        argv = (BIN / "rq", "worker", "--url", url, *JSON, *options, "jobs")
        process = processes.start(*argv, env={"PYTHONPATH": program_env["PYTHONPATH"]}, cwd=tmp_path)
        process.wait_for_output("Listening on")
        return process

    return start


@pytest.fixture
def rq(url, processes):
    def rq(command, *args):
        done = processes.run(BIN / "rq", command, "--url", url, *args)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return rq


@pytest.fixture
def queue(redis):
    return Queue("jobs", connection=redis, serializer=JSONSerializer)


@pytest.mark.fresh  # nothing has imported jobtick for it
@pytest.mark.parametrize("options", [(), ("--worker-class", "rq.SimpleWorker")], ids=["forking", "simple"])
def test_a_stock_worker_runs_tasks_and_commands_with_history(jobs, redis, stock_worker, ledger, options):
    process = stock_worker(*options)
    jobs.upsert_schedule("a", every="1h", command="echo $JOBS_SCHEDULE_ID; exit 3", attempts=1)
    task, command = jobs.enqueue("sample_tasks:record", kwargs={"user": 7}), jobs.trigger("a")
    wait_for_state(jobs, task, "succeeded")
    assert [(entry["run"], entry["kwargs"]) for entry in ledger.entries()] == [(task.id, {"user": 7})]
    assert wait_for_state(jobs, command, "failed").attempts[0].exit_code == 3
    assert jobs.logs(command.id) == "a\n"
    wait_for(lambda: process.output.count("Job OK") == 2)
    wait_for(lambda: not redis.keys("rq:job:*"), "RQ's jobs to be deleted")
    assert redis.zcard("rq:failed:jobs") == 0


def test_a_stock_worker_with_no_scheduler_retries_after_a_backoff(jobs, ticker, stock_worker):
    ticker()
    stock_worker()
    run = jobs.enqueue("sample_tasks:flaky", args=[2], backoff="300ms")
    first, second, _ = wait_for_state(jobs, run, "succeeded").attempts
    assert (second.started_at - first.finished_at).total_seconds() >= 0.3


def test_overlap_is_skipped_on_stock_workers(jobs, ticker, stock_worker, ledger):
    ticker()
    stock_worker()
    jobs.upsert_schedule("a", every="200ms", task="sample_tasks:gated")
    [entry] = ledger.wait()
    reason = f"run {entry['run']} was still running"
    wait_for(lambda: any(run.reason == reason for run in jobs.runs("a")))


def test_a_stock_worker_keeps_timeouts_locks_and_cancels(jobs, redis, stock_worker, ledger):
    stock_worker()
    stock_worker()
    holder = jobs.enqueue("sample_tasks:gated", lock="db")
    ledger.wait()
    waiter = jobs.enqueue("sample_tasks:slow", args=[600], lock="db", timeout="300ms", attempts=1)
    wait_for(lambda: jobs.get_run(waiter.id).reason == "waiting for its lock")
    jobs.cancel(holder.id)
    wait_for_state(jobs, holder, "cancelled")
    assert wait_for_state(jobs, waiter, "failed").attempts[0].error == "Timed out after 300ms."
    wait_for(lambda: not redis.keys("rq:job:*"), "RQ's jobs to be deleted")


@pytest.mark.slow
def test_a_run_whose_work_horse_is_killed_is_retried(jobs, ticker, stock_worker, ledger):
    ticker()
    process = stock_worker()
    run = jobs.enqueue("faults.tasks:hangs_once")
    [entry] = ledger.wait()
    os.kill(process.descendants()[0], signal.SIGKILL)
    wait_until_dead(entry["pid"], entry["subprocess"])
    assert len(wait_for_state(jobs, run, "succeeded", 60).attempts) == 2


@pytest.mark.long
def test_a_stock_worker_and_a_producer_reach_a_cluster_as_documented(
    tmp_path_factory, processes, program_env, tmp_path
):
    page = (Path(__file__).parents[2] / "docs/reference/rq.md").read_text()
    [command] = re.findall(r"^RQ_KEY_PREFIX=.*", page, re.MULTILINE)
    [producer] = re.findall(r"```py\n(.*?)```", page, re.DOTALL)
    producer += "print('returned', job.latest_result(timeout=30).return_value)"

    def work_on(master):
        line = command.replace("redis://MASTER:6379", master.url)
        worker = processes.start("sh", "-c", f"exec env {line}", env=program_env, cwd=tmp_path)
        env = {"JOBS_REDIS_URL": cluster.other_than(master).url, "RQ_KEY_PREFIX": "{jobs}:rq"}
        processes.start(sys.executable, "-c", producer, env=env).wait_for_output("returned 5")
        with Scheduler(env["JOBS_REDIS_URL"]) as jobs:
            wait_for_state(jobs, jobs.enqueue("sample_tasks:record"), "succeeded")
        wait_for(lambda: worker.output.count("Job OK") == 2)
        return worker

    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        home = cluster.primary_of("jobs")
        worker, heir = work_on(home), cluster.other_than(home)
        list(cluster.move("jobs", heir))
        assert worker.wait() == 1
        # Which one it meets depends on how far the move has come. Older redis-py has no class for each.
        assert re.search("(Moved|Ask|TryAgain)Error|ResponseError: (MOVED|ASK|TRYAGAIN) ", worker.output)
        work_on(heir)


def test_rq_info_shows_our_queues_and_workers(jobs, redis, worker, rq, ledger):
    process = worker(concurrency=2)
    jobs.enqueue("gated")
    jobs.enqueue("record", queue="reports")
    [entry] = ledger.wait()
    wait_for(lambda: sorted(each.get_state() for each in Worker.all(redis)) == ["busy", "idle"])
    shown = rq("info", "--raw")
    assert "queue reports 1" in shown
    assert f"-{entry['pid']}-" in shown
    assert "2 workers, 2 queues" in rq("info")
    process.signal(signal.SIGTERM)
    jobs.cancel(entry["run"])
    assert process.wait() == 0
    assert Worker.all(redis) == []


def test_a_queue_has_one_ticket_for_as_long_as_a_run_could_start(jobs, rig, queue):
    jobs.enqueue_many(["record"] * 3)
    [job] = queue.jobs
    assert (job.func_name, list(job.args)) == ("jobtick_workers.entry.perform", ["jobs"])
    assert (job.origin, job.get_status(), job.enqueued_at) == ("jobs", "queued", rig.now)
    rig.take_many(2)
    assert queue.job_ids == [job.id]
    rig.take()
    assert (queue.job_ids, Job.exists(job.id, queue.connection)) == ([], False)


def test_runs_and_plain_jobs_take_turns(jobs, rig, queue):
    for _ in range(3):
        queue.enqueue("os.getpid")
    jobs.enqueue_many(["record"] * 4)
    holder, wanted = attempts.Holder("h", LEASE, 9), attempts.Wanted([*range(9)], ["jobs"])
    taken = rig.link.run(attempts.exchange(holder, (), wanted)).taken
    assert [isinstance(each, attempts.PlainJob) for each in taken] == [True, False] * 3 + [False]


def test_a_stock_worker_keeps_the_order_of_priorities_and_fair_keys(jobs, stock_worker, ledger, queue):
    big = jobs.enqueue_many(["sample_tasks:record"] * 300, fair_key="big")
    low = jobs.enqueue("sample_tasks:record", priority="low")
    small = jobs.enqueue_many(["sample_tasks:record"] * 2, fair_key="small")
    urgent = jobs.enqueue("sample_tasks:record", fair_key="big", priority="high")
    plain = [queue.enqueue("os.getpid") for _ in range(2)]
    stock_worker()
    expected = [urgent, big[0], small[0], big[1], small[1], big[2]]
    assert [entry["run"] for entry in ledger.wait(6)[:6]] == [run.id for run in expected]
    assert [job.get_status() for job in plain] == ["finished"] * 2
    assert jobs.get_run(low.id).state == "queued"


@at_both
def test_our_worker_runs_plain_json_jobs(worker, queue):
    worker()
    failing = queue.enqueue("faults.tasks.plain_failure", retry=Retry(max=1))
    job = queue.enqueue("faults.tasks.add", 2, other=3)
    dependent = queue.enqueue("faults.tasks.add", 4, 5, depends_on=job)
    wait_for(lambda: dependent.get_status() == "finished" and failing.get_status() == "failed")
    assert (job.return_value(), dependent.return_value()) == (5, 9)
    assert "the plain job failed" in failing.latest_result().exc_string
    assert queue.failed_job_registry.get_job_ids() == [failing.id]


@at_both
def test_a_plain_job_whose_process_dies_is_among_the_failed(worker, queue, tmp_path):
    worker()
    job = queue.enqueue("faults.tasks.plain_hang")
    file = tmp_path / "pid"
    os.kill(int(wait_for(lambda: file.exists() and file.read_text())), signal.SIGKILL)
    assert "SIGKILL" in wait_for(job.latest_result).exc_string
    assert (job.get_status(), queue.failed_job_registry.get_job_ids()) == ("failed", [job.id])


@at_both
@pytest.mark.parametrize("victim", ["process", pytest.param("worker", marks=pytest.mark.slow)])
def test_a_plain_job_that_dies_releases_its_dependents_and_its_rate_limit(
    ticker, worker, queue, tmp_path, victim
):
    process, limit = worker("--lease", "2s"), RateLimit("api", 1)
    job = queue.enqueue("faults.tasks.plain_hang", rate_limit=limit)
    limited = queue.enqueue("faults.tasks.add", 1, 2, rate_limit=limit)
    dependent = queue.enqueue("faults.tasks.add", 3, 4, depends_on=Dependency([job], allow_failure=True))
    file = tmp_path / "pid"
    pid = int(wait_for(lambda: file.exists() and file.read_text()))
    if victim == "worker":
        process.kill()
        ticker()
        worker()
    else:
        os.kill(pid, signal.SIGKILL)
    wait_for(lambda: (limited.get_status(), dependent.get_status()) == ("finished", "finished"))
    assert (queue.failed_job_registry.get_job_ids(), queue.started_job_registry.get_job_ids()) == (
        [job.id],
        [],
    )


def test_a_plain_job_that_dies_gets_the_retries_that_it_asked_for(worker, queue):
    worker()
    job = queue.enqueue("os.abort", retry=Retry(max=2))
    wait_for(job.latest_result)
    job.refresh()
    assert (job.get_status(), job.retries_left) == ("failed", 0)


class Tripwire:
    """Makes a folder if it is ever unpickled."""

    def __init__(self, path):
        self._path = str(path)

    def __reduce__(self):
        return os.mkdir, (self._path,)


def test_a_pickled_job_is_rejected_unread(jobs, redis, worker, tmp_path):
    tripwire, pickling = Tripwire(tmp_path / "unpickled"), Queue("jobs", connection=redis)
    job = pickling.enqueue("builtins.print", tripwire, meta={"also": tripwire})
    data = redis.hmget(job.key, "data", "meta")
    process = worker()
    wait_for_state(jobs, jobs.enqueue("record"), "succeeded")
    assert not (tmp_path / "unpickled").exists()
    assert redis.hmget(job.key, "data", "meta") == data
    assert redis.ttl(job.key) == -1
    assert pickling.failed_job_registry.get_job_ids() == [job.id]
    assert b"never unpickles" in redis.hget(job.key, "exc_info")
    process.wait_for_output("set-aside")


@pytest.mark.parametrize(
    "damage",
    [{"data": "[]"}, {"data": '["os.getpid",null,7,7]'}, {"timeout": "soon"}, {"created_at": "then"}],
)
def test_a_malformed_job_fails_and_costs_no_process(jobs, redis, worker, queue, damage):
    job = queue.enqueue("os.getpid")
    redis.hset(job.key, mapping=damage)
    process = worker()
    wait_for_state(jobs, jobs.enqueue("record"), "succeeded")
    assert queue.failed_job_registry.get_job_ids() == [job.id]
    assert "child-" not in process.output


def test_a_run_survives_rq_empty_and_later_slots_run(jobs, redis, rig, rq):
    jobs.upsert_schedule("a", every="1m")
    rig.tick()
    [run] = jobs.runs("a")
    rq("empty", "jobs")
    assert redis.llen("rq:queue:jobs") == 0
    rig.tick("5s")
    assert redis.llen("rq:queue:jobs") == 1
    assert [each.id for each in rig.work()] == [run.id]
    rig.tick("55s")
    rig.work()
    assert rig.states("a") == ["succeeded", "succeeded"]


@pytest.mark.slow
def test_real_processes_recover_from_rq_empty(jobs, ticker, worker, rq):
    runs = [jobs.enqueue("record") for _ in range(3)]
    assert "1 jobs removed" in rq("empty", "jobs")
    ticker()
    worker()
    assert [len(wait_for_state(jobs, run, "succeeded").attempts) for run in runs] == [1, 1, 1]
