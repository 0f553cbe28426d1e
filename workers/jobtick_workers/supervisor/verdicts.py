"""What the supervisor knows of a piece of work, and who is to blame when it does not end by itself. No I/O."""

from dataclasses import dataclass, field
from typing import NamedTuple

from jobtick.model.run import Progress
from jobtick.runtime.masking import known
from jobtick.store.runs.attempts import Cursors, Outcome
from jobtick_workers.deadlines import SHUTDOWN, Deadlines
from jobtick_workers.messages import Began, Ended
from jobtick_workers.output import MaskedOutput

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
    deadlines: Deadlines
    had_neighbours: bool = False
    secrets: known.Secrets = known.NONE
    output: MaskedOutput | None = None
    output_handed_over: bool = False
    progress: Progress | None = None
    progress_sent: Progress | None = None
    cursors: dict[str, str] = field(default_factory=dict)
    checkpoints: int = 0
    checkpoints_sent: int = 0
    group: int = 0  # its command's
    ended: Ended | None = None
    is_recalled: bool = False  # its batch has stalled, so both the supervisor and the child report it
    is_logged: bool = False  # its ending
    stalled_for: float = 0
    stalled_by: str | None = None

    @property
    def reportable(self) -> bool:
        """Hooks leave nothing to report."""
        return bool(self.began.attempt or not self.began.schedule)

    @property
    def moved(self) -> Cursors | None:
        return Cursors(self.checkpoints, self.cursors.copy()) if self.cursors else None

    def count_stall(self, stall: Stall, until: float) -> None:
        """A stall excuses a timeout if the deadline fell in it, or if stalls took a tenth of the time allowed."""
        began, timeout_at = self.began, self.deadlines.timeout_at
        affected = began.on_loop or not (stall.loop_only or self.group)
        others_fault = stall.serial != began.serial and (stall.serial or self.had_neighbours)
        lost = min(until, timeout_at) - max(stall.since, began.began_at)
        if began.timeout and affected and others_fault and lost > 0:
            self.stalled_for += lost
            if until >= timeout_at or self.stalled_for >= began.timeout / 10:
                self.stalled_by = stall.culprit

    def final_verdict(self) -> Outcome:
        verdict = self.deadlines.verdict
        assert verdict
        own = self.ended.outcome if self.ended else verdict
        if own.result == "suspended" and verdict is SHUTDOWN:  # it had already stopped by itself
            return own
        if self.stalled_by and verdict == self.deadlines.timed_out:
            verdict = Outcome("interrupted", f"Timed out behind {self.stalled_by}.", evicted=True)
        return verdict._replace(traceback=own.traceback, unbegun=own.unbegun)


def after_death(work: Tracked, cause: str, unfinished: int, killed_for: str | None) -> Outcome:
    """The outcome of work whose process is gone. `killed_for` says why the supervisor killed it, if it did."""
    if work.ended and not work.ended.stopped:
        return work.ended.outcome
    if work.deadlines.verdict:
        return work.final_verdict()
    if killed_for:
        return Outcome("interrupted", f"Its process was killed, because {killed_for}.", evicted=True)
    if unfinished == 1:
        return Outcome("lost", cause)
    error = f"{cause} It had {unfinished:,} attempts, and any may have been the cause."
    return Outcome("interrupted", error, crowd=max(unfinished // _SPLIT, 1))
