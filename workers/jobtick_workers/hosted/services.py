"""The threads behind a `Runner`: a ticker, a supervisor, and perhaps a relay and a watchdog."""

import asyncio
import concurrent.futures.thread  # noqa: F401 - its hook at the exit must be the older, and so run after ours
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from contextvars import copy_context
from functools import partial
from weakref import WeakKeyDictionary

from jobtick.alerts.routes import Route
from jobtick.alerts.routing import configure_routes
from jobtick.errors import StoreError
from jobtick.model.registry import registry
from jobtick.outbox.relay import Relay
from jobtick.outbox.sources import sources
from jobtick.runtime.log import EventLog
from jobtick.runtime.surroundings import Place, surroundings
from jobtick.services.lifetime import Outage, Stop
from jobtick.services.ticker import run_ticker
from jobtick.services.watchdog import run_watchdog
from jobtick_workers.deadlines import GRACE
from jobtick_workers.executor.endings import describe
from jobtick_workers.executor.hooks import call_hook
from jobtick_workers.executor.loop import Loop
from jobtick_workers.hosted.supervisor import HostedSupervisor
from jobtick_workers.hosted.wrapping import following_runs, replaced
from jobtick_workers.settings import Settings

# In seconds, as `jobtick watch` has it by default.
_WATCH_EVERY = 10


class _Service:
    """No process manager would start it again, so after a fault it does that itself."""

    def __init__(self, role: str, serve: Callable[[EventLog, Stop], None]) -> None:
        self.log = EventLog(role, stream=False)
        self._stop = Stop()
        self._over = False
        self._ending = threading.Lock()
        self._thread = threading.Thread(target=self._keep, args=[serve], name=f"jobtick-{role}", daemon=True)
        self._thread.start()

    def ask_to_stop(self) -> None:
        with self._ending:
            if not self._over:
                self._stop.request()

    def wait(self, until: float) -> None:
        self._thread.join(max(until - time.monotonic(), 0))

    def _keep(self, serve: Callable[[EventLog, Stop], None]) -> None:
        outage = Outage(self.log)
        while True:
            try:
                serve(self.log, self._stop)
                break
            except StoreError as error:
                outage.failed(error)
            except Exception as error:
                summary, lines = describe(error)
                self.log("crashed", "error", error=summary.strip(), traceback=lines)
            if self._stop.requests:
                break
            self._stop.sleep(1)
        with self._ending:
            self._over = True
            self._stop.close()
        self.log.close()


def _relay(place: Place, log: EventLog, stop: Stop) -> None:
    surroundings.task.set(place)
    relay = Relay(log)
    while not stop.requests:
        stop.sleep(60)
    relay.close(GRACE)


class Services:
    """Making it starts them, and `close` stops them. Both block, so neither may be called on the loop's thread."""

    def __init__(
        self, settings: Settings, routes: Sequence[Route], grace: float, loop: asyncio.AbstractEventLoop
    ) -> None:
        self._grace, self._loop = grace, Loop(loop)
        self._others: list[_Service] = []
        self._stopped = False
        with ExitStack() as stack:
            for hook in registry.on_start:
                call_hook(hook, self._loop)
            stack.callback(self._call_stop_hooks)
            stack.enter_context(following_runs())
            stack.enter_context(
                replaced(loop, "create_task", partial(self._loop.note_task, loop.create_task))
            )
            stack.callback(self._finish_leftovers)
            context = copy_context()  # with what the hooks have set
            self._worker = _Service(
                "worker", lambda log, stop: HostedSupervisor(settings, log, stop, loop, context).run()
            )
            stack.callback(self._stop)
            self._others.append(_Service("ticker", partial(run_ticker, settings.server, settings.prefix)))
            if sources():
                self._others.append(
                    _Service("worker", partial(_relay, Place(settings.server, settings.prefix)))
                )
            if routes:
                configured = configure_routes(routes, (), None, None)
                watch = partial(
                    run_watchdog, settings.server, settings.prefix, configured, _WATCH_EVERY, None
                )
                self._others.append(_Service("watchdog", watch))
            self.close = stack.pop_all().close
        _running[self] = os.getpid()

    def cancel(self) -> None:
        """From any thread: end the grace now."""
        self._worker.ask_to_stop()
        self._worker.ask_to_stop()

    def _stop(self) -> None:
        """A task that outlasts this keeps its run, since the supervisor goes on until that task ends."""
        if self._stopped:
            return
        self._stopped = True
        for service in (self._worker, *self._others):
            service.ask_to_stop()
        try:
            self._worker.wait(time.monotonic() + self._grace)
        finally:  # also on Ctrl-C
            self.cancel()
        deadline = time.monotonic() + GRACE
        for service in (self._worker, *self._others):
            service.wait(deadline)

    def _finish_leftovers(self) -> None:
        if count := self._loop.finish_leftovers():
            with closing(EventLog("worker", stream=False)) as log:
                log("tasks-cancelled", "warning", count=count)

    def _call_stop_hooks(self) -> None:
        for hook in (*registry.on_stop, *registry.on_flush):
            try:
                call_hook(hook, self._loop)
            except Exception as error:
                with closing(EventLog("worker", stream=False)) as log:
                    log("hook-failed", "error", error=describe(error)[0].strip())


_running: WeakKeyDictionary[Services, int] = (
    WeakKeyDictionary()
)  # each with its process, since a fork has none


def _drain_all() -> None:
    for services, pid in list(_running.items()):
        if pid == os.getpid():
            services._stop()


# At its exit, Python refuses new work for threads before it calls `atexit` functions, one of which may be the one
# that leaves a Runner. Only this private hook comes earlier, and `concurrent.futures` uses it too.
threading._register_atexit(_drain_all)  # type: ignore[attr-defined]
