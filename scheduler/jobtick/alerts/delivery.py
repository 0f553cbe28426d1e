"""Delivers on one route: each alert once, however many watchdogs share the route, and again if that failed."""

import time
from collections import deque
from collections.abc import Iterable, Sequence

from jobtick.alerts import wording
from jobtick.alerts.alert import Alert
from jobtick.alerts.http import DeliveryError
from jobtick.alerts.planner import AlertPlanner, RouteConfig
from jobtick.alerts.route_record import RouteRecord
from jobtick.alerts.route_state import Pending, RouteState
from jobtick.alerts.routes import Route
from jobtick.alerts.scan import Scan
from jobtick.errors import StoreError, UnavailableError
from jobtick.runtime.log import EventLog
from jobtick.store.connection.link import Link
from jobtick.store.monitoring.alerts import Hold, RouteTakenError, read_subjects

# For how many ms a watchdog has a route to itself. Longer than a delivery may take.
HOLD = 45_000
# An alert that a route keeps refusing goes to the back after this many tries, so that it blocks no other.
TRIES_IN_A_ROW = 5
# While a route has this many to catch up on, no more are planned. What is wrong stays on record until then.
MOST_PENDING = 500
# Alerts are recorded before they are sent, and removed afterwards: each at once, or from a backlog so many together.
REMOVED_TOGETHER = 100
# In seconds, for one round.
LONGEST_SENDING = 30.0


class Delivery:
    def __init__(self, route: Route, config: RouteConfig, link: Link, watchdog: str, log: EventLog) -> None:
        self.route = route
        self.config = config
        # Alerts about Redis itself, which cannot wait in Redis.
        self.own: deque[Alert] = deque(maxlen=20)
        self._link = link
        self._hold = Hold(route.key, watchdog, HOLD)
        self._record = RouteRecord(self._hold, route.part_of)
        self._log = log
        self._scan: Scan | None = None
        self._failures = 0
        self._try_at = 0.0

    @property
    def failing(self) -> bool:
        return self._failures > 0

    def deliver_own(self) -> None:
        while self.own and self._send(wording.linked(self.own[0], self.config.dashboard)):
            self.own.popleft()

    def deliver_shared(self) -> None:
        if time.monotonic() < self._try_at:
            return
        run = self._link.run
        try:
            state, now = run(self._record.load())
            if len(self._sendable(state, now)) < MOST_PENDING:
                self._scan = run(AlertPlanner(self.config, state, now).plan(self._scan))
            run(self._record.save(state, now))
            self._send_pending(state, now)
            run(self._record.save(state, now))
            run(self._hold.release())
        except (RouteTakenError, UnavailableError):
            pass  # the next round tells of an outage
        except StoreError as error:
            self._failed(error, route=self.route.label)

    def _sendable(self, state: RouteState, now: int) -> list[Pending]:
        """Those that no silence holds back. One may have begun while the route was down."""
        subjects = self._link.run(read_subjects([each.key for each in state.pending if each.key]))
        silenced = {each.key for each in subjects if each.silenced > now}
        return _split(state.pending, [each for each in state.pending if each.key in silenced])[0]

    def _send_pending(self, state: RouteState, now: int) -> None:
        began = time.monotonic()
        for number, each in enumerate(self._sendable(state, now), 1):
            if not self._send(each.alert):
                if self._failures % TRIES_IN_A_ROW == 0:
                    others, stuck = _split(state.pending, [each])
                    state.pending = others + stuck
                return
            state.pending.remove(each)
            now = self._link.run(self._hold.take()).now
            if sent := state.sent.get(each.alert.incident):
                sent.sent_at = now
            if len(state.pending) <= MOST_PENDING or number % REMOVED_TOGETHER == 0:
                self._link.run(self._record.save_progress(state, now))
            if time.monotonic() - began > LONGEST_SENDING:
                return
        if not self.own:
            self._failures = 0

    def _send(self, alert: Alert) -> bool:
        if time.monotonic() < self._try_at:
            return False
        about = {
            "route": self.route.label,
            "kind": alert.kind,
            "state": alert.state,
            "schedule": alert.schedule,
        }
        try:
            self.route.send(alert)
        except DeliveryError as error:
            self._failed(error, **about)
            return False
        self._failures = 0
        level = "warning" if alert.state == "firing" else "info"
        self._log("alert", level, **about, message=alert.message.partition("\n")[0])
        return True

    def _failed(self, error: Exception, **about: str | None) -> None:
        self._failures += 1
        asked = error.retry_after if isinstance(error, DeliveryError) else 0
        self._try_at = time.monotonic() + max(min(0.25 * 2 ** min(self._failures, 8), 60), asked)
        self._log("delivery-failed", "error", **about, error=str(error))


def _split(pending: Sequence[Pending], waiting: Iterable[Pending]) -> tuple[list[Pending], list[Pending]]:
    """Those that may go ahead of the waiting ones, and the rest. Alerts on the same matter keep their order."""
    marked, matters = {id(each) for each in waiting}, set[object]()
    free: list[Pending] = []
    behind: list[Pending] = []
    for each in pending:
        alert = each.alert
        own = {alert.incident, *((alert.kind, name) for name in alert.schedules or [alert.schedule or ""])}
        if id(each) in marked or own & matters:
            matters |= own
            behind.append(each)
        else:
            free.append(each)
    return free, behind
