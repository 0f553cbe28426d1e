"""The soak's tickers, workers and hosts, each with a network of its own, and started again when they die."""

import re
import signal
from contextlib import suppress

from chaos import launcher
from chaos.workload import LEASE
from support.processes import signal_all

WORKER = ["--import", "chaos.declared", "--lease", f"{LEASE}s", "--grace", "1s"]
ARGUMENTS = {"ticker": [], "worker": [*WORKER, "--concurrency", 4]}
SHARED = [*WORKER, "--concurrency", 2, "--per-process", 20]


class Member:
    def __init__(self, role, number, network, processes, folder, broken):
        self.role, self.name = role, f"{role}-{number}"
        self.network = network
        self.old = False  # it runs the release before the present one
        self.skew = 0
        self.busy = False  # with a fault that has yet to be undone
        self.problems = []
        self._processes, self._folder, self._broken = processes, folder, broken
        self._frozen = []
        # Every second worker is of the kind whose attempts share a process.
        self._arguments = SHARED if role == "worker" and number % 2 else ARGUMENTS.get(role)
        if role == "host":
            self._arguments = [(0.8, 0, 0.2)[number], f"--lease={LEASE}s"]
        self.hosted = role == "worker" and number == 4  # the fifth is an application with a Runner
        self._start()

    def _start(self):
        self._doomed = self._up = False
        self.process = launcher.start(
            self._processes,
            *(["runner", LEASE] if self.hosted else [self.role, *self._arguments]),
            url=self.network.url + launcher.url_options(self._broken),
            cwd=self._folder,
            skew=self.skew,
            broken=self._broken,
            env={"CHAOS_WORKER": self.name, "CHAOS_OLD": self.old or None},
        )

    @property
    def up(self):
        self._up = self._up or f"{self.role} started" in self.process.output
        return self._up and not self._doomed and self.process.returncode is None

    def revive(self):
        """Start it again if it has ended. Only one that was killed, or found no Redis at its start, may have."""
        if self.process.returncode is not None:
            if not self._doomed and f"{self.role} started" in self.process.output:
                self.problems.append(f"gave up: {self.name}, see {self.process.log.name}")
            self._start()

    def children(self):
        """The forks that run tasks or are a `jobtick exec`, without their commands."""
        return [pid for pid in self.process.descendants() if b"chaos.launcher" in _command_line(pid)]

    def kill(self, with_children=False):
        self._doomed = True
        signal_all([self.process.pid, *(self.children() if with_children else [])], signal.SIGKILL)

    def deploy(self):
        """It drains, and comes back as the other release."""
        self._doomed, self.old = True, not self.old
        signal_all([self.process.pid], signal.SIGTERM)

    def freeze(self):
        self._frozen = [self.process.pid, *self.process.descendants()]
        signal_all(self._frozen, signal.SIGSTOP)

    def thaw(self):
        signal_all(self._frozen, signal.SIGCONT)


def crashes(processes):
    """Signs in the logs that jobtick's own code raised."""
    return [
        f"crashed: see {process.log.name}"
        for process in processes.started
        if re.search(
            r"^Traceback|^Exception in thread| child-failed | crashed ", process.output, re.MULTILINE
        )
    ]


def _command_line(pid):
    with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
        return file.read()
    return b""
