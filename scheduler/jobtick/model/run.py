"""Runs and attempts, as the history and a running task see them."""

from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, ParamSpec, Self, TypeVar, cast, overload

from jobtick.errors import StateError, valid_text
from jobtick.model.steps import Step
from jobtick.model.values import invalid

if TYPE_CHECKING:
    from jobtick.model.calls import Call
    from jobtick.model.keywords import Duration, Time

P = ParamSpec("P")
T = TypeVar("T")

Origin = Literal["slot", "trigger", "backfill", "enqueue"]
# A longer message of progress is cut.
MOST_MESSAGE = 500


class RunState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    WAITING = "waiting"
    RETRYING = "retrying"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"
    MISSED = "missed"
    CANCELLED = "cancelled"

    @property
    def active(self) -> bool:
        """Whether the run has yet to end."""
        return self in (RunState.QUEUED, RunState.RUNNING, RunState.WAITING, RunState.RETRYING)


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One try at a run. `error` is one line; `traceback` is there when a task raised.

    One is `suspended` if it ended at a step, a checkpoint, a sleep or a gather, for the run to go on from there.
    """

    number: int
    worker: str
    started_at: datetime
    finished_at: datetime | None
    error: str | None
    traceback: str | None
    exit_code: int | None
    suspended: bool = False


@dataclass(frozen=True)
class Progress:
    """What an attempt last said of how far it had got."""

    done: float
    total: float | None = None
    message: str | None = None


@dataclass(frozen=True, kw_only=True)
class Run:
    """An entry in a schedule's history.

    A skipped or missed entry may stand for several `slots`, from `scheduled_for` to `last_slot`. When
    `at_least` is set there were more than were worth counting. For a run made by `enqueue`, `schedule_id`
    is the task's name.

    `task`, `args` and `kwargs` are those that it was made with, as JSON values; a command has none. `result` is
    what the task returned, under `keep_result`.
    """

    id: str
    schedule_id: str
    scheduled_for: datetime
    state: RunState
    reason: str | None
    origin: Origin
    slots: int
    at_least: bool
    last_slot: datetime
    attempts: tuple[Attempt, ...]
    retry_at: datetime | None
    task: str | None = None
    args: list[Any] = field(default_factory=list, hash=False)
    kwargs: dict[str, Any] = field(default_factory=dict, hash=False)
    key: str | None = None
    queue: str | None = None  # an external run has none
    result: Any = field(default=None, hash=False)
    nominal: datetime | None = None  # if its slot was moved from a day off
    released_at: datetime | None = None  # if it follows another
    progress: Progress | None = None
    steps: tuple[Step, ...] = ()
    parent: str | None = None  # the id of the run that has gathered it
    # The result as JSON for people, if it holds a secret that the worker knew.
    _masked_result: Any = field(default=None, compare=False, repr=False)
    # The ms from when it was due, with any jitter and wait for its rate, to its first start.
    _lateness: int | None = field(default=None, compare=False, repr=False)

    @property
    def manual(self) -> bool:
        """Whether someone asked for this run, rather than a slot falling due."""
        return self.origin != "slot"


class DroppedRun(Run):
    """A success that still holds its key, though the history has dropped it together with its result."""

    @classmethod
    def of(cls, run: Run) -> Self:
        dropped = cls.__new__(cls)
        vars(dropped).update(vars(run))
        return dropped

    def without_result(self) -> Run:
        return Run(**{**vars(self), "reason": "it has left the history, and its result is not known"})

    @property
    def result(self) -> Any:
        raise StateError(
            f"The result of run {self.id} is not known: the run succeeded, and has left the history. To keep more "
            "results, give keep_for or keep_succeeded. To run it again, cancel its key first."
        )

    def __repr__(self) -> str:
        return repr(self.without_result())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DroppedRun) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.id)


def attempts_made(run: Run) -> int:
    """An old failure may have shed its earlier attempts, so this can be more than it lists."""
    return run.attempts[-1].number if run.attempts else 0


def duration_of(run: Run) -> timedelta | None:
    """That of its last attempt, or the whole of a run that has been suspended."""
    if not (run.attempts and (end := run.attempts[-1].finished_at)):
        return None
    if not (suspended := [each for each in run.attempts if each.suspended]):
        return end - run.attempts[-1].started_at
    return None if run.state.active else end - suspended[0].started_at


@dataclass(frozen=True, kw_only=True)
class CurrentRun:
    """What a task knows of its run. `id` is the same on every attempt, so it serves as an idempotency key.

    `lateness` is how long after `scheduled_for` this attempt started. `last_success`, never later than that, is the
    `scheduled_for` of the schedule's latest successful run: the point up to which work is done. `task` is
    the task's name, or `None` for a command. `last_result` is what that run returned, and needs `keep_result`.

    `nominal` is the slot before `on_day_off` moved it. For a follower, `upstream` has the result of each schedule that
    it follows, and `lateness` counts from its release.
    """

    id: str
    schedule_id: str
    scheduled_for: datetime
    attempt: int
    lateness: timedelta
    last_success: datetime | None
    task: str | None = None
    nominal: datetime = cast(datetime, None)  # noqa: RUF009 - it is then `scheduled_for`
    # They are read when the task asks, by when it has imported the classes that they need.
    _last_result: Callable[[], Any] = field(default=lambda: None, compare=False, repr=False)
    _upstream: Callable[[], dict[str, Any]] = field(default=dict, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.nominal is None:
            object.__setattr__(self, "nominal", self.scheduled_for)

    @cached_property
    def last_result(self) -> Any:
        result = self._last_result()
        Reporting.read(self, result)
        return result

    @cached_property
    def upstream(self) -> dict[str, Any]:
        results = self._upstream()
        for result in results.values():
            Reporting.read(self, result)
        return results

    def report_progress(self, done: float, total: float | None = None, message: str | None = None) -> None:
        """Say how far this attempt has got. It waits for nothing, and readers see it within a second."""
        for name, number in (("done", done), ("total", 0 if total is None else total)):
            # Lua holds numbers as floats, and writes 14 digits of them.
            if not isinstance(number, int | float) or isinstance(number, bool) or not 0 <= number < 10**14:
                raise invalid(name, number, "use a number from 0 up, of 14 digits at most")
        text = None if message is None else valid_text(str(message)[:MOST_MESSAGE])
        Reporting.to(self, Progress(_plain(done), None if total is None else _plain(total), text))

    def step(self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Call the function and record its result. On later attempts, the record answers in its place."""
        return cast(T, Reporting.journal(self).step(name, function, args, kwargs))

    @overload
    async def astep(
        self, name: str, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> T: ...
    @overload
    async def astep(self, name: str, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    async def astep(self, name: str, function: Callable[P, Any], /, *args: P.args, **kwargs: P.kwargs) -> Any:
        """`step`, for an async task."""
        return await Reporting.journal(self).astep(name, function, args, kwargs)

    @property
    def cursor(self) -> Any:
        """The value of the latest checkpoint, or `None`. Inside a step, it is that step's own."""
        return Reporting.journal(self).cursor()

    def checkpoint(self, value: object) -> None:
        """Say that the work up to here is done, for a later attempt to read as `cursor`. It waits for nothing."""
        Reporting.journal(self).checkpoint(value)

    def sleep(self, name: str, until: "Duration | Time | float", /) -> None:
        """Wait for a duration or until a time, holding no worker. A number is seconds."""
        Reporting.journal(self).sleep(name, until)

    async def asleep(self, name: str, until: "Duration | Time | float", /) -> None:
        """`sleep`, for an async task."""
        Reporting.journal(self).sleep(name, until)

    def gather(self, name: str, calls: "Iterable[Call[T]]", /) -> list[T]:
        """Run the calls as children, holding no worker, and give their results in order.

        If any has failed or was cancelled, it raises `ChildrenFailed` once all have ended.
        """
        return cast(list[T], Reporting.journal(self).gather(name, calls))

    async def agather(self, name: str, calls: "Iterable[Call[T]] | AsyncIterable[Call[T]]", /) -> list[T]:
        """`gather`, for an async task."""
        return cast(list[T], await Reporting.journal(self).agather(name, calls))


def outside_its_attempt(run: CurrentRun) -> Any:
    raise StateError(
        f"Run {run.id} can record nothing outside its attempt. In a test, use jobtick.testing.run_task."
    )


def _plain(number: float) -> float:
    return int(number) if isinstance(number, int) else float(number)


class Reporting:
    """The executor puts its own functions here."""

    to: Callable[[CurrentRun, Progress], None] = lambda run, progress: None
    # The attempt's steps and cursors. See jobtick_workers/executor/journal.py.
    journal: Callable[[CurrentRun], Any] = outside_its_attempt
    # The task has read this result of another run.
    read: Callable[[CurrentRun, Any], None] = lambda run, result: None
