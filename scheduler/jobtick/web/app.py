"""Puts the Flask application together: its routes, its guard, its headers and its error pages."""

from typing import Any
from urllib.parse import quote

from flask import Flask, make_response, redirect, render_template, request
from jinja2 import StrictUndefined
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from jobtick.client.admin import AdminClient
from jobtick.errors import JobtickError, NotFoundError, ScheduleError, StateError, UnavailableError
from jobtick.model.alert_kinds import AlertKind
from jobtick.model.roles import ROLES
from jobtick.model.run import RunState
from jobtick.model.schedule import FIELDS, TIMINGS
from jobtick.reports import wording
from jobtick.reports.masked import masked
from jobtick.reports.state_looks import LOOKS
from jobtick.web import api, charts, filters, links, pages
from jobtick.web.access import Gate

MOST_BODY_BYTES = 16 * 1024
_OPEN_TO_ALL = ("static", "api.probe")
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}
_ERRORS = (
    (ScheduleError, 400, "That request is not valid"),
    (NotFoundError, 404, "Not found"),
    (StateError, 409, "That cannot be done now"),
    (UnavailableError, 503, "Redis is unreachable"),
    (JobtickError, 503, "Redis cannot be used"),
)
_FILTERS = (
    *(filters.span, filters.relative, filters.seconds_between, filters.clock, wording.count),
    *(filters.unnamed, filters.prose, filters.plain, filters.field, filters.arguments, filters.progress),
    *(filters.children, filters.waited),
    *(filters.with_link, filters.attempt_state, filters.grouped, filters.with_times, charts.hour_bars),
    *(charts.run_bars, charts.day_bars, charts.lane_marks, charts.hour_ticks, charts.later),
)
_GLOBALS = {
    "link_to": links.link_to,
    "asset": links.asset,
    "fields": list(FIELDS),
    "roles": ROLES,
    "timings": TIMINGS,
    "looks": LOOKS,
    "AlertKind": AlertKind,
    "RunState": RunState,
}


class _Dashboard(Flask):
    """Whatever a route gives to a template, or answers as JSON, is masked here."""

    def __init__(self, jobs: AdminClient) -> None:
        super().__init__("jobtick.web")
        self._sources = jobs.secret_sources

    def update_template_context(self, context: dict[str, Any]) -> None:
        context.update(masked(context, self._sources))
        super().update_template_context(context)

    def make_response(self, rv: Any) -> Any:
        return super().make_response(masked(rv, self._sources) if isinstance(rv, dict | tuple | list) else rv)


def assemble(jobs: AdminClient, gate: Gate, read_only: bool) -> Flask:
    app = _Dashboard(jobs)
    app.config.update(MAX_CONTENT_LENGTH=MOST_BODY_BYTES, SEND_FILE_MAX_AGE_DEFAULT=86400)
    app.url_map.merge_slashes = False  # its redirect would name a host, which is wrong behind a proxy
    app.jinja_options = {"undefined": StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.filters.update({each.__name__: each for each in _FILTERS})
    app.jinja_env.globals.update(_GLOBALS, read_only=read_only, prefix=jobs.prefix)
    app.register_blueprint(pages.routes(jobs, read_only))
    app.register_blueprint(api.routes(jobs, read_only))

    @app.before_request
    def guard() -> Response | None:
        if not request.environ.get("PATH_INFO") and request.script_root:
            # Relative links need the slash, and a browser keeps its password for the folder that asked.
            return redirect(f"./{quote(request.script_root.rpartition('/')[2])}/", 308)
        if request.endpoint not in _OPEN_TO_ALL:
            gate.check(request)
        return None

    @app.after_request
    def finish(response: Response) -> Response:
        gate.sign_in(request, response)
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    app.register_error_handler(JobtickError, _our_error)
    app.register_error_handler(HTTPException, _http_error)
    return app


def _our_error(error: JobtickError) -> Response:
    status, title = next((status, title) for kind, status, title in _ERRORS if isinstance(error, kind))
    return _error_page(status, title, str(error))


def _http_error(error: HTTPException) -> Response:
    status = error.code or 500
    message = "Nothing is at this address." if status == 404 else error.description or error.name
    response = _error_page(status, error.name.capitalize(), message)
    response.headers.extend((name, value) for name, value in error.get_headers() if name != "Content-Type")
    return response


def _error_page(status: int, title: str, message: str) -> Response:
    if request.path.split("/")[1] in ("api", "metrics"):
        return make_response({"error": message}, status)
    return make_response(render_template("error.html", status=status, title=title, message=message), status)
