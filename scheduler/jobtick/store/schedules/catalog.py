"""Operations that read schedules."""

import json
from collections.abc import Sequence
from typing import Literal, NamedTuple

from jobtick.errors import NotFoundError, StateError, StoreError, shown, suggestion
from jobtick.model.stored import Broken, StoredSchedule
from jobtick.model.values import check_name
from jobtick.store import definitions
from jobtick.store.connection.session import Session
from jobtick.store.records import StateRecord
from jobtick.store.scripts import Call, Confirm, Operation, present

PAGE = 500
View = Literal["all", "active", "paused", "finished", "failing"]


def server_time() -> Operation[int]:
    return int((yield Call("schedules/read", {"ids": []}))["now"])


def read_schedules(session: Session, ids: Sequence[str]) -> Operation[list[StoredSchedule | Broken]]:
    """Those of the schedules that exist, in the order of `ids`."""
    found: list[StoredSchedule | Broken] = []
    done = 0
    while done < len(ids):
        asked = ids[done : done + PAGE]
        answer = yield Call("schedules/read", {"ids": asked})
        for id, texts in zip(asked, answer["schedules"], strict=False):
            if schedule := _decode(session, id, texts, answer["now"]):
                found.append(schedule)
            done += 1
    return found


def get_schedule(session: Session, id: str) -> Operation[StoredSchedule | None]:
    for schedule in (yield from read_schedules(session, [check_name(id, "id")])):
        if isinstance(schedule, Broken):
            raise unreadable(schedule)
        return schedule
    return None


def require_schedule(session: Session, id: str) -> Operation[StoredSchedule]:
    return (yield from require_stored(session, id)).schedule


class Stored(NamedTuple):
    """A schedule with the records that it was read from, for planning a change."""

    schedule: StoredSchedule
    definition: str
    state: StateRecord
    now: int


def external_refusal(id: str, action: str) -> StateError:
    return StateError(
        f"Cannot {action} {shown(id)}: it is external, so only `jobtick exec` runs it, once for each slot. "
        "Run its command by hand, on its own host."
    )


def require_stored(session: Session, id: str) -> Operation[Stored]:
    [found] = yield from read_stored(session, [check_name(id, "id")])
    if found is None:
        raise (yield from not_found(id))
    if isinstance(found, Broken):
        raise unreadable(found)
    return found


def read_stored(
    session: Session, ids: Sequence[str], confirm: Confirm | None = None
) -> Operation[list[Stored | Broken | None]]:
    """What is under the first of these ids, and under as many more as fit in one answer."""
    answer = yield Call("schedules/read", {"ids": ids}, confirm=confirm)
    return [
        Stored(schedule, texts["definition"], json.loads(texts["state"]), answer["now"])
        if isinstance(schedule := _decode(session, id, texts, answer["now"]), StoredSchedule)
        else schedule
        for id, texts in zip(ids, answer["schedules"], strict=False)
    ]


def _decode(session: Session, id: str, texts: dict[str, str], now: int) -> StoredSchedule | Broken | None:
    definition, state = texts["definition"], texts["state"]
    if definition or (state and '"removed":true' not in state):
        return definitions.decode_schedule(id, definition, state, session.prefix, now)
    return None


def unreadable(broken: Broken) -> StoreError:
    return StoreError(
        f"Schedule {shown(broken.id)} cannot be read ({broken.reason}). Upsert it again, or remove it."
    )


def not_found(id: str, what: str = "schedule") -> Operation[NotFoundError]:
    some, _ = yield from page_ids("all", 0, 1000)
    return NotFoundError(
        f"No {what} {shown(id)}.{suggestion(id, some) or ' `jobtick list` shows the schedules.'}"
    )


def all_ids(
    *, failing: bool = False, group: str | None = None, tag: str | None = None, most: int | None = None
) -> Operation[list[str]]:
    """Ids in order, from the first index that is named. With `most`, the scan ends once it has that many."""
    members = f"group:{group}" if group is not None else f"tag:{tag}" if tag else None
    request = present(failing=failing or None, set=None if failing else members)
    ids: set[str] = set()
    cursor = "0"
    while True:
        answer = yield Call("schedules/scan", {**request, "cursor": cursor})
        ids.update(answer["ids"])
        if (cursor := answer["cursor"]) == "0" or (most is not None and len(ids) >= most):
            return sorted(ids)


def page_ids(view: View, offset: int, count: int, tag: str | None = None) -> Operation[tuple[list[str], int]]:
    """Some ids of a view, by next slot or newest failure, and how many it has in all."""
    answer = yield Call("schedules/page", present(view=view, offset=offset, count=count, tag=tag))
    return list(answer["ids"]), answer["total"]


class Sample(NamedTuple):
    ids: list[str]
    weight: float  # how many schedules each stands for


def search(
    view: View, text: str, most: int, tag: str | None = None
) -> Operation[tuple[dict[str, View], bool]]:
    """Up to `most` ids of a view that contain the text, each with its own view, and whether those are all."""
    found: dict[str, View] = {}
    cursor = "0"
    while True:
        answer = yield Call("schedules/search", present(view=view, text=text, cursor=cursor, tag=tag))
        found.update(zip(answer["ids"], answer["views"], strict=True))
        if (cursor := answer["cursor"]) == "0" or len(found) > most:
            return dict(sorted(found.items())[:most]), len(found) <= most


def scan_due(due_by: int, cursor: str) -> Operation[tuple[list[str], str]]:
    """One step through the schedules that may start a run by then. The cursor is "0" at the start and the end."""
    answer = yield Call("schedules/scan", {"due_by": due_by, "cursor": cursor})
    return list(answer["ids"]), answer["cursor"]


def sample_due(span: int, most: int) -> Operation[tuple[int, list[Sample]]]:
    """Redis's time, and even picks of the schedules that may start a run within `span` ms."""
    answer = yield Call("schedules/sample", {"span": span, "most": most})
    return answer["now"], [Sample(list(each["ids"]), each["weight"]) for each in answer["samples"]]


def tags(most: int, like: str | None = None) -> Operation[list[str]]:
    """With `like`, those that differ from it only in the case of ASCII letters."""
    return list((yield Call("schedules/read_tags", present(most=most, like=like)))["tags"])
