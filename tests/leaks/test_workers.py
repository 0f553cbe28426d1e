"""Each kind of worker masks what it knows before Redis has it. Every secret is made up."""

import pytest

from jobtick import Runner, task
from support.kinds import at_both
from support.processes import BIN
from support.waiting import wait_for, wait_for_state

TASKS = """
import contextvars, functools, os, threading, time
from jobtick import Skip, task

def with_session(function):
    return functools.wraps(function)(lambda *args: function("session", *args))

@task
@with_session
def login(session, user, password):
    print(user, password, os.environ["DB_PASSWORD"])
    raise ValueError(f"{user} {password} " * 500)

@task
def late():
    os.environ["LATE_TOKEN"] = "set-by" + "-the-task"
    print(os.environ["LATE_TOKEN"], end="")
    raise Skip(os.environ["LATE_TOKEN"])

@task
def leave(api_key):
    def go_on():
        while not os.path.exists("go"):
            time.sleep(0.01)
        print("left", api_key, "behind")
    threading.Thread(target=contextvars.copy_context().run, args=[go_on], daemon=True).start()

@task
def hang(api_key):
    print("sent", api_key, "so far", flush=True)
    time.sleep(60)
"""
ENV = {"DB_PASSWORD": "quince-marmalade"}


@pytest.fixture(autouse=True)
def tasks(tmp_path):
    (tmp_path / "leaky.py").write_text(TASKS)


def assert_login_is_masked(jobs, name):
    run = wait_for_state(jobs, jobs.enqueue(name, args=["dana", "yak-butter-tea"], attempts=1), "failed")
    assert jobs.logs(run.id).startswith("dana *** ***\n")
    [attempt] = run.attempts
    assert "[...]" in attempt.error
    assert set(attempt.error.split()[1:]) - {"[...]"} <= {
        "dana",
        "***",
        "d",
        "da",
        "dan",
        "ana",
        "na",
        "a",
        "*",
        "**",
    }
    assert "yak" not in attempt.traceback + jobs.logs(run.id)


@at_both
def test_a_worker_masks_positional_arguments_new_variables_and_an_attempt_that_it_stops(jobs, worker):
    worker("--import", "leaky", "--import", "faults.short_grace", env=ENV)
    assert_login_is_masked(jobs, "login")

    run = wait_for_state(jobs, jobs.enqueue("late"), "skipped")
    assert (jobs.logs(run.id), run.reason) == ("***", "***")

    run = jobs.enqueue("hang", kwargs={"api_key": "yak-butter-tea"})
    assert wait_for(lambda: jobs.get_run(run.id).attempts and jobs.logs(run.id)) == "sent *** so far\n"
    jobs.cancel(run.id)
    wait_for_state(jobs, run, "cancelled")
    assert "yak" not in jobs.logs(run.id)


@at_both
def test_what_a_thread_prints_after_its_attempt_is_masked(jobs, worker, tmp_path):
    process = worker("--import", "leaky")
    wait_for_state(jobs, jobs.enqueue("leave", kwargs={"api_key": "yak-butter-tea"}), "succeeded")
    (tmp_path / "go").touch()
    assert "left *** behind" in process.wait_for_output("behind")


@pytest.mark.single_server("RQ's own commands follow no redirection")
def test_a_stock_rq_worker_masks_too(jobs, url, cli, processes, program_env, tmp_path):
    stock = ("worker", "--url", url, "--serializer", "json", "jobs")
    processes.start(BIN / "rq", *stock, env=program_env | ENV, cwd=tmp_path)
    assert_login_is_masked(jobs, "leaky:login")
    wait_for(lambda: '("dana", "***")' in cli("runs").stdout)


def test_a_runner_masks_too(jobs, url, monkeypatch, caplog):
    monkeypatch.setenv("DB_PASSWORD", "quince-marmalade")

    @task("leaks.login")
    def login(user, password):
        print(user, password, "quince-marmalade")
        raise ValueError(f"{user} {password} " * 500)

    with Runner(url):
        assert_login_is_masked(jobs, "leaks.login")
    assert "ValueError: dana ***" in caplog.text and "yak" not in caplog.text


def test_following_output_shows_no_secret_that_arrives_in_two_pieces(rig, spawn):
    rig.jobs.upsert_schedule("sync", cron="@yearly", command="sync")
    rig.jobs.trigger("sync")
    attempt = rig.take()
    attempt.print("first\npassword=yak-but", whole=True)
    logs = spawn("logs", "sync", "--follow")
    logs.wait_for_output("first")
    attempt.finish("succeeded", output="first\npassword=yak-butter-tea\n")
    assert logs.wait() == 0
    assert "first\npassword=***\n" in logs.output
