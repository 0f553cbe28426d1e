"""One look at the whole system, for health checks, metrics and the dashboard."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple, cast

import msgspec

from jobtick.errors import shown
from jobtick.model import planner
from jobtick.model.alert_kinds import AlertKind
from jobtick.model.on_call import Pause
from jobtick.model.stored import Broken
from jobtick.store import definitions
from jobtick.store.constants import BUCKETS
from jobtick.store.queue import pauses
from jobtick.store.records import Incident, OutboxRecord, Process, StateRecord
from jobtick.store.scripts import Call, Operation, present
from jobtick.timing.calendar_ends import NOTICE, CalendarEnd, calendar_end

HOUR = 3_600_000
# The longest list of any one kind of trouble.
MOST = 500
# What runs are counted as waiting for. A schedule's turns are bounded, and shown in its history.
WAITS = ("lock", "rate", "time", "key", "pause")


@dataclass(frozen=True)
class Queue:
    name: str
    schedules: int  # that have a next slot
    depth: int
    oldest_wait: int | None  # in ms
    workers: int  # processes, ours and stock RQ's
    waiting: dict[str, int] = field(default_factory=dict)  # its runs that lack more than a worker
    plain_jobs: int = 0  # among its `depth`
    pressing_wait: int = 0  # `oldest_wait`, but for low priority

    @property
    def counts(self) -> dict[str, int]:
        """Its queued runs, by what they wait for. Whatever counts or lists them goes by this."""
        counts = {"worker": self.depth - self.plain_jobs, **self.waiting}
        return {wait: count for wait, count in counts.items() if count}


@dataclass(frozen=True)
class Overdue:
    schedule: str
    run: str | None = None  # the run in the way
    run_state: str | None = None
    unticked: bool = False
    since: int | None = None  # when a success was due at the latest
    alert_after: int | None = None
    success: int | None = None  # the latest slot that succeeded


@dataclass(frozen=True)
class Slow:
    schedule: str
    run: str
    worker: str
    limit: int
    by_default: bool  # and not its `max_duration`
    enqueued: bool = False  # `schedule` names a task


@dataclass(frozen=True)
class Stall:
    """The run that has waited longest in a queue, if that is too long; or one that holds a rate back for too long."""

    owner: str
    run: str
    enqueued: bool = False
    queue: str | None = None
    since: int = 0
    rate: str | None = None
    held_until: int = 0


@dataclass(frozen=True)
class Troubles:
    """What is wrong with single schedules, and no script announces."""

    overdue: tuple[Overdue, ...]
    slow: tuple[Slow, ...]
    broken: tuple[Broken, ...]
    calendars: dict[str, CalendarEnd]  # by schedule


class Lacking(NamedTuple):
    """Runs that workers have left, because they lack the task."""

    queue: str
    task: str
    runs: int


class Place(NamedTuple):
    """How far a walk through all troubles has got."""

    offset: int = 0
    cursor: str = "0"


@dataclass(frozen=True)
class Histogram:
    counts: tuple[int, ...]  # one for each of BUCKETS and one for the rest; not cumulative
    total: int  # in ms


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """Times are in ms. Each list of troubles stops at about `MOST`."""

    now: int
    refusal: str | None  # what Redis answers to a write, if it takes none
    rq: str  # the prefix of RQ's keys, as this process has it
    stepped: tuple[int, ...]  # when Redis's clock last stepped back and how far, if it has
    dangling: dict[str, list[str]]  # for some followers, the ids that they follow which name no schedule
    schedules: int
    paused: int
    finished: int
    failing: int
    running: int
    timers: int  # runs and rates that a ticker has to look at again
    processes: tuple[Process, ...]
    queues: tuple[Queue, ...]
    pauses: tuple[Pause, ...]  # of tasks and queues
    lacking: tuple[Lacking, ...]
    troubles: Troubles
    stalls: tuple[Stall, ...]
    outboxes: dict[str, OutboxRecord]  # those that are stuck
    unlisted: dict[AlertKind, int]  # the kinds of which `troubles` may lack some, and how many at least
    emptied: Incident | None  # if Redis has lost data, until a person dismisses that
    incidents: tuple[Incident, ...]
    incident_count: int
    unannounced: int  # announcements that the stream has refused
    endings: dict[str, int]
    dropped: dict[str, int]  # for want of room: notices, announcements, and enqueued runs and their outputs
    lateness: Histogram
    duration: Histogram


def _waiting(queue: str, of_lines: dict[str, int], of_runs: dict[str, str]) -> dict[str, int]:
    counts = {wait: of_lines.get(wait, 0) + int(of_runs.get(f"{wait} {queue}", 0)) for wait in WAITS}
    counts["pause"] += int(of_runs.get(f"parent {queue}", 0))
    return {wait: count for wait, count in counts.items() if count}


def _incident(key: str, text: str, now: int) -> Incident:
    """One whose record is damaged is still a problem, and its key says whose."""
    if found := Incident.readable([text]):
        return found[0]
    kind, _, name = key.removeprefix("task:").partition(":")
    message = f"The record of an open `{kind}` incident{f' of {shown(name)}' * bool(name)} is damaged."
    return Incident(id=f"{kind}-0-{now}", kind=kind, since=now, schedule=name or None, message=message)


def take_snapshot(queue: str | None = None) -> Operation[Snapshot]:
    answer = yield Call("monitoring/read_snapshot", present(most=MOST, queue=queue))
    now, stats = answer["now"], _stats(answer)
    processes = sorted(
        Process.readable(answer["processes"]),
        key=lambda process: (process.role, process.name),
    )
    ours: Counter[str] = Counter()
    for process in processes:
        ours.update(dict.fromkeys(process.queues, process.concurrency))
    queues = [
        Queue(
            name,
            int(schedules),
            found.get("depth", 0),
            now - found["oldest"] if "oldest" in found else None,
            found.get("stock_workers", answer["stock_workers"].get(name, 0)) + ours[name],
            _waiting(name, found, answer["waits"]),
            found.get("jobs", 0),
            now - found.get("pressing", now),
        )
        for name, schedules in sorted(answer["schedules_on"].items())
        for found in [answer["queues"].get(name, {})]
    ]
    left = {name: count - len(answer[name]) for name, count in answer["counts"].items()}
    unlisted = {
        AlertKind.SLOW: left["slow"],
        AlertKind.CALENDAR_ENDS: left["calendars"],
        AlertKind.BROKEN: answer["broken_count"] - len(answer["broken"]),
    }
    unlisted = {kind: count for kind, count in unlisted.items() if count}
    if left["overdue"] or left["unticked"]:
        unlisted[AlertKind.OVERDUE] = left["overdue"]
    incidents = sorted(
        (_incident(key, text, now) for key, text in answer["incidents"].items()),
        key=lambda each: -each.since,
    )
    dangling: dict[str, list[str]] = {}
    for id, followers in sorted(answer["unfounded"].items()):
        for follower in followers.splitlines():
            dangling.setdefault(follower, []).append(id)
    return Snapshot(
        now=now,
        refusal=answer.get("refusal"),
        rq=answer["rq"],
        stepped=tuple(map(int, (answer["stepped"] or "").split())),
        dangling=dict(islice(dangling.items(), MOST)),
        schedules=answer["schedules"],
        paused=answer["paused"],
        finished=answer["finished"],
        failing=answer["failing"],
        running=answer["running"],
        timers=answer["timers"],
        processes=tuple(processes),
        queues=tuple(queues),
        pauses=tuple(_pauses(answer["pauses"])),
        lacking=tuple(sorted(Lacking(**each) for each in answer["lacking"] if each["runs"])),
        troubles=_troubles(answer),
        stalls=tuple(Stall(**each) for each in answer["stalls"]),
        outboxes=dict(_outboxes(answer["outboxes"])),
        unlisted=unlisted,
        emptied=_incident("emptied:", answer["emptied"], now) if answer["emptied"] else None,
        incidents=tuple(incidents),
        incident_count=answer["incident_count"],
        unannounced=answer["unannounced"],
        endings=dict(sum(_by_hour(stats).values(), Counter())),
        dropped={
            name: stats.get(f"dropped:{name}", 0) for name in ("announcements", "notices", "runs", "outputs")
        },
        lateness=_histogram(stats, "lateness"),
        duration=_histogram(stats, "duration"),
    )


def _outboxes(texts: dict[str, str]) -> Iterator[tuple[str, OutboxRecord]]:
    for name, text in sorted(texts.items()):
        with suppress(*definitions.DAMAGE):
            yield name, msgspec.json.decode(text, type=OutboxRecord)


def _pauses(texts: dict[str, str]) -> Iterator[Pause]:
    for _, text in sorted(texts.items()):
        with suppress(*definitions.DAMAGE):
            yield pauses.decode(json.loads(text))


class Hours(NamedTuple):
    now: int
    endings: dict[int, Counter[str]]  # by the hour since the epoch, for the latest hours that had any
    first: int  # runs that ended before this hour are in no hour's count


def hourly_endings() -> Operation[Hours]:
    answer = yield Call("monitoring/read_stats", {})
    stats = _stats(answer)
    endings = {hour: counts for hour, counts in _by_hour(stats).items() if hour}
    return Hours(answer["now"], endings, stats.get("first_hour", 0))


def _stats(answer: dict[str, Any]) -> dict[str, int]:
    words = list(answer["stats"])
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))


def _by_hour(stats: dict[str, int]) -> dict[int, Counter[str]]:
    """Hour 0 has all but the latest hours."""
    found: dict[int, Counter[str]] = defaultdict(Counter)
    for name, count in stats.items():
        if name.startswith("runs:"):
            _, state, hour = name.split(":")
            found[int(hour)][state] += count
    return found


def more_troubles(place: Place, noted_too: bool = False) -> Operation[tuple[Troubles, Place]]:
    """Some that no watchdog has noted, and where to go on from, which at the end is the start again."""
    answer = yield Call("monitoring/read_troubles", {"most": MOST, "noted_too": noted_too, **place._asdict()})
    return _troubles(answer), Place((place.offset + MOST) * answer["more"], answer["cursor"])


def _troubles(answer: dict[str, Any]) -> Troubles:
    overdue = {
        each["id"]: Overdue(each["id"], unticked=True, since=since, success=each.get("success"))
        for each in answer["unticked"]
        if (since := _overdue_at(each)) and since <= answer["now"]
    }
    for each in (each for each in answer["overdue"] if "held" not in each):
        facts = {name: each.get(name) for name in ("since", "alert_after", "success")}
        overdue[each["id"]] = Overdue(each["id"], each.get("run"), each.get("state"), **facts)
    slow = {(each["id"], "enqueued" in each): Slow(each.pop("id"), **each) for each in answer["slow"] if each}
    broken = (Broken(id, reason) for id, reason in sorted(answer["broken"].items()))
    calendars = {}
    for each in filter(None, answer["calendars"]):
        with suppress(*definitions.DAMAGE):
            end = calendar_end(definitions.timing_of(each["timing"], each["created"]).timeline)
            if end and end.slot - NOTICE <= answer["now"]:  # else this process knows of more years
                calendars[each["id"]] = end
    return Troubles(tuple(overdue.values()), tuple(slow.values()), tuple(broken), calendars)


def _overdue_at(unticked: dict[str, Any]) -> int | None:
    slot = definitions.next_slot(cast(StateRecord, unticked))
    if slot is None or "alert_after" in unticked:
        return None
    try:
        following = definitions.timing_of(unticked["timing"], unticked["created"]).timeline.after(slot.at)
    except definitions.DAMAGE:
        following = None
    return planner.overdue_at(slot, following)


def _histogram(stats: dict[str, int], name: str) -> Histogram:
    return Histogram(
        tuple(stats.get(f"{name}:{bound}", 0) for bound in (*BUCKETS, "inf")), stats.get(f"{name}:sum", 0)
    )
