"""What the supervisor knows of a piece of work, and who is to blame when it does not end by itself. No I/O."""

from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from jobtick.model.run import Progress
from jobtick.runtime.masking import known
from jobtick.store.runs.attempts import Outcome
from jobtick.timing.durations import format_duration
from jobtick_workers.messages import Began, Ended
from jobtick_workers.output import MaskedOutput

SHUTDOWN = Outcome("interrupted", "Stopped because its worker was shutting down.")
LEASE_LOST = Outcome("lost", "The worker had lost its lease.")
CUT_OFF = Outcome("lost", "Stopped to keep its lock safe: the worker was cut off from Redis.")
# After a crash, its runs are tried in groups this many times smaller.
_SPLIT = 4


class Stall(NamedTuple):
    """A time in which a shared process could not get on with its attempts."""

    since: float
    serial: int  # of the work that caused it, or 0 if that is not known
    culprit: str
    loop_only: bool


@dataclass(slots=True, eq=False)
class Tracked:
    began: Began
    had_company: bool = False
    secrets: known.Secrets = known.NONE
    output: MaskedOutput | None = None
    output_handed_over: bool = False
    progress: Progress | None = None
    progress_sent: Progress | None = None
    group: int = 0  # its command's
    ended: Ended | None = None
    # Once it is being stopped: why, and when force is used.
    verdict: Outcome | None = None
    force_at: float = 0
    stalled_for: float = 0
    stalled_by: str | None = None

    @property
    def deadline(self) -> float:
        return self.began.began_at + self.began.timeout

    @property
    def timed_out(self) -> Outcome:
        return Outcome("failed", f"Timed out after {format_duration(timedelta(seconds=self.began.timeout))}.")

    def suffer(self, stall: Stall, until: float) -> None:
        """A stall excuses a timeout if the deadline fell in it, or if stalls took a tenth of the time allowed."""
        began = self.began
        affected = began.on_loop or not (stall.loop_only or self.group)
        others_fault = stall.serial != began.serial and (stall.serial or self.had_company)
        lost = min(until, self.deadline) - max(stall.since, began.began_at)
        if began.timeout and affected and others_fault and lost > 0:
            self.stalled_for += lost
            if until >= self.deadline or self.stalled_for >= began.timeout / 10:
                self.stalled_by = stall.culprit

    def final_verdict(self) -> Outcome:
        assert self.verdict
        traceback = self.ended.outcome.traceback if self.ended else None
        if self.stalled_by and self.verdict == self.timed_out:
            return Outcome("interrupted", f"Timed out behind {self.stalled_by}.", traceback, evicted=True)
        return self.verdict._replace(traceback=traceback)


def after_death(work: Tracked, cause: str, unfinished: int, killed_for: str | None) -> Outcome:
    """The outcome of work whose process is gone. `killed_for` says why the supervisor killed it, if it did."""
    if work.ended and not work.ended.stopped:
        return work.ended.outcome
    if work.verdict:
        return work.final_verdict()
    if killed_for:
        return Outcome("interrupted", f"Its process was killed, because {killed_for}.", evicted=True)
    if unfinished == 1:
        return Outcome("lost", cause)
    error = f"{cause} It had {unfinished:,} attempts, and any may have been the cause."
    return Outcome("interrupted", error, crowd=max(unfinished // _SPLIT, 1))
