"""Outgoing HTTP. A URL is often itself a secret, so no error repeats one."""

import time
from base64 import b64encode
from contextlib import suppress
from urllib.parse import unquote, urlsplit

from jobtick.errors import JobtickError, printable

# In seconds. A service that asks for a longer wait is tried again after this one.
LONGEST_WAIT = 3600


class DeliveryError(JobtickError):
    """An alert or ping did not get through."""

    status: int | None = None
    retry_after: float = 0  # seconds, as the service has asked


def post(
    url: str,
    body: bytes,
    content_type: str,
    timeout: float = 10,
    *,
    forked: bool = False,
    authorization: str | None = None,
    read: int = 0,
) -> bytes:
    """Answers the first `read` bytes of the reply.

    In a `forked` process only the environment names proxies: asking macOS for its own would crash there.
    """
    from http.client import HTTPException
    from urllib import error, request

    class NoRedirects(request.HTTPRedirectHandler):
        """urllib would follow one with a GET and no body, and that would look like a delivery."""

        def redirect_request(self, *details: object, **more: object) -> None:
            return None

    parts = urlsplit(url)
    headers = {"Content-Type": content_type, "User-Agent": "jobtick"}
    login, _, host = parts.netloc.rpartition("@")
    if authorization:
        headers["Authorization"] = authorization
    elif login:
        headers["Authorization"] = "Basic " + b64encode(unquote(login).encode()).decode()
    try:
        message = request.Request(parts._replace(netloc=host).geturl(), body, headers)
        proxies = request.ProxyHandler(request.getproxies_environment() if forked else None)
        if forked:
            request.proxy_bypass = request.proxy_bypass_environment  # type: ignore[attr-defined]
        reply = request.build_opener(NoRedirects, proxies).open(message, timeout=timeout)
    except error.HTTPError as refusal:
        refusal.close()
        failure = DeliveryError(f"it answered {refusal.code}")
        failure.status, failure.retry_after = refusal.code, _seconds(refusal.headers.get("Retry-After", ""))
        raise failure from None
    except OSError as fault:
        raise DeliveryError(printable(str(getattr(fault, "reason", fault)))) from None
    except (HTTPException, ValueError) as fault:
        raise DeliveryError(type(fault).__name__) from None
    # The status has said that it arrived, whatever becomes of the rest.
    with reply, suppress(OSError, HTTPException, ValueError):
        return bytes(reply.read(read)) if read else b""
    return b""


def _seconds(retry_after: str) -> float:
    """The header holds seconds or a date."""
    from email.utils import parsedate_to_datetime

    try:
        wait = float(retry_after)
    except ValueError:
        try:
            wait = parsedate_to_datetime(retry_after).timestamp() - time.time()
        except (ValueError, OverflowError):
            return 0
    return min(wait, LONGEST_WAIT) if wait > 0 else 0
