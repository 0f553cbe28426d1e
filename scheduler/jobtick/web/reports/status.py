"""The report on the whole system: what is wrong, who is alive, and what waits."""

from typing import Any, NotRequired, TypedDict

from jobtick.client.admin import AdminClient, Snapshot
from jobtick.model.roles import Role
from jobtick.reports.json_views import pause_json
from jobtick.timing.instants import format_time, from_ms
from jobtick.web.reports.problems import ProblemReport, all_problems, count_kinds, explained

MOST_PROBLEMS = 50


class Advice(TypedDict):
    kind: str
    message: str


class ScheduleCounts(TypedDict):
    """How many each view holds."""

    all: int
    failing: int
    active: int
    paused: int
    finished: int


class ProcessReport(TypedDict):
    role: Role
    name: str
    host: str
    pid: int
    # Only a worker has queues and a concurrency.
    queues: tuple[str, ...]
    concurrency: int  # 0 while it takes no runs
    per_process: int


class QueueReport(TypedDict):
    name: str
    depth: int
    waiting: dict[str, int]  # runs that lack more than a worker, by what: lock, rate, time, key or pause
    counts: dict[str, int]  # the same, with those that lack only a `worker`
    plain_jobs: int  # among its `depth`
    oldest_wait: float | None  # in seconds
    workers: int  # processes, ours and stock RQ's
    schedules: int  # that have a next slot
    demand: NotRequired[int]  # runs that are running, could start, or are due within a minute


class Status(TypedDict):
    now: str
    healthy: bool
    problem_count: int
    problems: list[ProblemReport]  # the first `MOST_PROBLEMS`
    problem_kinds: dict[str, int]
    advice: list[Advice]
    schedules: ScheduleCounts
    running: int  # attempts
    processes: list[ProcessReport]
    queues: list[QueueReport]
    pauses: list[dict[str, Any]]  # of tasks and queues


def status(jobs: AdminClient, with_demand: bool = False) -> Status:
    found = jobs.snapshot(jobs.prefix)
    problems = all_problems(found)
    return {
        "now": format_time(from_ms(found.now)),
        "healthy": not problems,
        "problem_count": len(problems)
        + found.incident_count
        - len(found.incidents)
        + sum(found.unlisted.values()),
        "problems": explained(jobs, found, problems[:MOST_PROBLEMS]),
        "problem_kinds": count_kinds(found),
        "advice": [{"kind": each.kind, "message": each.message} for each in jobs.advice(found)],
        "schedules": {
            "all": found.schedules,
            "failing": found.failing,
            "active": found.schedules - found.paused - found.finished,
            "paused": found.paused,
            "finished": found.finished,
        },
        "running": found.running,
        "processes": [
            {
                "role": each.role,
                "name": each.name,
                "host": each.host,
                "pid": each.pid,
                "queues": each.queues,
                "concurrency": each.concurrency,
                "per_process": each.per_process,
            }
            for each in found.processes
        ],
        "queues": _with_demand(found, jobs.demand(found)) if with_demand else queue_reports(found),
        "pauses": [*map(pause_json, found.pauses)],
    }


def _with_demand(found: Snapshot, demand: dict[str, int]) -> list[QueueReport]:
    """An autoscaler must find its queue, however idle that is."""
    idle: QueueReport = {
        "name": "",
        "depth": 0,
        "waiting": {},
        "counts": {},
        "plain_jobs": 0,
        "oldest_wait": None,
        "workers": 0,
        "schedules": 0,
    }
    reports = {each["name"]: each for each in queue_reports(found)}
    return [{**reports.get(name, idle), "name": name, "demand": count} for name, count in demand.items()]


def queue_reports(found: Snapshot) -> list[QueueReport]:
    return [
        {
            "name": queue.name,
            "depth": queue.depth,
            "waiting": {str(reason): count for reason, count in queue.waiting.items()},
            "counts": queue.counts,
            "plain_jobs": queue.plain_jobs,
            "oldest_wait": None if queue.oldest_wait is None else queue.oldest_wait / 1000,
            "workers": queue.workers,
            "schedules": queue.schedules,
        }
        for queue in found.queues
        if queue.schedules or queue.depth or queue.workers or queue.waiting
    ]
