"""Reads that only the dashboard needs. None changes anything."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from jobtick.model.run import RunState
from jobtick.store import definitions as codec
from jobtick.store.catalog import View
from jobtick.store.scripts import Call, Operation
from jobtick.timing.instants import from_ms


class Entry(NamedTuple):
    """The outline of a run, or of a row of skipped or missed slots."""

    id: str
    state: RunState
    at: datetime
    slots: int


class Recent(NamedTuple):
    entries: list[Entry]  # newest first
    last_failed: str | None


class Sample(NamedTuple):
    ids: list[str]
    total: int
    now: int


def search(view: View, text: str, most: int) -> Operation[tuple[list[str], bool]]:
    """The ids of a view that contain the text, in order, and whether those are all. It stops at `most`."""
    ids: set[str] = set()
    cursor = "0"
    while True:
        answer = yield Call("browse_search", {"view": view, "text": text, "cursor": cursor})
        ids.update(map(codec.public_id, answer["ids"]))
        if (cursor := answer["cursor"]) == "0" or len(ids) > most:
            return sorted(ids)[:most], len(ids) <= most


def recent(ids: Sequence[str], count: int) -> Operation[dict[str, Recent]]:
    """The newest entries under each id, which is a schedule's or an enqueued task's."""
    found: list[Recent] = []
    while len(found) < len(ids):
        answer = yield Call("browse_recent", {"ids": ids[len(found) :], "count": count})
        for history in answer["histories"]:
            entries = []
            for each in history["entries"]:
                with suppress(*codec.DAMAGE):
                    entries.append(
                        Entry(each["id"], RunState(each["state"]), from_ms(each["at"]), each["slots"])
                    )
            found.append(Recent(entries, history["failed"] or None))
    return dict(zip(ids, found, strict=True))


def environments(schedules: Sequence[str], runs: Sequence[str]) -> Operation[list[dict[str, str]]]:
    """The `env` of each schedule and then of each run, which keeps the one that it was made with."""
    subjects = [*({"schedule": id} for id in schedules), *({"run": id} for id in runs)]
    found: list[dict[str, str]] = []
    while len(found) < len(subjects):
        answer = yield Call("browse_environments", {"subjects": subjects[len(found) :]})
        found += map(_env, answer["definitions"])
    return found


def sample_due(span: int, most: int) -> Operation[Sample]:
    """An even pick of the schedules whose next run is due within `span` ms."""
    answer = yield Call("browse_sample", {"span": span, "most": most})
    return Sample(list(answer["ids"]), answer["total"], answer["now"])


def _env(definition: str | None) -> dict[str, str]:
    try:
        return codec.decode_work("", definition).env if definition else {}
    except codec.DAMAGE:
        return {}
