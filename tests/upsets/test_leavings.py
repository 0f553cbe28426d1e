"""What one attempt leaves behind does not reach the next."""

import pytest

from upsets.observing import CLEAN, command, ended, record


def test_a_folder_and_a_variable_that_a_task_sets_do_not_reach_a_command(jobs, start, tmp_path):
    script = tmp_path / "backup.sh"
    script.write_text('#!/bin/sh\necho "tenant=$TENANT"\n')
    script.chmod(0o755)
    start()
    assert record(jobs, jobs.enqueue("moves_and_sets_a_variable")) == CLEAN
    assert jobs.logs(ended(jobs, command(jobs, "backup", "./backup.sh")).id) == "tenant=\n"
    assert jobs.logs(ended(jobs, jobs.enqueue("reads_the_variable")).id) == f"{tmp_path} acme\n"


@pytest.mark.parametrize(
    "script", ["sleep 60 & echo $!; wait", "{ sleep 60 & echo $!; } &"], ids=["running", "in-the-background"]
)
def test_a_program_ends_with_the_failed_attempt_that_started_it(jobs, start, ledger, tmp_path, script):
    (tmp_path / "programs").touch()
    start()
    run = jobs.enqueue("starts_a_program_and_raises", args=[script], attempts=3, backoff="0s", lock="db")
    assert record(jobs, run) == ("failed", ["RuntimeError: after starting it"] * 3)
    assert [entry["alive"] for entry in ledger.entries()] == [[], [], []]


def test_an_async_pool_opened_on_first_use_serves_later_runs(jobs, start, per_process):
    start()
    for _ in range(3):
        run = jobs.enqueue("uses_a_lazy_pool", attempts=1, timeout="5s")
        assert record(jobs, run) == CLEAN
        assert ("cancelled 1 asyncio task" in jobs.logs(run.id)) == (per_process == 1)


def test_a_thread_that_outlives_its_task_is_not_taken_for_the_next_run(jobs, start, tmp_path):
    start()
    for what in ("thread", "pool", "thread-of-a-thread"):
        assert record(jobs, jobs.enqueue("leaves_behind", args=[what])) == CLEAN
        run = ended(jobs, jobs.enqueue("lets_it_speak", args=[what]))
        assert jobs.logs(run.id) == "its own\n", what
        assert (tmp_path / f"{what}.done").read_text() != run.id
