"""Judges a snapshot: what is wrong, in words. It goes by outcomes and progress, not by what processes exist."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import groupby
from operator import attrgetter
from typing import Literal

from jobtick.errors import printable, shown, suggestion
from jobtick.model.alert_kinds import AlertKind
from jobtick.model.on_call import Pause
from jobtick.model.roles import Role
from jobtick.store.constants import CLOCK_STEP_SHOWN, LACKING_FOR
from jobtick.store.losses.copy import MOST_BYTES, MOST_SCHEDULES
from jobtick.store.monitoring.snapshot import (
    Lacking,
    Overdue,
    Queue,
    Slow,
    Snapshot,
    Stall,
    Troubles,
    take_snapshot,
)
from jobtick.store.records import Incident, OutboxRecord, Process
from jobtick.store.schedules.catalog import unreadable
from jobtick.store.scripts import Info, Operation, ServerFacts
from jobtick.store.upkeep.processes import host_name
from jobtick.timing.durations import format_duration
from jobtick.timing.instants import format_time, from_ms

# For how many ms a run may wait on a queue whose workers start on demand.
ON_DEMAND_PATIENCE = 5 * 60_000


@dataclass(frozen=True)
class Problem:
    """A finding of `check`. One with the severity "advice" does not make the system unhealthy."""

    kind: str
    message: str
    schedule: str | None = None
    severity: Literal["problem", "advice"] = "problem"
    queue: str | None = None
    enqueued: bool = False  # `schedule` names a task, whose enqueued runs it concerns

    def __post_init__(self) -> None:
        object.__setattr__(self, "kind", str(self.kind))  # callers get plain text, not our enum


def check(role: Role | None = None, here: bool = False) -> Operation[list[Problem]]:
    found = yield from take_snapshot()
    if role is not None:
        return list(_role_problems(found, role, here))
    return [*problems(found), *advice(found, (yield Info()))]


def problems(found: Snapshot) -> list[Problem]:
    listed = [
        each
        if isinstance(each, Problem)
        else Problem(each.kind, tell(each) + also(found, each), each.schedule)
        for each in findings(found)
    ]
    if unlisted := found.incident_count - len(found.incidents):
        listed.append(
            Problem("more", f"{unlisted:,} more failed, missed or late. `jobtick list --failed` has them.")
        )
    listed += (
        Problem("more", f"{count:,} more are {kind}.") for kind, count in found.unlisted.items() if count
    )
    return listed


def findings(found: Snapshot) -> list[Problem | Incident]:
    """A schedule that has failed and is overdue is there once, by its incident: see `also`."""
    failed = {
        each.schedule for each in found.incidents if each.kind == AlertKind.FAILED and not each.enqueued
    }
    listed = [
        each for each in conditions(found) if each.kind != AlertKind.OVERDUE or each.schedule not in failed
    ]
    if refusal := _refusal(found):
        # Under any other refusal, processes cannot say that they are alive.
        mute = () if "OOM" in (found.refusal or "") else (AlertKind.NO_TICKER, AlertKind.NO_WORKER)
        listed = [refusal, *(each for each in listed if each.kind not in mute)]
    if found.emptied:
        listed.insert(0, Problem(AlertKind.EMPTIED, tell(found.emptied)))
    return [*listed, *found.incidents]


def also(found: Snapshot, incident: Incident) -> str:
    """What to add to the words for an incident, if its schedule is overdue too."""
    for overdue in (
        found.troubles.overdue if incident.kind == AlertKind.FAILED and not incident.enqueued else ()
    ):
        if overdue.schedule == incident.schedule:
            cause = f" Run {overdue.run} is still {overdue.run_state}." * bool(overdue.run)
            return f" It is also overdue: {_no_success(overdue)}.{cause}"
    return ""


def conditions(found: Snapshot) -> Iterator[Problem]:
    """The troubles that no script can announce, because they consist in nothing happening."""
    has_runs = found.running or found.timers or any(queue.depth for queue in found.queues)
    has_worker = any(each.role == "worker" for each in found.processes)  # which keeps time for runs
    if found.schedules > found.paused + found.finished or (has_runs and not has_worker):
        yield from _role_problems(found, "ticker", here=False)
    yield from _refused_workers(found.processes)
    if other := next((each for each in found.processes if each.rq != found.rq), None):
        message = (
            f"The {other.role} {other.name} keeps RQ's keys under {shown(other.rq)}, and this process under "
            f"{shown(found.rq)}. Give all of them the same RQ_KEY_PREFIX."
        )
        yield Problem(AlertKind.MISMATCHED, message)
    if forgotten := [each for each in found.pauses if _is_forgotten(each, found.now)]:
        yield Problem(AlertKind.PAUSED, _tell_of_pauses(forgotten))
    for queue in found.queues:
        if not queue.workers and _needs_a_worker(queue, found):
            waiting = f", where {queue.depth:,} {'job waits' if queue.depth == 1 else 'jobs wait'}" * bool(
                queue.depth
            )
            unable = any(queue.name in each.queues for each in found.processes)  # it drains, or is refused
            state = "takes runs from" if unable else "is alive for"
            message = (
                f"No worker {state} queue {shown(queue.name)}{waiting}. Start `jobtick worker {queue.name}`."
            )
            yield Problem(AlertKind.NO_WORKER, message, queue=queue.name)
    for task, group in groupby(sorted(found.lacking, key=attrgetter("task")), attrgetter("task")):
        yield _unknown_task(found, task, list(group))
    if found.outboxes:
        stuck = (_stuck_outbox(name, record, found.now) for name, record in found.outboxes.items())
        yield Problem(AlertKind.OUTBOX, " ".join(stuck))
    if found.unannounced:
        message = (
            f"{found.unannounced:,} alerts cannot reach a watchdog, because Redis refuses to add them to the stream. "
            "Grant XADD to jobtick's user."
        )
        yield Problem(AlertKind.UNANNOUNCED, message)
    if found.stepped and abs(found.now - found.stepped[0]) < CLOCK_STEP_SHOWN:
        at, size = found.stepped
        message = (
            f"Redis's clock stepped back by about {_span(round(size, -3))} at {format_time(from_ms(at))}. "
            "Schedules go on from now, and a slot that ran early does not run again. Check that machine's time."
        )
        yield Problem(AlertKind.CLOCK_STEP, message)
    for follower, ids in found.dangling.items():
        absent = ", ".join(map(shown, ids))
        message = f"{shown(follower)} follows {absent}, which does not exist, so it will never run."
        yield Problem(AlertKind.DANGLING, message, follower)
    late = {each.schedule for each in found.incidents if each.kind == AlertKind.LATE}
    for stall in {
        (each.owner, each.enqueued): each for each in found.stalls if each.owner not in late
    }.values():
        yield Problem(
            AlertKind.LATE, _stall(stall, found.now), stall.owner, queue=stall.queue, enqueued=stall.enqueued
        )
    yield from schedule_conditions(found.troubles)


def _needs_a_worker(queue: Queue, found: Snapshot) -> bool:
    if any((each.kind, each.name) == ("queue", queue.name) for each in found.pauses):
        return False
    if any(queue.name in each.on_demand for each in found.processes):
        return (queue.oldest_wait or 0) >= ON_DEMAND_PATIENCE
    return (
        queue.schedules > 0
        or queue.oldest_wait is not None
        or not queue.waiting.keys().isdisjoint(("lock", "rate"))
    )


def _stuck_outbox(name: str, record: OutboxRecord, now: int) -> str:
    rows = f"The outbox {printable(name)} has {record['rows']:,} {'row' if record['rows'] == 1 else 'rows'}"
    if "error" in record:
        error = record["error"].rstrip(". ")
        return (
            f"{rows}. Row {record['row']} cannot be delivered: {error}. Mend the cause, or delete that row."
        )
    waited = format_duration(timedelta(minutes=(now - record["since"]) // 60_000))
    return (
        f"{rows}, and row {record['row']} has waited {waited}. "
        "Run a worker on this prefix that imports the application and can reach its database."
    )


def _is_forgotten(pause: Pause, now: int) -> bool:
    return not pause.until and from_ms(now) - pause.since > timedelta(days=1)


def _tell_of_pauses(pauses: list[Pause]) -> str:
    first, *others = pauses
    end = f"until {format_time(first.until)}" if first.until else "with no end"
    more = ", ".join(f"{each.kind} {shown(each.name)}" for each in others[:5])
    more += f" and {len(others) - 5:,} more" * (len(others) > 5)
    return (
        f"The {first.kind} {shown(first.name)} has been paused since {format_time(first.since)}, {end}"
        f"{f' ({first.reason})' * bool(first.reason)}.{f' Also paused: {more}.' * bool(more)} "
        f"`jobtick resume --{first.kind} {shlex.quote(first.name)}` lets its runs start."
    )


def _stall(stall: Stall, now: int) -> str:
    if stall.rate:
        return (
            f"{shown(stall.owner)} holds the rate {shown(stall.rate)} back until "
            f"{format_time(from_ms(stall.held_until))}, because run {stall.run} raised RetryAfter. "
            "To lift that, cancel or retry the run."
        )
    waited = format_duration(timedelta(minutes=(now - stall.since) // 60_000))
    return (
        f"{shown(stall.owner)} is late: run {stall.run} has waited {waited} for a worker on queue "
        f"{shown(stall.queue)}. `jobtick workers` shows what they are doing."
    )


def _unknown_task(found: Snapshot, task: str, lacking: list[Lacking]) -> Problem:
    queues, runs = [each.queue for each in lacking], sum(each.runs for each in lacking)
    known = {name for each in found.processes if set(each.queues) & set(queues) for name in each.tasks}
    message = (
        f"{runs:,} {'run waits' if runs == 1 else 'runs wait'} on queue {', '.join(map(shown, queues))} for a worker "
        f"that has the task {shown(task)}, and will fail after {_span(LACKING_FOR)}."
        f"{suggestion(task, known - {task}) or ' Deploy it, or start a worker with --import MODULE.'}"
    )
    return Problem(AlertKind.UNKNOWN_TASK, message, task, queue=queues[0])


def schedule_conditions(troubles: Troubles) -> Iterator[Problem]:
    for overdue in troubles.overdue:
        yield Problem(AlertKind.OVERDUE, _overdue(overdue), overdue.schedule)
    for slow in troubles.slow:
        message = f"{shown(slow.schedule)} is slow: run {slow.run} has gone on for more than {_most(slow)}."
        yield Problem(AlertKind.SLOW, message, slow.schedule, enqueued=slow.enqueued)
    for id, end in troubles.calendars.items():
        message = (
            f"{shown(id)} has a slot at {format_time(from_ms(end.slot))}, and no holidays of {end.place} are known "
            f"after {end.last_year}. Upgrade the package `holidays`, or list the dates in days_off in its place."
        )
        yield Problem(AlertKind.CALENDAR_ENDS, message, id)
    for broken in troubles.broken:
        yield Problem(AlertKind.BROKEN, str(unreadable(broken)), broken.id)


_REFUSALS = {
    "OOM": "Redis is full: at its maxmemory it takes no new schedule or run. Raise maxmemory, or remove some.",
    "MISCONF": "Redis takes no writes, because it cannot save to its disk. See whether that is full, and Redis's log.",
    "READONLY": "Redis takes no writes, because it is a replica. Point the URL at the master.",
    "NOREPLICAS": "Redis takes no writes, because it has too few replicas for min-replicas-to-write.",
}


def _refusal(found: Snapshot) -> Problem | None:
    causes = (message for code, message in _REFUSALS.items() if code in (found.refusal or ""))
    return next((Problem(AlertKind.REDIS_DOWN, message) for message in causes), None)


def advice(found: Snapshot, server: ServerFacts) -> Iterator[Problem]:
    if server.eviction:
        yield Problem("eviction", f"Redis {server.eviction}")
    if recent := [each for each in found.pauses if not _is_forgotten(each, found.now)]:
        yield Problem(AlertKind.PAUSED, _tell_of_pauses(recent), severity="advice")
    if server.lacks:
        message = (
            f"Redis refuses {server.lacks}, so changes do not wait for a replica, and a failover can lose the latest. "
            f"Grant +{server.lacks.lower()} to jobtick's user, or add ?wait_for_replica=false to the URL."
        )
        yield Problem("no-wait", message, severity="advice")
    if server.info.get("aof_enabled") == "0":
        message = "Redis has no append-only file, so a restart loses recent schedules and runs. Set `appendonly yes`."
        yield Problem("no-persistence", message, severity="advice")
    if left := min((each.uncopied for each in found.processes if each.role == "ticker"), default=0):
        message = (
            f"A ticker's copy holds {MOST_SCHEDULES:,} schedules or {MOST_BYTES // 10**6} MB, and has no room for "
            f"{left:,}. If Redis lost its data, you would have to register those again."
        )
        yield Problem("uncopied", message, severity="advice")
    if not any(process.routes for process in found.processes):
        lack = "has a route" if any(each.role == "watchdog" for each in found.processes) else "is alive"
        message = (
            f"No watchdog {lack}, so nobody would hear of a failure. Start `jobtick watch --notify URL`."
        )
        yield Problem("no-watchdog", message, severity="advice")


def tell(incident: Incident) -> str:
    if incident.message:
        return incident.message
    name = shown(incident.schedule)
    if (incident.count or 0) > 1 or incident.dropped:
        return _tell_of_several(incident)
    if incident.kind == AlertKind.FAILED:
        row = f" {incident.row:,} times in a row" if incident.row else ""
        return f"{name} failed{row} ({incident.reason}), in run {incident.run}: {incident.error}"
    if incident.kind == AlertKind.MISSED:
        slots = (
            f"run {incident.run}"
            if incident.enqueued
            else "a slot"
            if incident.slots == 1
            else f"{incident.slots:,} slots"
        )
        return f"{name} missed {slots}: {incident.reason}."
    if incident.kind == AlertKind.SKIPPING:
        return (
            f"{name} skipped {incident.slots} of its last 10 slots, because an earlier run was still active, such as "
            f'{incident.run}. Give it a longer interval, or set overlap="skip" to accept this.'
        )
    if incident.kind in (AlertKind.SLOW, AlertKind.FAST):
        run, took, limit = incident.run, _span(incident.took), _span(incident.limit)
        if incident.kind == AlertKind.SLOW:
            return f"{name} was slow: run {run} took {took}, which is more than {_most(incident)}."
        return f"{name} succeeded too soon: run {run} took {took}, which is less than {limit} (min_duration)."
    late = format_duration(timedelta(minutes=(incident.lateness or 0) // 60_000))
    return f"{name} started {late} late, in run {incident.run}."


def _tell_of_several(incident: Incident) -> str:
    name = shown(incident.schedule)
    cause = (
        f" One failed ({incident.reason}), in run {incident.run}: {incident.error}" if incident.run else ""
    )
    return f"{name} has {failure_count(incident)}.{cause}"


def failure_count(incident: Incident) -> str:
    dropped = f", {incident.dropped:,} of them no longer on record" if incident.dropped else ""
    return f"{incident.count:,} failed run{'s' * (incident.count != 1)}{dropped}"


def _overdue(overdue: Overdue) -> str:
    if overdue.run:
        cause = f"run {overdue.run} is still {overdue.run_state}"
    else:
        cause = "no ticker has enqueued its slot" if overdue.unticked else _no_success(overdue)
    return f"{shown(overdue.schedule)} is overdue: {cause}."


def _no_success(overdue: Overdue) -> str:
    if overdue.alert_after:
        limit = f"it has had no success for {_span(overdue.alert_after)} (alert_after)"
    else:
        limit = f"a success was due by {format_time(from_ms(overdue.since or 0))} at the latest"
    last = (
        f"its last success was for {format_time(from_ms(overdue.success))}"
        if overdue.success
        else "it has never succeeded"
    )
    return f"{limit}, and {last}"


def _most(slow: Slow | Incident) -> str:
    return _span(slow.limit) + (", with no timeout or max_duration" if slow.by_default else " (max_duration)")


def _span(ms: int | None) -> str:
    return format_duration(timedelta(milliseconds=max(ms or 0, 0)))


def _refused_workers(processes: Iterable[Process]) -> Iterator[Problem]:
    if refused := [each for each in processes if each.trouble]:
        others = f", and {len(refused) - 1:,} more," * (len(refused) > 1)
        yield Problem(
            AlertKind.WORKER_REFUSED,
            f"Worker {refused[0].name}{others} cannot take runs. {refused[0].trouble}",
        )


def _role_problems(found: Snapshot, role: Role, here: bool) -> Iterator[Problem]:
    host = host_name()
    alive = [each for each in found.processes if each.role == role and (not here or each.host == host)]
    if all(each.trouble for each in alive):
        yield from _refused_workers(alive)
    if not alive:
        command = "watch" if role == "watchdog" else role
        where = f" on {host}" if here else ""
        yield Problem(f"no-{role}", f"No {role}{where} has made progress lately. Start `jobtick {command}`.")
