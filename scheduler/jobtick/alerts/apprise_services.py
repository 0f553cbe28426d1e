"""Sends an alert to one of Apprise's services. Importing this needs the `notify` extra."""

import json
from collections.abc import Collection
from typing import Any
from urllib.parse import quote

from apprise import Apprise, NotifyFormat, NotifyType, OverflowMode
from apprise.conversion import convert_between
from apprise.plugins.jira import JIRA_API_LOOKUP
from apprise.plugins.opsgenie import OPSGENIE_API_LOOKUP

from jobtick.alerts import chats
from jobtick.alerts.alert import Alert
from jobtick.alerts.fitting import Text, fit, shorten, size, text_of
from jobtick.alerts.http import DeliveryError, post

# Services that keep incidents, and the attribute of Apprise's plugin that names one.
_INCIDENT_KEYS = {
    "FireHydrant": "dedup",
    "GoAlert": "dedup",
    "ILert": "dedup",
    "IncidentIO": "dedup",
    "Jira": "alias",
    "Opsgenie": "alias",
    "OpsiMate": "dedup",
    "PagerDuty": "dedup",
    "PagerTree": "thirdparty",
    "SIGNL4": "external_id",
    "Splunk": "entity_id",
    "Squadcast": "dedup",
}
_KEY_OPTIONS = ("alias", "dedup", "entity_id", "external_id", "id")
# Apprise closes these by an id that it has kept in memory, which a restart or another watchdog would lack.
_CLOSED_BY_ALIAS: dict[str, Any] = {"Jira": JIRA_API_LOOKUP, "Opsgenie": OPSGENIE_API_LOOKUP}
_WITH_MENTIONS = {
    "Discord",
    "Fluxer",
    "GoogleChat",
    "Guilded",
    "Matrix",
    "Mattermost",
    "NextcloudTalk",
    "Revolt",
    "RocketChat",
    "Slack",
    "Telegram",
    "Zulip",
}
# For the markup that Apprise puts around a title when it makes it part of the body.
_AROUND_TITLE = 16


class Service:
    """`plugin` is what Apprise has made of a URL, and `options` names those in its query, which are left as given."""

    def __init__(self, plugin: Any, options: Collection[str]) -> None:
        self._plugin = plugin
        self._name = type(plugin).__name__.removeprefix("Notify")
        self._key = None if any(each in options for each in _KEY_OPTIONS) else _INCIDENT_KEYS.get(self._name)
        self._links = self._name == "PagerDuty" and "click" not in options
        plugin.retry = 0  # the watchdog tries again by itself
        self.messages = len(plugin)  # that it sends for one alert
        self.keeps_incidents = self._name in _INCIDENT_KEYS
        if self.keeps_incidents and "action" not in options:
            plugin.action = "map"  # a success resolves
        if self._name == "Discord":
            plugin.fields = False  # or a line of output that starts with # would become a heading

    def send(self, alert: Alert) -> None:
        try:
            accepted = self._send(alert)
        except DeliveryError:
            raise
        except Exception as fault:  # a plugin's, whose text may hold the URL
            raise DeliveryError(f"Apprise raised {type(fault).__name__}") from None
        if not accepted:
            raise DeliveryError("the service did not accept it")

    def _send(self, alert: Alert) -> bool:
        plugin, name = self._plugin, self._name
        kind = NotifyType.FAILURE if alert.state == "firing" else NotifyType.SUCCESS
        if self._key:
            setattr(plugin, self._key, alert.incident)
        if self._links:
            plugin.click = alert.link
        if name == "PagerDuty":
            plugin.details["message"] = text_of(alert).message
        if name in _CLOSED_BY_ALIAS and plugin.alias and alert.state == "resolved" and plugin.action == "map":
            self._close_by_alias(alert)
            return True
        if name in ("Discord", "Slack", "Telegram") and not plugin.template:
            return bool(plugin.send(notify_type=kind, body_passthrough=False, **self._for_chat(alert)))
        title, body = self._title_and_body(alert)
        # Declared as plain text, it is escaped for services that take markup.
        return bool(Apprise(plugin).notify(body, title, kind, body_format=NotifyFormat.TEXT))

    def _for_chat(self, alert: Alert) -> dict[str, Any]:
        if self._name == "Telegram":
            return {"body": chats.telegram_html(alert), "body_format": NotifyFormat.HTML}
        if self._name == "Slack":
            title = shorten(chats.without_mentions(alert.title), self._plugin.title_maxlen)
            body = chats.slack_text(alert, titled=False)
            return {"body": body, "title": title, "body_format": NotifyFormat.TEXT}
        # Apprise appends the mentions that the URL's `ping` asks for.
        pings = self._plugin.ping_payload(" ".join(self._plugin.ping)).get("content", "")
        return {"body": chats.discord_text(alert, chats.DISCORD_LIMIT - size(pings))}

    def _title_and_body(self, alert: Alert) -> tuple[str, str]:
        plugin = self._plugin
        limit, markup = plugin.body_maxlen, plugin.resolve_format(NotifyFormat.TEXT)

        def quiet(text: str) -> str:
            return chats.without_mentions(text) if self._name in _WITH_MENTIONS else text

        def body(text: Text) -> str:
            return Text(quiet(text.summary), quiet(text.output), text.link).plain

        def as_sent(text: str) -> str:
            converted = convert_between(NotifyFormat.TEXT, markup, text)  # type: ignore[no-untyped-call]
            return str(plugin.dialect_convert(converted, markup))

        title = quiet(alert.title)
        if plugin.title_maxlen > 0:
            title = shorten(title, plugin.title_maxlen)
        if plugin.overflow_mode == OverflowMode.SPLIT or limit <= 0:
            return title, body(text_of(alert))
        if plugin.title_maxlen <= 0 or plugin.overflow_amalgamate_title:
            title = shorten(title, limit // 3)
            limit -= size(as_sent(title)) + _AROUND_TITLE
        return title, body(fit(alert, limit, lambda text: as_sent(body(text))))

    def _close_by_alias(self, alert: Alert) -> None:
        plugin = self._plugin
        alerts = _CLOSED_BY_ALIAS[self._name][plugin.region_name]
        post(
            f"{alerts}/{quote(plugin.alias, safe='')}/close?identifierType=alias",
            json.dumps({"source": "jobtick", "note": text_of(alert).summary}).encode(),
            "application/json",
            authorization=f"GenieKey {plugin.apikey}",
        )
