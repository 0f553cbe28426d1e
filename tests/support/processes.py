"""Real processes for tests: started in the background, watched, and ended with all that they started."""

import contextlib
import itertools
import os
import random
import shlex
import signal
import socket
import subprocess
import sys
from pathlib import Path

from support.waiting import wait_for

BIN = Path(sys.executable).parent
JOBTICK = BIN / "jobtick"

# Below the ports that the system gives to connections, and apart for each of pytest's processes. So nothing takes one
# before its program has started.
_OWN_PORTS = range(22_000 + int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 16, 32_000, 16)
_ports = itertools.cycle(random.SystemRandom().sample(_OWN_PORTS, len(_OWN_PORTS)))


def is_free(port):
    with socket.socket() as probe, contextlib.suppress(OSError):
        probe.bind(("127.0.0.1", port))
        return True
    return False


def free_port():
    port = next(filter(is_free, itertools.islice(_ports, len(_OWN_PORTS))), None)
    assert port, f"No port is free in {_OWN_PORTS}"
    return port


def alive(pid):
    """Whether the process exists and is no zombie."""
    if sys.platform != "linux":
        return pid in _process_table()
    return _read_stat(pid) is not None


def signal_all(pids, number):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)


def environment(changes=None):
    """This process's environment, with the venv's programs first on PATH. A value of None unsets a name."""
    path = f"{BIN}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    merged = {**os.environ, "PATH": path, **(changes or {})}
    return {name: str(value) for name, value in merged.items() if value is not None}


class Process:
    """A program in a session of its own, with its stdout and stderr in one file."""

    def __init__(self, argv, log, env, cwd, forks=None):
        self.argv = [str(word) for word in argv]
        self.log = log
        env = environment(env)
        with open(os.devnull, "r+b") as nothing, log.open("ab") as file:
            if _can_fork(self.argv, env, forks):
                self._popen = forks.start(self.argv, env, cwd, (nothing, file, file))
            else:
                self._popen = subprocess.Popen(
                    self.argv,
                    env=env,
                    cwd=cwd,
                    stdin=nothing,
                    stdout=file,
                    stderr=file,
                    start_new_session=True,
                )
        self.pid = self._popen.pid
        self._seen = {}  # as a set that keeps its order

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    @property
    def returncode(self):
        """The exit status, or None while it runs."""
        return self._popen.poll()

    def wait_for_output(self, text, timeout=30):
        """Wait until `text` has been printed, and return all the output so far."""

        def printed():
            ended = self.returncode is not None
            output = self.output
            assert text in output or not ended, f"Exited with {self.returncode} before printing {text!r}"
            return text in output and output

        return wait_for(printed, f"{text!r} from {shlex.join(self.argv)}", timeout)

    def signal(self, number):
        """Signal this process alone."""
        self.descendants()  # Once it is dead, nothing else would tell whose they were.
        self._popen.send_signal(number)

    def wait(self, timeout=30):
        return self._popen.wait(timeout)

    def stop(self, timeout=30):
        """Send SIGTERM and return the exit status."""
        self.signal(signal.SIGTERM)
        return self.wait(timeout)

    def descendants(self):
        """The pids of its living children, their children and so on, nearest first."""
        if self.returncode is not None:
            return []
        table, family = _process_table(), [self.pid]
        for parent in family:
            family.extend(pid for pid, (its_parent, _) in table.items() if its_parent == parent)
        self._seen |= {(pid, table[pid][1]): None for pid in family[1:]}
        return family[1:]

    def kill(self):
        """End it and every descendant that it is known to have had."""
        # All are stopped first, so that none can fork between being listed and being killed.
        stopped = []
        while found := [pid for pid in self._family() if pid not in stopped]:
            signal_all(found, signal.SIGSTOP)
            stopped += found
        # Children go first: the system wakes a stopped group whose parent dies.
        signal_all(reversed(stopped), signal.SIGKILL)
        self.wait()

    def _family(self):
        """What `kill` signals, parents first: its group, as a negative pid, and each known descendant."""
        self.descendants()
        table = _process_table([pid for pid, _ in self._seen])
        # The start time tells a descendant from a stranger that has since been given its pid.
        known = [pid for pid, started in self._seen if pid in table and table[pid][1] == started]
        return known if self.returncode is not None else [-self.pid, *known]


class Processes:
    """Starts programs, keeps their output in `folder`, and ends them all on `close`.

    With `forks`, a `ForkServer`, `jobtick` and `rq` start from that where they can.
    """

    def __init__(self, folder, forks=None):
        self._folder, self._forks = folder, forks
        self.started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def start(self, *argv, env=None, cwd=None):
        """Start any program. `env` holds changes to this process's environment."""
        process = Process(argv, self._folder / f"process-{len(self.started)}.log", env, cwd, self._forks)
        self.started.append(process)
        return process

    def jobtick(self, *args, env=None, cwd=None):
        return self.start(JOBTICK, *args, env=env, cwd=cwd)

    def run(self, *argv, env=None, cwd=None, input="", timeout=120):
        """Run any program to its end, and give its exit status and both streams, as text."""
        argv, env = [str(word) for word in argv], environment(env)
        if _can_fork(argv, env, self._forks):
            return self._forks.run(argv, env, cwd, input, timeout)
        return subprocess.run(
            argv, env=env, cwd=cwd, input=input, capture_output=True, text=True, timeout=timeout
        )

    def report(self):
        """The end of what each process printed."""
        return "\n".join(
            f"$ {shlex.join(process.argv)}  (pid {process.pid}, exit status {process.returncode})\n"
            + process.output[-6000:]
            for process in self.started
        )

    def close(self):
        for process in reversed(self.started):
            process.kill()


def _can_fork(argv, env, forks):
    return argv[0] in (str(JOBTICK), str(BIN / "rq")) and forks is not None and forks.suits(env)


def _process_table(pids=None):
    """The parent and the start time of each living process, or at least of these, by pid."""
    if sys.platform == "linux":
        if pids is None:
            pids = (int(name) for name in os.listdir("/proc") if name.isdigit())
        return {pid: stat for pid in pids if (stat := _read_stat(pid))}
    listing = subprocess.check_output(["ps", "-Ao", "pid=,ppid=,state=,lstart="], text=True)
    rows = (line.split(maxsplit=3) for line in listing.splitlines())
    return {int(pid): (int(parent), started) for pid, parent, state, started in rows if state[0] != "Z"}


def _read_stat(pid):
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            fields = file.read(4096).rpartition(b")")[2].split()
    except OSError:
        return None
    return (int(fields[1]), fields[19]) if fields and fields[0] not in (b"Z", b"X") else None
