"""Outgoing HTTP. A URL is often itself a secret, so no error repeats one."""

from base64 import b64encode
from urllib.parse import unquote, urlsplit

from jobtick.errors import JobtickError, printable


class DeliveryError(JobtickError):
    """An alert or ping did not get through."""


def post(url: str, body: bytes, content_type: str, timeout: float = 10, *, forked: bool = False) -> None:
    """In a `forked` process only the environment names proxies: asking macOS for its own would crash there."""
    from http.client import HTTPException
    from urllib import error, request

    class NoRedirects(request.HTTPRedirectHandler):
        """urllib would follow one with a GET and no body, and that would look like a delivery."""

        def redirect_request(self, *details: object, **more: object) -> None:
            return None

    parts = urlsplit(url)
    headers = {"Content-Type": content_type, "User-Agent": "jobtick"}
    login, _, host = parts.netloc.rpartition("@")
    if login:
        headers["Authorization"] = "Basic " + b64encode(unquote(login).encode()).decode()
    try:
        message = request.Request(parts._replace(netloc=host).geturl(), body, headers)
        proxies = request.ProxyHandler(request.getproxies_environment() if forked else None)
        if forked:
            request.proxy_bypass = request.proxy_bypass_environment  # type: ignore[attr-defined]
        request.build_opener(NoRedirects, proxies).open(message, timeout=timeout).close()
    except error.HTTPError as refusal:
        refusal.close()
        raise DeliveryError(f"it answered {refusal.code}") from None
    except OSError as fault:
        raise DeliveryError(printable(str(getattr(fault, "reason", fault)))) from None
    except (HTTPException, ValueError) as fault:
        raise DeliveryError(type(fault).__name__) from None
