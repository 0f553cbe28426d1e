"""Operations that read runs and their output."""

import itertools
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, NamedTuple

from jobtick.errors import NotFoundError, shown
from jobtick.model.results import shown_result
from jobtick.model.run import Run, RunState, attempts_made
from jobtick.model.values import check_choice, check_count, check_name
from jobtick.store import definitions
from jobtick.store.monitoring import secret_sources
from jobtick.store.monitoring.audit import differences, tasks_to_look_up
from jobtick.store.scripts import Call, Operation, present
from jobtick.timing.instants import from_ms

# How many runs are listed unless more are asked for, and how many may be.
MOST_RUNS = 5000
LONGEST_LISTING = 1_000_000
_IDS = 1000
_PAGE = 100


class Entry(NamedTuple):
    """The outline of a run, or of a row of skipped or missed slots."""

    id: str
    state: RunState
    at: datetime
    slots: int
    ended: datetime | None = None  # if it had an attempt


class Recent(NamedTuple):
    entries: list[Entry]  # newest first
    last_failed: str | None


class RunDefinition(NamedTuple):
    """What a run was made with."""

    fields: dict[str, Any]  # as JSON values, without the defaults
    changes: dict[str, list[Any]] | None  # to its schedule since, masked; `None` if it has no schedule
    upstream: dict[str, Any]  # the result of each schedule that it follows, as people see it
    unresolved: bool  # it has failed, and no other run's success makes that good
    earlier: dict[
        int, "RunDefinition"
    ]  # before a retry gave it another definition, by the last attempt that had it

    def of_attempt(self, number: int) -> "RunDefinition":
        return next((each for last, each in self.earlier.items() if 0 < number <= last), self)


def check_state(state: RunState | str | None) -> RunState | None:
    return None if state is None else RunState(check_choice(state, "state", tuple(RunState)))


def runs_of(id: str, limit: int, state: RunState | str | None = None) -> Operation[list[Run] | None]:
    """Newest first, or `None` if nothing is known under this id."""
    most, wanted = check_count(limit, "limit", 1, LONGEST_LISTING), check_state(state)
    request = present(id=check_name(id, "id"), state=wanted)
    found: dict[str, Run] = {}  # a script that failed may have listed one twice
    # Active runs of all states share their sets, so there it may take any number of ids to find enough.
    sifting = bool(wanted and wanted.active)
    step = _IDS if sifting else min(most, _IDS)
    for first in itertools.count(0, step):
        answer = yield Call("history/list_ids", {**request, "first": first, "last": first + step - 1})
        if not answer["known"] and not first:
            return None
        runs = yield from read_runs([each for ids in answer["lists"] for each in ids], wanted)
        removed = filter(None, map(_readable, answer["removed"]))
        runs += (run for run in removed if wanted in (None, run.state))
        found |= {run.id: run for run in runs}
        if (
            all(len(ids) < step for ids in answer["lists"])
            or (len(found) if sifting else first + step) >= most
        ):
            break
    return sorted(found.values(), key=lambda run: (run.last_slot, run.id), reverse=True)[:limit]


def active_ids(name: str, of: Literal["schedule", "task"]) -> Operation[list[str]]:
    ids: set[str] = set()
    request = {"id": name, "only": of, "state": RunState.QUEUED}  # any active state gives them all
    for first in itertools.count(0, _IDS):
        lists = (yield Call("history/list_ids", {**request, "first": first, "last": first + _IDS - 1}))[
            "lists"
        ]
        ids.update(*lists)
        if all(len(each) < _IDS for each in lists):
            break
    return sorted(ids)


def read_runs(ids: Sequence[str], state: RunState | None = None) -> Operation[list[Run]]:
    runs: list[Run] = []
    done = 0
    while done < len(ids):
        answer = yield Call("history/read_runs", present(ids=ids[done : done + _PAGE], state=state))
        done += len(answer["runs"])
        for each in filter(None, answer["runs"]):
            if run := _readable(each["record"], answer["definitions"], each):
                runs.append(run)
    return runs


def get_run(id: str) -> Operation[Run | None]:
    return next(iter((yield from read_runs([check_name(id, "run")]))), None)


def run_with_key(task: str, key: str) -> Operation[Run | None]:
    """One that the history has dropped has no arguments."""
    answer = yield Call("history/read_key", {"task": check_name(task, "task"), "key": check_name(key, "key")})
    if "run" not in answer:
        return None
    return (yield from get_run(answer["run"]["id"])) or definitions.decode_outline(answer["run"])


def definition_of_run(run_id: str) -> Operation[RunDefinition | None]:
    """`None` for slots that became no run, and for a run that is not on record."""
    answer = yield Call("history/read_definition", {"run": run_id})
    if not (definition := answer.get("definition")):
        return None
    upstream = {}
    with suppress(*definitions.DAMAGE):
        texts = json.loads(answer.get("upstream", "{}"))
        upstream = {id: shown_result(text) for id, text in texts.items()}
    id, now = answer["name"], answer.get("present")
    every = [definition, *(each["definition"] for each in answer.get("earlier", ()))]
    tasks = {task for text in every for task in tasks_to_look_up(id, text, now)} if now else ()
    named = (yield from secret_sources.read(tasks=list(tasks))).parameters

    def made(text: str, earlier: dict[int, RunDefinition]) -> RunDefinition:
        changes = differences(id, text, now, named) if now else None
        return RunDefinition(
            dict(definitions.stored_fields(text)), changes, upstream, "unresolved" in answer, earlier
        )

    return made(
        definition, {each["last"]: made(each["definition"], {}) for each in answer.get("earlier", ())}
    )


def output(run_id: str, attempt: int | None) -> Operation[str]:
    run = yield from get_run(run_id)
    if run is None:
        raise NotFoundError(f"No run {shown(run_id)}. It may have left the history.")
    made = attempts_made(run)
    if attempt is not None and not 1 <= attempt <= made:
        raise NotFoundError(f"Run {run.id} has no attempt {attempt}. It has had {made}.")
    answer = yield Call("history/read_output", {"run": run_id, "attempt": attempt or made})
    return answer["output"] or "[The output was dropped, to make room for other runs.]\n" * bool(
        answer.get("dropped")
    )


def _readable(
    text: str, by_revision: Mapping[str, str] | None = None, facts: Mapping[str, Any] | None = None
) -> Run | None:
    try:
        record, fact = json.loads(text), (facts or {}).get
        definition = (by_revision or {}).get(str(record.get("rev")))
        return definitions.decode_run(record, definition, fact("result"), fact("queue"), fact("wait"))
    except definitions.DAMAGE:
        return None  # one damaged record must not hide the rest of the history


def recent(ids: Sequence[str], count: int, tasks: bool = False) -> Operation[dict[str, Recent]]:
    """The newest entries under each id, which is a schedule's or a task's. With `tasks`, always the latter."""
    found: list[Recent] = []
    while len(found) < len(ids):
        answer = yield Call("history/read_recent", {"ids": ids[len(found) :], "count": count, "tasks": tasks})
        for history in answer["histories"]:
            entries = []
            for each in history["entries"]:
                with suppress(*definitions.DAMAGE):
                    entries.append(
                        Entry(
                            each["id"],
                            RunState(each["state"]),
                            from_ms(each["at"]),
                            each["slots"],
                            definitions.time_or_none(each.get("ended")),
                        )
                    )
            found.append(Recent(entries, history["failed"] or None))
    return dict(zip(ids, found, strict=True))
