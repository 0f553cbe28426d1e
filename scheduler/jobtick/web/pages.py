"""The routes for people. Each renders the same reports that the API gives."""

from flask import Blueprint, g, redirect, render_template
from werkzeug import Response

from jobtick.client.admin import ACTIONS, AdminClient, AuditFilter
from jobtick.client.listing import Paging
from jobtick.errors import NotFoundError, ScheduleError, StateError
from jobtick.reports.json_views import pause_json, run_outline_json, worker_json
from jobtick.timing.instants import format_time, from_ms
from jobtick.web import actions, override_form, params
from jobtick.web.links import link_to
from jobtick.web.reports import activity, capacity, details, run_details
from jobtick.web.reports.audit import audit_list
from jobtick.web.reports.failure_groups import Batch, failure_list
from jobtick.web.reports.forecast import forecast, starting_in
from jobtick.web.reports.listing import listing, task_list
from jobtick.web.reports.problems import problem_list
from jobtick.web.reports.status import queue_reports, status

TASKS_SHOWN = 50
GROUPS_SHOWN = 10
AUDITED_SHOWN = 5
RUNNING_SHOWN = 8
TAGS_SUGGESTED = 500


def routes(jobs: AdminClient, read_only: bool) -> Blueprint:
    pages = Blueprint("pages", __name__)

    @pages.get("/")
    def overview() -> tuple[str, int]:
        view, text, paging, tag, faults = params.view(), params.search(), params.paging(), None, {}
        try:
            tag = params.known_tag(jobs)
        except ScheduleError as error:
            faults = params.faults(error)
        system = status(jobs)
        page = render_template(
            "overview.html",
            now=system["now"],
            system=system,
            listing=listing(jobs, view, text, paging, tag),
            tasks=task_list(jobs, Paging(1, TASKS_SHOWN)),
            view=view,
            text=text,
            tag=tag,
            tags=jobs.tags(TAGS_SUGGESTED),
            faults=faults,
        )
        return page, 400 if faults else 200

    @pages.get("/problems")
    def problems() -> str:
        kind = params.problem_kind()
        return render_template("problems.html", **problem_list(jobs, kind, params.paging()), kind=kind)

    @pages.get("/schedule")
    def schedule() -> str:
        id, state = params.id(), params.run_state()
        report = details.schedule(jobs, id)
        failing = report["task"] and report["task"]["failures"]
        return render_template(
            "schedule.html",
            **report,
            history=details.history_page(jobs, id, params.paging(), state),
            state=state,
            failures=failure_list(jobs, Batch(id), None, Paging(1, GROUPS_SHOWN)) if failing else None,
            audit=audit_list(jobs, AuditFilter(id), AUDITED_SHOWN, None),
        )

    @pages.get("/tasks")
    def tasks() -> str:
        paging, now = params.paging(), format_time(from_ms(jobs.server_time()))
        found = task_list(jobs, paging)
        return render_template("tasks.html", **found, now=now, pages=-(-found["total"] // paging.size))

    @pages.get("/failures")
    def failures() -> str:
        group = params.group()
        found = failure_list(
            jobs, params.batch(params.id()), group, params.paging(50 if group else GROUPS_SHOWN)
        )
        return render_template("failures.html", now=found["now"], failures=found, group=group)

    @pages.get("/runs")
    def runs() -> tuple[str, int]:
        found, faults, state = None, {}, params.run_state()
        try:
            found = activity.run_list(
                jobs, params.run_query(jobs, params.known_tag(jobs)), params.paging().size
            )
        except ScheduleError as error:
            faults = params.faults(error)
        except NotFoundError as error:
            faults = {"id": str(error)}
        hours, tags = activity.hours(jobs), jobs.tags(TAGS_SUGGESTED)
        page = render_template(
            "runs.html", found=found, now=hours["now"], hours=hours, state=state, tags=tags, faults=faults
        )
        return page, 400 if faults else 200

    @pages.get("/run")
    def run() -> str:
        report = run_details.run(jobs, params.id(), params.number("attempt", 10**6), params.text("of"))
        return render_template("run.html", now=report["now"], run=report)

    @pages.get("/workers")
    def workers() -> str:
        found = jobs.snapshot()
        return render_template(
            "workers.html",
            **capacity.limits(jobs),
            now=format_time(from_ms(found.now)),
            workers=[
                worker_json(each) | {"shown": [*map(run_outline_json, each.running[:RUNNING_SHOWN])]}
                for each in jobs.workers()
            ],
            pauses=[*map(pause_json, found.pauses)],
            queues=queue_reports(found),
        )

    @pages.get("/line")
    def wait_queue() -> str:
        found = capacity.wait_queue(jobs, *params.wait_queue(), params.paging(), params.wait())
        return render_template("wait_queue.html", now=found["now"], wait_queue=found, wait=params.wait())

    @pages.get("/audit")
    def audit() -> str:
        wanted = params.audit_filter()
        found = audit_list(jobs, wanted, params.paging().size, params.audit_cursor())
        return render_template("audit.html", **found, wanted=wanted._asdict(), actions=ACTIONS)

    @pages.get("/forecast")
    def next_day() -> str:
        report = forecast(jobs)
        return render_template("forecast.html", now=report["now"], forecast=report)

    @pages.get("/minute")
    def minute() -> str:
        return render_template("minute.html", **starting_in(jobs, *params.minute()))

    @pages.route("/override", methods=["GET", "POST"])
    def override() -> Response | tuple[str, int]:
        return override_form.answer(jobs, read_only)

    @pages.post(actions.ROUTE)
    def act(action: str) -> Response | tuple[str, int]:
        on = actions.subject(action)
        id, way_back = on.name, _way_back(on)
        try:
            result = actions.perform(jobs, action, on, read_only)
        except (ScheduleError, StateError) as error:
            g.way_back = way_back or link_to("run" if jobs.get_run(id) else "schedule", id=id)
            if isinstance(error, StateError) or action not in ("pause", "silence"):
                raise
            return render_template(
                "form.html", action=action, on=on._asdict(), faults=params.faults(error)
            ), 400
        if way_back:
            return redirect(way_back, 303)
        if action in ("trigger", "retry"):
            return redirect(link_to("run", id=result.get("id")), 303)
        is_run = action in ("cancel", "dismiss") and jobs.get_run(id)
        return redirect(link_to("run" if is_run else "schedule", id=id), 303)

    return pages


def _way_back(on: actions.Subject) -> str | None:
    """Among a task's failures, it is the task's page or the group that the action was taken in."""
    if on.parameter == "kind":
        return link_to("problems")
    if on.parameter == "tag":
        return link_to(tag=on.name) + "#schedules"
    if on.parameter == "queue":
        return link_to("line", queue=on.name)
    if on.parameter == "task":
        return link_to() if params.text("of") is None else link_to("schedule", id=params.text("of"))
    if (task := params.text("of")) is None:
        return None
    if (group := params.text("in")) is None:
        return link_to("schedule", id=task) + "#failures"
    # The newest batch also takes in the runs that fail again.
    batch = params.text("batch")
    return link_to(
        "failures", id=task, group=group, batch=batch, failed_by=batch and params.text("failed_by")
    )
