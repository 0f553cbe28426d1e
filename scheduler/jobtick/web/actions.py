"""All that the web may change. Nothing here can create a schedule or touch a definition."""

import logging
from typing import Any

from flask import request
from werkzeug.exceptions import Forbidden

from jobtick.store import changes, runs
from jobtick.store.connection.link import Link
from jobtick.web import details

ROUTE = "/<any(pause, resume, trigger, cancel, retry):action>"
_log = logging.getLogger("jobtick.web")


def perform(link: Link, action: str, id: str, read_only: bool) -> dict[str, Any]:
    """Answers the schedule that was paused or resumed, the run that was made, or the ids cancelled."""
    if read_only:
        raise Forbidden("This dashboard is read-only.")
    if action in ("pause", "resume"):
        result = details.masked_schedule(link.run(changes.set_paused(link, id, action == "pause")))
    elif action == "cancel":
        result = {"cancelled": link.run(runs.cancel(id))}
    else:
        run = link.run(runs.trigger(id, False) if action == "trigger" else runs.retry(id))
        result = link.run(details.masked_run(run))
    fields = {"action": action, "id": id, "client": request.remote_addr}
    _log.info("%s %r from %s", *fields.values(), extra={"event": "action", "fields": fields})
    return result
