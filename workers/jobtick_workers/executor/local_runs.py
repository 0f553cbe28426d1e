"""Takes a run to its end with no Redis, for `run_task`: through every suspension, and with its children."""

import itertools
from dataclasses import replace
from functools import partial
from typing import cast

from jobtick.model.enqueue_request import EnqueueRequest
from jobtick.model.run import CurrentRun, Run
from jobtick.model.steps import Standing
from jobtick.model.work import Work
from jobtick.store import definitions
from jobtick.store.records import AttemptRecord, RunRecord
from jobtick.store.runs.attempts import Past
from jobtick.store.scripts import present
from jobtick.store.steps.recording import Child
from jobtick.timing.instants import to_ms
from jobtick_workers.executor.endings import outcome_of
from jobtick_workers.executor.executor import Attempt, Executor, Function
from jobtick_workers.executor.local_journal import LocalJournal, LocalRun
from jobtick_workers.executor.results import with_result
from jobtick_workers.executor.tasks import known_task


def call_locally(
    executor: Executor,
    run: CurrentRun,
    work: Work,
    function: Function | None,
    interrupt: bool,
    level: int = 0,
) -> object:
    """What the task returns or raises reaches the caller."""
    numbers = itertools.count(1)
    local = LocalRun(Past.empty(), level, to_ms(run.scheduled_for + run.lateness), interrupt)
    for number in itertools.count(run.attempt):
        attempt = Attempt(replace(run, attempt=number), work)
        attempt.open_journal = partial(LocalJournal, local)
        result = executor.call(attempt, function)
        if not (attempt.journal and attempt.journal.suspension):
            break
        # Between attempts, so that they run on the test's own thread, and inside any transaction of its.
        local.run_children(lambda call: _run_child(executor, run, next(numbers), call, interrupt, level + 1))
    return result


def _run_child(
    executor: Executor, parent: CurrentRun, number: int, call: EnqueueRequest, interrupt: bool, level: int
) -> tuple[Child, Run]:
    task, id, now = call.work.id, f"{parent.id}-{number}", to_ms(parent.scheduled_for)
    definition = definitions.encode_enqueued(call.work)[0]
    run = CurrentRun(
        id=id,
        schedule_id=task,
        scheduled_for=parent.scheduled_for,
        attempt=1,
        lateness=parent.lateness,
        last_success=None,
        task=task,
    )
    try:
        result = call_locally(
            executor, run, definitions.decode_work(task, definition), None, interrupt, level
        )
        outcome = with_result(result, known_task(task), frozenset())
    except (Exception, SystemExit) as error:
        outcome = outcome_of(error)[0]
    standing = cast(Standing, outcome.result if outcome.done else "failed")
    made = present(worker="test", started=now, finished=now, error=outcome.error, traceback=outcome.traceback)
    record = RunRecord(
        id=id, task=task, slot=now, state=standing, parent=parent.id, tries=[cast(AttemptRecord, made)]
    )
    if call.key:
        record["key"] = call.key
    return Child(standing, id, task, outcome.value or "null"), definitions.decode_run(record, definition)
