"""Runs a Python script in a fork of support/fork_server.py, which spares it the imports."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from multiprocessing import Pipe
from pathlib import Path

from support.waiting import wait_for

# Variables whose names start so are read as Python starts, or as the server's modules load.
# A fork reads PYTHONPATH and TZ for itself.
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZDIR", "LD_", "DYLD_", "OTEL_", "RQ_KEY_PREFIX")


class ForkServer:
    """It starts at the first request, and ends with this process at the latest."""

    def __init__(self, env):
        self._env = env
        self._launching = threading.Lock()
        self._process = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._process:
            self._channel.close()
            self._process.kill()
            self._process.communicate()

    def suits(self, env):
        """Whether a new interpreter with this environment would start as the server does."""
        return _read_at_start(env) == _read_at_start(self._env)

    def start(self, argv, env, cwd, streams):
        """Start the script `argv[0]` in a session of its own."""
        request = {"argv": argv, "env": env, "cwd": os.path.abspath(cwd or ".")}
        return Fork(self, argv, self.ask(request, streams))

    def run(self, argv, env, cwd, input, timeout):
        """As `subprocess.run` does with `capture_output` and `text`."""
        (stdin, feed), (out, stdout), (err, stderr) = _pipe(), _pipe(), _pipe()
        with stdin, stdout, stderr:
            fork = self.start(argv, env, cwd, (stdin, stdout, stderr))
        pool = ThreadPoolExecutor()
        try:
            work = pool.submit(_read, out), pool.submit(_read, err), pool.submit(_write, feed, input)
            if wait(work, timeout).not_done:
                raise subprocess.TimeoutExpired(argv, timeout)
            return subprocess.CompletedProcess(argv, fork.wait(timeout), work[0].result(), work[1].result())
        finally:
            fork.send_signal(signal.SIGKILL)
            pool.shutdown(wait=False)

    def ask(self, request, streams=()):
        with self._launching:
            if self._process is None:
                self._launch()
        ours, theirs = Pipe()
        try:
            with ours:
                with theirs:
                    socket.send_fds(self._channel, [b"."], [each.fileno() for each in (theirs, *streams)])
                ours.send_bytes(json.dumps(request, default=os.fspath).encode())
                return json.loads(ours.recv_bytes())
        except (EOFError, ConnectionError) as error:
            with contextlib.suppress(subprocess.TimeoutExpired):
                error.add_note(f"The fork server has ended:\n{self._process.communicate(timeout=5)[0]}")
            raise

    def _launch(self):
        self._channel, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("fork_server.py")],
                env=self._env,
                stdin=theirs,
                stdout=subprocess.PIPE,  # forks keep its `sys.stdout`, which must not expect to seek
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,  # after Ctrl-C it is still needed, to end the forks
            )


class Fork:
    """The part of `subprocess.Popen` that tests use. The server is the parent, so it has the exit status."""

    def __init__(self, server, argv, pid):
        self._server, self._argv, self.pid = server, argv, pid
        self._polling = threading.Lock()
        self._status = None

    def poll(self):
        with self._polling:
            if self._status is None:
                self._status = self._server.ask({"poll": self.pid})
        return self._status

    def wait(self, timeout):
        wait_for(lambda: self.poll() is not None, f"the end of {self._argv}", timeout)
        return self._status

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


def _read_at_start(env):
    return {name: env[name] for name in env.keys() - {"PYTHONPATH"} if name.startswith(_READ_AT_START)}


def _pipe():
    reading, writing = os.pipe()
    return open(reading), open(writing, "w")


def _read(pipe):
    with pipe:
        return pipe.read()


def _write(pipe, text):
    with contextlib.suppress(BrokenPipeError), pipe:
        pipe.write(text)
