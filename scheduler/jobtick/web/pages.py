"""The routes for people. Each renders the same reports that the API gives."""

from flask import Blueprint, g, redirect, render_template
from werkzeug import Response

from jobtick.client.admin import AdminClient
from jobtick.client.listing import Paging
from jobtick.errors import ScheduleError, StateError
from jobtick.reports.json_views import worker_json
from jobtick.timing.instants import format_time, from_ms
from jobtick.web import actions, params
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


def routes(jobs: AdminClient, read_only: bool) -> Blueprint:
    pages = Blueprint("pages", __name__)

    @pages.get("/")
    def overview() -> str:
        view, text, paging = params.view(), params.search(), params.paging()
        system = status(jobs)
        found = listing(jobs, view, text, paging, params.tag())
        return render_template(
            "overview.html",
            now=system["now"],
            system=system,
            listing=found,
            tasks=task_list(jobs, Paging(1, TASKS_SHOWN)),
            view=view,
            text=text,
            tag=params.tag(),
        )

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
            audit=audit_list(jobs, id, AUDITED_SHOWN, None),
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
    def runs() -> str:
        query = params.run_query()
        found = activity.run_list(jobs, query, params.paging().size)
        return render_template("runs.html", **found, hours=activity.hours(jobs), wanted=query.wanted)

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
            workers=[*map(worker_json, jobs.workers())],
            queues=queue_reports(found),
        )

    @pages.get("/line")
    def wait_queue() -> str:
        found = capacity.wait_queue(jobs, *params.wait_queue(), params.paging())
        return render_template("wait_queue.html", now=found["now"], wait_queue=found)

    @pages.get("/audit")
    def audit() -> str:
        id = params.text("id")
        found = audit_list(jobs, id, params.paging().size, params.audit_cursor())
        return render_template("audit.html", **found, id=id)

    @pages.get("/forecast")
    def next_day() -> str:
        report = forecast(jobs)
        return render_template("forecast.html", now=report["now"], forecast=report)

    @pages.get("/minute")
    def minute() -> str:
        return render_template("minute.html", **starting_in(jobs, *params.minute()))

    @pages.post(actions.ROUTE)
    def act(action: str) -> Response:
        id, way_back = actions.subject(action), _way_back()
        try:
            result = actions.perform(jobs, action, id, read_only)
        except (ScheduleError, StateError):
            g.way_back = link_to("run" if jobs.get_run(id) else "schedule", id=id)
            raise
        if way_back:
            return redirect(way_back, 303)
        if action in ("trigger", "retry"):
            return redirect(link_to("run", id=result.get("id")), 303)
        is_run = action in ("cancel", "dismiss") and jobs.get_run(id)
        return redirect(link_to("run" if is_run else "schedule", id=id), 303)

    return pages


def _way_back() -> str | None:
    """For an action on a problem, their list. Among a task's failures: its page, or the group that it was taken in."""
    if params.text("kind"):
        return link_to("problems")
    if (task := params.text("of")) is None:
        return None
    if (group := params.text("in")) is None:
        return link_to("schedule", id=task) + "#failures"
    return link_to(
        "failures", id=task, group=group, batch=params.text("batch"), failed_by=params.text("failed_by")
    )
