"""What a ticker does about lost data: it keeps a copy of the schedules, and after a loss it puts that back."""

from jobtick.store.losses.copy import Copy
from jobtick.store.losses.marks import Mark
from jobtick.store.losses.restoring import Restore
from jobtick.store.records import Process
from jobtick.store.scripts import Operation
from jobtick.store.upkeep.recovery import Chore, Chores


class Keeper:
    def __init__(self) -> None:
        self.mark = Mark()
        self.copy = Copy(self.mark)
        self._restore: Restore | None = None
        self._losses = 0

    @property
    def restoring(self) -> bool:
        return self._restore is not None or self._losses != self.mark.losses

    def saw_data(self, now: int) -> None:
        """Slots that were due by then may become runs."""
        self.mark.seen = now

    def after_sweep(self, swept: Chores, process: Process) -> Operation[Chores]:
        """One bounded step. It has `more` only in a restore, since copying can wait for idle time."""
        done = []
        if self._losses != self.mark.losses:
            self._losses, self._restore = self.mark.losses, Restore(self.copy, self.mark, process)
            done.append(Chore("data-lost", None, None))
        if restore := self._restore:
            yield from restore.step(swept.now)
            if restore.done and self._losses == self.mark.losses:
                self._restore = None
                self.copy.start_again()
                done.append(Chore("restored", None, None))
            return Chores(done, not restore.waiting)
        if self.mark.at and swept.loss == self.mark.loss:
            self.saw_data(swept.now)
            yield from self.copy.step(swept.now, swept.changes, swept.roster)
        return Chores([], False)
