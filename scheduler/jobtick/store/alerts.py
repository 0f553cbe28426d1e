"""A watchdog's operations."""

import json
from collections.abc import Collection, Mapping
from typing import NamedTuple

from jobtick.store.records import Incident, Process
from jobtick.store.scripts import Call, Operation, present


class Condition(NamedTuple):
    """Trouble that a watchdog sees now."""

    kind: str
    schedule: str | None
    message: str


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
    process: Process, seen_at: int, firing: Mapping[str, Condition], unsure: Collection[str]
) -> Operation[None]:
    request = {
        "process": present(**vars(process)),
        "seen_at": seen_at,
        "firing": {key: present(**each._asdict()) for key, each in firing.items()},
        "unsure": dict.fromkeys(unsure, True),
    }
    yield Call("alerts/reconcile", request)


def use_route(
    route: str, watchdog: str, keep_for: int, *, progress: str | None = None, after: str | None = None
) -> Operation[RouteView | None]:
    """Have the route for `keep_for` ms. Answers `None` if another watchdog has it."""
    answer = yield Call(
        "alerts/use_route",
        present(route=route, watchdog=watchdog, keep_for=keep_for, progress=progress, after=after),
    )
    if answer.get("taken"):
        return None
    announcements = [
        Announcement(
            each["position"], each["state"], each["at"], Incident.from_record(json.loads(each["incident"]))
        )
        for each in answer["announcements"]
    ]
    return RouteView(answer["progress"] or None, answer.get("newest") or None, announcements)
