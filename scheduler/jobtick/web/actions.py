"""All that the web may change. Nothing here can create a schedule or touch a definition."""

import logging
from typing import TypedDict

from flask import request
from werkzeug.exceptions import Forbidden

from jobtick.client.admin import ACTOR, AdminClient, Version, choose, new_call
from jobtick.errors import ScheduleError
from jobtick.reports.json_views import ScheduleJson, schedule_json, time_json
from jobtick.web import params
from jobtick.web.access import user_name
from jobtick.web.reports.failure_groups import members_of
from jobtick.web.reports.run_reports import RunReport, run_reports

ROUTE = "/<any(pause, resume, trigger, cancel, retry, retry_failed, dismiss, silence):action>"
_log = logging.getLogger("jobtick.web")


class Cancellation(TypedDict):
    cancelled: list[str]  # the ids of the runs


class Count(TypedDict):
    count: int  # of the failures retried or dismissed


class Silence(TypedDict):
    silenced_until: str | None


Result = ScheduleJson | RunReport | Cancellation | Count | Silence


def subject(action: str) -> str:
    """The id that an action is for, or the kind of problem that it dismisses."""
    return _kind(action) or params.id()


def _kind(action: str) -> str | None:
    return params.text("kind") if action == "dismiss" else None


def perform(jobs: AdminClient, action: str, id: str, read_only: bool) -> Result:
    if read_only:
        raise Forbidden("This dashboard is read-only.")
    token = ACTOR.set(_visitor())
    try:
        result = _act(jobs, action, id)
    finally:
        ACTOR.reset(token)
    fields = {"action": action, "id": id, "client": request.remote_addr}
    _log.info("%s %r from %s", *fields.values(), extra={"event": "action", "fields": fields})
    return result


def _visitor() -> str:
    return user_name(request) or f"dashboard@{request.remote_addr}"


def _act(jobs: AdminClient, action: str, id: str) -> Result:
    if action == "pause":
        return schedule_json(jobs.pause(id, until=params.text("until"), reason=params.text("reason")))
    if action == "resume":
        return schedule_json(jobs.resume(id))
    if action == "silence":
        if (duration := params.text("for")) is None:
            raise ScheduleError("No duration given. Add for=2h, or for=0s to lift a silence.")
        return Silence(silenced_until=time_json(jobs.silence(id, duration, reason=params.text("reason"))))
    if action == "cancel":
        return Cancellation(cancelled=jobs.cancel(id))
    if kind := _kind(action):
        return Count(count=jobs.dismiss(kind=kind))
    if action in ("retry_failed", "dismiss"):
        return Count(count=_act_on_failures(jobs, id, dismiss=action == "dismiss"))
    run = (
        jobs.trigger(id)
        if action == "trigger"
        else jobs.retry_as(id, _version(), new_call(), params.switch("from_start"))
    )
    return run_reports(jobs, [run])[0]


def _version() -> Version:
    return choose(params.switch("latest"), params.switch("original"))


def _act_on_failures(jobs: AdminClient, id: str, *, dismiss: bool) -> int:
    if (group := params.group()) is None:
        return jobs.dismiss(id) if dismiss else jobs.retry_all(id, None, _version())
    ids = members_of(jobs, params.batch(id), group)
    return jobs.dismiss_runs(ids) if dismiss else jobs.retry_runs(ids, _version())
