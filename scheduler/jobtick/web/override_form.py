"""The page on which a person overrides a schedule: first a preview, and then the saving of just that."""

from hashlib import sha256

from flask import redirect, render_template, request
from werkzeug import Response

from jobtick.client.admin import AdminClient
from jobtick.errors import ScheduleError, StateError
from jobtick.model.overrides import OVERRIDABLE
from jobtick.model.schedule import FIELDS
from jobtick.web import actions, params
from jobtick.web.links import link_to
from jobtick.web.reports import details
from jobtick.web.reports.override_preview import override_preview


def answer(jobs: AdminClient, read_only: bool) -> Response | tuple[str, int]:
    actions.require_writable(read_only)
    id, preview, faults, status = params.id(), None, {}, 200
    jobs.require_schedule(id)
    try:
        if request.method == "POST" and "save" in request.form and request.form.get("previewed") == _digest():
            actions.perform(jobs, "override", actions.Subject("id", id), read_only)
            return redirect(link_to("schedule", id=id), 303)
        if request.method == "POST":
            preview = override_preview(jobs, params.override(id))
    except ScheduleError as error:
        faults, status = params.faults(error), 400
    except StateError as error:
        faults, status = {"": str(error)}, 409
    report = details.schedule(jobs, id)
    page = render_template(
        "override.html",
        report=report,
        now=report["now"],
        helps={name: FIELDS[name].help for name in OVERRIDABLE},
        preview=preview,
        previewed=_digest(),
        # Only a refusal, which shows what has changed, moves it on.
        version=report["version"] if status == 409 else request.form.get("version", report["version"]),
        faults=faults,
    )
    return page, status


def _digest() -> str:
    typed = [request.form.get(name, "") for name in (*OVERRIDABLE, "until", "zone")]
    return sha256(repr(typed).encode()).hexdigest()[:16]
