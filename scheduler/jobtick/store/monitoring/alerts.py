"""A watchdog's operations."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from jobtick.store import definitions
from jobtick.store.records import Incident, Process
from jobtick.store.scripts import Call, Confirm, Operation, present

# The hashes of open incidents.
OPEN = ("conditions", "incidents")
_PAGE = 250


class Condition(NamedTuple):
    """Trouble that a watchdog sees now. Its fields are an incident's."""

    kind: str
    schedule: str | None
    message: str
    queue: str | None = None
    run: str | None = None
    worker: str | None = None
    task: str | None = None  # in place of a schedule

    @property
    def key(self) -> str:
        return keys_of(self.kind, self.task or self.schedule or self.queue or "")[bool(self.task)]


class Announcement(NamedTuple):
    position: str
    state: str
    at: int
    key: str
    incident: Incident


@dataclass(frozen=True, slots=True)
class Subject:
    """What holds under a key, which is a kind of trouble and whom it concerns."""

    key: str
    incident: Incident | None
    tags: tuple[str, ...] = ()
    group: str | None = None
    silenced: int = 0  # the end of its schedule's latest silence
    exists: bool = False  # whether these three are from a schedule or task that is there now

    @property
    def open_incident(self) -> Incident:
        assert self.incident
        return self.incident

    @property
    def is_task(self) -> bool:
        return self.key.startswith("task:")

    def about(self, incident: Incident) -> "Subject":
        """The same for another incident. Those of a schedule that is gone go by what they began with."""
        if self.exists:
            return Subject(self.key, incident, self.tags, self.group, self.silenced, True)
        return Subject(self.key, incident, incident.tags, incident.group)


def keys_of(kind: str, name: str) -> tuple[str, ...]:
    """Those of a schedule's and of a task's incident of this kind."""
    return f"{kind}:{name}", f"task:{kind}:{name}"


class Closing(NamedTuple):
    cursor: str
    seen: Collection[str]
    unsure: Collection[str]


def reconcile(
    process: Process,
    seen_at: int,
    opening: Iterable[Condition],
    closing: Closing | None = None,
    *,
    if_room: bool = False,
) -> Operation[str]:
    """Answers the cursor from which closing goes on."""
    request = {
        "process": present(**vars(process)),
        "seen_at": seen_at,
        "opening": {each.key: present(**each._asdict()) for each in opening},
        "if_room": if_room,
    }
    if closing:
        request |= {"cursor": closing.cursor, "seen": dict.fromkeys(closing.seen, True)}
        request["unsure"] = dict.fromkeys(closing.unsure, True)
    return str((yield Call("monitoring/reconcile", request, confirm=Confirm.IF_PROMPT))["cursor"])


def read_news(after: str, most: int) -> Operation[tuple[list[Announcement], str]]:
    """The announcements after a position, and the position of the last."""
    news: list[Announcement] = []
    for _ in range(0, most, _PAGE):
        page = (yield Call("monitoring/read_news", {"after": after, "most": _PAGE}))["announcements"]
        for each in page:
            after = each["position"]
            with suppress(*definitions.DAMAGE):
                record = json.loads(each["incident"])
                incident = Incident.from_record(record)
                key = keys_of(incident.kind, incident.schedule or incident.queue or "")["task" in record]
                news.append(Announcement(after, each["state"], each["at"], key, incident))
        if len(page) < _PAGE:
            break
    return news, after


def read_subjects(keys: Sequence[str], *, whole: bool = False) -> Operation[list[Subject]]:
    """Unless it is `whole`, an incident comes without its output."""
    found: list[Subject] = []
    for offset in range(0, len(keys), _PAGE):
        answer = yield Call("monitoring/read_open", {"keys": keys[offset : offset + _PAGE], "whole": whole})
        found += map(_subject, answer["found"])
    return found


def scan_subjects(hash: str, cursor: str) -> Operation[tuple[list[Subject], str]]:
    answer = yield Call("monitoring/read_open", {"hash": hash, "cursor": cursor})
    return list(map(_subject, answer["found"])), answer["cursor"]


def _subject(found: dict[str, Any]) -> Subject:
    incident = None
    with suppress(*definitions.DAMAGE):
        incident = Incident.from_record(found["incident"])
    if "schedule" not in found:
        return Subject(found["key"], None).about(incident) if incident else Subject(found["key"], None)
    now = found["schedule"] or {}
    return Subject(
        found["key"], incident, tuple(now.get("tags", ())), now.get("group"), now.get("silenced", 0), True
    )


class RouteTakenError(Exception):
    """Another watchdog delivers on it now."""


class Held(NamedTuple):
    edition: str  # changes with what is stored
    now: int


class Hold(NamedTuple):
    """A watchdog's claim to a route. Each use renews it for `keep_for` ms, or raises `RouteTakenError`."""

    route: str
    watchdog: str
    keep_for: int

    def take(self) -> Operation[Held]:
        answer = yield from self._use()
        return Held(answer["edition"], answer["now"])

    def release(self) -> Operation[Held]:
        return self._replace(keep_for=0).take()

    def load(self) -> Operation[tuple[dict[str, str], str | None]]:
        """The fields that say what the route has been sent, and its progress."""
        fields: dict[str, str] = {}
        cursor = "0"
        while True:
            answer = yield from self._use(cursor=cursor)
            words = list(answer["fields"])
            fields.update(zip(words[::2], words[1::2], strict=True))
            if (cursor := answer["cursor"]) == "0":
                return fields, answer["progress"] or None

    def save(
        self, edition: str, fields: Mapping[str, str | None], progress: str | None = None
    ) -> Operation[None]:
        """A field with no text is deleted."""
        yield from self._use(
            edition=edition,
            set=[word for field, text in fields.items() if text for word in (field, text)],
            delete=[field for field, text in fields.items() if not text],
            progress=progress,
        )

    def _use(self, **request: object) -> Operation[dict[str, Any]]:
        answer: dict[str, Any] = yield Call("monitoring/use_route", present(**self._asdict(), **request))
        if answer.get("taken"):
            raise RouteTakenError
        return answer
