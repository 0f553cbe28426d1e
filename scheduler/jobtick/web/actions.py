"""All that the web may change. Nothing here can create a schedule or touch a definition."""

import logging
from typing import TypedDict

from flask import request
from werkzeug.exceptions import Forbidden

from jobtick.client.admin import AdminClient
from jobtick.formats.json_views import ScheduleJson
from jobtick.web import details
from jobtick.web.details import RunReport

ROUTE = "/<any(pause, resume, trigger, cancel, retry, retry_failed, dismiss):action>"
_log = logging.getLogger("jobtick.web")


class Cancellation(TypedDict):
    cancelled: list[str]  # the ids of the runs


class Count(TypedDict):
    count: int  # of the failures retried or dismissed


Result = ScheduleJson | RunReport | Cancellation | Count


def perform(jobs: AdminClient, action: str, id: str, read_only: bool) -> Result:
    """Answers the schedule that was paused or resumed, the run that was made, the ids cancelled, or a count."""
    if read_only:
        raise Forbidden("This dashboard is read-only.")
    result: Result
    if action in ("pause", "resume"):
        result = details.masked_schedule(jobs.pause(id) if action == "pause" else jobs.resume(id))
    elif action == "cancel":
        result = Cancellation(cancelled=jobs.cancel(id))
    elif action in ("retry_failed", "dismiss"):
        result = Count(count=jobs.dismiss(id) if action == "dismiss" else jobs.retry_failed(id))
    else:
        result = details.masked_run(jobs, jobs.trigger(id) if action == "trigger" else jobs.retry(id))
    fields = {"action": action, "id": id, "client": request.remote_addr}
    _log.info("%s %r from %s", *fields.values(), extra={"event": "action", "fields": fields})
    return result
