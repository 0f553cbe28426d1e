"""A watchdog worked by hand on a rig's clock, and routes that record what they are told."""

from jobtick.alerts.http import DeliveryError
from jobtick.alerts.routes import Route
from jobtick.alerts.routing import configure_routes
from jobtick.services.watchdog import Watchdog


class Listener:
    """While `trouble` is "down" it gets nothing. While it is "mute" it gets each alert, and seems not to."""

    def __init__(self, name="general"):
        self.route = Route(name, name, self._send)
        self.heard = []
        self.trouble = None
        self.refuses = lambda alert: False

    def _send(self, alert):
        if self.trouble != "down" and not self.refuses(alert):
            self.heard.append(alert)
        if self.trouble or self.refuses(alert):
            raise DeliveryError("it answered 503")

    def of(self, kind="failed"):
        return [each for each in self.heard if each.kind == kind]

    def story(self, kind="failed"):
        return [(each.state, each.schedule or each.count) for each in self.of(kind)]


class HandWatchdog:
    def __init__(self, rig, *general, repeat=None, link=None, **by_tag):
        tagged = [(tag, listener.route) for tag, listener in by_tag.items()]
        routes = configure_routes([each.route for each in general], tagged, repeat, link)
        self.watchdog = Watchdog(rig.link, routes, 10, None, self._log)

    def _log(self, event, *level, error="", **fields):
        assert "Redis" not in error

    def round(self, times=1):
        for _ in range(times):
            self.watchdog._look()
            for delivery in self.watchdog._deliveries:
                delivery._try_at = 0  # its backoff goes by the real clock
                delivery.deliver_shared()
