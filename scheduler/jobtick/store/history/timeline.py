"""Lists runs by time, across schedules and tasks."""

import heapq
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from jobtick.errors import ScheduleError
from jobtick.model import search
from jobtick.model.keywords import Duration, Time
from jobtick.model.moments import back_from, read_moment
from jobtick.model.run import Run, RunState
from jobtick.model.values import check_count, check_name, check_queue, check_tag
from jobtick.store.history.reading import LONGEST_LISTING, check_state, read_runs, runs_of
from jobtick.store.schedules.catalog import all_ids, server_time
from jobtick.store.scripts import Call, Operation, present
from jobtick.store.steps.listing import children_of
from jobtick.timing.instants import to_ms

# How many entries one script reads of an index, and how many owners or packs it looks into.
_ENTRIES = 1000
_OWNERS = 200
_SEARCHED_AT_ONCE = 5000

# When a run ended, and its id.
Entry = tuple[int, str]


class Dated(NamedTuple):
    at: int  # when it ended, or its slot if it is active
    run: Run


class RecentRuns(NamedTuple):
    runs: list[Run]  # the active ones, and then the latest to end
    since: int
    whole_since: int  # later than `since`, if histories have dropped runs of that span


class Filter(NamedTuple):
    name: str | None = None  # of a schedule or task
    tag: str | None = None
    state: RunState | None = None
    where: Mapping[str, str] | None = None  # as `search.matches` takes it


class RunPage(NamedTuple):
    runs: list[Dated]
    more: bool
    last: Entry | None = None  # for the next page to go on from
    whole_since: int = 0


def runs(
    name: str | None,
    since: Duration | Time | None,
    state: RunState | str | None,
    limit: int,
    parent: str | None,
    where: Mapping[str, object] | None = None,
) -> Operation[list[Run]]:
    if where is not None:
        conditions, most = search.check_conditions(where), check_count(limit, "limit", 1, LONGEST_LISTING)
        newest = yield from runs(name, since, state, search.MOST_SEARCHED + 1, parent)
        found = [run for run in newest[: search.MOST_SEARCHED] if search.matches(run, conditions)][:most]
        if len(found) < most and len(newest) > search.MOST_SEARCHED:
            warnings.warn(search.CUT_SHORT, RuntimeWarning, stacklevel=4)
        return found
    if parent is not None:
        if name is not None or since is not None:
            raise ScheduleError(f"Both parent and {'an id' if since is None else 'since'} given. Keep one.")
        most = check_count(limit, "limit", 1, LONGEST_LISTING)
        return (yield from children_of(check_name(parent, "parent"), check_state(state), most))
    if name is not None and since is None:
        return (yield from runs_of(name, limit, state)) or []
    return (yield from runs_since(None if name is None else [name], since, state, limit)).runs


def runs_since(
    names: Sequence[str] | None, since: Duration | Time | None, state: RunState | str | None, limit: int
) -> Operation[RecentRuns]:
    """Those of the schedules and tasks with these names, or of all. Active runs count whenever they began."""
    most, wanted = check_count(limit, "limit", 1, LONGEST_LISTING), check_state(state)
    moment = 0 if since is None else read_moment(since, "since")
    names = None if names is None else [check_name(name, "id") for name in names]
    now = yield from server_time()
    start = back_from(now, moment)
    active = yield from _active(names, None, wanted, most, due_by=None if wanted else now + 1000)
    found = [run for _, run in sorted(active, key=lambda each: (each.at, each.run.id), reverse=True)][:most]
    if len(found) == most or (wanted and wanted.active):
        return RecentRuns(found, start, start)
    page = yield from _Search(wanted, start, None, most - len(found)).page(names)
    return RecentRuns(found + [run for _, run in page.runs], start, max(start, page.whole_since))


def ended_page(wanted: Filter, since: int, before: Entry | None, most: int) -> Operation[RunPage]:
    """The latest runs that come before that entry."""
    if wanted.where:
        return (yield from _matching_page(wanted, wanted.where, since, before, most))
    merge = _Search(wanted.state, since, before, most)
    if wanted.tag is None:
        return (yield from merge.page(None if wanted.name is None else [check_name(wanted.name, "id")]))
    tagged = yield from all_ids(tag=check_tag(wanted.tag))
    return (yield from merge.page([id for id in tagged if wanted.name in (None, id)], schedules_only=True))


def _matching_page(
    wanted: Filter, where: Mapping[str, str], since: int, before: Entry | None, most: int
) -> Operation[RunPage]:
    """If it has looked at as many runs as a search may, the page is short and has `more`."""
    found: list[Dated] = []
    for _ in range(search.MOST_SEARCHED // _SEARCHED_AT_ONCE):
        page = yield from ended_page(wanted._replace(where=None), since, before, _SEARCHED_AT_ONCE)
        found += (each for each in page.runs if search.matches(each.run, where))
        if len(found) > most:
            return RunPage(found[:most], True, (found[most - 1].at, found[most - 1].run.id), page.whole_since)
        if not (before := page.last):
            break
    return page._replace(runs=found)


def active_page(wanted: Filter, most: int) -> Operation[RunPage]:
    """Some active runs: those that are running, and then the oldest of those found."""
    names = None if wanted.name is None else [check_name(wanted.name, "id")]
    tag = None if wanted.tag is None else check_tag(wanted.tag)
    found = yield from _active(names, tag, wanted.state, search.MOST_SEARCHED if wanted.where else most + 1)
    cut_short = len(found) >= search.MOST_SEARCHED
    found = [each for each in found if search.matches(each.run, wanted.where or {})]
    found.sort(key=lambda each: (each.run.state != RunState.RUNNING, each.at, each.run.id))
    return RunPage(found[:most], len(found) > most or cut_short)


def on_queue(queue: str) -> Operation[list[str]]:
    """The ids of its active runs."""
    ids: dict[str, None] = {}
    for state in (RunState.QUEUED, RunState.RETRYING, RunState.WAITING, RunState.RUNNING):
        answer: dict[str, Any] = {"cursor": None}
        while "cursor" in answer:
            request = present(state=state, queue=check_queue(queue), most=_ENTRIES, cursor=answer["cursor"])
            answer = yield Call("history/list_active", request)
            ids.update(dict.fromkeys(answer["ids"]))
    return list(ids)


def waiting_on(queue: str, wait: str, offset: int, count: int) -> Operation[list[Run]]:
    """Some of the runs in one of a queue's counts: "worker", or one of the snapshot's `WAITS`."""
    ids: list[str] = []
    answer: dict[str, Any] = {"cursor": None}
    while "cursor" in answer and len(ids) < offset + count:
        request = present(
            state=RunState.QUEUED, queue=queue, wait=wait, most=_ENTRIES, cursor=answer["cursor"]
        )
        answer = yield Call("history/list_active", request)
        ids += answer["ids"]
    return (yield from read_runs(ids[offset : offset + count], RunState.QUEUED))


def _active(
    names: Sequence[str] | None,
    tag: str | None,
    wanted: RunState | None,
    most: int,
    due_by: int | None = None,
) -> Operation[list[Dated]]:
    """At least `most`, if there are so many. With `due_by`, it leaves out those that are delayed beyond that."""
    found: dict[str, Dated] = {}
    for state in (RunState.RUNNING, RunState.WAITING, RunState.RETRYING, RunState.QUEUED):
        answer = {"cursor": None} if wanted in (None, state) and names != [] else {}
        while "cursor" in answer and len(found) < most:
            request = present(state=state, names=names, tag=tag, due_by=due_by, cursor=answer["cursor"])
            answer = yield Call("history/list_active", {**request, "most": min(most - len(found), _ENTRIES)})
            for run in (yield from read_runs(list(answer["ids"]), state)):
                found[run.id] = Dated(to_ms(run.scheduled_for), run)
    return list(found.values())


class _Search:
    """Merges the latest entries of the indexes by time, and of the packs."""

    def __init__(self, state: RunState | None, since: int, before: Entry | None, most: int) -> None:
        self._states = [state] if state else [each for each in RunState if not each.active]
        self._since, self._before, self._most = since, before, most
        self._entries: list[Entry] = []
        self._gone = 0

    def page(self, names: Sequence[str] | None, schedules_only: bool = False) -> Operation[RunPage]:
        if names is None:
            start = yield from self._read_indexes({})
            if RunState.SUCCEEDED in self._states:
                yield from self._read_packs(0)
                yield from self._read_packs(start)  # those that have moved up their index meanwhile
        for offset in range(0, len(names or ()), _OWNERS):
            some = (names or ())[offset : offset + _OWNERS]
            yield from self._read_indexes({"names": some, "schedules_only": schedules_only})
        entries, more = self._entries[: self._most], len(self._entries) > self._most
        found = {run.id: run for run in (yield from read_runs([id for _, id in entries]))}
        dated = [Dated(at, found[id]) for at, id in entries if id in found and not found[id].state.active]
        oldest = entries[-1][0] if more else self._since
        next_second = self._gone - self._gone % 1000 + 1000
        whole_since = next_second if self._gone >= max(oldest, 1) else 0
        return RunPage(dated, more, entries[-1] if more else None, whole_since)

    def _read(self, request: dict[str, Any]) -> Operation[dict[str, Any]]:
        request = present(states=self._states, since=self._since, before=self._before) | request
        answer: dict[str, Any] = yield Call("history/list_ended", request)
        entries = {*self._entries, *((at, id) for at, id in answer["entries"])}
        # One more than a page, to tell whether there are more. Then nothing older can get in.
        self._entries, self._gone = heapq.nlargest(self._most + 1, entries), max(self._gone, answer["gone"])
        if len(self._entries) > self._most:
            self._since = self._entries[-1][0]
        return answer

    def _read_indexes(self, request: dict[str, Any]) -> Operation[int]:
        """Answers the time at which it began."""
        step = min(self._most + 1, _ENTRIES)
        pending, began = [request | {"most": step}], 0
        while pending:
            request = pending.pop()
            answer = yield from self._read(request)
            began = began or answer["now"]
            if rest := request.get("names", ())[answer.get("read", 0) :]:
                pending.append(request | {"names": rest})
            if step <= self._most:
                pending += ({"most": step, **each} for each in answer["unfinished"])
        return began

    def _read_packs(self, since: int) -> Operation[None]:
        """Each pack with a success since the start of the page has to be looked into."""
        answer: dict[str, Any] = {"packs_before": None}
        while "packs_before" in answer:
            request = present(packs_since=max(since, self._since), packs_before=answer["packs_before"])
            answer = yield from self._read({**request, "packs": _OWNERS})
