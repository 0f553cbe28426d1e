"""A ticker and workers worked by hand, on a clock that the test moves, against the real scripts."""

import itertools
from datetime import UTC, datetime, timedelta

from jobtick.services.ticker import Ticker
from jobtick.store import attempts
from jobtick.testing import set_time
from jobtick.timing.durations import parse_duration

MONDAY = datetime(2027, 1, 4, tzinfo=UTC)
LEASE = 15_000


def after(span):
    """The instant this long after the rig's clock starts."""
    return MONDAY + parse_duration(span, "span")


class Rig:
    def __init__(self, jobs):
        self.jobs = jobs
        self.link = jobs._link
        self.ticker = Ticker(self.link, None)
        self._names = (f"hand-{number}" for number in itertools.count())
        self.set(MONDAY)

    def set(self, moment):
        self.now = moment
        set_time(self.jobs, moment)

    def sleep(self, span):
        """Let time pass with no ticker."""
        self.set(self.now + (span if isinstance(span, timedelta) else parse_duration(span, "span")))

    def tick(self, after="0s", times=1):
        for _ in range(times):
            self.sleep(after)
            while self.ticker.sweep() or self.ticker.tick().schedules:
                pass

    def take(self, queues=("jobs",), holder=None):
        """Start the next attempt on a new worker, if there is one to start."""
        holder = holder or next(self._names)
        work = self.link.run(attempts.exchange(holder, LEASE, None, queues)).work
        return work and Hand(self, holder, work)

    def work(self, result="succeeded"):
        """Finish all that can start, and give the attempts in order."""
        done = []
        while hand := self.take():
            hand.finish(result)
            done.append(hand.run)
        return done

    def history(self, id):
        """Oldest first: each entry's state, and how many slots it stands for."""
        return [(run.state, run.slots) for run in reversed(self.jobs.runs(id))]

    def states(self, id):
        return [state for state, _ in self.history(id)]


class Hand:
    """A worker in the middle of an attempt."""

    def __init__(self, rig, holder, assignment):
        self.rig, self.holder = rig, holder
        self.run, self.definition = assignment

    def finish(self, result="succeeded", output="", then_take=()):
        report = attempts.Report(
            self.run, attempts.Outcome(result, None if result == "succeeded" else "boom"), output
        )
        return self.rig.link.run(attempts.exchange(self.holder, LEASE, report, then_take))

    def renew(self, output=None, process=None):
        holder = attempts.Holder(self.holder, 1, (self.run.id, self.run.attempt), output)
        return self.rig.link.run(attempts.renew(process, LEASE, [holder])).get(self.holder)

    def abandon(self, outcome, output=""):
        """Report the death of its process, as its supervisor would."""
        return self.rig.link.run(attempts.abandon(self.holder, [], outcome, output))
