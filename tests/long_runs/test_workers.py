"""Long runs on real workers, through deploys, kills and outages."""

import os
import signal

import pytest

from jobtick import Runner, call
from support import long_tasks
from support.kinds import at_both
from support.processes import BIN
from support.waiting import wait_for


@pytest.fixture
def start(worker):
    return lambda *args, **options: worker("--import", "support.long_tasks", *args, **options)


@pytest.fixture
def rows(tmp_path):
    (file := tmp_path / "rows.txt").touch()
    return lambda: [*map(int, file.read_text().split("\n")[:-1])]


def run_both_kinds(jobs, ledger):
    for name, total in (("bill_all", 3), ("bill_async", 6)):
        assert jobs.wait(jobs.enqueue(name, args=[3]).id, "60s").result == total
    assert [each["total"] for each in ledger.entries("report")] == [3, 6]


@at_both
def test_one_worker_process_with_no_ticker_runs_a_parent_and_its_children(jobs, start, ledger):
    process = start()
    run_both_kinds(jobs, ledger)
    assert jobs.wait(jobs.enqueue("bill_async", args=[450]).id, "60s").result == 450 * 449
    assert "suspended" in process.output and "retrying" not in process.output


def test_a_runner_runs_them(jobs, url, ledger, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Runner(url):
        run_both_kinds(jobs, ledger)


@pytest.mark.single_server("RQ's own commands follow no redirection")
def test_a_stock_rq_worker_runs_them(jobs, url, processes, program_env, ticker, ledger, tmp_path):
    ticker()
    (tmp_path / "settings.py").write_text("import support.long_tasks")
    argv = (
        BIN / "rq",
        "worker",
        "--url",
        url,
        "--serializer",
        "json",
        "--path",
        tmp_path,
        "-c",
        "settings",
        "jobs",
    )
    processes.start(*argv, env=program_env, cwd=tmp_path)
    run_both_kinds(jobs, ledger)


@at_both
def test_a_killed_process_repeats_only_the_step_that_was_cut_off(jobs, start, ledger):
    start()
    run = jobs.wait(jobs.enqueue(call(long_tasks.three_steps, "b")).id, "30s")
    assert (run.result, [each["name"] for each in ledger.entries("step")]) == ([*"ABC"], [*"abbc"])


@at_both
@pytest.mark.parametrize("count", [10_000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_an_export_with_one_attempt_goes_through_three_deploys_and_repeats_no_row(jobs, start, rows, count):
    run = jobs.enqueue("export", args=[count, 0.0001], attempts=1)
    for _ in range(3):
        process, before = start(), len(rows())
        wait_for(lambda before=before: len(rows()) > before)
        assert process.stop() == 0
        assert (jobs.get_run(run.id).state, len(rows()) < count) == ("queued", True)
    start()
    run = jobs.wait(run.id, "150s")
    assert (run.state, [each.suspended for each in run.attempts]) == ("succeeded", [True] * 3 + [False])
    assert rows() == [*range(1, count + 1)]


def test_a_drain_lets_the_step_finish_and_leaves_the_next_to_another_worker(jobs, start, ledger, tmp_path):
    process, run = start(), jobs.enqueue("gated_step", attempts=1)
    ledger.wait(1, "step")
    assert [step.state for step in jobs.get_run(run.id).steps] == ["running"]
    process.signal(signal.SIGTERM)
    process.wait_for_output("draining")
    (tmp_path / "gate").touch()
    assert (process.wait(), ledger.entries("after")) == (0, [])
    start()
    assert jobs.wait(run.id, "30s").state == "succeeded"
    assert [each["event"] for each in ledger.entries()] == ["step", "after"]


@at_both
@pytest.mark.parametrize("fault", ["timeout", "process killed", "worker killed"])
def test_the_cursor_outlives_its_attempt(jobs, start, ledger, redis, fault):
    process = start()
    run = jobs.enqueue("stall_after", args=[41], timeout="1s" if fault == "timeout" else None, backoff="0s")
    [first] = ledger.wait()
    wait_for(lambda: b'"cursor":"41"' in redis.hget("jobs:runs", run.id) or len(ledger.entries()) > 1)
    if fault == "process killed":
        os.kill(first["pid"], signal.SIGKILL)
    elif fault == "worker killed":
        process.signal(signal.SIGKILL)
        start()
    assert [each["cursor"] for each in ledger.wait(2, timeout=60)] == [None, 41]


def test_a_step_that_ends_during_an_outage_is_recorded_afterwards(jobs, start, proxy, ledger, tmp_path):
    process = start(env={"JOBS_REDIS_URL": proxy.url})
    run = jobs.enqueue("gated_step", attempts=1)
    ledger.wait(1, "step")
    proxy.refuse()
    (tmp_path / "gate").touch()
    process.wait_for_output("redis-unavailable")
    proxy.mend()
    assert jobs.wait(run.id, "30s").state == "succeeded"
    assert [each["event"] for each in ledger.entries()] == ["step", "after"]


def test_cancelling_a_parent_stops_the_child_that_is_running(jobs, start, ledger):
    start()
    run = jobs.enqueue("gather_gated", args=[3])
    ledger.wait(1, "step")
    jobs.cancel(run.id)
    assert jobs.wait(run.id, "30s").state == "cancelled"
    assert [each.state for each in jobs.runs(parent=run.id)] == ["cancelled"] * 3


@pytest.mark.parametrize("count", [300, pytest.param(10_000, marks=pytest.mark.slow)])
def test_a_nightly_billing_is_no_success_until_every_charge_is(
    jobs, start, ticker, ledger, webhook, tmp_path, count
):
    def pings():
        return webhook.paths()

    (tmp_path / "declined-7").touch()
    ticker()
    start()
    jobs.upsert_schedule("summary", follows="nightly", task="record")
    jobs.upsert_schedule("nightly", every="1d", task="bill_all", args=[count], ping_url=f"{webhook.url}/p")
    id = wait_for(lambda: jobs.runs("nightly"))[0].id
    run = jobs.wait(id, "150s")
    assert f'1 of the {count:,} children of "charge" failed with RuntimeError' in run.attempts[-1].error
    wait_for(lambda: len(pings()) == 2)
    assert (pings(), ledger.entries("report"), ledger.entries("start")) == (["/p/start", "/p/fail"], [], [])

    (tmp_path / "declined-7").unlink()
    jobs.retry("nightly")
    assert jobs.wait(id, "60s").state == "succeeded"
    ledger.wait()
    wait_for(lambda: pings()[-1] == "/p")
    assert sorted(each["customer"] for each in ledger.entries("charged")) == [*range(count)]
    assert ([each["total"] for each in ledger.entries("report")], len(pings())) == ([sum(range(count))], 3)
