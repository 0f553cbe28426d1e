"""The watchdog: looks again and again, and sends alerts. It needs no ticker or worker alive."""

import secrets
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from datetime import UTC, datetime

from redis import Redis

from jobtick.alerts.alert import Alert
from jobtick.alerts.delivery import Delivery
from jobtick.alerts.http import DeliveryError
from jobtick.alerts.pings import RateLimitedError, send_ping
from jobtick.alerts.planner import RouteConfig
from jobtick.alerts.routes import LOG_ROUTE, Route
from jobtick.errors import StoreError
from jobtick.model.alert_kinds import KINDS, AlertKind
from jobtick.monitoring import health
from jobtick.monitoring.health import Problem
from jobtick.runtime.log import EventLog
from jobtick.services.lifetime import Outage, Stop
from jobtick.store.connection.link import Link
from jobtick.store.losses.marks import Mark
from jobtick.store.monitoring.alerts import Closing, Condition, reconcile
from jobtick.store.monitoring.snapshot import Place, Troubles, more_troubles, take_snapshot
from jobtick.store.scripts import server_facts
from jobtick.store.upkeep.processes import leave, this_process
from jobtick.timing.instants import format_time

# How many lots of 500 conditions a round opens, and checks for being over, when a snapshot cannot list them all.
PAGES = 30
# Healthchecks records five pings a minute, so they are at least this many seconds apart.
PING_GAP = 13
# An interval below the default of so many seconds gets a ping each round, until the monitor says that is too often.
EAGER_BELOW = 10


class Watchdog:
    def __init__(
        self,
        link: Link,
        routes: Sequence[tuple[Route, RouteConfig]],
        interval: float,
        ping: str | None,
        log: EventLog,
        on_demand: Sequence[str] = (),
    ) -> None:
        self._link = link
        self._log = log
        self._interval = interval
        self._ping = ping
        self._ping_gap = 0 if interval < EAGER_BELOW else PING_GAP
        self._pinged_at = float("-inf")
        self._process = replace(
            this_process("watchdog", int(max(15, interval * 3) * 1000)),
            routes=sum(route is not LOG_ROUTE for route, _ in routes),
            on_demand=tuple(on_demand),
        )
        self._deliveries = [
            Delivery(route, config, link, self._process.name, log) for route, config in routes
        ]
        # A thread for each route, so that a slow one delays neither the others nor the next look.
        self._threads = ThreadPoolExecutor(len(self._deliveries) + 1)
        self._calls: dict[object, Future[None]] = {}
        self._outage = Outage(log)
        self._failed_rounds = 0
        self._down: Alert | None = None
        self._posted_at = 0.0
        self._suspected: set[str] = set()
        self._mark = Mark()
        self._closed_to, self._opened_to = "0", Place()

    def run(self, stop: Stop) -> None:
        routes = ",".join(delivery.route.label for delivery in self._deliveries)
        self._log("started", name=self._process.name, redis=self._link.address, routes=routes)
        while not stop.requests:
            started = time.monotonic()
            self._round()
            stop.sleep(self._interval - (time.monotonic() - started))
        self._threads.shutdown()
        with suppress(StoreError):
            self._link.run(leave(self._process.name))
        self._log("stopped")

    def _round(self) -> None:
        try:
            self._look()
        except StoreError as error:
            self._outage.failed(error)
            self._suspected.clear()
            self._failed_rounds += 1
            if self._failed_rounds == 2:
                self._down = own_alert(AlertKind.REDIS_DOWN, str(error))
                self._post(self._down)
            elif self._down:
                self._remind_of(self._down)
        else:
            self._outage.over()
            self._failed_rounds = 0
            if self._down:
                message = f"Redis at {self._link.address} is serving again."
                self._post(
                    replace(
                        own_alert(AlertKind.REDIS_DOWN, message),
                        state="resolved",
                        incident=self._down.incident,
                    )
                )
                self._down = None
        for delivery in self._deliveries:
            if self._free(delivery):
                self._calls[delivery] = self._threads.submit(self._deliver, delivery, not self._failed_rounds)
        # A watchdog that cannot deliver is as good as dead, so it falls silent too.
        failing = [delivery.failing for delivery in self._deliveries if delivery.route is not LOG_ROUTE]
        due = time.monotonic() - self._pinged_at >= self._ping_gap
        if self._ping and self._free("ping") and due and not (failing and all(failing)):
            self._pinged_at = time.monotonic()
            self._calls["ping"] = self._threads.submit(self._send_ping, self._ping)

    def _look(self) -> None:
        found = self._link.run(take_snapshot())
        found = replace(found, processes=(*found.processes, self._process))  # it has yet to report, at first
        seen = {each.key: each for each in _conditions(health.conditions(found), found.troubles)}
        fresh = {
            key for key, each in seen.items() if KINDS[each.kind].fleeting and key not in self._suspected
        }
        # Another watchdog may have been seeing these for longer, so what is only suspected is not closed either.
        self._suspected = set(seen)
        opening = [each for key, each in seen.items() if key not in fresh]
        for _ in range(PAGES):
            closing = Closing(self._closed_to, seen, found.unlisted)
            self._closed_to, opening = (
                self._link.run(self._mark.send_with(reconcile(self._process, found.now, opening, closing))),
                [],
            )
            if self._closed_to == "0":
                break
        for _ in range(PAGES * bool(found.unlisted)):
            troubles, self._opened_to = self._link.run(more_troubles(self._opened_to))
            if opening := _conditions(health.schedule_conditions(troubles), troubles):
                self._link.run(reconcile(self._process, found.now, opening, if_room=True))
            if self._opened_to == Place():
                break

    def _post(self, alert: Alert) -> None:
        for delivery in self._deliveries:
            if delivery.config.wants(()) and not (alert.reminder and delivery.own):
                delivery.own.append(alert)
        self._posted_at = time.monotonic()

    def _remind_of(self, alert: Alert) -> None:
        repeat = self._deliveries[0].config.repeat
        if repeat and time.monotonic() - self._posted_at >= repeat / 1000:
            self._post(replace(alert, at=format_time(datetime.now(UTC)), reminder=True))

    def _free(self, key: object) -> bool:
        future = self._calls.get(key)
        if future and future.done():
            future.result()  # a bug on a thread must end the watchdog, loudly, not silence a route
        return future is None or future.done()

    def _deliver(self, delivery: Delivery, redis_is_up: bool) -> None:
        delivery.deliver_own()
        if redis_is_up:
            delivery.deliver_shared()

    def _send_ping(self, url: str) -> None:
        try:
            send_ping(url)
        except DeliveryError as error:
            if isinstance(error, RateLimitedError):
                self._ping_gap = PING_GAP
            self._log("ping-failed", "warning", error=str(error))


def _conditions(problems: Iterable[Problem], troubles: Troubles) -> list[Condition]:
    slow = {(each.schedule, each.enqueued): each for each in troubles.slow}
    conditions = []
    for each in problems:
        schedule, task = (None, each.schedule) if each.enqueued else (each.schedule, None)
        attempt = slow[each.schedule or "", each.enqueued] if each.kind == AlertKind.SLOW else None
        run, worker = (attempt.run, attempt.worker) if attempt else (None, None)
        conditions.append(Condition(each.kind, schedule, each.message, each.queue, run, worker, task))
    return conditions


def own_alert(kind: str, message: str) -> Alert:
    """An alert that does not pass through Redis."""
    at = format_time(datetime.now(UTC))
    return Alert(
        kind=kind,
        state="firing",
        schedule=None,
        message=message,
        at=at,
        incident=f"{kind}-{secrets.token_hex(6)}",
    )


def run_watchdog(
    url: "str | Redis | None",
    prefix: str | None,
    routes: Sequence[tuple[Route, RouteConfig]],
    interval: float,
    ping: str | None,
    log: EventLog,
    stop: Stop,
    on_demand: Sequence[str] = (),
) -> None:
    """Watch until asked to stop."""
    with closing(Link(url, prefix)) as link:
        refusal = None
        with suppress(StoreError):  # any other trouble is for it to report
            refusal = link.run(server_facts()).eviction
        if refusal:
            raise StoreError(f"Redis at {link.address} {refusal}")
        Watchdog(link, routes, interval, ping, log, on_demand).run(stop)
