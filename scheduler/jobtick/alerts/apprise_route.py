"""Delivers to an Apprise URL, to each of its targets once. Importing this needs the `notify` extra."""

import json
import logging
from typing import Any
from urllib.parse import parse_qs

from apprise import Apprise
from apprise.plugins.base import _delivery_tracker
from apprise.utils.parse import parse_urls

from jobtick.alerts.alert import Alert
from jobtick.alerts.apprise_services import Service
from jobtick.alerts.http import DeliveryError, PartlyDeliveredError
from jobtick.errors import ScheduleError
from jobtick.runtime.masking import url_outline

MOST_REMEMBERED = 1000


class AppriseSender:
    def __init__(self, url: str) -> None:
        logging.getLogger("apprise").disabled = True  # its warnings can repeat parts of the URL
        # Apprise takes several URLs with commas between them as one.
        urls = parse_urls(url)  # type: ignore[no-untyped-call]
        plugins = [(Apprise.instantiate(each), each) for each in urls]
        if not plugins or any(plugin is None for plugin, _ in plugins):
            raise ScheduleError(
                f"Invalid value for notify: {url_outline(url)} (give an http(s):// webhook, or a URL that Apprise "
                "knows, such as slack://, tgram:// or mailto://)"
            )
        self._services = [
            Service(plugin, parse_qs(each.partition("?")[2].lower())) for plugin, each in plugins
        ]
        # For each alert that has yet to reach everyone: the services that lack it, and their targets that have it.
        self._unfinished: dict[str, dict[Service, set[Any]]] = {}

    def send(self, alert: Alert) -> None:
        key = json.dumps(alert.to_json())
        lacking = self._unfinished.pop(key, None) or {service: set() for service in self._services}
        reason = ""
        for service, reached in list(lacking.items()):
            try:
                _send_to_the_rest(service, alert, reached)
                del lacking[service]
            except DeliveryError as error:
                reason = str(error)
        if not lacking:
            return
        self._unfinished[key] = lacking
        if len(self._unfinished) > MOST_REMEMBERED:
            del self._unfinished[next(iter(self._unfinished))]
        if len(lacking) < len(self._services) or any(
            reached and service.has_several_targets for service, reached in lacking.items()
        ):
            raise PartlyDeliveredError("the service accepted it for only some of the URL's targets")
        raise DeliveryError(reason)


def _send_to_the_rest(service: Service, alert: Alert, reached: set[Any]) -> None:
    """Apprise's plugins pass over the targets that are in its tracker, and add those that they reach."""
    token = _delivery_tracker.set(reached)
    try:
        accepted = service.send(alert)
    except DeliveryError:
        raise
    except Exception as fault:  # a plugin's, whose text may hold the URL
        raise DeliveryError(f"Apprise raised {type(fault).__name__}") from None
    finally:
        _delivery_tracker.reset(token)
    if not accepted:
        raise DeliveryError("the service did not accept it")
