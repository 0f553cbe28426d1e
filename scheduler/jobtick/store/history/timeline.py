"""Lists the runs since some time, across schedules and tasks."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import count
from math import inf
from typing import NamedTuple

from jobtick.model.keywords import Duration, Time
from jobtick.model.moments import back_from, read_moment
from jobtick.model.run import Run, RunState
from jobtick.model.values import check_count, check_name, check_tag
from jobtick.store.history.reading import LONGEST_LISTING, Dated, check_state, read_dated, runs_of
from jobtick.store.records import TASK_MARK
from jobtick.store.schedules.catalog import all_ids, server_time
from jobtick.store.scripts import Call, Operation, present

_IDS = 1000
_HISTORIES = 200
_DEEPEST_STEP = 1000
# About how many runs and histories one page may read. An entry of an index counts for a half.
MOST_READ = 5000
# The schedules of a tag that has up to this many are looked at one by one.
_FEW_TAGGED = 1000


class RecentRuns(NamedTuple):
    runs: list[Run]  # the active ones, and then the latest to end
    since: int
    whole_since: int  # later than `since`, if a history's bounds may have dropped runs of that span


class Filter(NamedTuple):
    name: str | None = None  # of a schedule or task
    tag: str | None = None
    state: RunState | None = None


class RunPage(NamedTuple):
    runs: list[Dated]
    more: bool
    complete: bool  # false if it stopped looking, so that some which belong here may be missing
    whole_since: int = 0


@dataclass
class _History:
    id: str  # as it is stored
    state: RunState | None
    latest: int  # no run has ended later
    unread: Counter[str] = field(default_factory=Counter)  # its totals, less the runs read so far
    oldest: dict[str, int] = field(default_factory=dict)  # for each state, the earliest end read so far


def runs(
    name: str | None, since: Duration | Time | None, state: RunState | str | None, limit: int
) -> Operation[list[Run]]:
    if name is not None and since is None:
        return (yield from runs_of(name, limit, state)) or []
    return (yield from runs_since(None if name is None else [name], since, state, limit)).runs


def runs_since(
    names: Sequence[str] | None, since: Duration | Time | None, state: RunState | str | None, limit: int
) -> Operation[RecentRuns]:
    """Those of the schedules and tasks with these names, or of all. Active runs count whenever they began."""
    most, wanted = check_count(limit, "limit", 1, LONGEST_LISTING), check_state(state)
    moment = 0 if since is None else read_moment(since, "since")
    now = yield from server_time()
    search = _Search(back_from(now, moment), now, wanted, most)
    if names is not None:
        ids = [mark + check_name(name, "id") for name in names for mark in ("", TASK_MARK)]
        for offset in range(0, len(ids), _HISTORIES):
            yield from search.read([_History(id, wanted, now) for id in ids[offset : offset + _HISTORIES]])
    else:
        if wanted is None or wanted.active:
            yield from search.scan_active()
        for ending in RunState:
            if not ending.active and wanted in (None, ending):
                yield from search.follow_index(ending)
    return RecentRuns([run for _, run in search.best()], search.since, search.whole_since)


def ended_page(wanted: Filter, since: int, before: tuple[int, str] | None, most: int) -> Operation[RunPage]:
    """The latest runs whose time and id come before `before`, at a cost that does not grow with the data."""
    ids, now = (yield from _ids_of(wanted)), (yield from server_time())
    search = _Search(since, now, wanted.state, most + 1, before, wanted.tag, MOST_READ)
    # Histories that have gone on since then come last, as there is no telling which of them have anything.
    for earliest, latest in [(0, before[0]), (before[0] + 1, None)] if before else [(0, None)]:
        for ending in RunState:
            if not ending.active and wanted.state in (None, ending):
                yield from search.follow_index(ending, earliest, latest, ids)
    found = search.best()
    return RunPage(found[:most], len(found) > most, search.complete, search.whole_since)


def active_page(wanted: Filter, most: int) -> Operation[RunPage]:
    """Some active runs: those that are running, and then the oldest of those found."""
    request = present(ids=(yield from _ids_of(wanted)), tag=wanted.tag, state=wanted.state, most=most + 1)
    answer = yield Call("history/list_active", request)
    ids = list(answer["ids"])
    found = [each for each in (yield from read_dated(ids[:most], wanted.state)) if each.run.state.active]
    found.sort(key=lambda each: (each.run.state != RunState.RUNNING, each.at, each.run.id))
    return RunPage(found, len(ids) > most, len(ids) > most or not answer["cut"])


def _ids_of(wanted: Filter) -> Operation[list[str] | None]:
    """The stored ids that can match, if they are few."""
    if wanted.name is not None:
        return [check_name(wanted.name, "id"), TASK_MARK + wanted.name]
    if wanted.tag is None:
        return None
    ids = yield from all_ids(tag=check_tag(wanted.tag), most=_FEW_TAGGED + 1)
    return ids if len(ids) <= _FEW_TAGGED else None


class _Search:
    def __init__(
        self,
        since: int,
        now: int,
        wanted: RunState | None,
        most: int,
        before: tuple[int, str] | None = None,
        tag: str | None = None,
        room: float = inf,
    ) -> None:
        self.since = self.whole_since = since
        self.complete = True
        self._before, self._tag, self._room = before, tag, room
        self._now, self._wanted, self._most = now, wanted, most
        self._found: dict[str, Dated] = {}
        # Once it has enough, nothing that ended before this can get in.
        self._floor = since

    def best(self) -> list[Dated]:
        return heapq.nlargest(
            self._most, self._found.values(), key=lambda each: (each.run.state.active, each.at, each.run.id)
        )

    def _keep(self, runs: Iterable[Dated]) -> None:
        for each in runs:
            if each.run.state.active:
                timely = bool(self._wanted) or each.at <= self._now + 1000  # a delayed run is not recent
            else:
                timely = each.at >= self._floor and not (
                    self._before and (each.at, each.run.id) >= self._before
                )
            if timely and self._wanted in (None, each.run.state):
                self._found[each.run.id] = each
        if len(self._found) >= self._most:
            best = self.best()
            self._found = {each.run.id: each for each in best}
            self._floor = self._now if best[-1].run.state.active else best[-1].at

    def scan_active(self) -> Operation[None]:
        cursor = "0"
        while True:
            answer = yield Call("history/scan_active", present(cursor=cursor, state=self._wanted))
            self._keep((yield from read_dated(list(answer["ids"]))))
            if (cursor := answer["cursor"]) == "0" or len(self._found) >= self._most:
                return

    def _may_go_on(self) -> bool:
        self.complete = self.complete and self._room > 0
        return self.complete

    def follow_index(
        self, ending: RunState, earliest: int = 0, latest: int | None = None, ids: list[str] | None = None
    ) -> Operation[None]:
        """Reads the histories whose latest such ending is in that span."""
        # A page must have all the runs of its last millisecond to choose from, or the next would skip some.
        ties = self._room != inf
        for offset in count(0, _IDS):
            request = present(
                state=ending, since=max(self._floor, earliest), upto=latest, ids=ids, tag=self._tag
            )
            answer = yield Call("history/list_latest", {**request, "offset": offset, "count": _IDS})
            words = list(answer["latest"])
            histories = [
                _History(id, ending, int(at)) for id, at in zip(words[::2], words[1::2], strict=True)
            ]
            histories.sort(key=lambda each: -each.latest)
            step = min(_HISTORIES, self._most)
            for start in range(0, len(histories), step):
                if len(self._found) >= self._most and histories[start].latest + ties <= self._floor:
                    return
                yield from self.read(histories[start : start + step])
            self._room -= _IDS / 2 * answer["more"]
            if not (answer["more"] and self._may_go_on()):
                return

    def read(self, histories: list[_History]) -> Operation[None]:
        """Each step goes further into those that had not yet reached the start of the span."""
        first, size = 0, 2
        while histories:
            deeper: list[_History] = []
            while histories:
                if not self._may_go_on():
                    return
                subjects = [present(id=each.id, state=each.state) for each in histories]
                request = present(subjects=subjects, first=first, last=first + size - 1, tag=self._tag)
                request |= present(ended_by=self._before and self._before[0])
                listed = list((yield Call("history/list_many", request))["histories"])
                found = yield from read_dated([id for each in listed for ids in each["lists"] for id in ids])
                self._keep(found)
                self._room -= len(listed) + len(found)
                runs = {each.run.id: each for each in found}
                for history, each in zip(histories, listed, strict=False):
                    if not first:
                        history.unread.update(each["totals"])
                        history.unread[history.state or ""] -= each["passed"]
                    pages = [
                        ([runs[id] for id in ids if id in runs], len(ids) == size) for ids in each["lists"]
                    ]
                    if self._goes_on(history, pages):
                        deeper.append(history)
                histories = histories[len(listed) :]
            histories, first, size = deeper, first + size, min(size * 3, _DEEPEST_STEP)

    def _goes_on(self, history: _History, pages: list[tuple[list[Dated], bool]]) -> bool:
        more = False
        for page, full in pages:
            for at, run in page:
                history.unread[run.state] -= run.slots
                history.oldest[run.state] = min(at, history.oldest.get(run.state, at))
            if full and any(run.state.active for _, run in page):
                more = more or len(self._found) < self._most
            elif full:
                more = more or not page or any(at >= self._floor for at, _ in page)
        if not more and len(self._found) < self._most:
            for state, unread in history.unread.items():
                if unread > 0 and history.state in (None, state):
                    self.whole_since = max(
                        self.whole_since, history.oldest.get(state, history.latest if history.state else 0)
                    )
        return more
