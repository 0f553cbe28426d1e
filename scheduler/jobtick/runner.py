"""A ticker, a worker and a watchdog inside an application's own process."""

import asyncio
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from contextvars import copy_context
from dataclasses import replace
from typing import Self

import redis

from jobtick.alerts.routes import url_routes
from jobtick.client.links import Links
from jobtick.errors import StateError
from jobtick.model.keywords import Duration
from jobtick.model.values import check_count, invalid
from jobtick.runtime.surroundings import Place, surroundings
from jobtick.store.connection.link import Link
from jobtick.store.migrations.migration import migrate
from jobtick.timing.durations import parse_duration
from jobtick_workers.settings import Settings, read_queues


class Runner:
    """Runs schedules and queued runs while its block lasts. Every replica of an application may have one.

    `async with` puts async tasks on the running loop, and `with` on a loop with a thread of its own. Plain tasks and
    commands get threads. `queues` are as for `jobtick worker`, and `per_process` is how many attempts run at once.
    With `notify`, a URL or several, it also sends alerts. On exit, attempts get `grace` to finish, and are
    then stopped and queued again.
    """

    def __init__(
        self,
        url: "str | redis.Redis | None" = None,
        prefix: str | None = None,
        queues: str | Sequence[str] = (),
        per_process: int = 10,
        notify: str | Sequence[str] | None = None,
        grace: Duration = "30s",
    ) -> None:
        if hasattr(url, "aclose"):
            raise TypeError("This client is from redis.asyncio. Give Runner a URL, or a blocking client.")
        self._links = Links(Link, url, prefix)
        names, weights = read_queues(_texts(queues, "queues") or [self._link.prefix])
        self._settings = Settings(
            server="",
            prefix=self._link.prefix,
            queues=names,
            weights=weights,
            concurrency=1,
            per_process=check_count(per_process, "per_process", 1, 100_000),
            hosted=True,
            leaves_unknown=surroundings.test() is None,
        )
        self._routes = url_routes(*_texts(notify or (), "notify"))
        self._grace = parse_duration(grace, "grace").total_seconds()
        self._in_use = threading.Lock()

    @property
    def _link(self) -> Link:
        return self._links.current()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            started: Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]] = Future()
            thread = threading.Thread(target=_run_a_loop, args=[started], name="jobtick-loop", daemon=True)
            thread.start()
            loop, done = started.result()
            stack.callback(thread.join, 1)
            stack.callback(loop.call_soon_threadsafe, done.set)
            copy_context().run(self._start, loop)
            self._end_loop = stack.pop_all()
        return self

    def __exit__(self, *details: object) -> None:
        with self._end_loop:
            self._stop()

    async def __aenter__(self) -> Self:
        # Not the loop's default pool, which the application may have filled.
        thread = ThreadPoolExecutor(1, "jobtick-runner")
        starting = thread.submit(copy_context().run, self._start, asyncio.get_running_loop())
        try:
            await asyncio.shield(asyncio.wrap_future(starting))
        except asyncio.CancelledError:
            thread.submit(lambda: starting.exception() or self._stop())
            raise
        finally:
            thread.shutdown(wait=False)
        return self

    async def __aexit__(self, *details: object) -> None:
        services, thread = self._services, ThreadPoolExecutor(1, "jobtick-runner")
        stopping = asyncio.wrap_future(thread.submit(self._stop))
        thread.shutdown(wait=False)
        try:
            await asyncio.shield(stopping)
        except asyncio.CancelledError:
            services.cancel()
            await asyncio.shield(stopping)
            raise

    def __repr__(self) -> str:
        return f"<Runner {self._link.prefix!r} at {self._link.address}>"

    def _start(self, loop: asyncio.AbstractEventLoop) -> None:
        if not self._in_use.acquire(blocking=False):
            raise StateError("This Runner is running already. Leave its block first, or make another.")
        try:
            with closing(self._link) as link:
                link.run(migrate(link))
            settings = replace(self._settings, server=link.server, prefix=link.prefix)
            surroundings.task.set(
                Place(link.server, link.prefix)
            )  # in a copy of the context, which tasks get
            from jobtick_workers.hosted.services import Services  # it imports RQ

            self._services = Services(settings, self._routes, self._grace, loop)
        except BaseException:
            self._in_use.release()
            raise

    def _stop(self) -> None:
        try:
            self._services.close()
        finally:
            self._in_use.release()


def _texts(value: object, field: str) -> list[str]:
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, list | tuple) or not all(isinstance(each, str) for each in texts):
        raise invalid(field, f"a {type(value).__name__}", "give text, or a list of texts")
    return list(texts)


def _run_a_loop(started: "Future[tuple[asyncio.AbstractEventLoop, asyncio.Event]]") -> None:
    async def wait() -> None:
        done = asyncio.Event()
        started.set_result((asyncio.get_running_loop(), done))
        await done.wait()

    asyncio.run(wait())
