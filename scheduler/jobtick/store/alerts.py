"""A watchdog's operations."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from jobtick.store import definitions
from jobtick.store.processes import Process
from jobtick.store.scripts import Call, Operation, present


@dataclass(frozen=True, kw_only=True)
class Incident:
    id: str
    kind: str
    since: int
    schedule: str | None = None
    message: str | None = None  # of those that a watchdog opened; the rest are told by the fields below
    run: str | None = None
    reason: str | None = None
    error: str | None = None
    exit_code: int | None = None
    log_tail: str | None = None
    slots: int | None = None
    lateness: int | None = None

    @classmethod
    def from_text(cls, text: str) -> "Incident":
        record = {name: value for name, value in json.loads(text).items() if name in cls.__dataclass_fields__}
        if "schedule" in record:
            record["schedule"] = definitions.public_id(record["schedule"])
        return cls(**record)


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
    yield Call("alerts/reconcile", request)


def use_route(
    route: str, watchdog: str, hold: int, *, progress: str | None = None, after: str | None = None
) -> Operation[RouteView | None]:
    """`None` if another watchdog has the route."""
    answer = yield Call(
        "alerts/use_route", present(route=route, watchdog=watchdog, hold=hold, progress=progress, after=after)
    )
    if answer.get("taken"):
        return None
    announcements = [
        Announcement(each["position"], each["state"], each["at"], Incident.from_text(each["incident"]))
        for each in answer["announcements"]
    ]
    return RouteView(answer["progress"] or None, answer.get("newest") or None, announcements)
