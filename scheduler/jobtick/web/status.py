"""The report on the whole system: what is wrong, who is alive, and what waits."""

from collections import defaultdict
from dataclasses import asdict
from typing import Any

from jobtick.model.alert_kinds import KINDS, AlertKind
from jobtick.model.run import Run
from jobtick.monitoring import health
from jobtick.runtime.masking import Masker
from jobtick.store import history
from jobtick.store.records import Incident
from jobtick.store.scripts import Info, Operation
from jobtick.store.survey import Survey, survey
from jobtick.timing.instants import format_time, from_ms

MOST_PROBLEMS = 50
_ORDER = list(KINDS)


def status() -> Operation[dict[str, Any]]:
    found = yield from survey()
    problems = all_problems(found)
    return {
        "now": format_time(from_ms(found.now)),
        "healthy": not problems,
        "problem_count": len(problems) + found.incident_count - len(found.incidents),
        "problems": (yield from explained(problems[:MOST_PROBLEMS])),
        "advice": [
            {"kind": each.kind, "message": each.message} for each in health.advice(found, (yield Info()))
        ],
        "schedules": {
            "all": found.schedules,
            "failing": found.failing,
            "active": found.schedules - found.paused - found.finished,
            "paused": found.paused,
            "finished": found.finished,
        },
        "running": found.running,
        "processes": [
            {name: value for name, value in asdict(each).items() if name not in ("patience", "tasks")}
            for each in found.processes
        ],
        "queues": [
            {
                "name": queue.name,
                "depth": queue.depth,
                "oldest_wait": None if queue.oldest_wait is None else queue.oldest_wait / 1000,
                "workers": queue.workers,
                "schedules": queue.schedules,
            }
            for queue in found.queues
            if queue.schedules or queue.depth or queue.workers
        ],
    }


def all_problems(found: Survey) -> list[health.Problem | Incident]:
    problems: list[health.Problem | Incident] = [*health.conditions(found), *found.incidents]
    return sorted(problems, key=lambda each: _ORDER.index(each.kind) if each.kind in _ORDER else len(_ORDER))


def explained(problems: list[health.Problem | Incident]) -> Operation[list[dict[str, Any]]]:
    """Each with the run to look at. An incident names its first failure, but the latest tells more."""
    incidents = [each for each in problems if isinstance(each, Incident) and each.schedule]
    names = list({each.schedule: None for each in incidents if each.schedule})
    recent = yield from history.recent(names, 1)
    wanted = {
        each.id: (each.kind == AlertKind.FAILED and recent[each.schedule or ""].last_failed) or each.run
        for each in incidents
    }
    on_record = {run.id: run for run in (yield from history.read_runs(list(filter(None, wanted.values()))))}

    environments = defaultdict(list)
    owners = [*names, *(run.schedule_id for run in on_record.values())]
    for owner, env in zip(owners, (yield from history.environments(names, list(on_record))), strict=True):
        environments[owner].append(env)

    return [
        _incident(each, on_record.get(wanted.get(each.id) or ""), Masker(environments[each.schedule or ""]))
        if isinstance(each, Incident)
        else _problem(each.kind, each.schedule, Masker().text(each.message))
        for each in problems
    ]


def _problem(kind: str, schedule: str | None, message: str) -> dict[str, Any]:
    return {"kind": kind, "schedule": schedule, "message": message, "since": None, "run": None, "error": None}


def _incident(incident: Incident, run: Run | None, masker: Masker) -> dict[str, Any]:
    error, message = incident.error, health.tell(incident)
    if incident.kind == AlertKind.FAILED and not incident.message:
        error = run.attempts[-1].error if run and run.attempts else error
        reason = (run and run.reason) or incident.reason or "it failed"
        message = f"{reason[0].upper()}{reason[1:]}."
    return _problem(incident.kind, incident.schedule, masker.text(message)) | {
        "since": format_time(from_ms(incident.since)),
        "run": run and run.id,
        "error": error and masker.text(error),
    }
