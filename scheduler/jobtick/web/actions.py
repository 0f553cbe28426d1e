"""All that the web may change. Nothing here can create a schedule, or change what one runs."""

import logging
from typing import Any, NamedTuple, TypedDict

from flask import request
from werkzeug.exceptions import Forbidden

from jobtick.client.admin import ACTOR, AdminClient, Version, choose, new_call
from jobtick.errors import Fault, ScheduleError
from jobtick.model.selection import Selection
from jobtick.model.stored import StoredSchedule
from jobtick.reports.json_views import ScheduleJson, pause_json, schedule_json, time_json
from jobtick.timing.durations import parse_duration
from jobtick.web import params
from jobtick.web.access import user_name
from jobtick.web.reports.failure_groups import members_of
from jobtick.web.reports.run_reports import RunReport, run_reports

ROUTE = "/<any(pause, resume, trigger, cancel, retry, retry_failed, dismiss, silence, clear_override):action>"
_log = logging.getLogger("jobtick.web")


class Cancellation(TypedDict):
    cancelled: list[str]  # the ids of the runs


class Count(TypedDict):
    count: int  # of the failures retried or dismissed


class Silence(TypedDict):
    silenced_until: str | None


class Tagged(TypedDict):
    changed: list[str]  # the ids of the schedules
    unchanged: list[str]


class Held(TypedDict):
    pause: dict[str, Any] | None  # that now holds, or that has been ended


Result = ScheduleJson | RunReport | Cancellation | Count | Silence | Tagged | Held

# What an action may be for, in place of an id.
_OTHER_SUBJECTS = {
    "pause": ("tag", "task", "queue"),
    "resume": ("tag", "task", "queue"),
    "silence": ("tag",),
    "dismiss": ("kind",),
}


class Subject(NamedTuple):
    parameter: str
    name: str


def subject(action: str) -> Subject:
    named = [Subject(each, name) for each in _OTHER_SUBJECTS.get(action, ()) if (name := params.text(each))]
    if named and params.text("id") is not None:
        named.insert(0, Subject("id", params.id()))
    if len(named) > 1:
        raise ScheduleError(f"Both {named[0].parameter} and {named[1].parameter} given. Keep one.")
    return named[0] if named else Subject("id", params.id())


def require_writable(read_only: bool) -> None:
    if read_only:
        raise Forbidden("This dashboard is read-only.")


def perform(jobs: AdminClient, action: str, on: Subject, read_only: bool) -> Result:
    require_writable(read_only)
    token = ACTOR.set(_visitor())
    try:
        result = _act(jobs, action, on)
    finally:
        ACTOR.reset(token)
    fields = {"action": action, on.parameter: on.name, "client": request.remote_addr}
    _log.info("%s %r from %s", *fields.values(), extra={"event": "action", "fields": fields})
    return result


def _visitor() -> str:
    return user_name(request) or f"dashboard@{request.remote_addr}"


def _act(jobs: AdminClient, action: str, on: Subject) -> Result:
    if on.parameter == "kind":
        return Count(count=jobs.dismiss(kind=on.name))
    if on.parameter == "tag":
        return _act_on_tag(jobs, action)
    if on.parameter == "id":
        return _act_on_id(jobs, action, on.name)
    task, queue = (on.name if on.parameter == each else None for each in ("task", "queue"))
    if action == "pause":
        pause = jobs.pause(task=task, queue=queue, until=params.time("until"), reason=params.text("reason"))
        return Held(pause=pause_json(pause))
    return Held(pause=pause_json(ended) if (ended := jobs.resume(task=task, queue=queue)) else None)


def _act_on_tag(jobs: AdminClient, action: str) -> Tagged:
    selection, by = Selection(tags=(params.known_tag(jobs) or "",)), new_call(params.text("reason"))
    ids = [
        each.id
        for batch in jobs.scan(selection)[1]
        for each in batch
        if isinstance(each.schedule, StoredSchedule)
    ]
    if action == "pause":
        changed = jobs.pause_all(ids, jobs.end_of_pause(params.time("until")), by, selection)
    elif action == "resume":
        changed = jobs.resume_all(ids, selection, dry_run=False).resumed
    else:
        changed = jobs.set_silence(ids, jobs.end_of_silence(_duration()), by, selection)
    return Tagged(changed=changed, unchanged=sorted({*ids} - {*changed}))


def _duration() -> str:
    if (duration := params.text("for")) is None:
        raise ScheduleError(Fault("No duration given. Add for=2h, or for=0s to lift a silence.", "for"))
    parse_duration(duration, "for")
    return duration


def _act_on_id(jobs: AdminClient, action: str, id: str) -> Result:
    if action == "pause":
        return schedule_json(jobs.pause(id, until=params.time("until"), reason=params.text("reason")))
    if action == "resume":
        return schedule_json(jobs.resume(id))
    if action == "silence":
        return Silence(silenced_until=time_json(jobs.silence(id, _duration(), reason=params.text("reason"))))
    if action == "override":
        return schedule_json(jobs.set_override(params.override(id)))
    if action == "clear_override":
        return schedule_json(jobs.clear_override_of(id, params.text("reason"), params.version()))
    if action == "cancel":
        return Cancellation(cancelled=jobs.cancel(id))
    if action in ("retry_failed", "dismiss"):
        return Count(count=_act_on_failures(jobs, id, dismiss=action == "dismiss"))
    run = (
        jobs.trigger(id)
        if action == "trigger"
        else jobs.retry_as(id, _choice(), new_call(), params.switch("from_start"))
    )
    return run_reports(jobs, [run])[0]


def _choice() -> Version:
    return choose(params.switch("latest"), params.switch("original"))


def _act_on_failures(jobs: AdminClient, id: str, *, dismiss: bool) -> int:
    if (group := params.group()) is None:
        return jobs.dismiss(id) if dismiss else jobs.retry_all(id, None, _choice())
    ids = members_of(jobs, params.batch(id), group)
    return jobs.dismiss_runs(ids) if dismiss else jobs.retry_runs(ids, _choice())
