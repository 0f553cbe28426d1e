"""Operations that read runs and their output."""

import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from jobtick.errors import NotFoundError, shown
from jobtick.model.run import Run, RunState
from jobtick.model.values import check_count, check_name
from jobtick.store import definitions
from jobtick.store.scripts import Call, Operation
from jobtick.timing.instants import from_ms

MOST_RUNS = 5000
_PAGE = 100


class Entry(NamedTuple):
    """The outline of a run, or of a row of skipped or missed slots."""

    id: str
    state: RunState
    at: datetime
    slots: int


class Recent(NamedTuple):
    entries: list[Entry]  # newest first
    last_failed: str | None


def runs_of(id: str, limit: int) -> Operation[list[Run] | None]:
    """Newest first, or `None` if nothing is known under this id."""
    most = check_count(limit, "limit", 1, MOST_RUNS)
    answer = yield Call("history/list_ids", {"id": check_name(id, "id"), "most": most})
    if not answer["known"]:
        return None
    runs = (yield from read_runs(list(answer["ids"]))) + _readable(answer["removed"])
    runs = list({run.id: run for run in runs}.values())  # a script that failed may have listed one twice
    runs.sort(key=lambda run: (run.last_slot, run.id), reverse=True)
    return runs[:limit]


def read_runs(ids: Sequence[str]) -> Operation[list[Run]]:
    runs: list[Run] = []
    for offset in range(0, len(ids), _PAGE):
        runs += _readable((yield Call("history/read_runs", {"ids": ids[offset : offset + _PAGE]}))["runs"])
    return runs


def get_run(id: str) -> Operation[Run | None]:
    return next(iter((yield from read_runs([check_name(id, "run")]))), None)


def output(run_id: str, attempt: int | None) -> Operation[str]:
    run = yield from get_run(run_id)
    if run is None:
        raise NotFoundError(f"No run {shown(run_id)}. It may have left the history.")
    if attempt is not None and not 1 <= attempt <= len(run.attempts):
        raise NotFoundError(f"Run {run.id} has no attempt {attempt}. It has had {len(run.attempts)}.")
    answer = yield Call("history/read_output", {"run": run_id, "attempt": attempt or len(run.attempts)})
    return answer["output"] or ""


def _readable(texts: Sequence[Any]) -> list[Run]:
    runs = []
    for text in filter(None, texts):
        try:
            runs.append(definitions.decode_run(json.loads(text)))
        except definitions.DAMAGE:
            continue  # one damaged record must not hide the rest of the history
    return runs


def recent(ids: Sequence[str], count: int) -> Operation[dict[str, Recent]]:
    """The newest entries under each id, which is a schedule's or an enqueued task's."""
    found: list[Recent] = []
    while len(found) < len(ids):
        answer = yield Call("history/read_recent", {"ids": ids[len(found) :], "count": count})
        for history in answer["histories"]:
            entries = []
            for each in history["entries"]:
                with suppress(*definitions.DAMAGE):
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
        answer = yield Call("history/read_environments", {"subjects": subjects[len(found) :]})
        found += map(_env, answer["definitions"])
    return found


def _env(definition: str | None) -> dict[str, str]:
    try:
        return definitions.decode_work("", definition).env if definition else {}
    except definitions.DAMAGE:
        return {}
