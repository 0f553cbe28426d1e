"""A test leaves no process behind."""

import signal
import sys

from support.processes import alive, signal_all
from support.waiting import wait_for

# Each child prints its pid, then leaves its parent's group, as RQ's work horse does.
FORKS_WITHOUT_PAUSE = """
import os, signal
for _ in range(400):
    if os.fork() == 0:
        os.write(1, b"%d " % os.getpid())
        os.setsid()
        signal.pause()
signal.pause()
"""


def test_a_program_that_is_killed_while_it_forks_leaves_no_child(processes):
    program = processes.start(sys.executable, "-c", FORKS_WITHOUT_PAUSE)
    program.wait_for_output(" ")
    program.kill()

    def survivors():
        return [pid for pid in map(int, program.output.split()) if alive(pid)]

    try:
        wait_for(lambda: not survivors(), "the end of every child", 10)
    finally:
        signal_all(survivors(), signal.SIGKILL)
