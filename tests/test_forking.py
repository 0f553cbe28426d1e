"""A script cannot tell the tests' fork server from a new interpreter."""

import signal
import subprocess
import sys

import pytest

from support.processes import environment

LOOK_AROUND = """
import atexit, os, signal, sys, threading, time
print(__name__, sys.argv, sys.path, os.getcwd(), sorted(os.environ.items()), repr(sys.stdin.read()))
print(sorted(os.listdir("/dev/fd")), os.getsid(0) == os.getpid(), threading.active_count(), time.tzname)
print([signal.getsignal(number) for number in sorted(signal.valid_signals())])
print([(each.encoding, each.errors, each.line_buffering) for each in (sys.stdin, sys.stdout, sys.stderr)])
atexit.register(print, "at exit", file=sys.stderr)
threading.Thread(target=lambda: (threading.main_thread().join(), print("in a thread"))).start()
"""


@pytest.mark.parametrize(
    ("ending", "status"),
    [("", 0), ("sys.exit(3)", 3), ("sys.stdout.flush(); os.kill(os.getpid(), 15)", -signal.SIGTERM)],
)
def test_a_fork_sees_the_same_and_ends_the_same(fork_server, program_env, tmp_path, ending, status):
    script = tmp_path / "script.py"
    script.write_text(LOOK_AROUND + ending)
    argv = [str(script), "one word"]
    env = environment({**program_env, "ADDED": "é", "HOME": None, "TZ": "UZT-5"})
    options = {"env": env, "cwd": tmp_path.parent, "input": "typed\n", "timeout": 60}
    assert fork_server.suits(env)
    forked = fork_server.run(argv, **options)
    fresh = subprocess.run(
        [sys.executable, *argv], capture_output=True, text=True, start_new_session=True, **options
    )
    assert (forked.returncode, fresh.returncode) == (status, status)
    assert (forked.stdout, forked.stderr) == (fresh.stdout, fresh.stderr)


@pytest.mark.parametrize("name", ["RQ_KEY_PREFIX", "LC_ALL", "PYTHONHASHSEED"])
def test_a_variable_that_is_read_at_the_start_needs_a_new_interpreter(fork_server, program_env, name):
    assert not fork_server.suits(environment({**program_env, name: "other"}))
