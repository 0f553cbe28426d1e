"""Pings to an outside monitor, as Healthchecks documents them."""

import re
from typing import Literal
from urllib.parse import parse_qs, urlsplit
from uuid import NAMESPACE_URL, uuid5

from jobtick.alerts.http import DeliveryError, post
from jobtick.runtime.masking import Masker

Signal = Literal["/start", "/fail", ""]

# A check's UUID, or a ping key and a slug. Healthchecks can be hosted anywhere, so the path has to tell.
_CHECK = re.compile(
    r"/([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|([\w-]{22}|ping/[^/]+)/[\w-]+)/?$", re.IGNORECASE
)


class IgnoredPingError(DeliveryError):
    """The monitor has answered that it did not record the ping. Sending it again at once would not help."""


class RateLimitedError(IgnoredPingError):
    """The check is pinged too often."""


def run_address(url: str, signal: Signal, run: str) -> str:
    """Only what looks like Healthchecks gets a `rid`, by which it pairs a run's end with its start."""
    parts = urlsplit(url)
    if (parts.hostname == "hc-ping.com" or _CHECK.search(parts.path)) and "rid" not in parse_qs(parts.query):
        rid = uuid5(NAMESPACE_URL, f"jobtick:{run!a}")
        parts = parts._replace(query=f"{parts.query}&rid={rid}".lstrip("&"))
    return (parts._replace(path=parts.path.rstrip("/") + signal) if signal else parts).geturl()


def send_ping(url: str, body: str = "", timeout: float = 10, *, forked: bool = False) -> None:
    content, kind = Masker().text(body).encode(errors="replace"), "text/plain; charset=utf-8"
    try:
        answer = post(url, content, kind, timeout, forked=forked, read=64).strip()
    except DeliveryError as error:
        if error.status == 429:
            raise RateLimitedError(str(error)) from None
        raise
    if answer == b"OK (not found)":
        raise IgnoredPingError('it answered "OK (not found)": the monitor has no such check')
    if answer == b"OK (rate limited)":
        raise RateLimitedError('it answered "OK (rate limited)": the check is pinged too often')
