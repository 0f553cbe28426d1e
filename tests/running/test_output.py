import json
import random
from contextlib import closing
from types import SimpleNamespace

import pytest

from jobtick.cli.output_follower import unseen
from jobtick.runtime.log import EventLog
from jobtick_workers.messages import Began, OutputReady, WantsOutput
from jobtick_workers.output import HEAD, TAIL, Output
from jobtick_workers.settings import Settings
from jobtick_workers.shared_state import SharedState
from jobtick_workers.supervisor.alone_monitor import AloneMonitor
from support.kinds import at_both
from support.waiting import wait_for, wait_for_state


def test_every_kind_of_output_is_kept_with_its_own_attempt(jobs, worker):
    process = worker()
    runs = [jobs.enqueue(name) for name in ("chatty", "record", "chatty")]
    wait_for_state(jobs, runs[-1], "succeeded")
    expected = "on stdout\non stderr\nINFO billing: through logging\n??\0 binary\nfrom a subprocess\n"
    assert [jobs.logs(run.id) for run in runs] == [expected, "", expected]
    assert "on stdout" not in process.output


@at_both
def test_output_can_be_read_while_the_task_runs(jobs, worker, spawn, tmp_path):
    worker()
    run = jobs.enqueue("gated")
    wait_for(lambda: jobs.logs(run.id) == "waiting at the gate\n")
    follower = spawn("logs", "gated", "--follow")
    follower.wait_for_output("waiting at the gate")
    (tmp_path / "gate").touch()
    assert follower.wait() == 0
    assert follower.output.count("waiting at the gate\nthrough the gate\n") == 1


@at_both
def test_output_before_a_crash_is_kept(jobs, worker, tmp_path):
    (tmp_path / "doomed.py").write_text("import os\ndef go():\n    print('last words')\n    os._exit(7)\n")
    worker()
    run = wait_for_state(jobs, jobs.enqueue("doomed:go", attempts=1), "failed")
    assert (jobs.logs(run.id), run.attempts[0].error) == (
        "last words\n",
        "The worker process exited with status 7.",
    )


@pytest.mark.parametrize("format", ["text", "json"])
def test_each_event_is_one_log_line_whatever_a_user_wrote(jobs, ticker, worker, format):
    processes = [ticker("--log-format", format), worker("--log-format", format, "--show-output")]
    hostile = 'a b="c"\n2027-01-01T00:00:00.000Z worker forged \x1b[2J'
    jobs.upsert_schedule('x" y=z', every="1h", task="sys:exit", args=[hostile], attempts=1)
    processes[1].wait_for_output('attempt":1,"error' if format == "json" else "worker failed")
    assert [each.stop() for each in processes] == [0, 0]
    lines = "".join(each.output for each in processes).splitlines()
    events = [json.loads(line)["event"] if format == "json" else line.split()[2] for line in lines]
    assert [each for each in events if each != "output"] == [
        *("started", "enqueued", "stopped"),
        *("started", "running", "failed", "draining", "stopped"),
    ]
    assert all(line.isprintable() for line in lines)


@pytest.mark.parametrize("seed", range(10))
def test_following_prints_each_byte_once_or_says_how_many_it_lost(seed):
    dice, output, whole, printed, shown = random.Random(seed), Output(), "", 0, ""
    for number in range(30):
        piece = f"{number}:" + "x" * dice.choice([0, 10, HEAD, TAIL - 10]) + "\n"
        whole += piece
        output.add(piece.encode())
        news, printed = unseen(output.text(), printed)
        shown += news
    assert shown == whole
    output.add(b"y" * (TAIL + 5))
    assert unseen(output.text(), printed)[0] == "\n[... 5 bytes left out ...]\n" + "y" * TAIL


APP_WITH_HANDLERS = """
import logging
logging.basicConfig(level=logging.INFO)
handler = logging.FileHandler("app.log")
handler.setFormatter(logging.Formatter("%(levelname)s %(name)s %(event)s: %(message)s"))
logging.getLogger("jobtick").addHandler(handler)
"""


def test_an_applications_handlers_see_the_events_and_no_line_is_doubled(jobs, worker, tmp_path):
    (tmp_path / "app.py").write_text(APP_WITH_HANDLERS)
    process = worker("--import", "app", "--log-format", "json")
    run = wait_for_state(jobs, jobs.enqueue("record"), "succeeded")
    assert process.stop() == 0
    seen = (tmp_path / "app.log").read_text().splitlines()
    assert f"INFO jobtick.worker running: running schedule=record run={run.id} attempt=1" in seen
    assert [json.loads(line)["event"] for line in process.output.splitlines()] == [
        line.split()[2].rstrip(":") for line in seen
    ]
    assert jobs.logs(run.id) == ""


def test_an_attempt_that_runs_whole_between_two_reads_of_its_supervisor_keeps_its_output():
    """No signal can hit that moment, so the child's side is played from a script."""
    arrivals = [[Began(1, 0, "a", "a-1", 1, 0, 0, 0), WantsOutput()]]
    pipe, sent = iter([b"out\n"]), []
    process = SimpleNamespace(
        state=SharedState.create(),
        outputs=lambda: pipe,
        receive=lambda: arrivals.pop() if arrivals else [],
        send=sent.append,
    )
    with closing(EventLog("worker")) as log:
        AloneMonitor(process, Settings(server="", prefix="jobs", queues=()), False, log, None).read_output()
    assert sent == [OutputReady("out\n")]
