"""The routes for programs: the JSON API, the metrics and the probe."""

from typing import Any

from flask import Blueprint, Response

from jobtick.errors import StoreError
from jobtick.monitoring import metrics
from jobtick.store.catalog import server_time
from jobtick.store.connection.link import Link
from jobtick.web import actions, details, params
from jobtick.web.forecast import forecast
from jobtick.web.listing import listing
from jobtick.web.status import status

Json = dict[str, Any]


def routes(link: Link, read_only: bool) -> Blueprint:
    api = Blueprint("api", __name__)

    @api.get("/api/", strict_slashes=False)
    def index() -> Json:
        return {
            "get": ["status", "schedules", "schedule?id=", "runs?id=", "run?id=", "forecast"],
            "post": []
            if read_only
            else ["pause?id=", "resume?id=", "trigger?id=", "cancel?id=", "retry?id="],
        }

    @api.get("/api/status")
    def system() -> Json:
        return link.run(status())

    @api.get("/api/schedules")
    def schedules() -> Json:
        return link.run(listing(link, params.view(), params.search(), params.paging()))

    @api.get("/api/schedule")
    def schedule() -> Json:
        return link.run(details.schedule(link, params.id()))

    @api.get("/api/runs")
    def runs() -> Json:
        return link.run(details.history_page(params.id(), params.paging()))

    @api.get("/api/run")
    def run() -> Json:
        return link.run(details.run(params.id(), params.number("attempt", 10**6)))

    @api.get("/api/forecast")
    def next_day() -> Json:
        return link.run(forecast(link))

    @api.post("/api" + actions.ROUTE)
    def act(action: str) -> Json:
        return actions.perform(link, action, params.id(), read_only)

    @api.get("/metrics")
    def prometheus() -> Response:
        return Response(metrics.exposition(link), content_type=metrics.CONTENT_TYPE)

    @api.get("/healthz")
    def probe() -> Response:
        try:
            link.run(server_time())
        except StoreError:
            return Response("unavailable\n", 503, mimetype="text/plain")
        return Response("ok\n", mimetype="text/plain")

    return api
