"""A client with no URL of its own follows its surroundings: the worker whose task it is in, or else the test."""

import os
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from jobtick.runtime.framework import framework


@dataclass(frozen=True, eq=False)
class Place:
    server: Any  # a URL, or a blocking redis-py client
    prefix: str | None = None
    # Called before each client's first request. A test's server starts only then.
    prepare: Callable[[], object] = lambda: None


@dataclass
class Surroundings:
    # A `Runner` or a test's `drain` has its tasks among other code. A worker's process has only its own.
    task: ContextVar[Place | None] = field(default_factory=lambda: ContextVar("jobtick_place", default=None))
    process: Place | None = None
    # `private_scheduler` has made the first. The second is what any other test gets.
    chosen_by_test: Place | None = None
    stand_in: Place | None = None
    # While a framework runs its own tests. `jobtick.django` puts its function here.
    framework_test: Callable[[], Place | None] = lambda: None
    # What JOBS_REDIS_URL held before a test's server took its place there.
    displaced: set[str] = field(default_factory=set)

    def worker(self) -> Place | None:
        return self.task.get() or self.process

    def test(self) -> Place | None:
        return self.chosen_by_test or self.framework_test() or self.stand_in

    def is_ambient(self, server: object) -> bool:
        """Whether a test's server takes its place: it is no server at all, or the one that the environment names."""
        if not (server and isinstance(server, str)):
            return not server
        named = (*map(os.environ.get, ("JOBS_REDIS_URL", "REDIS_URL")), framework.setting("URL"))
        return server in named or server in self.displaced


surroundings = Surroundings()
