"""Which alerts go to which route."""

import re
from collections.abc import Collection, Sequence
from functools import partial

from jobtick.alerts.planner import RouteConfig
from jobtick.alerts.routes import LOG_ROUTE, Route, url_routes
from jobtick.errors import ScheduleError
from jobtick.model.values import check_tag


def tagged_routes(text: str) -> list[tuple[str, Route]]:
    found = re.fullmatch(r"((?:(?!://).)+)=([A-Za-z][\w+.-]*://.*)", text)
    if not found:
        raise ScheduleError(
            "Invalid value for route, not shown (write TAG=URL, such as db=https://ops.example.com/db)"
        )
    tag = check_tag(found[1], "route")
    return [(tag, route) for route in url_routes(found[2])]


def configure_routes(
    general: Sequence[Route], tagged: Sequence[tuple[str, Route]], repeat: int | None, dashboard: str | None
) -> list[tuple[Route, RouteConfig]]:
    """A route that is named twice is there once. The general ones get what no tag claims."""
    rest = {route.key: route for route in general or [LOG_ROUTE]}
    claimed = {tag for tag, _ in tagged}

    def wants(key: str, own: set[str], tags: Collection[str]) -> bool:
        return not own.isdisjoint(tags) or (key in rest and claimed.isdisjoint(tags))

    return [
        (
            route,
            RouteConfig(
                partial(wants, key, {tag for tag, each in tagged if each.key == key}), repeat, dashboard
            ),
        )
        for key, route in (rest | {route.key: route for _, route in tagged}).items()
    ]
