"""The routes for programs: the JSON API, the metrics and the probe."""

from typing import Any

from flask import Blueprint, Response

from jobtick.client.admin import AdminClient
from jobtick.errors import StoreError
from jobtick.monitoring import metrics
from jobtick.reports.json_views import worker_json
from jobtick.web import actions, params
from jobtick.web.reports import activity, capacity, details, run_details
from jobtick.web.reports.audit import AuditList, audit_list
from jobtick.web.reports.failure_groups import FailureList, failure_list
from jobtick.web.reports.forecast import Forecast, Minute, forecast, starting_in
from jobtick.web.reports.listing import ScheduleList, TaskList, listing, task_list
from jobtick.web.reports.override_preview import OverridePreview, override_preview
from jobtick.web.reports.problems import ProblemList, problem_list
from jobtick.web.reports.status import Status, status


def routes(jobs: AdminClient, read_only: bool) -> Blueprint:
    api = Blueprint("api", __name__)

    @api.get("/api/", strict_slashes=False)
    def index() -> dict[str, list[str]]:
        return {
            "get": [
                "status",
                "problems",
                "schedules",
                "tasks",
                "schedule?id=",
                "runs",
                "hours",
                "failures?id=",
                "run?id=",
                "forecast",
                "minute?at=",
                "audit",
                "workers",
                "limits",
                "line?lock=",
            ],
            "post": []
            if read_only
            else [
                "pause?id=",
                "resume?id=",
                "trigger?id=",
                "cancel?id=",
                "retry?id=",
                "retry_failed?id=",
                "dismiss?id=",
                "dismiss?kind=emptied",
                "silence?id=&for=",
                "override?id=",
                "clear_override?id=",
            ],
        }

    @api.get("/api/status")
    def system() -> Status:
        return status(jobs, with_demand=True)

    @api.get("/api/problems")
    def problems() -> ProblemList:
        return problem_list(jobs, params.problem_kind(), params.paging())

    @api.get("/api/schedules")
    def schedules() -> ScheduleList:
        return listing(jobs, params.view(), params.search(), params.paging(), params.tag())

    @api.get("/api/tasks")
    def tasks() -> TaskList:
        return task_list(jobs, params.paging())

    @api.get("/api/schedule")
    def schedule() -> details.ScheduleReport:
        return details.schedule(jobs, params.id())

    @api.get("/api/runs")
    def runs() -> activity.RunList:
        return activity.run_list(jobs, params.run_query(jobs, params.tag()), _limit())

    @api.get("/api/hours")
    def hours() -> activity.Hours:
        return activity.hours(jobs)

    @api.get("/api/failures")
    def failures() -> FailureList:
        return failure_list(jobs, params.batch(params.id()), params.group(), params.paging())

    @api.get("/api/run")
    def run() -> run_details.RunWithOutput:
        return run_details.run(jobs, params.id(), params.number("attempt", 10**6), params.text("of"))

    @api.get("/api/forecast")
    def next_day() -> Forecast:
        return forecast(jobs)

    @api.get("/api/minute")
    def minute() -> Minute:
        return starting_in(jobs, *params.minute())

    @api.get("/api/audit")
    def audit() -> AuditList:
        return audit_list(jobs, params.audit_filter(), _limit(), params.audit_cursor())

    @api.get("/api/limits")
    def limits() -> capacity.Limits:
        return capacity.limits(jobs)

    @api.get("/api/line")
    def wait_queue() -> capacity.WaitQueue:
        return capacity.wait_queue(jobs, *params.wait_queue(), params.paging(), params.wait())

    @api.get("/api/workers")
    def workers() -> dict[str, Any]:
        return {"workers": [*map(worker_json, jobs.workers())]}

    @api.post("/api" + actions.ROUTE)
    def act(action: str) -> actions.Result:
        return actions.perform(jobs, action, actions.subject(action), read_only)

    @api.post("/api/override")
    def override() -> actions.Result | OverridePreview:
        if params.switch("dry_run"):
            actions.require_writable(read_only)
            return override_preview(jobs, params.override(params.id()))
        return actions.perform(jobs, "override", actions.subject("override"), read_only)

    @api.get("/metrics")
    def prometheus() -> Response:
        return Response(jobs.metrics(), content_type=metrics.CONTENT_TYPE)

    @api.get("/healthz")
    def probe() -> Response:
        try:
            jobs.server_time()
        except StoreError:
            return Response("unavailable\n", 503, mimetype="text/plain")
        return Response("ok\n", mimetype="text/plain")

    return api


def _limit() -> int:
    return params.number("limit", 1000) or 200
