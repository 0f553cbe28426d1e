"""A server that one test after another finds empty, which spares each its start and the compiling of scripts."""

import itertools
import os
import signal
from contextlib import contextmanager
from pathlib import Path

from redis import Redis, RedisError
from redis.backoff import NoBackoff
from redis.retry import Retry

from jobtick.runtime.embedded import EmbeddedServer


def kill(server):
    """Asked to stop, it would wait for its timer and write its data."""
    if server.alive:
        os.kill(server.pid, signal.SIGKILL)
    server.stop()


class ReusedServer:
    """A test that leaves it with other settings, users or a master gets it replaced."""

    def __init__(self, make_folder):
        self._make_folder = make_folder
        self._numbers = itertools.count()
        self._server = None

    @contextmanager
    def lend(self):
        """Gives a URL that ends with the test, so that no client which outlives it can reach the next."""
        if self._server is None:
            self._start()
        socket = Path(self._server.url.removeprefix("unix://"))
        link = socket.with_suffix(f".{next(self._numbers)}")
        link.symlink_to(socket)
        try:
            yield f"unix://{link}"
        finally:
            link.unlink()
            if not self._reset():
                self.close()

    def close(self):
        if self._server:
            self._admin.close()
            kill(self._server)
            self._server = None

    def _start(self):
        self._server = EmbeddedServer(self._make_folder())
        self._server.start()
        self._admin = Redis.from_url(self._server.url, socket_timeout=5, retry=Retry(NoBackoff(), 0))
        self._as_started = self._settings()

    def _settings(self):
        return self._admin.config_get("*"), self._admin.acl_list(), self._admin.role()[0]

    def _reset(self):
        try:
            if self._settings() != self._as_started:
                return False
            for kind in ("normal", "pubsub"):
                self._admin.client_kill_filter(_type=kind, skipme=True)
            return self._admin.flushall() and self._admin.config_resetstat()
        except RedisError:
            return False
