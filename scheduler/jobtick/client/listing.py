"""Listing schedules: all of them in batches, or one page of a view. Both schedulers run these operations."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, get_args

from jobtick.model.selection import Selection
from jobtick.model.stored import Broken, StoredSchedule
from jobtick.store.connection.session import Session
from jobtick.store.schedules import catalog
from jobtick.store.schedules.catalog import View
from jobtick.store.scripts import Operation

# Up to this many are paged by id, so that rows stay put. Beyond it a page must cost the same at any size.
MOST_SORTED = 2000

Order = Literal["id", "next slot", "newest failure"]


@dataclass(frozen=True)
class Listed:
    """An id, and what is stored under it. `None` is an enqueued task, or a schedule that was just removed."""

    id: str
    schedule: StoredSchedule | Broken | None


@dataclass(frozen=True)
class Scan:
    """The schedules in order of id. Run each of `batches` in turn, so that only one is in memory."""

    total: int
    batches: Iterator[Operation[list[Listed]]]


@dataclass(frozen=True)
class Paging:
    page: int  # from 1
    size: int

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.size


@dataclass(frozen=True, kw_only=True)
class Page:
    rows: list[Listed]
    number: int  # the one asked for, or the last if there are fewer
    pages: int
    total: int
    complete: bool  # false when a search stopped at `MOST_SORTED` matches
    order: Order
    counts: dict[View, int] | None  # of a search: its matches in each view where they have all been found


def selection_of(failing: bool, group: str | None, tag: str | None) -> Selection:
    return Selection(failing=failing, group=group, tags=() if tag is None else (tag,))


def scan(session: Session, selection: Selection) -> Operation[Scan]:
    failing, tag = selection.failing and selection.covers_tasks, next(iter(selection.tags), None)
    found = yield from catalog.all_ids(failing=failing, group=None if tag else selection.group, tag=tag)
    ids = list(filter(selection.has_name, found))
    starts = range(0, len(ids), catalog.PAGE)
    return Scan(len(ids), (_batch(session, ids[start : start + catalog.PAGE], selection) for start in starts))


def page(session: Session, view: View, text: str, paging: Paging, tag: str | None = None) -> Operation[Page]:
    """One page of the schedules of a view whose ids contain `text`, and that have the tag."""
    order: Order = "id"
    complete, counts, sifted = True, None, bool(text or tag)
    if sifted:
        matches = yield from _search(view, text, tag)
        ids, complete = matches[view]
        total, counts = len(ids), {each: len(ids) for each, (ids, whole) in matches.items() if whole}
    else:
        _, total = yield from catalog.page_ids(view, 0, 1)
    pages = max(-(-total // paging.size), 1)
    paging = replace(paging, page=min(paging.page, pages))
    if not sifted and total > MOST_SORTED:
        order = "newest failure" if view == "failing" else "next slot"
        ids, _ = yield from catalog.page_ids(view, paging.offset, paging.size)
    else:
        if not sifted:
            ids, _ = yield from catalog.page_ids(view, 0, MOST_SORTED)
        ids = sorted(ids, key=lambda id: (id.casefold(), id))[paging.offset : paging.offset + paging.size]
    listed = yield from read(session, list(dict.fromkeys(ids)))
    rows = (
        [*_failing(listed, Counter(ids))] if view == "failing" else [each for each in listed if each.schedule]
    )
    if tag:  # its index may name too many
        rows = [
            each
            for each in rows
            if not isinstance(each.schedule, StoredSchedule) or tag in each.schedule.tags
        ]
    return Page(
        rows=rows, number=paging.page, pages=pages, total=total, complete=complete, order=order, counts=counts
    )


def _failing(listed: list[Listed], times: Counter[str]) -> Iterator[Listed]:
    """The index has a name once for a schedule that is failing, and once for a task."""
    for each in listed:
        is_well = isinstance(each.schedule, StoredSchedule) and not each.schedule.failing
        if not is_well:
            yield each
        if is_well or times[each.id] > 1:
            yield Listed(each.id, None)


def _search(wanted: View, text: str, tag: str | None) -> Operation[dict[View, tuple[list[str], bool]]]:
    found, complete = yield from catalog.search("all", text, MOST_SORTED, tag)
    matches: dict[View, tuple[list[str], bool]] = {
        view: ([id for id, own in found.items() if view in ("all", own)], complete) for view in get_args(View)
    }
    for view in get_args(View):
        large_tag = view != "all" and not (text or complete)
        if large_tag:  # a small view is quicker to go through than the tag
            ids, total = yield from catalog.page_ids(view, 0, MOST_SORTED, tag)
            matches[view] = ids, total <= MOST_SORTED
        if (view == "failing" and not large_tag) or (view == wanted != "all" and not matches[view][1]):
            found, whole = yield from catalog.search(view, text, MOST_SORTED, tag)
            matches[view] = list(found), whole
    return matches


def read(session: Session, ids: list[str]) -> Operation[list[Listed]]:
    found = {each.id: each for each in (yield from catalog.read_schedules(session, ids))}
    return [Listed(id, found.get(id)) for id in ids]


def _batch(session: Session, ids: list[str], selection: Selection) -> Operation[list[Listed]]:
    # An index can name more than is meant, such as a schedule for the failing task of the same name.
    return [
        Listed(each.id, None)
        if isinstance(each.schedule, StoredSchedule) and not selection.has_schedule(each.schedule)
        else each
        for each in (yield from read(session, ids))
    ]
