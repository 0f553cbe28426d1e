"""The report on one run: its output, the definition that it was made with, and what it followed."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, TypedDict

from jobtick.client.admin import AdminClient, Filter
from jobtick.errors import NotFoundError, shown
from jobtick.model.run import Run, RunState, attempts_made
from jobtick.model.schedule import FIELDS
from jobtick.model.stored import StoredSchedule
from jobtick.reports.masked import masked, without_types
from jobtick.runtime.masking import MASK
from jobtick.timing.instants import format_time, from_ms, to_ms
from jobtick.web.reports.children import Children, children
from jobtick.web.reports.run_reports import RunReport, run_reports

_RETRYABLE = (RunState.FAILED, RunState.CANCELLED, RunState.RETRYING, RunState.MISSED)


class Followed(TypedDict):
    id: str
    run: str | None  # its latest success at the time of the release, while that is on record
    result: Any


class RunWithOutput(RunReport):
    now: str
    attempt: int | None  # the one that printed `output`
    output: str
    removed: bool  # its schedule has been removed, and its output with it
    masked: bool  # whether the mask shows in the run, its definition or that output
    external: bool  # its schedule is, so it cannot be retried
    definition: dict[str, Any] | None  # the fields that that attempt was made with, without the defaults
    changes: dict[str, list[Any]] | None  # to its schedule since: each field's old and new value
    outdated: bool  # its schedule's definition has changed since, so a retry has to choose
    followed: list[Followed]
    children: Children | None
    retryable: bool
    dismissable: bool  # it is an enqueued run whose failure is still a problem


def run(jobs: AdminClient, id: str, attempt: int | None, of: str | None = None) -> RunWithOutput:
    """With the output of one attempt, by default the latest. A removed schedule's run is found only through `of`."""
    found = jobs.get_run(id)
    if removed := found is None and of is not None:
        found = next((each for each in jobs.runs(of) if each.id == id), None)
    if found is None:
        raise NotFoundError(f"No run {shown(id)}. It may have left the history.")
    number, output = attempt or attempts_made(found), ""
    if removed:
        number = min(number, attempts_made(found))
    elif attempt:
        output = jobs.logs(id, attempt)
    elif number:
        with suppress(NotFoundError):  # it has just left the history
            output = jobs.logs(id, number)
    owner = None if found.origin == "enqueue" else jobs.look_up([found.schedule_id])[0].schedule
    external = isinstance(owner, StoredSchedule) and owner.external
    latest = jobs.definition_of_run(id)
    definition = latest and latest.of_attempt(number)
    if definition and definition is not latest:
        was = definition.fields
        task = None if "command" in was else was.get("task", found.schedule_id)
        found = replace(found, task=task, args=was.get("args", []), kwargs=was.get("kwargs", {}))
    fields = (
        {name: definition.fields[name] for name in FIELDS if name in definition.fields}
        if definition
        else None
    )
    fields = fields and without_types(fields)
    followed = (
        [_followed(jobs, found, *each) for each in sorted(definition.upstream.items())] if definition else []
    )
    report: RunWithOutput = {
        **run_reports(jobs, [found])[0],
        "now": format_time(from_ms(jobs.server_time())),
        "attempt": number or None,
        "output": output,
        "removed": removed,
        "masked": False,
        "external": external,
        "definition": fields,
        "changes": definition.changes if definition else None,
        "outdated": bool(latest and latest.changes),
        "followed": followed,
        "children": children(jobs, found),
        "retryable": bool(definition and not external and found.state in _RETRYABLE),
        "dismissable": bool(definition and definition.unresolved),
    }
    # The values of `env` and the path of `ping_url` are always hidden, which is no news.
    texts = {name: value for name, value in (fields or {}).items() if name not in ("env", "ping_url")}
    told = {**report, "definition": texts, "changes": None}
    report["masked"] = MASK in repr(masked(told, jobs.secret_sources))
    return report


def _followed(jobs: AdminClient, run: Run, id: str, result: Any) -> Followed:
    causes = []
    if run.released_at:
        before = to_ms(run.released_at) + 1, ""
        found = jobs.ended_runs(Filter(id, state=RunState.SUCCEEDED), 0, before, 10).runs
        causes = [each.run for each in found if each.run.origin != "enqueue"]
    # Several may have succeeded in one millisecond, and the release has the slot of its own.
    own = (each for each in causes if each.scheduled_for == run.scheduled_for)
    cause = next(own, causes[0] if causes else None)
    return {"id": id, "run": cause.id if cause else None, "result": result}
