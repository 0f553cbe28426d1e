"""Prometheus metrics. Every figure comes from Redis, so any replica of the dashboard gives the same answer."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from jobtick.errors import StoreError
from jobtick.model.alert_kinds import AlertKind
from jobtick.model.roles import ROLES
from jobtick.model.run import RunState
from jobtick.model.stored import StoredSchedule, StoredTask
from jobtick.monitoring import health
from jobtick.store.connection.link import Link
from jobtick.store.constants import BUCKETS
from jobtick.store.monitoring.snapshot import WAITS, Histogram, Snapshot, take_snapshot
from jobtick.store.queue.demand import demand
from jobtick.store.runs import tasks
from jobtick.store.schedules import catalog
from jobtick.store.scripts import Operation

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# The caps on label values, which docs/reference/metrics.md states.
MOST_SCHEDULES = 1000
MOST_QUEUES = 100
MOST_DEMANDS = 2000
MOST_TASKS = 1000


def exposition(link: Link) -> bytes:
    """The text that Prometheus scrapes. While Redis is down it holds `jobs_redis_up 0` alone."""
    registry = CollectorRegistry()
    registry.register(_Collector(link))
    return generate_latest(registry)


class _Collector(Collector):
    def __init__(self, link: Link) -> None:
        self._link = link

    def collect(self) -> Iterator[Metric]:
        up = "Whether Redis answered this scrape."
        try:
            found = self._link.run(take_snapshot(self._link.prefix))
            wanted = self._link.run(demand(found))
            schedules = self._link.run(_labelled(self._link))
            enqueued, task_count = self._link.run(_labelled_tasks())
        except StoreError:
            yield GaugeMetricFamily("jobs_redis_up", up, 0)
            return
        yield GaugeMetricFamily("jobs_redis_up", up, 1)
        yield from _runs(found)
        yield from _system(found)
        yield from _queues(found)
        yield _gauge(
            "jobs_queue_demand",
            "Runs that are running, could start, or are due within a minute.",
            "queue",
            sorted(wanted.items(), key=lambda each: -each[1])[:MOST_DEMANDS],
        )
        yield from _schedules(found, schedules)
        yield from _tasks(enqueued, task_count)


def _labelled(link: Link) -> Operation[list[StoredSchedule]]:
    """The failing ones first. The rest come from a scan, whose order does not move with the slots."""
    failing, _ = yield from catalog.page_ids("failing", 0, MOST_SCHEDULES // 2)
    others = yield from catalog.all_ids(most=MOST_SCHEDULES)
    ids = list(dict.fromkeys([*failing, *others]))[:MOST_SCHEDULES]
    found = yield from catalog.read_schedules(link, sorted(ids))
    return [each for each in found if isinstance(each, StoredSchedule)]


def _labelled_tasks() -> Operation[tuple[list[StoredTask], int]]:
    """The failing ones first, if not all fit. With how many there are in all."""
    found, total = yield from tasks.page_of_tasks(0, MOST_TASKS)
    if total > MOST_TASKS:
        failing, _ = yield from catalog.page_ids("failing", 0, MOST_TASKS // 2)
        found = [*(yield from tasks.read_tasks(failing)), *found]
    return list({each.name: each for each in found}.values())[:MOST_TASKS], total


def _runs(found: Snapshot) -> Iterator[Metric]:
    runs = CounterMetricFamily("jobs_runs", "Slots and manual runs, by how they ended.", labels=["outcome"])
    for state in RunState:
        if not state.active:
            runs.add_metric([state.value], found.endings.get(state, 0))
    yield runs
    dropped = CounterMetricFamily("jobs_dropped", "What was dropped for want of room.", labels=["what"])
    for what, count in found.dropped.items():
        dropped.add_metric([what], count)
    yield dropped
    yield _histogram("jobs_run_lateness_seconds", "From when a run was due to its start.", found.lateness)
    yield _histogram("jobs_attempt_duration_seconds", "How long attempts took.", found.duration)
    yield GaugeMetricFamily("jobs_attempts_running", "Attempts that workers hold now.", found.running)


def _system(found: Snapshot) -> Iterator[Metric]:
    roles = Counter(process.role for process in found.processes)
    yield _gauge("jobs_processes", "Live processes.", "role", ((each, roles[each]) for each in ROLES))
    active = found.schedules - found.paused - found.finished
    states = {"active": active, "paused": found.paused, "finished": found.finished}
    yield _gauge("jobs_schedules", "Schedules, by state.", "state", states.items())
    yield GaugeMetricFamily(
        "jobs_failing",
        "Schedules and enqueued tasks with a failure or miss that is still a problem.",
        found.failing,
    )
    kinds = Counter({kind.value: 0 for kind in AlertKind})
    kinds.update(problem.kind for problem in health.problems(found) if problem.kind != "more")
    yield _gauge("jobs_problems", "What `jobtick check` reports, by kind.", "kind", kinds.items())


def _queues(found: Snapshot) -> Iterator[Metric]:
    queues = sorted(found.queues, key=lambda queue: -queue.depth - sum(queue.waiting.values()))[:MOST_QUEUES]
    yield _gauge("jobs_queue_depth", "Jobs that wait.", "queue", ((q.name, q.depth) for q in queues))
    waiting = GaugeMetricFamily(
        "jobs_queue_waiting", "Runs that lack more than a worker, by what.", labels=["queue", "reason"]
    )
    for queue in queues:
        for reason in WAITS:
            waiting.add_metric([queue.name, reason], queue.waiting.get(reason, 0))
    yield waiting
    yield _gauge(
        "jobs_queue_oldest_wait_seconds",
        "How long the oldest run that could start has waited, but for low priority.",
        "queue",
        ((q.name, q.pressing_wait / 1000) for q in queues),
    )
    yield _gauge(
        "jobs_queue_workers", "Worker processes that listen.", "queue", ((q.name, q.workers) for q in queues)
    )


def _schedules(found: Snapshot, schedules: list[StoredSchedule]) -> Iterator[Metric]:
    yield _gauge(
        "jobs_schedule_last_success_timestamp_seconds",
        "The slot of the latest run that succeeded.",
        "schedule",
        ((each.id, each.last_success.timestamp()) for each in schedules if each.last_success),
    )
    yield _gauge(
        "jobs_schedule_next_slot_timestamp_seconds",
        "The next slot.",
        "schedule",
        ((each.id, each.next.timestamp()) for each in schedules if each.next),
    )
    yield _gauge(
        "jobs_schedule_failing",
        "1 from a failed or missed run until the next success.",
        "schedule",
        ((each.id, each.failing) for each in schedules),
    )
    yield _gauge(
        "jobs_schedule_last_duration_seconds",
        "How long the latest attempt to end took.",
        "schedule",
        (
            (each.id, each.last_duration.total_seconds())
            for each in schedules
            if each.last_duration is not None
        ),
    )
    yield _gauge(
        "jobs_schedule_paused",
        "1 while it is paused.",
        "schedule",
        ((each.id, each.paused) for each in schedules),
    )
    yield GaugeMetricFamily(
        "jobs_schedules_unlabelled",
        f"Schedules with no series of their own: unreadable, or beyond the cap of {MOST_SCHEDULES}.",
        max(found.schedules - len(schedules), 0),
    )


def _tasks(found: list[StoredTask], total: int) -> Iterator[Metric]:
    yield _gauge(
        "jobs_task_active_runs",
        "Enqueued runs that have yet to end.",
        "task",
        ((t.name, t.active) for t in found),
    )
    yield _gauge(
        "jobs_task_failures",
        "Enqueued runs whose failure is still a problem.",
        "task",
        ((t.name, t.failures) for t in found),
    )
    successes = CounterMetricFamily("jobs_task_successes", "Enqueued runs that succeeded.", labels=["task"])
    for task in found:
        successes.add_metric([task.name], task.totals.get(RunState.SUCCEEDED, 0))
    yield successes
    yield GaugeMetricFamily(
        "jobs_tasks_unlabelled",
        f"Tasks with no series of their own, beyond the cap of {MOST_TASKS}.",
        max(total - len(found), 0),
    )


def _gauge(name: str, help: str, label: str, samples: Iterable[tuple[str, float]]) -> Metric:
    gauge = GaugeMetricFamily(name, help, labels=[label])
    for value, number in samples:
        gauge.add_metric([value], number)
    return gauge


def _histogram(name: str, help: str, histogram: Histogram) -> Metric:
    bounds = [*(str(bound / 1000) for bound in BUCKETS), "+Inf"]
    buckets = list(zip(bounds, accumulate(histogram.counts), strict=True))
    return HistogramMetricFamily(name, help, buckets=buckets, sum_value=histogram.total / 1000)
