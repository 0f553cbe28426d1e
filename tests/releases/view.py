"""All that the public API tells of the stored data, as JSON. Every release under test imports this."""

import json
from collections.abc import Mapping

from jobtick import Attempt, Run, Schedule


def print_view(jobs, tasks):
    schedules = {schedule.id: schedule for schedule in jobs.get_schedules()}
    runs = {id: jobs.runs(id) for id in [*schedules, *tasks]}
    output = {
        id: [jobs.logs(run.id, attempt.number) for run in history for attempt in run.attempts]
        for id, history in runs.items()
    }
    failing = [problem.schedule for problem in jobs.check() if problem.kind == "failed"]
    print(
        json.dumps(
            {"schedules": schedules, "runs": runs, "output": output, "failing": failing}, default=_plain
        )
    )


def _plain(value):
    if isinstance(value, Schedule | Run | Attempt):
        public = {name: getattr(value, name) for name in dir(value) if not name.startswith("_")}
        return {name: each for name, each in public.items() if not callable(each)}
    return dict(value) if isinstance(value, Mapping) else str(value)


def narrowed(view, like):
    """Leave out the attributes that the other view lacks, since a later release may add some."""
    if isinstance(view, dict) and isinstance(like, dict):
        is_record = "id" in like or "number" in like
        return {key: narrowed(view[key], like.get(key)) for key in view if key in like or not is_record}
    if isinstance(view, list) and isinstance(like, list) and len(view) == len(like):
        return list(map(narrowed, view, like))
    return view
