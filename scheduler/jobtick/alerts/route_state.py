"""What a route has been sent and has yet to be sent, and the texts that stand for that in Redis. No I/O."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from jobtick.alerts.alert import Alert
from jobtick.store.definitions import DAMAGE


@dataclass
class SentAlert:
    """An alert whose last state on this route is "firing". It is resolved when it has no member left."""

    alert: Alert
    total: int  # how many incidents it began with
    opened: int
    sent_at: int
    members: dict[str, str] = field(default_factory=dict)  # the id of each open incident, by its key


class Pending(NamedTuple):
    alert: Alert
    key: str | None = None  # of a single incident, whose schedule's silence holds it back


class RouteState:
    def __init__(self) -> None:
        self.position = "0-0"  # in the announcements
        self.pending: list[Pending] = []
        self.sent: dict[str, SentAlert] = {}  # by the alert's `incident`
        self.by_key: dict[str, SentAlert] = {}
        self.is_new = True  # it has had no round yet
        self.position_only = False  # what it was sent is not on record, but for how far it had read

    def incident_under(self, key: str) -> str | None:
        """The id of the incident that the route takes to be open."""
        return self.by_key[key].members[key] if key in self.by_key else None

    def add(self, sent: SentAlert) -> None:
        self.sent[sent.alert.incident] = sent
        self.by_key.update(dict.fromkeys(sent.members, sent))

    def remove_member(self, key: str) -> SentAlert:
        sent = self.by_key.pop(key)
        del sent.members[key]
        return sent

    def progress(self) -> str:
        pending = [{**each.alert.to_json(), "key": each.key} for each in self.pending]
        return json.dumps({"position": self.position, "pending": pending})

    def fields(self) -> dict[str, str]:
        """An incident's key holds its id and its alert's, and `=ID` holds that alert."""
        fields: dict[str, str] = {}
        for id, sent in self.sent.items():
            fields |= {key: f"{incident} {id}" for key, incident in sent.members.items()}
            fields[f"={id}"] = json.dumps([sent.alert.to_json(), sent.total, sent.opened, sent.sent_at])
        return fields

    @classmethod
    def decode(cls, fields: Mapping[str, str], progress: str | None) -> Self:
        """What is damaged counts as absent, and so does a key that names no alert."""
        state = cls()
        with suppress(*DAMAGE):
            record = json.loads(progress or "")
            state.pending = [Pending(Alert.from_json(each), each.get("key")) for each in record["pending"]]
            state.position, state.is_new = record["position"], False
            state.position_only = "position_only" in record
        for name, text in fields.items():
            if name[0] == "=":
                with suppress(*DAMAGE):
                    alert, *numbers = json.loads(text)
                    state.sent[name[1:]] = SentAlert(Alert.from_json(alert), *numbers[:3])
        for key, text in fields.items():
            incident, _, id = text.partition(" ")
            if key[0] != "=" and (sent := state.sent.get(id)):
                state.by_key[key], sent.members[key] = sent, incident
        return state
