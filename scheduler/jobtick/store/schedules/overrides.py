"""Operations that set and end overrides."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jobtick.errors import StateError, shown
from jobtick.model import overrides
from jobtick.model.keywords import Duration, Time
from jobtick.model.planner import Timing
from jobtick.model.stored import Broken, StoredSchedule
from jobtick.model.values import check_name
from jobtick.store import definitions
from jobtick.store.connection.session import Session
from jobtick.store.monitoring.audit import By, differences, new_call
from jobtick.store.schedules import changes, overriding, pauses
from jobtick.store.schedules.catalog import Stored, require_schedule, require_stored, unreadable
from jobtick.store.schedules.follows import check_follows
from jobtick.store.schedules.redefining import Entry, entry_of
from jobtick.store.scripts import Confirm, Operation, present


class Request(NamedTuple):
    id: str
    fields: Mapping[str, object]
    until: Duration | Time | None = None
    reason: str | None = None
    version: int | None = None  # that the schedule must still have
    whole: bool = (
        False  # it says all that is to hold, as a form does, so nothing of an earlier override stays
    )


def override(session: Session, request: Request) -> Operation[StoredSchedule]:
    """What it does not give stays as an earlier override has it: other fields, the end and the reason."""
    _, about, by = yield from _check(session, request)

    def plan(found: Stored, timing: Timing) -> dict[str, Any] | None:
        return _change(found, request, about)

    yield from changes.change_each(session, [request.id], by, plan)
    return (yield from require_schedule(session, request.id))


def preview(session: Session, request: Request) -> Operation[StoredSchedule]:
    """The schedule as `override` would leave it."""
    found, about, _ = yield from _check(session, request)
    if not (change := _change(found, request, about)):
        return found.schedule
    state: dict[str, Any] = {**found.state, "override": change["override"] or None}
    if (move := change.get("move")) is not None:
        state |= {"next": move.get("at"), "due": move.get("due"), "nominal": move.get("nominal")}
    text = json.dumps(present(**state | present(pause=change.get("pause"))))
    schedule = definitions.decode_schedule(request.id, change["definition"], text, session.prefix, found.now)
    if isinstance(schedule, Broken):
        raise unreadable(schedule)
    return schedule


def _check(session: Session, request: Request) -> Operation[tuple[Stored, dict[str, Any], By]]:
    id, by = check_name(request.id, "id"), new_call(request.reason)
    overrides.check_names(request.fields)
    found = yield from require_stored(session, id)
    fields = _fields(found, request)
    in_force = overrides.laid_over(_own(found).schedule, fields)
    if "follows" in fields:
        yield from check_follows([in_force])
    ends = yield from pauses.fix_end(request.until)
    by = yield from pauses.with_reason_masked(session, [id], by)
    return found, present(ends=ends, actor=by["actor"], reason=by.get("reason")), by


def _earlier(found: Stored, request: Request) -> Mapping[str, Any]:
    """The record of the override that the request adds to, if there is one."""
    record: Mapping[str, Any] = {} if request.whole else found.state.get("override", {})
    return record if record.get("ends", found.now + 1) > found.now else {}


def _fields(found: Stored, request: Request) -> dict[str, object]:
    given = present(**request.fields)
    if not (given or request.until or request.reason):
        return {}
    return overrides.added_to(json.loads(_earlier(found, request).get("fields", "{}")), given)


def _change(found: Stored, request: Request, about: Mapping[str, object]) -> dict[str, Any] | None:
    _check_version(found, request.version)
    about = {**_earlier(found, request), **about}
    if not (laid := overriding.lay(_own(found).schedule, _fields(found, request), about)):
        return _clearing(found)
    if laid.record == found.state.get("override"):
        return None
    return _audited(overriding.begin(laid, found.definition, found.state, found.now), "overridden", found)


def clear(
    session: Session, id: str, reason: str | None, version: int | None = None
) -> Operation[StoredSchedule]:
    def plan(found: Stored, timing: Timing) -> dict[str, Any] | None:
        _check_version(found, version)
        return _clearing(found)

    by = yield from pauses.with_reason_masked(session, [check_name(id, "id")], new_call(reason))
    yield from changes.change_each(session, [id], by, plan)
    return (yield from require_schedule(session, id))


def _clearing(found: Stored) -> dict[str, Any] | None:
    if "override" not in found.state:
        return None
    return _audited(overriding.end(_own(found), found.definition, found.state, found.now), "reverted", found)


def end_expired(session: Session, ids: Sequence[str]) -> Operation[list[str]]:
    """For a ticker. Answers the ids of those that it has ended."""

    def plan(found: Stored, timing: Timing) -> dict[str, Any] | None:
        if "override" not in found.state or found.state["override"].get("ends", found.now + 1) > found.now:
            return None
        change = overriding.expire(_own(found), found.definition, found.state, timing, found.now)
        return _audited(change, "reverted", found)

    by: By = {**new_call("the override has ended"), "actor": "ticker"}
    return (yield from changes.change_each(session, ids, by, plan, confirm=Confirm.NEVER))


def _own(found: Stored) -> Entry:
    return entry_of(definitions.own_definition(found.schedule.id, found.definition, found.state))


def _check_version(found: Stored, version: int | None) -> None:
    if version not in (None, definitions.version_of(found.state)):
        raise StateError(
            f"Someone else has changed {shown(found.schedule.id)} meanwhile, so nothing was saved. "
            "Look at how it stands now, and then try again."
        )


def _audited(change: dict[str, Any], action: str, found: Stored) -> dict[str, Any]:
    old: Mapping[str, Any] = found.state.get("override", {})
    diff = differences(found.schedule.id, found.definition, change["definition"], {})
    if action == "overridden":
        diff |= pauses.until_change(old.get("ends"), change["override"].get("ends"))
    return change | {"action": action, "diff": json.dumps(diff, separators=(",", ":"))}
