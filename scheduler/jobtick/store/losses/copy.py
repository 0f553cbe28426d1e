"""A ticker's copy of the schedules, and how it is kept in step with Redis.

What a client changes is in the log of changes, and is copied at the next tick or sweep. What runs change, such as
counts, is found by going through the states, which happens only if any run has started or ended.
"""

import zlib
from collections.abc import Iterator
from itertools import islice
from typing import Any

import msgspec

from jobtick.store.losses.marks import Mark
from jobtick.store.scripts import Call, Operation, present

MOST_SCHEDULES = 50_000
# Of ids, states and definitions. Python needs about 150 bytes more for each schedule.
MOST_BYTES = 32_000_000
MOST_REMOVALS = 10_000
# In ms, from the start of one pass over the states to the next.
PASS_EVERY = 45_000
_WHOLE, _STATES = 500, 1000  # in one call
_COMPRESSED_FROM = 400


class _Version(msgspec.Struct):
    """What changes in a state when its definition does. Revisions alone start again after a loss."""

    rev: int
    created: int
    edited: int = 0


_version_of = msgspec.json.Decoder(_Version, strict=False).decode


class _LostError(Exception):
    """Redis no longer has the data that this is a copy of."""


class Copy:
    def __init__(self, mark: Mark) -> None:
        self.removals: dict[str, int] = {}  # when each of the latest was removed
        self.processes: dict[
            str, int | bool
        ] = {}  # by their marks' names; for one that is gone, its last report
        self.groups: dict[str, list[str]] = {}
        self._mark = mark
        self._records: dict[str, bytes] = {}  # a state, a line break, and a definition that may be compressed
        self._bytes = 0
        self._total = 0
        self._full = False
        self._head = self._roster = self._activity = ""
        self._last_head = ""
        self._passed_at: int | None = None
        self._wanted: dict[str, None] = {}  # to read whole
        self._unchecked: list[str] = []  # in this pass over the states
        self._cursor: str | None = "0"  # of a scan for ids that it lacks

    @property
    def ids(self) -> list[str]:
        return list(self._records)

    @property
    def uncopied(self) -> int:
        """How many schedules it has no room for."""
        return max(self._total - len(self._records), 0) if self._full else 0

    @property
    def busy(self) -> bool:
        return bool(self._wanted or self._unchecked or self._cursor or self._head != self._last_head)

    def get(self, id: str) -> tuple[str, str]:
        """A schedule's state and definition."""
        state, _, definition = self._records[id].partition(b"\n")
        return state.decode(), (
            definition if definition[:1] == b"{" else zlib.decompress(definition)
        ).decode()

    def hear_of(self, head: str) -> None:
        """The latest change that Redis has."""
        self._last_head = head

    def start_again(self) -> None:
        """For data that may differ anywhere. What it has stays until it has been read again."""
        self._unchecked, self._cursor, self._full, self._roster = self.ids, "0", False, ""

    def step(self, now: int, head: str, roster: str) -> Operation[None]:
        """One bounded step, after a sweep that gave these three. It makes no call if nothing has changed."""
        self.hear_of(head)
        passing = self._passed_at is None or abs(now - self._passed_at) >= PASS_EVERY
        try:
            if passing or roster != self._roster or (head != self._head and not self._wanted):
                yield from self._read_news(passing)
        except _LostError:
            return
        yield from self.go_on()

    def go_on(self) -> Operation[None]:
        """One bounded step of what is left, while it is `busy`."""
        try:
            if self._head != self._last_head and not self._wanted:
                yield from self._read_news(passing=False)
            if self._cursor and len(self._wanted) < _WHOLE:
                answer = yield Call("schedules/scan", {"cursor": self._cursor})
                self._cursor = None if answer["cursor"] == "0" or self._full else answer["cursor"]
                self._want(id for id in answer["ids"] if id not in self._records)
            if self._unchecked:
                yield from self._check_states()
            if self._wanted:
                yield from self._read_whole()
        except _LostError:
            self._wanted, self._unchecked, self._cursor, self._last_head = {}, [], None, self._head

    def _read(self, script: str, **request: object) -> Operation[dict[str, Any]]:
        answer: dict[str, Any] = yield Call(script, present(mark=self._mark.fields(), **request))
        if answer.get("lost"):
            raise _LostError
        return answer

    def _read_news(self, passing: bool) -> Operation[None]:
        request = {"head": self._head, "roster": self._roster, "activity": passing or None}
        answer = yield from self._read("losses/read_news", **request)
        if answer.get("behind"):
            self.start_again()
        self._head, self._roster, self._total = answer["head"], answer["roster"], answer["total"]
        if len(answer["ids"]) < _STATES:
            self._last_head = self._head
        self._want(iter(answer["ids"]))
        if "processes" in answer:
            self.processes = dict(answer["processes"])
            self.groups = {name: list(words) for name, words in answer["groups"].items()}
        if passing:
            if answer["activity"] != self._activity and not self._unchecked:
                self._activity, self._unchecked = answer["activity"], self.ids
            if self._total > len(self._records) and not self._full:
                self._cursor = self._cursor or "0"
            self._passed_at = answer["now"]

    def _want(self, ids: Iterator[str]) -> None:
        self._wanted.update((id, None) for id in ids if not self._full or id in self._records)

    def _check_states(self) -> Operation[None]:
        ids = self._unchecked[-_STATES:]
        answer = yield from self._read("losses/read_records", ids=ids)
        del self._unchecked[-_STATES:]
        for id, text in zip(ids, answer["states"], strict=True):
            old, _, definition = self._records.get(id, b"").partition(b"\n")
            if not old or (state := (text or "").encode()) == old:
                continue
            if (version := _version(state)) and version == _version(old):
                self._keep(id, state, definition)
            else:
                self._wanted[id] = None

    def _read_whole(self) -> Operation[None]:
        ids = list(islice(self._wanted, _WHOLE))
        answer = yield from self._read("losses/read_records", ids=ids, whole=True)
        removals = dict(answer["removals"])
        for id, state, text in zip(ids, answer["states"], answer["definitions"], strict=False):
            del self._wanted[id]
            self.removals.pop(id, None)
            if text and text[0] == "{" and _version(state or ""):
                definition = text.encode()
                large = len(definition) >= _COMPRESSED_FROM
                self._keep(id, state.encode(), zlib.compress(definition, 1) if large else definition)
            elif self._drop(id):
                self._full = False
            if id in removals:
                self.removals[id] = removals[id]
        for id in list(islice(self.removals, max(len(self.removals) - MOST_REMOVALS, 0))):
            del self.removals[id]

    def _keep(self, id: str, state: bytes, definition: bytes) -> None:
        record, old = state + b"\n" + definition, self._records.get(id)
        size = self._bytes + len(record) + (-len(old) if old else len(id))
        if size > MOST_BYTES or (not old and len(self._records) >= MOST_SCHEDULES):
            self._drop(id)
            self._full = True
        else:
            self._records[id], self._bytes = record, size

    def _drop(self, id: str) -> bool:
        if record := self._records.pop(id, None):
            self._bytes -= len(id) + len(record)
        return bool(record)


def _version(state: str | bytes) -> _Version | None:
    try:
        return _version_of(state)
    except msgspec.DecodeError:
        return None
