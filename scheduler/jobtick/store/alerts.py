"""A watchdog's operations."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from jobtick.store.processes import Process
from jobtick.store.scripts import Call, Operation, present
from jobtick.store.survey import Incident


class Announcement(NamedTuple):
    position: str
    state: str
    at: int
    incident: Incident


class RouteView(NamedTuple):
    progress: str | None
    newest: str | None
    announcements: list[Announcement]


def reconcile(
    process: Process, seen_at: int, firing: Mapping[str, dict[str, Any]], unsure: Collection[str]
) -> Operation[None]:
    request = {
        "process": vars(process),
        "seen_at": seen_at,
        "firing": firing,
        "unsure": dict.fromkeys(unsure, True),
    }
    yield Call("reconcile", request)


def use_route(
    route: str, watchdog: str, hold: int, *, progress: str | None = None, after: str | None = None
) -> Operation[RouteView | None]:
    """`None` if another watchdog has the route."""
    answer = yield Call(
        "route", present(route=route, watchdog=watchdog, hold=hold, progress=progress, after=after)
    )
    if answer.get("taken"):
        return None
    announcements = [
        Announcement(each["position"], each["state"], each["at"], Incident.from_text(each["incident"]))
        for each in answer["announcements"]
    ]
    return RouteView(answer["progress"] or None, answer.get("newest") or None, announcements)
