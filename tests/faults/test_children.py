import pytest

from support.kinds import at_both, slow_when_shared
from support.waiting import wait_for_state


@pytest.mark.parametrize(
    ("how", "told"),
    [("segfault", "SIGSEGV"), ("exit", "status 3"), ("exit-0", "status 0"), ("kill", "lack of memory")],
)
@slow_when_shared
def test_a_child_that_dies_is_replaced_and_its_run_retried_at_once(jobs, worker, ledger, how, told):
    process = worker()
    run = jobs.enqueue("faults.tasks:dies_once", args=[how], backoff="1h")
    assert told in wait_for_state(jobs, run, "succeeded").attempts[0].error
    assert "last words" in jobs.logs(run.id, 1)
    assert len({entry["pid"] for entry in ledger.entries()}) == 2
    assert process.output.count("child-died") == 1


def runs_by_process(jobs, ledger, runs):
    assert [len(wait_for_state(jobs, run, "succeeded").attempts) for run in runs] == [1] * len(runs)
    pids = [entry["pid"] for entry in ledger.entries()]
    return [pids.count(pid) for pid in dict.fromkeys(pids)]


@at_both
def test_a_child_is_recycled_after_so_many_runs(jobs, worker, ledger):
    worker("--max-runs", 3)
    assert runs_by_process(jobs, ledger, [jobs.enqueue("record") for _ in range(7)]) == [3, 3, 1]


def test_a_child_is_recycled_once_it_has_grown(jobs, worker, ledger):
    worker("--max-memory", "160MB")
    runs = [jobs.enqueue("faults.tasks:grows", args=[size]) for size in (1, 1, 170, 1, 1)]
    assert runs_by_process(jobs, ledger, runs) == [3, 2]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import no_such_package", "no_such_package"),
        ("def (", "SyntaxError"),
        ("raise SystemExit(0)", "SystemExit"),
    ],
)
def test_a_module_that_cannot_be_imported_stops_the_worker(jobs, cli, tmp_path, source, cause):
    (tmp_path / "app.py").write_text(source)
    run = jobs.enqueue("record")
    result = cli("worker", "--import", "app")
    assert result.returncode == 1
    assert 'Cannot import "app"' in result.stderr
    assert cause in result.stderr
    assert jobs.get_run(run.id).state == "queued"
