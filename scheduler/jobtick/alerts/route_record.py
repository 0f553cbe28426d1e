"""Loads and saves a route's state, which is in Redis so that any watchdog can go on from it."""

from typing import NamedTuple

from jobtick.alerts.route_state import RouteState
from jobtick.store.monitoring.alerts import Hold
from jobtick.store.scripts import Operation

_FIELDS_AT_ONCE = 2000


class _Stored(NamedTuple):
    edition: str  # a number that only grows, and who wrote it
    fields: dict[str, str]
    progress: str | None

    @property
    def number(self) -> int:
        return int(self.edition.partition(" ")[0] or 0)


class RouteRecord:
    """It remembers only what Redis has confirmed, so a round that fails halfway leaves nothing behind here."""

    def __init__(self, hold: Hold, part_of: str | None) -> None:
        self._hold = hold
        self._part_of = part_of
        self._stored = self._newest = _Stored("", {}, None)

    def load(self) -> Operation[tuple[RouteState, int]]:
        """Takes the route, and answers its state and the time. If Redis has lost data, the newest state seen holds."""
        edition, now = yield from self._hold.take()
        if not edition or edition != self._stored.edition:
            self._stored = _Stored(edition, *(yield from self._hold.load()))
        if self._stored.number >= self._newest.number:
            self._newest = self._stored
        _, fields, progress = self._newest
        if self._part_of and not progress:
            fields, progress = yield from self._hold._replace(route=self._part_of, keep_for=0).load()
        return RouteState.decode(fields, progress), now

    def save(self, state: RouteState, now: int) -> Operation[None]:
        return self._write(state.fields(), state.progress(), now)

    def save_progress(self, state: RouteState, now: int) -> Operation[None]:
        return self._write(self._stored.fields, state.progress(), now)

    def _write(self, fields: dict[str, str], progress: str, now: int) -> Operation[None]:
        """Only what differs. Keys go first: if the rest never follows, those that name no alert count as absent."""
        old = self._stored
        if (fields, progress) == (old.fields, old.progress):
            return
        changed = {name for name, _ in old.fields.items() ^ fields.items()} if fields != old.fields else set()
        number = max(now, self._newest.number + 1)
        keys, alerts = (
            [name for name in changed if name[0] != "="],
            [name for name in changed if name[0] == "="],
        )
        while len(keys) > _FIELDS_AT_ONCE:
            yield from self._hold.save(
                f"{number} part", {key: fields.get(key) for key in keys[-_FIELDS_AT_ONCE:]}
            )
            del keys[-_FIELDS_AT_ONCE:]
        edition = f"{number} {self._hold.watchdog}"
        yield from self._hold.save(edition, {name: fields.get(name) for name in keys + alerts}, progress)
        self._stored = self._newest = _Stored(edition, fields, progress)
