"""All that a client tells of the stored data, as JSON. Every release under test imports this."""

import dataclasses
import json
from collections.abc import Mapping

from jobtick import Attempt, NotFoundError, Run, Schedule

_COUNTED = ("jobs_run", "jobs_attempt", "jobs_failing", "jobs_schedules", "jobs_task_", "jobs_dropped")


def view(jobs, names):
    """`names` are those of tasks and of removed schedules."""
    schedules = {schedule.id: schedule for schedule in jobs.get_schedules()}
    runs = {id: _if_known(jobs.runs, id) or [] for id in [*schedules, *names]}
    output = {
        id: [_if_known(jobs.logs, run.id, attempt.number) for run in history for attempt in run.attempts]
        for id, history in runs.items()
    }
    problems = [(each.kind, each.schedule) for each in jobs.check() if each.kind in ("failed", "missed")]
    found = {"schedules": schedules, "runs": runs, "output": output, "problems": sorted(problems)}
    found["statistics"] = _statistics(jobs)
    if hasattr(jobs, "audit"):
        found["audit"] = jobs.audit()
    return plain(found)


def plain(value):
    return json.loads(json.dumps(value, default=_public))


def _if_known(read, *args):
    try:
        return read(*args)
    except NotFoundError:
        return None


def _statistics(jobs):
    try:
        from jobtick.monitoring.metrics import exposition
    except ImportError:
        from jobtick.metrics import exposition
    samples = (line.rpartition(" ") for line in exposition(jobs._link).decode().splitlines())
    return {name: value for name, _, value in samples if name.startswith(_COUNTED)}


def _public(value):
    if isinstance(value, Schedule | Run | Attempt) or dataclasses.is_dataclass(value):
        public = {name: getattr(value, name) for name in dir(value) if not name.startswith("_")}
        public.pop("typed", None)  # a field that is gone, since arguments are always converted
        return {name: each for name, each in public.items() if not callable(each)}
    return dict(value) if isinstance(value, Mapping) else str(value)


def narrowed(view, like):
    """Leave out the attributes that the other view lacks, since a later release may add some."""
    if isinstance(view, dict) and isinstance(like, dict):
        is_record = like.keys() & {"id", "number", "schedules", "jobs_failing"}
        return {key: narrowed(view[key], like.get(key)) for key in view if key in like or not is_record}
    if isinstance(view, list) and isinstance(like, list) and len(view) == len(like):
        return list(map(narrowed, view, like))
    return view
