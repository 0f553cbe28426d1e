"""`jobtick exec` as cron, systemd or a container would start it."""

import json
import os
import pty
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta

import pytest

from support.processes import JOBTICK, alive, environment
from support.programs import program
from support.secrecy import everything_in, monitored
from support.waiting import wait_for, wait_for_state

# Its first slot is the moment of its creation.
EXEC = ("exec", "a", "--every", "1h")
long = pytest.mark.long


@pytest.fixture
def shell(program_env, tmp_path):
    """Run a line in which $EXEC stands for the start of a call."""

    def shell(line, input=b"", **env):
        env = environment({**program_env, "EXEC": " ".join([str(JOBTICK), *EXEC]), **env})
        return subprocess.run(
            ["bash", "-c", line], env=env, cwd=tmp_path, input=input, capture_output=True, timeout=60
        )

    return shell


@pytest.fixture
def started(spawn, jobs):
    """Start a shell script under exec, and wait until it has printed its pid."""

    def started(script, *flags, env=None):
        process = spawn(*EXEC, *flags, "--", "sh", "-c", script.replace("READY", "echo ready $$"), env=env)
        process.command = int(process.wait_for_output("ready").split()[1])
        process.run = jobs.runs("a")[0]
        return process

    return started


def test_input_output_and_status_pass_through_and_the_run_is_recorded(shell, jobs, tmp_path):
    script = 'cat; printf "%s|" "$@" "$MINE" "${LC_CTYPE-unset}" "$PWD" $JOBS_ATTEMPT; '
    script += "echo oh >&2; echo extra >&7; exit 42"
    unset = dict.fromkeys(["LANG", "LC_ALL", "LC_CTYPE"])
    line = f"$EXEC -- sh -c '{script}' sh --tz '' $'\\xff' 7>seven"
    result = shell(line, b"\0\xfe\r\n", MINE="mine", **unset)
    assert result.stdout == b"\0\xfe\r\n--tz||\xff|mine|unset|%b|1|" % bytes(tmp_path)
    assert (result.stderr, result.returncode, (tmp_path / "seven").read_text()) == (b"oh\n", 42, "extra\n")
    [run] = jobs.runs("a")
    assert (run.state, [each.exit_code for each in run.attempts]) == ("failed", [42])
    assert "|mine|" in jobs.logs(run.id)
    assert "oh\n" in jobs.logs(run.id)


def test_it_is_silent_on_success_and_a_second_caller_says_why_it_ran_nothing(cli, jobs):
    first = cli(*EXEC, "--", "true")
    second, quiet = (cli(*EXEC, *flags, "--", "echo", "again") for flags in ([], ["--quiet"]))
    [run] = jobs.runs("a")
    assert [(each.returncode, each.stdout) for each in (first, second, quiet)] == [(0, "")] * 3
    assert (first.stderr, quiet.stderr, run.state) == ("", "", "succeeded")
    assert second.stderr.startswith('jobtick: the slot of "a" at 20')
    assert second.stderr.endswith(f"was claimed by {run.attempts[0].worker}, so nothing was run here.\n")


@long
def test_much_output_arrives_whole_and_in_order_and_only_its_ends_are_kept(shell, jobs):
    script = "for i in $(seq 300); do echo $i; echo $i >&2; done; seq 2000000"
    assert shell(f"$EXEC -- sh -c '{script}' 2>&1").stdout == shell(f"({script}) 2>&1").stdout
    kept = jobs.logs(jobs.runs("a")[0].id)
    assert kept.startswith("1\n1\n2\n2\n") and kept.endswith("\n2000000\n") and len(kept) < 66_000


@long
@pytest.mark.parametrize(
    ("line", "status", "error"),
    [
        ("$EXEC -- yes | head -1; exit ${PIPESTATUS[0]}", 141, "Killed by SIGPIPE."),
        ("$EXEC -- echo dump >/dev/full", 1, "could not be passed on: No space left on device"),
        ("$EXEC -- no-such-program", 127, "was not found"),
        ("$EXEC --env-file absent -- true", 125, "No such file"),
        ("$EXEC --timeout 100ms -- sh -c 'timeout 60 sleep 60 & wait'", -15, "Timed out after 100ms."),
        ("$EXEC -- sh -c 'kill -KILL $$'", -9, "Killed by SIGKILL."),
    ],
)
def test_how_it_fails(shell, jobs, line, status, error):
    assert shell(line).returncode == status
    [run] = jobs.runs("a")
    assert (run.state, error in run.attempts[0].error) == ("failed", True)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("a --every 1h --jitter 1m --", "takes no jitter"),
        ("a --every 1h --nonsense --", "No such option"),
        ("a --every 1h", "unexpected extra argument"),
        ("--every 1h --", "Missing argument 'ID'"),
        ("a --at 2020-01-01 --", "nothing was run"),
        pytest.param("a --every 1h --url unix://{folder}/none --", "add --run-if-down", marks=long),
    ],
)
def test_its_own_failures_exit_125_and_run_nothing(cli, tmp_path, line, words):
    result = cli("exec", *line.format(folder=tmp_path).split(), "echo", "ran")
    assert (result.returncode, result.stdout, words in result.stderr) == (125, "", True), result


@long
def test_run_if_down_runs_it_unrecorded(shell):
    result = shell("$EXEC --url unix://$PWD/none --run-if-down -- sh -c 'echo $JOBS_SCHEDULE_ID; exit 3'")
    assert (result.returncode, result.stdout) == (3, b"a\n")
    assert b"no claim and no record" in result.stderr


@long
def test_retries_happen_inside_and_read_a_file_from_its_start(shell, jobs, webhook):
    script = "cat; [ $JOBS_ATTEMPT = 3 ]"
    result = shell(
        f"echo in >file; $EXEC --attempts 5 --backoff 50ms --ping-url {webhook.url} -- sh -c '{script}' <file"
    )
    [run] = jobs.runs("a")
    assert (result.returncode, result.stdout, result.stderr) == (0, b"in\n" * 3, b"")
    assert ([each.exit_code for each in run.attempts], webhook.paths()) == ([1, 1, 0], ["/start", "/"])


@long
@pytest.mark.single_server("it monitors one server")
def test_a_value_from_env_file_passes_through_and_never_reaches_redis(shell, redis, webhook, tmp_path):
    (tmp_path / "a.env").write_text("WORD=quince-marmalade")
    script = 'printf %.9s $WORD; echo "<$WORD>" >&2; sleep 0.7; echo ${WORD#?????????}; exit 1'
    with monitored(redis) as commands:
        result = shell(f"$EXEC --env-file a.env --ping-url {webhook.url} -- sh -c '{script}'")
    assert (result.stdout, result.stderr) == (b"quince-marmalade\n", b"<quince-marmalade>\n")
    for place in (everything_in(redis), "".join(commands)):
        assert ("<***>" in place, "quince" in place, "rmalade" in place) == (True, False, False)


def test_signals_reach_the_command_which_decides_what_they_mean(started, jobs):
    traps = "; ".join(f"trap 'echo got {name}' {name}" for name in ("HUP", "USR1", "USR2"))
    process = started(
        f"{traps}; trap 'exit 7' TERM; sleep 600 & READY; while :; do wait; done", "--attempts", 3
    )
    wait_for(lambda: "ready" in jobs.logs(process.run.id), "its output to be seen while it runs")
    for name in ("USR1", "HUP", "USR2"):
        process.signal(signal.Signals[f"SIG{name}"])
        process.wait_for_output(f"got {name}")
    family = process.descendants()
    assert process.stop() == 7
    assert jobs.get_run(process.run.id).reason == "not retried, because its jobtick exec got SIGTERM"
    assert not any(map(alive, family))


@long
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1])
def test_it_dies_of_the_signal_that_killed_its_command(started, jobs, number):
    process = started("READY; exec sleep 600")
    process.signal(number)
    assert process.wait() == -number
    assert jobs.get_run(process.run.id).attempts[0].error == f"Killed by {number.name}."


@long
def test_a_signal_in_a_backoff_ends_the_run(started, jobs):
    process = started("READY; exit 3", "--attempts", 2, "--backoff", "1h")
    wait_for_state(jobs, process.run, "retrying")
    assert (process.stop(), jobs.get_run(process.run.id).state) == (3, "failed")


@long
def test_cancel_stops_it(started, jobs):
    process = started("READY; exec sleep 600", "--attempts", 3)
    jobs.cancel("a")
    assert (process.wait(), jobs.get_run(process.run.id).state) == (-signal.SIGTERM, "cancelled")
    assert "jobtick: Stopped: cancelled on request." in process.output


@long
def test_a_killed_exec_takes_its_command_with_it_and_leaves_a_failed_run(started, jobs, ticker):
    ticker()
    process = started("timeout 600 sleep 600 & READY; wait", "--lease", "2s", "--attempts", 3)
    wait_for(lambda: jobs.logs(process.run.id))
    family = process.descendants()
    process.signal(signal.SIGKILL)
    wait_for(lambda: not any(map(alive, family)))
    run = wait_for_state(jobs, process.run, "failed")
    assert ("it was killed or cut off" in run.attempts[0].error, jobs.logs(run.id)[:5]) == (True, "ready")


@long
def test_cut_off_it_goes_on_and_reports_later(started, jobs, proxy, tmp_path):
    process = started("READY; until [ -e go ]; do sleep 0.02; done", env={"JOBS_REDIS_URL": proxy.url})
    proxy.refuse()
    (tmp_path / "go").touch()
    wait_for(lambda: not alive(process.command))
    proxy.mend()
    assert (process.wait(), jobs.get_run(process.run.id).state) == (0, "succeeded")


@long
def test_cut_off_with_a_lock_it_kills_its_command_before_redis_gives_it_up(started, redis, proxy):
    process = started(
        "trap '' TERM; READY; sleep 600", "--lock", "db", "--lease", "2s", env={"JOBS_REDIS_URL": proxy.url}
    )
    proxy.silence()
    wait_for(lambda: not alive(process.command))
    lease_ended = redis.zrange("jobs:leases", 0, 0, withscores=True)[0][1] / 1000
    assert lease_ended < time.time() < lease_ended + 4 * 2


@long
def test_a_command_can_read_the_terminal(program_env):
    ours, theirs = pty.openpty()
    argv = ["setsid", "--ctty", "--wait", JOBTICK, *EXEC, "--", "head", "-1"]
    with subprocess.Popen(
        argv, stdin=theirs, stdout=subprocess.PIPE, env=environment(program_env)
    ) as process:
        os.write(ours, b"typed\n")
        assert process.communicate(timeout=30)[0] == b"typed\n"
    os.close(ours)
    os.close(theirs)


@long
def test_when_no_host_calls_the_missed_alert_arrives(cli, jobs, ticker, spawn, webhook):
    ticker()
    spawn("watch", "--notify", webhook.url).wait_for_output("started")
    assert cli("exec", "a", "--every", "2s", "--deadline", "1500ms", "--", "true").returncode == 0
    assert "no jobtick exec claimed it in time" in webhook.wait("missed")["message"]
    assert "no-worker" not in cli("check").stdout


@long
def test_the_command_line_shows_it_and_refuses_to_run_it(cli):
    assert "worker" not in cli("upsert", "a", "--every", "1h", "--external", "--tags", "db").stderr
    assert "every 1h (exec)" in cli("list").stdout
    shown = json.loads(cli("show", "a", "--json").stdout)
    assert [shown[name] for name in ("external", "queue", "task", "attempts")] == [True, None, None, 1]
    for target in (["a"], ["--tag", "db"]):
        result = cli("trigger", *target)
        assert (result.returncode, "it is external" in result.stderr) == (1, True)


# Calls the program at each of these instants, as its own clock tells them. libfaketime 0.9.8 breaks time.sleep.
CRON = """
import select, subprocess, sys, time
for slot in sys.argv[1].split():
    select.select([], [], [], max(float(slot) - time.time(), 0))
    print(subprocess.call(sys.argv[2:]), flush=True)
"""


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_three_hosts_whose_clocks_are_20_seconds_apart_run_each_slot_once(
    processes, program_env, jobs, ticker, tmp_path
):
    faketime = program("faketime", "libfaketime")
    ticker()
    first = (datetime.now(UTC) + timedelta(seconds=23)).replace(microsecond=0)
    slots = [first + timedelta(minutes=n) for n in range(3)]
    job = 'echo "$JOBS_SCHEDULED_FOR" >> ran; sleep 0.01'
    call = [
        JOBTICK,
        "exec",
        "a",
        "--cron",
        f"{first.second} * * * * *",
        "--start",
        first.isoformat(),
        "--",
        "sh",
        "-c",
        job,
    ]
    env = {**program_env, "DONT_FAKE_MONOTONIC": 1, "FAKETIME_DONT_FAKE_MONOTONIC": 1}
    hosts = []
    for skew in (20, 0, -20):
        python = [faketime, "-m", "-f", f"{skew:+}s", sys.executable, "-c"]
        clock = subprocess.check_output([*python, "import time; print(time.time())"], env=environment(env))
        assert float(clock) - time.time() == pytest.approx(skew, abs=3)
        times = " ".join(str(slot.timestamp()) for slot in slots)
        hosts.append(processes.start(*python, CRON, times, *call, env=env, cwd=tmp_path))
    assert [host.wait(240) for host in hosts] == [0, 0, 0]
    assert [datetime.fromisoformat(line) for line in (tmp_path / "ran").read_text().split()] == slots
    runs = jobs.runs("a")[::-1]
    assert [(run.scheduled_for, run.state) for run in runs] == [(slot, "succeeded") for slot in slots]
    assert all(run.attempts[0].started_at >= run.scheduled_for for run in runs)
    lines = [line for host in hosts for line in host.output.splitlines()]
    assert (lines.count("0"), sum("was claimed by" in line for line in lines), len(lines)) == (9, 6, 15)
