"""Runs as every list and page has them: timed, and with what they wait for."""

import re

from jobtick.client.admin import AdminClient
from jobtick.model.results import result_json
from jobtick.model.run import Attempt, Run, duration_of
from jobtick.reports import json_views
from jobtick.reports.json_views import AttemptJson, RunOutlineJson
from jobtick.reports.masked import shown_result_of
from jobtick.web.reports.last_lines import last_line
from jobtick.web.reports.waits import WaitReport, wait_report

_NAMED_RUN = re.compile(r"\brun ([\w-]+-[0-9a-f]{16,}\b(?:-[\w-]+)?)", re.ASCII)


class AttemptReport(AttemptJson):
    duration: float | None  # in seconds, once it has ended


class RunReport(RunOutlineJson):
    attempts: list[AttemptReport]
    lateness: float | None  # in seconds, from when it was due to its first start
    duration: float | None  # of the last attempt, or the whole of a run that was suspended
    last_line: str | None  # that a failed command printed
    other_run: str | None  # the one that its reason names, while that is on record
    waits_for: WaitReport | None  # while it is queued or retrying, or its worker is gone


def run_reports(jobs: AdminClient, runs: list[Run]) -> list[RunReport]:
    named = {run.id: found[1] for run in runs if (found := _NAMED_RUN.search(run.reason or ""))}
    on_record = {each.id for each in jobs.get_runs(list(set(named.values())))}
    obstacles = jobs.obstacles([run.id for run in runs if run.state.active])
    reports = []
    for run in runs:
        reports.append(report := _run_report(run))
        report["last_line"] = last_line(jobs, run)
        report["other_run"] = named[run.id] if named.get(run.id) in on_record else None
        report["waits_for"] = wait_report(obstacles[run.id]) if run.id in obstacles else None
    return reports


def _run_report(run: Run) -> RunReport:
    attempts = [*map(_attempt_report, run.attempts)]
    # A backfill is late by design.
    lateness = None if run.origin == "backfill" else vars(run)["_lateness"]
    return {
        **json_views.run_outline_json(run),
        "result": result_json(shown_result_of(vars(run))),
        "attempts": attempts,
        "lateness": None if lateness is None else max(lateness, 0) / 1000,
        "duration": None if (took := duration_of(run)) is None else took.total_seconds(),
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
