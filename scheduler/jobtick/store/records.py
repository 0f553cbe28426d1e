"""The JSON records that Redis holds, field by field. The names are part of the stored format.

A field that does not apply is left out, never null or false. Times are in ms, by Redis's clock.
"""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NotRequired, Required, Self, TypedDict

from jobtick.model.roles import Role
from jobtick.model.run import Origin

# A copy of the fields that `Schedule` marks as read by scripts, with durations in ms. Defaults are left out.
# `calendar_ends` is when its slots come near the end of a holiday calendar.
# `task` is there if that is not the schedule's id.
# A rate is there as `rate`, `rate_span` and `rate_key`. It also has all that the task declares and was not given:
# see declarations/policies.lua.
Policy = dict[str, int | str]


# Its schedule's earlier run or pause, its `delay` or `at`, the run that it replaces, or the pause of the schedule that
# it descends from.
Wait = Literal["turn", "pause", "time", "key", "parent"]
# What holds a line back: a lock, a rate, or the pause of its task.
Block = Literal["lock", "rate", "hold"]


class SlotRecord(TypedDict, total=False):
    at: Required[int]
    due: Required[int]  # `at` plus its jitter
    nominal: int


class FollowRecord(TypedDict, total=False):
    """What a script needs in order to release a follower."""

    ids: Required[list[str]]
    jitter: int
    first: int  # its `start`
    last: int  # its `end`
    ready: dict[str, dict[str, int]]  # for each id with a success not yet used: its slot and any nominal


class EarlierPause(TypedDict, total=False):
    reason: str
    ends: int


class PauseRecord(EarlierPause, total=False):
    """Of several pauses, it has the latest reason and the last end. See schedules/pausing.py."""

    since: int  # no slot up to then is left to run
    selection: str  # the flags that the latest pause was given, unless it named the id
    under: EarlierPause  # what would hold without the latest, if that is a separate pause
    outlasted: bool  # a selection that had paused it too has been resumed
    at: int  # the first slot from then on, if there is one, so that a script can resume it unaided
    due: int
    nominal: int


class OverrideRecord(TypedDict, total=False):
    """The stored definition has the override laid over it. Two fields are JSON text, which Lua leaves as it is."""

    fields: Required[str]
    under: Required[
        str
    ]  # the definition's own value of each field that has changed, or null if it gives none
    actor: Required[str]
    ends: int
    reason: str


class SilenceRecord(TypedDict, total=False):
    ends: Required[int]  # It stays after that, which tells watchdogs to speak again.
    at: int  # when it was set or lifted
    reason: str


class DeclarationRecord(TypedDict, total=False):
    """What `@task` declares under one of a task's names, in `declarations`."""

    policy: (
        Policy  # its options, even those with default values. `rate_key` is by default the task's own name
    )
    version: str  # a digest of that, by which a worker knows a run that has them
    alias_of: str
    aliases: list[str]
    digest: str  # of all the above
    by: str  # the worker that published it
    client: bool  # a client did, and no worker has confirmed it


class LackingRecord(TypedDict):
    task: str
    since: int  # when a worker first left the run, for want of that task


class StateRecord(TypedDict, total=False):
    """Where an owner stands: a schedule in `states`, or a task that has been enqueued in `task:states`."""

    # One of these two is its name. They are not stored, since the record's field in its hash says that.
    schedule: str
    task: str
    rev: Required[int]  # the revision of its definition, which no other definition has; 0 if there is none
    created: Required[int]
    # After a loss of data, these two say which of two records is the later.
    edited: int  # when its definition or group was last given, if not at `created`
    steered: int  # when it was last paused or resumed by a call
    restored: int  # the latest loss after which it was put back, so that each loss counts it once
    policy: Policy
    group: str  # whose sync created it
    by_hand: bool  # `jobtick upsert` created it, and no program or sync has upserted it since
    tags: list[str]
    paused: bool
    pause: PauseRecord
    # Whether the latest upsert said `paused`. Left out for no. Older formats did not keep this.
    declared_paused: Literal["yes", "unknown"]
    resumed: int  # when its latest pause ended, from which lateness counts
    skips: int  # a bit for each of its last ten slots, set if that was skipped for overlap
    silence: SilenceRecord
    override: OverrideRecord
    removed: bool  # it is only a marker, for as long as an attempt of the removed schedule runs
    next: int  # the next slot. A paused or finished schedule has none
    due: int  # when that slot falls due, if jitter, a late creation or `external` makes that another time
    nominal: int  # the slot of a day off that has moved to it
    spent: list[int]  # the slots between these two ran early, while Redis's clock was fast
    claimed: int  # an external schedule's slots up to this time are taken, unless `next` is one of them
    follow: FollowRecord
    followed: bool  # it has followers, in `followers`
    spare: SlotRecord  # the next slot but for `limit`, in case a counted run is missed after all
    count: int  # runs that count towards `limit`
    users: int  # runs on record that were made from this revision
    last: str  # the state of the run that changed last. A schedule's stays `queued` while that run runs
    last_at: int  # that run's slot
    # The run that ended last succeeded or raised `Skip`, as `forget_after` requires. To save room, `last` stands in for
    # this while there is a next slot.
    succeeded_last: bool
    skipped_at: int  # when one last raised `Skip`
    took: int  # the duration of the latest attempt to end
    unheard: int  # failed runs in a row, while they are fewer than `alert_failures`
    success: int  # the latest slot that succeeded
    fresh: int  # the time of the latest success or resume, from which `alert_after` and `forget_after` count
    totals: dict[str, int]  # slots and manual runs, by how they ended
    open: dict[str, bool]  # the kinds of its open incidents
    troubled: dict[str, int]  # for a schedule's `failed` and `missed` incidents, the latest slot concerned
    has_result: bool  # its latest success has a result, in `results`
    gone: dict[str, int]  # for each ending, the time up to which its history has dropped runs
    declared: bool  # a task has options or is an alias, in `declarations`
    merging: list[str]  # its aliases whose runs have yet to be moved to it
    bytes: int  # about how much a task's ended runs take, but for its unresolved failures
    detail: int  # and how much of those could be shed
    failures: int  # its unresolved failures that are on record
    dropped: int  # and those that are not
    drop_mark: str  # is also on the keys of those, which a dismissal thereby frees


class ProgressRecord(TypedDict, total=False):
    done: Required[float]
    total: float
    message: str


class AttemptRecord(TypedDict, total=False):
    """Of one that has been shed or dropped, only `rev` is left."""

    worker: str  # the process that holds or held it
    started: int
    finished: int
    error: str
    traceback: str
    exit_code: int
    suspended: bool  # it ended at a step, a checkpoint, a sleep or a gather, and the run went on from there
    checkpoints: int  # while it runs, how many of its checkpoints the stored cursors stand for
    expires: int  # while it runs, the deadline that the run gets back if it is handed back
    # While a prefetched one runs: its holder's number for the batch, and the position that the run had in its line.
    batch: int
    position: str
    rev: int  # on the last attempt before a retry gave the run another definition: the one that it had


class StepRecord(TypedDict, total=False):
    """See steps/steps.lua, and for a gather steps/children.lua and passes.lua."""

    name: Required[str]
    kind: Literal["sleep", "gather"]  # left out for a plain step
    # As its latest `attempt` left it. A gather has "succeeded" once its children have ended, in whatever way.
    state: Required[Literal["running", "waiting", "succeeded", "failed"]]
    attempt: Required[int]
    started: Required[int]
    finished: int
    cursor: str
    bytes: int  # of its result, or of its children's
    wakes: int  # the end of a sleep
    first: int  # a gather's first place
    size: int  # and how many it has
    made: int
    next: int
    counts: dict[str, int]  # its places before `next`, by standing
    redo: bool  # the run has been retried, so its undone children are to run again
    checked: str  # how far a repair has looked through its calls
    trace: dict[str, dict[str, str]]  # for its children


class WatcherRecord(TypedDict):
    parent: str
    place: int


class _OfSchedule(TypedDict, total=False):
    """What runs/admission.lua and schedules/releases.lua note of a schedule's run."""

    schedule: str
    origin: Origin  # left out for a slot
    nominal: int  # the slot that `on_day_off` moved
    stands_in: bool  # it has taken the place of an earlier slot's run
    unheld: bool  # it was triggered during the pause, which so does not hold it
    released: int  # when the success that it follows came
    upstream: bool  # the results that it follows are in `results`
    depth: int  # how many runs it follows, one after another
    caller: str  # the `jobtick exec` that has claimed it


class _OfTask(TypedDict, total=False):
    """What runs/enqueued.lua and keys.lua note of an enqueued run."""

    task: str
    trace: dict[str, dict[str, str]]  # each tracing library's headers, until it succeeds
    key: str
    makers: list[str]  # the runs whose code enqueued its key, which holds while any of them can be retried
    predecessor: str  # the run that it replaced, unless that succeeded
    successor: str  # the run that replaced it while it ran, and waits for its end
    frees_key: bool  # it is being cancelled by its key, which no failure is then to hold


class _Failed(TypedDict, total=False):
    """What runs/failures.lua notes of an enqueued run, or of a slot under `missed="all"`."""

    unresolved: bool  # it has failed, and that is still a problem, also while it is being retried
    called_off: bool  # it is failed again because its retry was cancelled
    resolved: str  # "dismissed", or the id of the successor that did its work


class _Waiting(TypedDict, total=False):
    """Where a run waits. See queue/placement.lua."""

    due: int  # when it should start, if that is not its slot
    expires: int  # its deadline, until it starts
    wait: Wait  # what a queued run waits for, outside its line
    retry_at: int  # the end of its backoff
    ahead: bool  # it has raised `RetryAfter`, and goes back to the front of its line
    isolated: bool  # a shared process has taken it out of its line, for want of room for its `crowd`
    lacking: LackingRecord
    moves: int  # how often a worker has handed it back for another queue


class _Attempted(TypedDict, total=False):
    """What runs/attempts.lua and retries.lua note of a run that has started."""

    tries: list[AttemptRecord]
    lateness: int  # from when it was due to its first start
    failures: int  # attempts that count against `attempts`
    lease: int  # the length of the running attempt's lease, unless it is the default
    lane: int  # the running attempt's place in a process that has several. Left out for lane 0
    crowd: int  # the most attempts that its process may have, after a crash or a kill that it may have caused
    evictions: int  # how often it has lost its process on another run's account
    slow: bool  # its attempt has gone on for too long, with no `timeout` or `max_duration`
    put_off: int  # how often it has raised `RetryAfter`
    stop: str  # why the running attempt is to be stopped, and the run cancelled
    final: str  # why the running attempt, which may finish, is the last
    pinged: bool  # its start has been pinged, and it has yet to end
    ping_url: str  # only in the notice of a run that was cut short, since that may outlast its definition
    calls: int  # only in a notice: how many processes have begun its failure hooks and not finished
    logged: bool  # some attempt has output in `logs`
    progress: ProgressRecord  # of its latest attempt
    result: int  # the length of its result, in `results`


class _Long(TypedDict, total=False):
    """What steps/ notes of a run that has steps or a cursor, or that another waits for."""

    steps: list[StepRecord]
    cursor: str  # in the form of a result
    step: int  # the one that it is waiting in, from 1
    wakes: int  # when there is next something to do for it, while it is waiting
    began: int  # once it has been suspended: its start, moved on by the time that it has slept
    children: int  # how many places its gathers have
    parent: str
    place: int  # among its parent's
    level: int  # how many ancestors it has
    under: str  # the schedule that it descends from
    watchers: list[WatcherRecord]


class _Kept(TypedDict, total=False):
    """What history/ notes of a run that has ended."""

    ended: int
    kept_until: int  # if it is kept by age, and not by a count
    weight: int  # the length of an enqueued run's definition
    printed: int  # and of its output
    size: int  # what it adds to its task's `bytes`
    detail: int  # or, while it is unresolved, to its owner's `detail`
    output_dropped: bool  # for want of room


class _Gap(TypedDict, total=False):
    """An entry for slots that became no run. See history/gaps.lua."""

    last: int  # its last slot
    slots: int  # how many it stands for
    at_least: bool  # there were more than were counted
    streak: int  # how many gaps in a row have had this reason


class RunRecord(_OfSchedule, _OfTask, _Failed, _Waiting, _Attempted, _Long, _Kept, _Gap, total=False):
    """A run or a gap, in `runs`. Exactly one of `schedule` and `task` names its owner."""

    id: Required[str]
    slot: Required[int]  # for a gap, the first
    state: Required[str]  # a `RunState`
    reason: str  # why it ended as it did
    rev: int  # of the definition that it was made with. A gap has none
    policy: Policy  # of that definition
    retried: bool  # by a person, after it had ended
    awaited: bool  # a client waits for its end


class LineRecord(TypedDict, total=False):
    """A line, in `lines` under its name. See queue/lines.lua and limits.lua."""

    size: Required[int]
    since: str  # its score in `open:QUEUE`
    blocked: Block
    limit: str  # in whose wait queue it is. If it is not `blocked`, it has been offered that
    opened: int  # when it was last opened again
    excused: int  # when a rate or a pause last let it go, from which lateness counts
    resumed: int  # when a pause did
    patience: int  # for how long an offer to it holds, once it has let one lapse


class QueueRecord(TypedDict, total=False):
    """A queue that has runs in its lines, in `lines` under `queue NAME`."""

    size: Required[int]  # those runs. The next four count them by what holds their lines back
    ready: int
    lock: int
    rate: int
    hold: int
    latest: str  # position
    turn: int  # the latest place in `turns:QUEUE`
    served: str  # the line of the latest run to start
    job_next: bool  # a plain RQ job has its turn
    lapsed: bool  # it has let an offer lapse, and no worker has looked at it since
    resumed: int
    ticket: str  # the end of its latest ticket's id: a time and a number


class WaitQueueRecord(TypedDict, total=False):
    """A limit that lines wait for, in `lines` under its name. `LIMIT\\tKEY` has a fair key's `size`."""

    size: int  # how many lines
    runs: int
    joined: int  # how many lines have, which orders those of one round
    first_queue: str
    mixed: bool  # they are not all of that queue
    agent: str  # for a lock and a rate together, the line that waits for either


class HoldRecord(TypedDict):
    """The pause of a task or a queue, in `pauses`."""

    kind: Literal["task", "queue"]
    name: str
    since: int
    at: int  # when it was last given
    ends: NotRequired[int]
    reason: NotRequired[str]


class RateRecord(TypedDict):
    """A rate key, in `rates`, until its latest start is a span old, or two after a hold."""

    most: int  # the largest count that any of its runs gave
    span: int  # the longest
    hold: int  # no run starts before this time, which `RetryAfter` sets. If it is not 0, spans have a margin
    by: NotRequired[str]  # the run that asked for the hold


class LanesRecord(TypedDict):
    """A worker process that may have several attempts at once, in `lanes`, for as long as it has a lease."""

    count: int
    lease: int  # its length


class HolderRecord(TypedDict, total=False):
    """A worker process, in `holders`, if there is anything to note beside its lease. See runs/lapses.lua."""

    draining: bool  # so its death costs its runs no attempt
    lapsed: int  # when its lease ran out. This holds only while `leases` has the time `held_until`
    held_until: int  # when the first of its attempts' fences ends


class _Tolerant:
    @classmethod
    def readable(cls, texts: Iterable[str | None]) -> list[Self]:
        """Leaves out those that are absent or damaged."""
        found = []
        for text in filter(None, texts):
            with suppress(ValueError, TypeError, AttributeError):
                found.append(cls.from_record(json.loads(text)))
        return found

    @classmethod
    def from_record(cls, record: dict[str, object]) -> Self:
        """Fields from a later release are passed over."""
        known = {name: record[name] for name in record.keys() & cls.__dataclass_fields__}  # type: ignore[attr-defined]
        # Lua writes an empty list as {}.
        return cls(
            **{name: tuple(each) if isinstance(each, list | dict) else each for name, each in known.items()}
        )


@dataclass(frozen=True, kw_only=True)
class Incident(_Tolerant):
    """Trouble that has begun, in `incidents` or `conditions`, and in each announcement of it."""

    id: str
    kind: str  # an `AlertKind`
    since: int
    schedule: str | None = None  # or the name of a task, which its record has as `task`
    enqueued: bool = False  # it is a task's
    message: str | None = None  # of those that a watchdog opened; the rest are told by the fields below
    run: str | None = None  # the latest that failed, or the first that was missed or late
    reason: str | None = None
    error: str | None = None
    exit_code: int | None = None
    log_tail: str | None = None
    slots: int | None = None
    lateness: int | None = None
    count: int | None = None  # unresolved failures, of which `run` is one
    dropped: int | None = None  # how many of those are no longer on record
    row: int | None = None  # how many runs had failed in a row when that reached `alert_failures`
    quiet: bool = False  # it has not reached that yet, so it is not sent
    took: int | None = None  # how long a slow or fast attempt took
    limit: int | None = None  # and the `max_duration` or `min_duration` that it broke
    by_default: bool = False  # it had set no such limit
    worker: str | None = None  # that had its attempt
    queue: str | None = None
    # These three are as they were when it began.
    tags: tuple[str, ...] = ()
    group: str | None = None
    silenced: int | None = None  # the end of its schedule's latest silence

    @classmethod
    def from_record(cls, record: dict[str, object]) -> Self:
        return super().from_record({"schedule": record.get("task"), **record, "enqueued": "task" in record})

    @property
    def number(self) -> int:
        """Its place in the order in which incidents began. An id is its kind, this, and its time."""
        return int(self.id.split("-")[-2])


@dataclass(frozen=True, kw_only=True)
class Process(_Tolerant):
    """A ticker, a worker's supervisor or a watchdog, in `processes`."""

    role: Role
    name: str
    host: str
    pid: int
    patience: int  # how long after its last report it counts as gone
    birth: str | None = None  # tells it from any other process that has had its pid, on Linux
    queues: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()  # the names that a worker knows, up to 1,000
    concurrency: int = 0  # how many of its processes take runs: none while it drains
    per_process: int = 1  # how many attempts each of them may have
    draining: bool = False
    uncopied: int = 0  # how many schedules a ticker's copy has no room for
    on_demand: tuple[
        str, ...
    ] = ()  # the queues whose workers, a watchdog has been told, start when there is work
    routes: int = 0  # on which a watchdog tells anyone
    rq: str = "rq"  # the prefix of RQ's keys, as it has it
    trouble: str | None = None  # what Redis answers when a worker's processes ask for runs, if it refuses


class OutboxRecord(TypedDict):
    """An outbox that is stuck."""

    rows: int  # in all
    row: int  # the id of one that was refused, or else of the oldest
    since: int  # when that was written
    error: NotRequired[str]  # why it was refused
