"""The ways an alert can leave: a JSON webhook, Apprise, a shell command, or only the log."""

import json
import logging
import os
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256

from jobtick.errors import MissingExtraError, ScheduleError
from jobtick.model.values import check_web_url
from jobtick.monitoring.alerts.alert import Alert
from jobtick.monitoring.alerts.http import DeliveryError, post
from jobtick.runtime.masking import url_outline

COMMAND_SECONDS = 20


@dataclass(frozen=True)
class Route:
    """`send` raises `DeliveryError`. Watchdogs with the same `key` share the work; `label` is safe to print."""

    key: str
    label: str
    send: Callable[[Alert], None] = field(repr=False)


def _key(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:24]


def url_route(url: str) -> Route:
    if not url.lower().startswith(("http://", "https://")):
        return _apprise_route(url)
    check_web_url(url, "notify")

    def send(alert: Alert) -> None:
        post(url, json.dumps(alert.to_json()).encode(), "application/json")

    return Route(_key(url), url_outline(url), send)


def _apprise_route(url: str) -> Route:
    try:
        import apprise
    except ImportError:
        raise MissingExtraError(f"The route {url_outline(url)}", "notify") from None
    logging.getLogger("apprise").disabled = True  # its warnings can repeat parts of the URL
    service = apprise.Apprise()
    if not service.add(url):
        raise ScheduleError(
            f"Invalid value for notify: {url_outline(url)} (give an http(s):// webhook, or a URL that Apprise knows, "
            "such as slack://, tgram:// or mailto://)"
        )

    def send(alert: Alert) -> None:
        kind = apprise.NotifyType.FAILURE if alert.state == "firing" else apprise.NotifyType.SUCCESS
        # Declared as plain text, it is escaped for services that take markup.
        if not service.notify(alert.message, alert.title, kind, body_format=apprise.NotifyFormat.TEXT):
            raise DeliveryError("the service did not accept it")

    return Route(_key(url), url_outline(url), send)


def command_route(command: str) -> Route:
    """The alert reaches the command as JSON on its input and in variables, never as part of its text."""

    def send(alert: Alert) -> None:
        facts = {
            f"JOBS_ALERT_{name.upper()}": (getattr(alert, name) or "").replace("\0", "")
            for name in ("kind", "state", "schedule", "title", "message", "at", "incident")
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
