"""The ways an alert can leave: a JSON webhook, Slack's or Discord's own, Apprise, a shell command, or only the log."""

import json
import os
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

from jobtick.alerts import chats
from jobtick.alerts.alert import Alert
from jobtick.alerts.http import DeliveryError, post
from jobtick.errors import MissingExtraError, valid_text
from jobtick.model.values import check_web_url
from jobtick.runtime.masking import url_outline

COMMAND_SECONDS = 20
_VARIABLES = (
    "kind",
    "state",
    "schedule",
    "title",
    "message",
    "at",
    "incident",
    "link",
    "group",
    "queue",
    "host",
)


@dataclass(frozen=True)
class Route:
    """`send` raises `DeliveryError`. Watchdogs with the same `key` share the work; `label` is safe to print."""

    key: str
    label: str
    send: Callable[[Alert], None] = field(repr=False)
    # If it is one target of several: the key of their whole URL, whose stored state it starts from if it has none.
    part_of: str | None = None


def _key(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:24]


def url_routes(*urls: str) -> list[Route]:
    """One for each target, so that a target which refuses an alert holds up no other."""
    routes: list[Route] = []
    for url in urls:
        routes += (
            [_webhook_route(url)] if url.lower().startswith(("http://", "https://")) else _apprise_routes(url)
        )
    return routes


def _webhook_route(url: str) -> Route:
    check_web_url(url, "notify")
    address = url
    payload: Callable[[Alert], dict[str, Any]] = Alert.to_json
    if chats.is_slack_webhook(url):
        payload = chats.slack_payload
    elif chats.is_discord_webhook(url):
        address, payload = chats.discord_address(url), chats.discord_payload

    def send(alert: Alert) -> None:
        post(address, json.dumps(payload(alert)).encode(), "application/json")

    return Route(_key(url), url_outline(url), send)


def _apprise_routes(url: str) -> list[Route]:
    try:
        from jobtick.alerts.apprise_route import services_in
    except ImportError:
        raise MissingExtraError(f"The route {url_outline(url)}", "notify") from None
    services = services_in(url)
    if len(services) == 1:
        return [Route(_key(url), url_outline(url), service.send) for service in services.values()]
    return [
        Route(_key(name), f"{url_outline(name)}#{number}", service.send, part_of=_key(url))
        for number, (name, service) in enumerate(services.items(), 1)
    ]


def command_route(command: str) -> Route:
    """The alert reaches the command as JSON on its input and in variables, never as part of its text."""

    def send(alert: Alert) -> None:
        values = {name: getattr(alert, name) or "" for name in _VARIABLES} | {"tags": ",".join(alert.tags)}
        facts = {
            f"JOBS_ALERT_{name.upper()}": valid_text(value).replace("\0", "")
            for name, value in values.items()
        }
        try:
            with subprocess.Popen(
                ["/bin/sh", "-c", command],
                stdin=subprocess.PIPE,
                stdout=2,
                env=os.environ | facts,
                start_new_session=True,
            ) as process:
                try:
                    process.communicate(json.dumps(alert.to_json()).encode() + b"\n", COMMAND_SECONDS)
                except subprocess.TimeoutExpired:
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    raise DeliveryError(f"it took more than {COMMAND_SECONDS} s") from None
        except OSError as error:
            raise DeliveryError(str(error)) from None
        if process.returncode:
            raise DeliveryError(f"it exited with status {process.returncode}")

    return Route(_key(f"command {command}"), "command", send)


# Every delivery is logged, so this route has nothing more to do.
LOG_ROUTE = Route("log", "log", lambda alert: None)
