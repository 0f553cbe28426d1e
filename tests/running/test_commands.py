import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from jobtick_workers.executor.programs import CommandGroups
from support.kinds import at_both, slow_when_shared
from support.memory import used_memory
from support.processes import alive
from support.waiting import wait_for, wait_for_state


@pytest.fixture
def run_command(jobs, worker):
    process = worker()

    def run_command(command, state="succeeded", timeout=30, **fields):
        jobs.upsert_schedule("cmd", every="1h", paused=True, command=command, attempts=1, **fields)
        run = wait_for_state(jobs, jobs.trigger("cmd"), state, timeout)
        return run, jobs.logs(run.id)

    run_command.worker = process
    return run_command


@at_both
def test_a_command_gets_its_env_folder_input_and_the_facts_of_its_run(run_command, tmp_path):
    (tmp_path / "a folder").mkdir()
    facts = 'echo "$WHO $JOBS_SCHEDULE_ID $JOBS_ATTEMPT $JOBS_RUN_ID" >&2; echo $JOBS_SCHEDULED_FOR'
    line = f'cat; basename "$PWD"; {facts}'
    run, output = run_command(line, env={"WHO": "$me"}, cwd=tmp_path / "a folder", stdin="é\n")
    assert output.startswith(f"é\na folder\n$me cmd 1 {run.id}\n{run.scheduled_for:%Y-%m-%dT%H:%M:%S}")
    assert run.attempts[0].exit_code == 0


def test_a_list_meets_no_shell_and_unread_input_blocks_nothing(run_command):
    assert run_command(["echo", "$HOME; *"], stdin="x" * 200_000)[1] == "$HOME; *\n"


@at_both
def test_how_a_command_fails(run_command, tmp_path):
    (tmp_path / "plain").write_text("echo hi")
    env = {"PATH": "/usr/bin:/bin"}
    for command, fields, code, words in [
        ("exit 3", {}, 3, "Exit status 3."),
        ("no-such-program", {}, 127, "was not found. PATH was /usr/bin:/bin"),
        (["no-such-program"], {}, 127, "was not found. PATH was /usr/bin:/bin"),
        ("./plain", {}, 126, "not executable; try chmod +x. PATH was /usr/bin:/bin"),
        (["./plain"], {}, 126, "not executable"),
        ("kill -9 $$", {}, 137, "Killed by SIGKILL."),
        ("kill 0", {}, 143, "Killed by SIGTERM."),
        ("true", {"cwd": "/no/such"}, None, 'Cannot enter the folder "/no/such"'),
    ]:
        attempt = run_command(command, "failed", env=env, **fields)[0].attempts[0]
        assert (attempt.exit_code, words in attempt.error) == (code, True), attempt


@at_both
def test_a_run_lasts_until_what_its_command_left_running_has_ended(jobs, worker, tmp_path):
    worker()
    upload = "sh -c 'until [ -e gate ]; do sleep 0.02; done; echo uploaded'"
    for number, line in enumerate([f"{upload} & echo $$", f"timeout 600 {upload} & echo $$"]):
        (tmp_path / "gate").unlink(missing_ok=True)
        jobs.upsert_schedule(f"cmd{number}", cron="@yearly", command=line)
        run = jobs.trigger(f"cmd{number}")
        wait_for_state(jobs, run, "running")
        shell = int(wait_for(lambda run=run: jobs.logs(run.id)))
        wait_for(lambda shell=shell: not alive(shell))
        assert jobs.get_run(run.id).state == "running"
        (tmp_path / "gate").touch()
        assert jobs.logs(wait_for_state(jobs, run, "succeeded").id) == f"{shell}\nuploaded\n"


@at_both
@pytest.mark.parametrize("line", ["cd . && timeout 600 sh work.sh; :", "timeout 600 sh work.sh &"])
def test_a_cancel_reaches_programs_in_a_group_of_their_own(jobs, worker, tmp_path, line):
    (tmp_path / "work.sh").write_text(
        "trap 'echo tidied; exit' TERM; echo ready; while :; do sleep 0.02; done"
    )
    worker()
    jobs.upsert_schedule("cmd", cron="@yearly", command=line)
    run = wait_for_state(jobs, jobs.trigger("cmd"), "running")
    wait_for(lambda: jobs.logs(run.id))
    jobs.cancel(run.id)
    assert "tidied" in jobs.logs(wait_for_state(jobs, run, "cancelled").id)


@pytest.mark.skipif(sys.platform != "linux", reason="needs setsid(1)")
@slow_when_shared
def test_a_daemon_that_leaves_the_group_lives_on(run_command):
    pid = int(run_command("setsid sleep 600 >/dev/null 2>&1 & echo $!")[1])
    assert alive(pid)
    os.kill(pid, signal.SIGKILL)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@slow_when_shared
def test_a_gigabyte_of_output_grows_neither_the_worker_nor_redis(run_command, redis):
    def peak_kilobytes():
        statuses = (Path(f"/proc/{pid}/status").read_text() for pid in family)
        return sum(int(status.split("VmHWM:")[1].split()[0]) for status in statuses)

    run_command("head -c 1000000 /dev/zero")
    family = [run_command.worker.pid, *run_command.worker.descendants()]
    worker_before, redis_before = peak_kilobytes(), used_memory(redis)
    run, output = run_command("echo first; head -c 1000000000 /dev/zero; echo last", timeout=150)
    assert output.startswith("first\n")
    assert output.endswith("last\n")
    assert "[... 999,934,475 bytes left out ...]" in output
    assert redis.hstrlen("jobs:logs", f"{run.id}:1") < 64 * 1024 + 100
    assert peak_kilobytes() - worker_before < 5000
    assert used_memory(redis) - redis_before < 2_000_000


def test_what_a_python_command_has_printed_is_kept_when_it_is_cancelled(jobs, worker):
    worker(env={"PYTHONUNBUFFERED": None})
    code = "import time; print('so far'); time.sleep(600)"
    jobs.upsert_schedule("slow", cron="@yearly", command=[sys.executable, "-c", code])
    run = wait_for_state(jobs, jobs.trigger("slow"), "running")
    wait_for(lambda: jobs.logs(run.id))
    jobs.cancel(run.id)
    assert jobs.logs(wait_for_state(jobs, run, "cancelled").id) == "so far\n"


def test_another_program_that_ends_just_as_it_is_looked_at_does_not_fail_a_command(monkeypatch):
    def gone(pid):
        raise psutil.NoSuchProcess(pid)

    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, process_group=0):
        monkeypatch.setattr(psutil, "Process", gone)
        assert CommandGroups(os.getpid(), "a-1/1").living() == set()
