"""Runs as every list and page has them: timed, and with what they wait for."""

import re
from datetime import datetime

from jobtick.client.admin import AdminClient
from jobtick.model import planner, preview
from jobtick.model.results import result_json
from jobtick.model.run import Attempt, Run, RunState
from jobtick.model.stored import StoredSchedule
from jobtick.reports import json_views
from jobtick.reports.json_views import AttemptJson, RunOutlineJson
from jobtick.reports.masked import shown_result_of
from jobtick.timing.durations import to_millis
from jobtick.timing.instants import from_ms, to_ms
from jobtick.web.reports.last_lines import last_line
from jobtick.web.reports.waits import WaitReport, wait_report

_NAMED_RUN = re.compile(r"\brun ([\w-]+-[0-9a-f]{16}-[\w-]+)", re.ASCII)


class AttemptReport(AttemptJson):
    duration: float | None  # in seconds, once it has ended


class RunReport(RunOutlineJson):
    attempts: list[AttemptReport]
    lateness: (
        float | None
    )  # in seconds, from the slot and its jitter, or a follower's release, to the first start
    duration: float | None  # of the last attempt
    last_line: str | None  # that a failed command printed
    other_run: str | None  # the one that its reason names, while that is on record
    waits_for: WaitReport | None  # while it is queued or retrying


def run_reports(jobs: AdminClient, runs: list[Run]) -> list[RunReport]:
    timed = list({run.schedule_id for run in runs if run.origin == "slot" and run.attempts})
    schedules = {each.id: each.schedule for each in jobs.look_up(timed)}
    named = {run.id: found[1] for run in runs if (found := _NAMED_RUN.search(run.reason or ""))}
    on_record = {each.id for each in jobs.get_runs(list(set(named.values())))}
    obstacles = jobs.obstacles([run.id for run in runs if run.state in (RunState.QUEUED, RunState.RETRYING)])
    reports = []
    for run in runs:
        reports.append(report := _run_report(run, _due(run, schedules.get(run.schedule_id))))
        report["last_line"] = last_line(jobs, run)
        report["other_run"] = named[run.id] if named.get(run.id) in on_record else None
        report["waits_for"] = wait_report(obstacles[run.id]) if run.id in obstacles else None
    return reports


def _due(run: Run, schedule: object) -> datetime:
    """A packed success does not keep its delay, so that is worked out again, from the present definition."""
    due = run.released_at or run.scheduled_for
    if (
        isinstance(schedule, StoredSchedule)
        and schedule.jitter
        and run.origin == "slot"
        and not run.released_at
    ):
        timeline = preview.timeline_of(schedule, to_ms(schedule.created_at))
        timing = planner.Timing(timeline, to_millis(schedule.jitter), schedule.missed, 0)
        due = from_ms(planner.with_jitter(schedule.id, timing, to_ms(due)).due)
    return due


def _run_report(run: Run, due: datetime) -> RunReport:
    attempts = [*map(_attempt_report, run.attempts)]
    # A backfill is late by design.
    timed = run.attempts and run.origin != "backfill"
    return {
        **json_views.run_outline_json(run),
        "result": result_json(shown_result_of(vars(run))),
        "attempts": attempts,
        "lateness": max((run.attempts[0].started_at - due).total_seconds(), 0) if timed else None,
        "duration": attempts[-1]["duration"] if attempts else None,
        "last_line": None,
        "other_run": None,
        "waits_for": None,
    }


def _attempt_report(attempt: Attempt) -> AttemptReport:
    ended = attempt.finished_at
    return {
        **json_views.attempt_json(attempt),
        "duration": (ended - attempt.started_at).total_seconds() if ended else None,
    }
