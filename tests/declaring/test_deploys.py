"""Workers whose code differs from what a run was made with, or from each other's."""

import json
from datetime import timedelta

import pytest

from jobtick import JobtickError, Runner, ScheduleError, Scheduler, task
from jobtick.store.records import Process
from jobtick.store.runs import leases
from jobtick.testing import drain
from support.kinds import at_both
from support.processes import BIN
from support.rig import LEASE
from support.waiting import wait_for_state

APP = """
import time
from jobtick import task
from support.ledger import note

@task("charge", {options})
def charge(seconds=0):
    note("start", version={version})
    time.sleep(seconds)
    note("end")
    raise OSError("declined")
"""


@pytest.fixture
def app(tmp_path):
    def write(module, options, version=1):
        (tmp_path / f"{module}.py").write_text(APP.format(options=options, version=version))

    return write


@pytest.fixture
def deploy(no_tasks):
    def deploy(name="charge", **options):
        no_tasks()
        task(name, **options)(lambda: None)

    return deploy


def alive(rig, name):
    process = Process(role="worker", name=name, host="here", pid=1, patience=LEASE)
    rig.link.run(leases.renew(LEASE, process, [], [], []))


@at_both
def test_a_task_with_one_attempt_is_charged_once_though_its_runs_were_made_before_any_worker(
    jobs, worker, app, ledger, cli
):
    app("shop", 'attempts=1, queue="billing", backoff="0s"')
    jobs.upsert_schedule("charge", cron="@yearly")
    runs = [jobs.trigger("charge"), jobs.enqueue("charge"), jobs.enqueue("shop:charge")]
    worker("billing", "--import", "shop")
    assert [len(wait_for_state(jobs, run, "failed").attempts) for run in runs] == [1, 1, 1]
    assert len(ledger.entries("start")) == 3

    jobs.upsert_schedule("charge", cron="@yearly", backoff="10s")
    shown = dict(line.split(None, 1) for line in cli("show", "charge").stdout.splitlines() if line[:1] == " ")
    assert [shown[name] for name in ("attempts", "queue", "backoff", "overlap")] == [
        *("1 (from @task)", "billing (from @task)", "10s", "skip (default)")
    ]
    assert json.loads(cli("show", "charge", "--json").stdout)["declared"] == ["attempts", "queue"]
    assert "attempts" not in cli("export").stdout


@at_both
def test_a_task_that_only_an_import_reveals_starts_with_its_lock_and_its_timeout(jobs, worker, app, ledger):
    app("late", 'attempts=1, lock="card", timeout="700ms"')
    runs = [jobs.enqueue("late:charge", args=[seconds]) for seconds in (0.1, 0.1, 0.1)]
    worker(concurrency=2)
    for run in runs:
        assert [each.error for each in wait_for_state(jobs, run, "failed").attempts] == ["OSError: declined"]
    assert ledger.never_together()
    slow = wait_for_state(jobs, jobs.enqueue("late:charge", args=[60]), "failed")
    assert [each.error for each in slow.attempts] == ["Timed out after 700ms."]


@pytest.mark.single_server("RQ's own commands follow no redirection")
def test_it_holds_on_a_stock_worker(jobs, app, ledger, processes, program_env, url, tmp_path):
    app("late", 'attempts=1, timeout="300ms", queue="billing"')
    run = jobs.enqueue("late:charge", args=[60])
    argv = (BIN / "rq", "worker", "--url", url, "--serializer", "json", "jobs", "billing")
    processes.start(*argv, env={"PYTHONPATH": program_env["PYTHONPATH"]}, cwd=tmp_path)
    assert [each.error for each in wait_for_state(jobs, run, "failed").attempts] == ["Timed out after 300ms."]
    app("other", "attempts=1")
    assert len(wait_for_state(jobs, jobs.enqueue("other:charge"), "failed").attempts) == 1
    assert len(ledger.entries("start")) == 2


def test_it_holds_under_a_runner_and_in_a_test(jobs, url, no_tasks):
    def declare(queue):
        no_tasks()
        task("charge", attempts=1, queue=queue)(lambda: 1 / 0)

    run = jobs.enqueue("charge")
    declare("billing")
    with Runner(url, queues=["billing"]):
        assert len(wait_for_state(jobs, run, "failed").attempts) == 1
    no_tasks()
    run = jobs.enqueue("charge")
    declare("cards")
    assert [(each.id, each.state, len(each.attempts)) for each in drain(jobs)] == [(run.id, "failed", 1)]


def test_old_and_new_workers_that_declare_each_others_queue_still_run_everything_once(
    jobs, worker, app, ledger
):
    app("old", 'attempts=1, queue="b", lock="x"', version=1)
    app("new", 'attempts=1, queue="a", lock="y"', version=2)
    worker("a", "--import", "old")
    worker("b", "--import", "new")
    runs = [jobs.enqueue("charge") for _ in range(10)]
    assert [len(wait_for_state(jobs, run, "failed").attempts) for run in runs] == [1] * 10
    assert len(ledger.entries("start")) == 10


def test_a_run_that_is_handed_back_loses_no_attempt_no_start_and_not_its_place(jobs, rig, deploy):
    first, _ = (jobs.enqueue("charge", rate="1/h", lock="card") for _ in range(2))
    hand = rig.take()
    hand.print("importing")
    deploy(attempts=1)
    [again] = hand.hand_back("undeclared", then_take=["jobs"]).reply.taken
    assert (again.run.id, again.run.attempt, again.definition.attempts) == (first.id, 1, 1)
    assert jobs.logs(first.id) == ""


def test_it_goes_back_to_wait_for_its_declared_lock_and_keeps_its_deadline(jobs, rig, deploy):
    jobs.enqueue("other", lock="card")
    rig.take()
    jobs.upsert_schedule("charge", every="1d", deadline="5s")
    rig.tick()
    hand = rig.take()
    deploy(lock="card")
    assert hand.hand_back("undeclared", then_take=["jobs"]).reply.taken == []
    run = jobs.get_run(hand.run.id)
    assert (run.reason, run.attempts) == ("waiting for its lock", ())
    rig.tick("6s")
    assert jobs.get_run(run.id).state == "missed"


def test_a_run_that_is_cancelled_before_it_is_handed_back_ends(jobs, rig, deploy):
    run = jobs.enqueue("charge", lock="card")
    hand = rig.take()
    jobs.cancel(run.id)
    deploy(attempts=1)
    assert hand.hand_back("undeclared").ended == "cancelled"


def test_the_latest_worker_to_start_decides_for_as_long_as_it_is_alive(jobs, rig, deploy):
    jobs.upsert_schedule("charge", cron="@yearly")

    def says(worker, starting, **options):
        deploy(**options)
        alive(rig, worker)
        rig.publish(worker, starting)
        return jobs.get_schedule("charge").attempts

    assert says("old", True, attempts=2) == 2
    assert says("new", True) == 5
    assert says("old", False, attempts=2) == 5
    jobs.enqueue("charge")  # nor does an old client undo it
    assert jobs.get_schedule("charge").attempts == 5
    rig.sleep("16s")
    assert says("old", False, attempts=2) == 2


def test_a_long_backlog_moves_to_the_new_queue_in_its_order(jobs, rig, deploy):
    made = [run.id for run in jobs.enqueue_many(["charge"] * 350)]
    deploy(queue="billing")
    rig.publish()
    assert rig.take() is None
    taken = [hand.run.id for _ in range(4) for hand in rig.take_many(100, ["billing"])]
    assert taken == made


def test_a_change_reaches_runs_that_are_delayed_running_failed_or_waiting_their_turn(
    jobs, rig, deploy, no_tasks
):
    failed = jobs.enqueue("charge")
    rig.take().finish("permanent")
    jobs.enqueue("charge")
    rig.take().finish("failed")
    jobs.enqueue("charge", delay="1m")
    jobs.upsert_schedule("charge", cron="@yearly", overlap="queue")
    jobs.trigger("charge")
    running = rig.take()
    rig.sleep("1ms")
    jobs.trigger("charge")
    deploy(queue="billing")
    rig.publish()
    no_tasks()
    running.finish("failed")
    jobs.retry(failed.id)
    rig.tick("2m")
    done = 0
    while hand := rig.take(["billing"]):
        done += hand.finish().ended == "succeeded"
    assert done == 5


def test_a_command_gets_nothing_from_a_task_with_its_id(jobs, rig, deploy):
    jobs.upsert_schedule("charge", cron="@yearly", command="true")
    jobs.upsert_schedule("other", cron="@yearly", kwargs={"task": "charge"})
    deploy(attempts=1, timeout="1s")
    rig.publish()
    assert [(each.attempts, each.timeout) for each in jobs.get_schedules()] == [(5, None)] * 2
    jobs.upsert_schedule("charge", cron="@yearly")
    assert jobs.get_schedule("charge").timeout == timedelta(seconds=1)


def test_a_size_with_no_lock_is_refused_where_the_task_is_known_to_declare_none(jobs, deploy):
    deploy(attempts=1)
    with pytest.raises(ScheduleError, match="lock_size is given with no lock"):
        jobs.enqueue("charge", lock_size=2)


@pytest.mark.single_server("in a cluster each prefix has its own queues")
def test_a_declared_queue_that_is_another_prefixs_is_refused(jobs, url, deploy):
    with Scheduler(url, prefix="staging") as staging:
        staging.enqueue("other", queue="mail")
    deploy(queue="mail")
    for make in (lambda: jobs.enqueue("charge"), lambda: jobs.upsert_schedule("charge", every="1h")):
        with pytest.raises(JobtickError, match="staging"):
            make()
