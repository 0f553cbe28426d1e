"""Delivers on one route: each alert once, however many watchdogs share the route, and again if that failed."""

import json
import time
from collections import deque
from dataclasses import dataclass, field

from jobtick.monitoring.alerts.alert import Alert, alerts_for
from jobtick.monitoring.alerts.http import DeliveryError
from jobtick.monitoring.alerts.routes import Route
from jobtick.runtime.log import EventLog
from jobtick.store.alerts import Announcement, use_route
from jobtick.store.connection.link import Link

# For how many ms a watchdog has a route to itself. Longer than a delivery may take.
HOLD = 45_000
# An alert that a route keeps refusing goes to the back after this many tries, so that it blocks no other.
TRIES_IN_A_ROW = 5
MOST_PENDING = 500


@dataclass
class Progress:
    """Kept in Redis, so that any watchdog can go on from it."""

    position: str
    pending: list[Alert] = field(default_factory=list)

    def text(self) -> str:
        return json.dumps({"position": self.position, "pending": [alert.to_json() for alert in self.pending]})

    @classmethod
    def from_text(cls, text: str) -> "Progress":
        record, known = json.loads(text), Alert.__dataclass_fields__
        alerts = [Alert(**{name: each[name] for name in each.keys() & known}) for each in record["pending"]]
        return cls(record["position"], alerts)


class Delivery:
    def __init__(self, route: Route, link: Link, watchdog: str, log: EventLog) -> None:
        self.route = route
        # Alerts about Redis itself, which cannot wait in Redis.
        self.own: deque[Alert] = deque(maxlen=20)
        self._link = link
        self._watchdog = watchdog
        self._log = log
        self._failures = 0
        self._try_at = 0.0

    @property
    def failing(self) -> bool:
        return self._failures > 0

    def deliver_own(self) -> None:
        while self.own and self._send(self.own[0]):
            self.own.popleft()

    def deliver_shared(self) -> None:
        if time.monotonic() < self._try_at or (progress := self._collect()) is None:
            return
        pending = progress.pending
        while pending:
            if not self._save(progress, HOLD):
                return
            if not self._send(pending[0]):
                if self._failures % TRIES_IN_A_ROW == 0:
                    stuck = pending[0].incident
                    pending.sort(key=lambda alert: alert.incident == stuck)
                break
            del pending[0]
        else:
            self._failures = self._failures if self.own else 0
        self._save(progress, 0)

    def _collect(self) -> Progress | None:
        view = self._link.run(use_route(self.route.key, self._watchdog, HOLD))
        if view is None:
            return None
        progress = Progress.from_text(view.progress) if view.progress else Progress("0-0")
        news: list[Announcement] = []
        newest = view.newest
        # While a route is down, what does not fit here waits in the stream.
        while (
            newest
            and progress.position != newest
            and len(progress.pending) < MOST_PENDING
            and len(news) < 20_000
        ):
            page = self._link.run(use_route(self.route.key, self._watchdog, HOLD, after=progress.position))
            if page is None:
                return None
            if not page.announcements:
                break
            news += page.announcements
            progress.position, newest = news[-1].position, page.newest
        if not view.progress:
            # A new route hears of what is wrong now, not of all that ever was.
            over = {each.incident.id for each in news if each.state == "resolved"}
            news = [each for each in news if each.incident.id not in over]
        progress.pending += alerts_for(news)
        return progress

    def _save(self, progress: Progress, hold: int) -> bool:
        return (
            self._link.run(use_route(self.route.key, self._watchdog, hold, progress=progress.text()))
            is not None
        )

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
            self._failures += 1
            self._try_at = time.monotonic() + min(0.25 * 2 ** min(self._failures, 8), 60)
            self._log("delivery-failed", "error", **about, error=str(error))
            return False
        self._failures = 0
        level = "warning" if alert.state == "firing" else "info"
        self._log("alert", level, **about, message=alert.message.partition("\n")[0])
        return True
