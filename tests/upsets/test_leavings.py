"""What one attempt leaves behind does not reach the next."""

import signal

import pytest

from support.waiting import wait_for
from upsets.observing import CLEAN, command, ended, record


def test_a_folder_and_a_variable_that_a_task_sets_do_not_reach_a_command(jobs, start, tmp_path):
    script = tmp_path / "backup.sh"
    script.write_text('#!/bin/sh\necho "tenant=$TENANT"\n')
    script.chmod(0o755)
    start()
    assert record(jobs, jobs.enqueue("moves_and_sets_a_variable")) == CLEAN
    assert jobs.logs(ended(jobs, command(jobs, "backup", "./backup.sh")).id) == "tenant=\n"
    assert record(jobs, jobs.enqueue("sets_a_variable")) == CLEAN
    assert jobs.logs(ended(jobs, command(jobs, "backup", "./backup.sh")).id) == "tenant=\n"
    assert jobs.logs(ended(jobs, jobs.enqueue("reads_the_variable")).id) == f"{tmp_path} acme\n"


def test_what_scripts_and_libraries_ordinarily_do_costs_no_new_process(jobs, start):
    start()
    runs = [ended(jobs, jobs.enqueue("behaves_like_a_script", attempts=1)) for _ in range(3)]
    assert [(run.state, jobs.logs(run.id)) for run in runs] == [("succeeded", "True\ndone\n")] * 3
    assert len({run.attempts[0].worker for run in runs}) == 1


@pytest.mark.parametrize(
    ("how", "reason"),
    [("changes folder", "changed the current folder"), ("leaves an alarm", "set an alarm")],
)
def test_a_process_that_a_task_has_changed_is_replaced_and_the_log_says_why(jobs, start, how, reason):
    worker = start()
    first, second = ended(jobs, jobs.enqueue("tamper_async", args=[how])), ended(jobs, jobs.enqueue("record"))
    assert (record(jobs, first), record(jobs, second)) == (CLEAN, CLEAN)
    assert first.attempts[0].worker != second.attempts[0].worker
    assert reason in worker.wait_for_output("recycling")


@pytest.mark.parametrize(
    "script", ["sleep 60 & echo $!; wait", "{ sleep 60 & echo $!; } &"], ids=["running", "in-the-background"]
)
def test_a_program_ends_with_the_failed_attempt_that_started_it(jobs, start, ledger, tmp_path, script):
    (tmp_path / "programs").touch()
    start()
    run = jobs.enqueue("starts_a_program_and_raises", args=[script], attempts=3, backoff="0s", lock="db")
    assert record(jobs, run) == ("failed", ["RuntimeError: after starting it"] * 3)
    assert [entry["alive"] for entry in ledger.entries()] == [[], [], []]


def test_an_async_pool_opened_on_first_use_serves_later_runs(jobs, start):
    start()
    for _ in range(3):
        run = jobs.enqueue("uses_a_lazy_pool", attempts=1, timeout="5s")
        assert record(jobs, run) == CLEAN
    assert len({run.attempts[0].worker for run in jobs.runs("uses_a_lazy_pool")}) == 1


UPLOADS = """
    import asyncio, jobtick
    from pathlib import Path

    async def upload(name):
        while not Path(f"{name}.go").exists():
            await asyncio.sleep(0.01)
        Path(f"{name}.done").touch()

    @jobtick.task
    async def starts(name):
        asyncio.create_task(upload(name))

    @jobtick.task
    def drives_the_loop():
        asyncio.get_event_loop().run_until_complete(asyncio.sleep(0))
"""


def test_an_asyncio_task_that_an_attempt_leaves_goes_on_and_a_drain_waits_for_it(
    jobs, start, app, tmp_path, per_process
):
    worker = start(*app(UPLOADS))
    for name in ("idle", "draining"):
        assert record(jobs, jobs.enqueue("starts", args=[name])) == CLEAN
    if per_process == 1:
        assert record(jobs, jobs.enqueue("drives_the_loop")) == CLEAN
    (tmp_path / "idle.go").touch()
    wait_for((tmp_path / "idle.done").exists)
    worker.signal(signal.SIGTERM)
    wait_for(lambda: any(each.draining for each in jobs.workers()))
    (tmp_path / "draining.go").touch()
    assert (worker.wait(), (tmp_path / "draining.done").exists()) == (0, True)


def test_a_thread_that_outlives_its_task_is_not_taken_for_the_next_run(jobs, start, tmp_path):
    start()
    for what in ("thread", "pool", "thread-of-a-thread"):
        assert record(jobs, jobs.enqueue("leaves_behind", args=[what])) == CLEAN
        run = ended(jobs, jobs.enqueue("lets_it_speak", args=[what]))
        assert jobs.logs(run.id) == "its own\n", what
        assert (tmp_path / f"{what}.done").read_text() != run.id
