"""What an application does to its own process changes no record, and reaches no other run."""

import pytest

from faults.observing import outlast
from support.processes import JOBTICK
from support.waiting import attempts_spent, wait_for, wait_for_state
from upsets.observing import CLEAN, command, ended, record

PLAIN, ASYNC = "tamper", "tamper_async"


def assert_later_runs_are_untouched(jobs, after):
    runs = [
        jobs.enqueue("inspects", attempts=1),
        jobs.enqueue("inspects_async", attempts=1),
        command(jobs, "a", "echo out; echo err >&2; exit 3"),
    ]
    assert [(record(jobs, run), jobs.logs(run.id)) for run in runs] == [
        (CLEAN, "café home=True status=3 writable=True\non stderr\n"),
        (CLEAN, "on a thread\nINFO app: logged\n"),
        (("failed", ["Exit status 3."]), "out\nerr\n"),
    ], f"after a task that {after}"


TAMPERINGS = {
    "streams": [
        (PLAIN, "closes stdout"),
        (PLAIN, "replaces stdout"),
        (PLAIN, "rewraps stdout"),
        (PLAIN, "reopens stdout"),
        (PLAIN, "redirects descriptors"),
        (PLAIN, "reconfigures stdout"),
        (PLAIN, "closes descriptors 0 to 2"),
    ],
    "all-descriptors": [(PLAIN, "closes all descriptors")],
    "settings": [
        (PLAIN, "changes the umask"),
        (PLAIN, "changes folder"),
        (PLAIN, "removes its folder"),
        (PLAIN, "sets a socket timeout"),
        (ASYNC, "ignores SIGCHLD"),
        (PLAIN, "forks"),
        (ASYNC, "stops the loop"),
        (ASYNC, "cancels the other tasks"),
        (PLAIN, "runs a loop of its own"),
    ],
}


@pytest.mark.parametrize("kind", TAMPERINGS)
def test_a_task_that_tampers_with_its_process_runs_once_and_later_runs_are_untouched(
    jobs, start, ledger, kind
):
    start()
    for task, how in TAMPERINGS[kind]:
        assert record(jobs, jobs.enqueue(task, args=[how], backoff="0s")) == CLEAN, how
        assert_later_runs_are_untouched(jobs, how)
    assert [entry["how"] for entry in ledger.entries("tamper")] == [how for _, how in TAMPERINGS[kind]]


@pytest.mark.parametrize("per_process", [1])
def test_a_task_that_closes_the_loop_or_unblocks_its_output_spoils_no_later_run(jobs, start):
    start()
    for how in ("closes the loop", "unblocks its output"):
        assert record(jobs, jobs.enqueue(PLAIN, args=[how], attempts=1)) == CLEAN
        assert_later_runs_are_untouched(jobs, how)
    assert record(jobs, command(jobs, "b", "head -c 20000000 /dev/zero")) == CLEAN


@pytest.mark.parametrize("per_process", [20])
@pytest.mark.parametrize(
    "kind", ["settings", "streams", pytest.param("all-descriptors", marks=pytest.mark.slow)]
)
def test_a_run_in_flight_loses_nothing_to_a_neighbour_that_tampers(
    jobs, redis, start, ledger, tmp_path, kind
):
    start()
    neighbour = jobs.enqueue("gated_async")
    ledger.wait()
    for task, how in TAMPERINGS[kind]:
        assert ended(jobs, jobs.enqueue(task, args=[how], attempts=1)).state == "succeeded", how
        assert_later_runs_are_untouched(jobs, how)
    (tmp_path / "gate").touch()
    assert ended(jobs, neighbour).state == "succeeded"
    assert attempts_spent(redis, neighbour) == 0
    assert jobs.logs(neighbour.id) == "through the gate\n"


@pytest.mark.parametrize("per_process", [20])
def test_a_command_in_flight_keeps_its_exit_status_after_a_task_ignores_sigchld(jobs, start, tmp_path):
    start()
    run = command(jobs, "a", "touch begun; until test -e gate; do sleep 0.02; done; exit 3")
    wait_for((tmp_path / "begun").exists)
    assert record(jobs, jobs.enqueue(ASYNC, args=["ignores SIGCHLD"])) == CLEAN
    (tmp_path / "gate").touch()
    assert record(jobs, run) == ("failed", ["Exit status 3."])


def test_a_task_that_takes_over_sigterm_does_not_keep_later_runs_from_stopping(jobs, start, ledger, tmp_path):
    start()
    ways = [
        (ASYNC, "ignores SIGTERM"),
        (ASYNC, "handles SIGTERM"),
        (ASYNC, "blocks SIGTERM"),
        (PLAIN, "blocks SIGTERM"),
    ]
    for task, how in ways:
        assert record(jobs, jobs.enqueue(task, args=[how])) == CLEAN
        run = command(jobs, "a", ["sleep", "600"], timeout="200ms")
        # Had it ignored the signal, it would last ten seconds more.
        assert record(jobs, run, timeout=8) == ("failed", ["Timed out after 200ms."]), (task, how)


@pytest.mark.slow
def test_an_alarm_that_a_task_leaves_does_not_hit_the_next_run(jobs, start, ledger, tmp_path):
    start()
    assert record(jobs, jobs.enqueue(ASYNC, args=["leaves an alarm"])) == CLEAN
    run = jobs.enqueue("gated", attempts=1)
    ledger.wait()
    outlast(1.2)
    (tmp_path / "gate").touch()
    assert record(jobs, run) == CLEAN


@pytest.mark.long
@pytest.mark.fresh
def test_a_default_socket_timeout_set_at_import_makes_no_run_repeat(jobs, start, app, ledger):
    start(*app("import socket\nsocket.setdefaulttimeout(30)"), concurrency=2)
    runs = [jobs.enqueue("says", args=[number], keep_succeeded=10) for number in range(10)]
    assert [(record(jobs, run), jobs.logs(run.id)) for run in runs] == [(CLEAN, f"{n}\n") for n in range(10)]
    assert len(ledger.entries()) == 10


ERRORS = """
    NoAttributesError NoTextError NoTruthError EmptyError OSError ValueError SystemExit KeyboardInterrupt
    GeneratorExit ExceptionGroup NoClassError
"""


def test_any_exception_is_an_ordinary_failure_that_waits_for_its_backoff(jobs, start):
    process = start()
    for name in ERRORS.split():
        for task in ("raises", "raises_async"):
            run = jobs.enqueue(task, args=[name], attempts=2, backoff="1h")
            first = wait_for(
                lambda run=run: [each for each in jobs.get_run(run.id).attempts if each.error],
                f"{task} {name}",
                10,
            )[0]
            assert name in first.error + (first.traceback or ""), first
            assert "in raises" in first.traceback
            assert len(jobs.get_run(run.id).attempts) == 1
    assert "child-" not in process.output


@pytest.mark.long
@pytest.mark.fresh
def test_gevent_patching_at_import_is_refused_by_name(cli, app):
    options = app("from gevent import monkey\nmonkey.patch_all()")
    result = cli("worker", *options)
    assert result.returncode != 0
    assert "gevent has patched" in result.stderr
    assert "Traceback" not in result.stderr


@pytest.mark.slow
@pytest.mark.fresh
def test_gevent_patching_by_a_task_imported_late_reaches_no_other_run(jobs, start, app, per_process):
    app("from gevent import monkey\nmonkey.patch_all()\ndef work(): pass")
    process = start()
    state, [error] = record(jobs, jobs.enqueue("app:work", attempts=1))
    assert state == "succeeded" if per_process == 1 else "gevent has patched" in error
    assert_later_runs_are_untouched(jobs, "patches")
    assert process.stop(timeout=10) == 0


@pytest.mark.parametrize("closed", ["<&- >&-", "<&- >&- 2>&-"])
@pytest.mark.slow
def test_a_worker_started_with_standard_streams_closed_works(
    jobs, processes, program_env, tmp_path, per_process, closed
):
    argv = [JOBTICK, "worker", "--import", "upsets.tasks", "--concurrency", 1, "--per-process", per_process]
    process = processes.start("sh", "-c", f'exec "$@" {closed}', "sh", *argv, env=program_env, cwd=tmp_path)
    assert_later_runs_are_untouched(jobs, "never ran")
    run = wait_for_state(jobs, command(jobs, "reads", "cat"), "succeeded")
    assert process.stop() == 0
    assert (run.id in process.output) == ("2>&-" not in closed)
