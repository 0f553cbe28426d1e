"""Who may look, and which requests may act."""

import hmac
from collections.abc import Callable
from urllib.parse import urlsplit
from wsgiref.types import WSGIEnvironment

from flask import Request
from werkzeug import Response
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, Unauthorized

from jobtick.errors import ScheduleError


class Gate:
    def __init__(self, token: str, authorize: Callable[[WSGIEnvironment], bool] | None) -> None:
        if not isinstance(token, str) or not token.strip().isprintable():
            raise ScheduleError("Invalid value for token, not shown (use printable text on one line)")
        if authorize is not None and not callable(authorize):
            raise ScheduleError("Invalid value for authorize (give a function of the WSGI environment)")
        if not (token.strip() or authorize):
            raise ScheduleError(
                "The dashboard needs a token or authorize. Set JOBS_WEB_TOKEN to a long random secret, "
                "or give create_app a token= or an authorize= function."
            )
        self._token = token.strip().encode()
        # What a browser keeps once it has signed in. It is of no use as the token.
        self._pass = hmac.new(self._token, b"signed in", "sha256").hexdigest()
        self._authorize = authorize

    def check(self, request: Request) -> None:
        """Raise the refusal, if the request deserves one."""
        self._check_visitor(request)
        if request.method not in ("GET", "HEAD", "OPTIONS") and _is_cross_site(request):
            raise Forbidden("This request came from another site, so nothing was done.")

    def sign_in(self, request: Request, response: Response) -> None:
        """A browser that came with the token in its address gets a cookie, for the folder that it asked in."""
        if self._is_token(_in_address(request)):
            secure = request.is_secure or request.headers.get("X-Forwarded-Proto") == "https"
            response.set_cookie(
                _cookie(request), self._pass, path=None, secure=secure, httponly=True, samesite="Lax"
            )

    def _is_token(self, given: bytes) -> bool:
        return bool(self._token) and hmac.compare_digest(given, self._token)

    def _check_visitor(self, request: Request) -> None:
        if self._is_token(_credential(request)) or self._is_token(_in_address(request)):
            return
        kept = request.cookies.get(_cookie(request), "").encode(errors="replace")
        if self._token and hmac.compare_digest(kept, self._pass.encode()):
            return
        # Only True will do: a coroutine or a redirect, returned by mistake, is also truthy.
        if self._authorize and self._authorize(request.environ) is True:
            return
        if self._token:
            raise Unauthorized(
                "Open the address that `jobtick web` printed as it started. Or give the token as the password, "
                "with any user name, or as `Authorization: Bearer TOKEN`.",
                www_authenticate=WWWAuthenticate("basic", {"realm": "jobtick", "charset": "UTF-8"}),
            )
        raise Forbidden("You may not see this dashboard. Sign in to the application first.")


def _in_address(request: Request) -> bytes:
    is_front_page = request.method == "GET" and request.path == "/"
    return request.args.get("token", "").encode(errors="replace") if is_front_page else b""


def _cookie(request: Request) -> str:
    """A browser shares cookies among a host's ports, and each may have a dashboard."""
    port = request.host.rpartition(":")[2]
    return f"jobtick-{port}" if port.isascii() and port.isdigit() else "jobtick"


def user_name(request: Request) -> str | None:
    """Whom the application has signed in, or else the name that was typed with the token. Anyone can type any."""
    if isinstance(request.remote_user, str) and request.remote_user:
        return request.remote_user
    try:
        given = request.authorization
    except ValueError:
        return None
    # Some people put the token in both boxes.
    return given.username if given and given.type == "basic" and given.username != given.password else None


def _credential(request: Request) -> bytes:
    try:
        given = request.authorization
    except ValueError:  # Werkzeug lets this through for Basic credentials that are not ASCII
        return b""
    if given and given.type == "basic":
        return (given.password or "").encode()
    if given and given.type == "bearer":
        # Werkzeug takes a token with = inside for a list of parameters, and does not keep its text.
        token = given.token or request.headers["Authorization"].partition(" ")[2].strip(" \t")
        return token.encode("latin-1", "replace")  # WSGI gives a header's bytes as Latin-1
    return b""


def _is_cross_site(request: Request) -> bool:
    """Browsers say where a POST comes from, and no page can forge that. Other programs say nothing."""
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    source = request.headers.get("Origin", request.headers.get("Referer"))
    if source is None:
        return False
    hosts = (request.headers.get(name, "").split(",")[0] for name in ("Host", "X-Forwarded-Host"))
    try:
        return urlsplit(source).netloc.lower() not in {host.strip().lower() for host in hosts if host}
    except ValueError:
        return True
