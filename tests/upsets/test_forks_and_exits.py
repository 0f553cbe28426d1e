"""The fork, the event loop and the exit of a worker's processes."""

import signal
import socket

import psutil
import pytest

from support.processes import signal_all
from support.waiting import attempts_spent, wait_for, wait_for_state
from upsets.observing import CLEAN, command, ended, lines_of, record


def test_no_two_processes_share_a_connection_that_was_opened_at_import(jobs, start, app, proxy):
    source = f"""
        import socket, sqlite3, urllib.parse, jobtick

        address = urllib.parse.urlsplit("{proxy.url}")

        def connect():
            return socket.create_connection((address.hostname, address.port))

        raw, pooled, database = connect(), connect(), sqlite3.connect("app.db", check_same_thread=False)

        def ask(connection):
            connection.sendall(b"CLIENT ID\\r\\n")
            return connection.recv(100).decode()

        FIRST = ask(pooled)

        @jobtick.task
        def reconnects():
            global pooled
            try:
                return ask(pooled) != FIRST
            except ConnectionError:
                pooled = connect()
                return ask(pooled) != FIRST

        jobtick.task("asks")(lambda: ask(raw))
        jobtick.task("queries")(lambda: database.execute("SELECT 1"))
    """
    start(*app(source), concurrency=2)
    for _ in range(4):
        assert ended(jobs, jobs.enqueue("reconnects", keep_result=True)).result is True
    assert "BrokenPipeError" in ended(jobs, jobs.enqueue("asks", attempts=1)).attempts[0].error
    assert "closed database" in ended(jobs, jobs.enqueue("queries", attempts=1)).attempts[0].error


def test_what_will_not_survive_the_fork_is_named_at_start_with_the_fix(worker, app):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        source = f"""
            import asyncio, os, socket, sqlite3, threading, redis

            stream = socket.create_connection(("127.0.0.1", {port}))
            threading.Thread(target=threading.Event().wait, name="exporter", daemon=True).start()
            loop = asyncio.new_event_loop()
            database = sqlite3.connect("app.db")

            cache = redis.Redis.from_url(os.environ["JOBS_REDIS_URL"])
            cache.ping()
            datagrams = socket.socket(type=socket.SOCK_DGRAM)
            datagrams.bind(("127.0.0.1", 0))
            datagrams.connect(datagrams.getsockname())
            closed = sqlite3.connect("app.db")
            closed.close()
        """
        warnings = lines_of(worker(*app(source)), "fork-unsafe")
    assert len(warnings) == 4
    for name in (f"127.0.0.1:{port}", "exporter", "event loop", "SQLite"):
        assert any(name in line and "on_worker_start" in line for line in warnings), name


def test_the_loop_that_a_start_hook_takes_is_the_one_that_tasks_run_on(jobs, start, app):
    source = """
        import asyncio, jobtick

        @jobtick.on_worker_start
        def connect():
            global loop
            loop = asyncio.get_event_loop()

        async def work():
            future = loop.create_future()
            loop.call_later(0.01, future.set_result, None)
            await future
    """
    start(*app(source))
    assert [record(jobs, jobs.enqueue("app:work", attempts=1)) for _ in range(2)] == [CLEAN] * 2


def test_buffered_spans_and_records_are_flushed_at_a_recycle_and_at_a_clean_stop(jobs, start, app, tmp_path):
    source = """
        import atexit, logging, logging.handlers

        spans, logger = [], logging.getLogger("audit")
        logger.addHandler(logging.handlers.MemoryHandler(1000, target=logging.FileHandler("records")))

        @atexit.register
        def export():
            with open("spans", "a") as file:
                file.writelines(spans)

        def work(number):
            spans.append(f"{number}\\n")
            logger.warning(number)
    """
    process = start(*app(source), "--max-runs", 3)
    for number in range(5):
        assert record(jobs, jobs.enqueue("app:work", args=[number])) == CLEAN
    assert process.stop() == 0
    for name in ("spans", "records"):
        assert sorted((tmp_path / name).read_text().split()) == list("01234"), name


@pytest.mark.parametrize(
    ("setup", "output"),
    [
        ("logging.getLogger('app').addHandler(logging.StreamHandler())", "hello\n"),
        (
            "jobtick.on_worker_start(lambda: logging.basicConfig(level=10, format='> %(message)s'))",
            "> detail\n> hello\n",
        ),
    ],
    ids=["own-handler", "basicConfig"],
)
def test_logging_behaves_as_in_any_python_program(jobs, start, app, setup, output):
    source = f"""
        import logging, jobtick

        {setup}

        def work():
            logging.getLogger("app").debug("detail")
            logging.getLogger("app").warning("hello")
    """
    start(*app(source))
    assert jobs.logs(ended(jobs, jobs.enqueue("app:work")).id) == output


def test_a_stopped_async_task_runs_its_finally_and_shows_where_it_waited(jobs, start, ledger):
    start()
    [timed_out] = wait_for_state(
        jobs, jobs.enqueue("gated_async", timeout="300ms", attempts=1), "failed"
    ).attempts
    run = jobs.enqueue("gated_async")
    ledger.wait(2)
    jobs.cancel(run.id)
    [cancelled] = wait_for_state(jobs, run, "cancelled").attempts
    assert [entry["event"] for entry in ledger.entries()] == ["start", "end"] * 2
    assert timed_out.error == "Timed out after 300ms."
    assert "the line that waits" in timed_out.traceback
    assert "the line that waits" in cancelled.traceback


@pytest.mark.slow
def test_the_failure_hook_never_gets_another_runs_exception(jobs, start, app, tmp_path):
    source = """
        import time, jobtick

        @jobtick.on_final_failure
        def report(run, error):
            with open("told", "a") as file:
                file.write(f"{run.id} {error}\\n")

        def fails():
            time.sleep(0.1)
            raise RuntimeError(jobtick.current_run().id)
    """
    (told := tmp_path / "told").touch()
    start(*app(source), concurrency=2)
    expected = []
    for _ in range(6):
        late, failing = (
            jobs.enqueue("gated", timeout="100ms", attempts=1),
            jobs.enqueue("app:fails", attempts=1),
        )
        expected += [f"{late.id} None", f"{failing.id} {failing.id}"]
    wait_for(lambda: told.read_text().count("\n") >= 12)
    assert sorted(told.read_text().splitlines()) == sorted(expected)


@pytest.mark.parametrize(
    "order", [pytest.param(1, marks=pytest.mark.slow), -1], ids=["worker-first", "command-first"]
)
def test_sigterm_to_every_process_at_once_costs_a_command_no_attempt(jobs, redis, start, tmp_path, order):
    process = start()
    run = command(jobs, "a", "test -e begun || { : > begun; exec sleep 600; }", attempts=2)
    wait_for((tmp_path / "begun").exists)
    signal_all([process.pid, *process.descendants()][::order], signal.SIGTERM)
    assert process.wait() == 0
    assert jobs.get_run(run.id).state.active
    assert attempts_spent(redis, run) == 0
    start()
    assert ended(jobs, run).state == "succeeded"


# No limit on processes binds root, so the application stands in for a system that has run out.
EXHAUSTED = """
    import errno, os, threading

    def unless_exhausted(function, error):
        def call(*args):
            if os.path.exists("exhausted"):
                raise error
            return function(*args)
        return call
"""
NO_FORKS = "    os.fork = unless_exhausted(os.fork, OSError(errno.EAGAIN, os.strerror(errno.EAGAIN)))"
NO_THREADS = (
    "    threading.Thread.start = unless_exhausted(threading.Thread.start, RuntimeError('no threads'))"
)


@pytest.mark.slow
def test_a_fork_that_fails_leaks_no_descriptor_and_is_tried_again(jobs, worker, app, tmp_path):
    (tmp_path / "exhausted").touch()
    process = worker(*app(EXHAUSTED + NO_FORKS))

    def descriptors_after(failures):
        wait_for(lambda: len(lines_of(process, "fork-failed")) >= failures)
        return psutil.Process(process.pid).num_fds()

    assert descriptors_after(2) == descriptors_after(3)
    (tmp_path / "exhausted").unlink()
    assert record(jobs, jobs.enqueue("record")) == CLEAN


@pytest.mark.slow
def test_a_worker_that_can_start_no_thread_keeps_its_timeouts_and_loses_no_run(
    jobs, start, app, ledger, tmp_path, webhook
):
    process = start(*app(EXHAUSTED + NO_THREADS))
    late = jobs.enqueue("gated_async", timeout="1s", attempts=1)
    ledger.wait()
    (tmp_path / "exhausted").touch()
    run = command(jobs, "a", "true", ping_url=webhook.url)
    assert record(jobs, late) == ("failed", ["Timed out after 1s."])
    (tmp_path / "exhausted").unlink()
    assert ended(jobs, run).state == "succeeded"
    assert process.stop() == 0


@pytest.mark.slow
def test_a_failure_hook_that_hangs_is_stopped_and_the_worker_goes_on(jobs, start, app):
    process = start(
        *app("import jobtick, time\njobtick.on_final_failure(lambda run, error: time.sleep(600))")
    )
    failed = wait_for_state(jobs, jobs.enqueue("hopeless"), "failed")
    process.wait_for_output("hook-failed", timeout=45)
    assert "Timed out after 30s" in lines_of(process, "hook-failed")[0]
    assert record(jobs, jobs.enqueue("record")) == CLEAN
    assert process.stop() == 0
    assert jobs.get_run(failed.id) == failed


@pytest.mark.slow
def test_starting_a_command_runs_no_python_code_in_the_fork(jobs, start, app, tmp_path):
    """Such code could wait for ever on a lock that another thread had. Python calls these hooks before any."""
    source = """
        import os, jobtick

        @jobtick.on_worker_start
        def watch():
            os.register_at_fork(after_in_child=lambda: open("forked", "w").close())
    """
    start(*app(source))
    assert record(jobs, command(jobs, "a", "true")) == CLEAN
    assert not (tmp_path / "forked").exists()
