"""What a route has been told and has yet to be sent. It is kept in Redis, so that any watchdog can go on from it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from jobtick.alerts.alert import Alert
from jobtick.store.definitions import DAMAGE
from jobtick.store.monitoring.alerts import Held, Hold
from jobtick.store.scripts import Operation

_FIELDS_AT_ONCE = 2000


@dataclass
class SentAlert:
    """An alert whose last state on this route is "firing". It is resolved when it has no member left."""

    alert: Alert
    total: int  # how many incidents it began with
    opened: int
    said_at: int
    members: dict[str, str] = field(default_factory=dict)  # the id of each open incident, by its key


class Pending(NamedTuple):
    alert: Alert
    key: str | None = None  # of a single incident, whose schedule's silence holds it back


class RouteState:
    """In the hash, `=ID` holds a word, and an incident's key holds its id and its word's."""

    def __init__(self) -> None:
        self.position = "0-0"  # in the announcements
        self.pending: list[Pending] = []
        self.words: dict[str, SentAlert] = {}
        self.word_of: dict[str, SentAlert] = {}  # by key
        # It has had no round yet, or only rounds from a release that kept no words.
        self.is_new = True
        self.inherited = False
        self._edition = ""
        self._saved = ""
        self._changed_keys: set[str] = set()
        self._changed_words: set[str] = set()

    def told(self, key: str) -> str | None:
        """The id of the incident that the route takes to be open."""
        return self.word_of[key].members[key] if key in self.word_of else None

    def add(self, word: SentAlert) -> None:
        self.words[word.alert.incident] = word
        self.word_of.update(dict.fromkeys(word.members, word))
        self._changed_keys.update(word.members)
        self.touch(word)

    def touch(self, word: SentAlert) -> None:
        self._changed_words.add(word.alert.incident)

    def leave(self, key: str) -> SentAlert:
        word = self.word_of.pop(key)
        del word.members[key]
        self._changed_keys.add(key)
        return word

    def drop(self, word: SentAlert) -> None:
        del self.words[word.alert.incident]
        self.touch(word)

    def save(self, hold: Hold, now: int) -> Operation[None]:
        """Keys go first. If the rest never follows, loading passes over those that name no word."""
        progress = self._progress()
        if progress == self._saved and not (self._changed_keys or self._changed_words):
            return
        stamp = max(now, _stamp(self._edition) + 1)
        keys = list(self._changed_keys)
        while len(keys) > _FIELDS_AT_ONCE:
            yield from hold.save(f"{stamp} part", dict(self._key_fields(keys[-_FIELDS_AT_ONCE:])))
            del keys[-_FIELDS_AT_ONCE:]
        edition = f"{stamp} {hold.watchdog}"
        yield from hold.save(edition, dict([*self._key_fields(keys), *self._word_fields()]), progress)
        self._edition, self._saved = edition, progress
        self._changed_keys, self._changed_words = set(), set()

    def _progress(self) -> str:
        pending = [{**each.alert.to_json(), "key": each.key} for each in self.pending]
        return json.dumps({"position": self.position, "pending": pending, "words": True})

    def _key_fields(self, keys: list[str]) -> Iterator[tuple[str, str | None]]:
        for key in keys:
            word = self.word_of.get(key)
            yield key, f"{word.members[key]} {word.alert.incident}" if word else None

    def _word_fields(self) -> Iterator[tuple[str, str | None]]:
        for id in self._changed_words:
            word = self.words.get(id)
            yield (
                f"={id}",
                json.dumps([word.alert.to_json(), word.total, word.opened, word.said_at]) if word else None,
            )

    def refreshed(self, hold: Hold, held: Held) -> "Operation[RouteState]":
        """The account as Redis has it. If Redis has lost its writes, this one is put back at the next save."""
        if self._edition and held.edition == self._edition:
            return self
        fields, progress = yield from hold.load()
        if _stamp(held.edition) < _stamp(self._edition):
            self._changed_keys |= {*self.word_of, *(name for name in fields if name[0] != "=")}
            self._changed_words |= {*self.words, *(name[1:] for name in fields if name[0] == "=")}
            self._saved = ""
            return self
        account = RouteState()
        account._read(fields, progress)
        account._edition = held.edition
        return account

    def _read(self, fields: dict[str, str], progress: str | None) -> None:
        with suppress(*DAMAGE):
            record = json.loads(progress or "")
            self.pending = [Pending(Alert.from_json(each), each.get("key")) for each in record["pending"]]
            self.position, self.is_new, self.inherited = record["position"], False, "words" not in record
            self._saved = progress or ""
        for name, text in fields.items():
            if name[0] == "=":
                with suppress(*DAMAGE):
                    alert, *numbers = json.loads(text)
                    self.words[name[1:]] = SentAlert(Alert.from_json(alert), *numbers[:3])
        for key, text in fields.items():
            incident, _, id = text.partition(" ")
            if key[0] != "=" and id in self.words:
                self.word_of[key] = self.words[id]
                self.words[id].members[key] = incident
            elif key[0] != "=":
                self._changed_keys.add(key)


def _stamp(edition: str) -> int:
    return int(edition.partition(" ")[0] or 0)
