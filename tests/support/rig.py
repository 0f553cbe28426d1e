"""A ticker and workers worked by hand, on a clock that the test moves, against the real scripts."""

import itertools
from contextlib import closing
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from jobtick.services.ticker import Ticker
from jobtick.store.declarations import entries
from jobtick.store.losses.keeper import Keeper
from jobtick.store.monitoring.snapshot import take_snapshot
from jobtick.store.runs import attempts, external, leases
from jobtick.store.upkeep import recovery
from jobtick.testing import set_time
from jobtick.timing.durations import parse_duration
from jobtick_workers.executor.executor import Attempt, Executor
from jobtick_workers.executor.stored_journal import StoredJournal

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
        self._batches = itertools.count(1)
        self.set(MONDAY)

    def forget_data(self):
        """For a test that wipes the data in order to start again, which the ticker would take for a loss."""
        self.ticker._keeper = Keeper()

    def set(self, moment):
        self.now = moment
        set_time(self.jobs, moment)

    def sleep(self, span):
        """Let time pass with no ticker."""
        self.set(self.now + (span if isinstance(span, timedelta) else parse_duration(span, "span")))

    def tick(self, after="0s", times=1):
        for _ in range(times):
            self.sleep(after)
            while (
                self.ticker.sweep()
                or self.ticker.tick().schedules
                or self.link.run(recovery.fire_timers()).more
            ):
                pass

    def take(self, queues=("jobs",), holder=None):
        """Start the next attempt on a new worker, if there is one to start."""
        return next(iter(self.take_many(1, queues, holder)), None)

    def take_many(self, lanes, queues=("jobs",), holder=None, **wanted):
        """Start as many attempts as can start, on a new worker process with this many lanes."""
        holder = attempts.Holder(holder or next(self._names), LEASE, lanes)
        reply = self.link.run(
            attempts.exchange(holder, (), attempts.Wanted([*range(lanes)], queues, **wanted))
        )
        return [Hand(self, holder, work) for work in reply.taken]

    def take_batch(self, brief, most=10, queues=("jobs",), holder=None):
        """As a process with one attempt at a time would, which has found these tasks brief."""
        holder, batch = attempts.Holder(holder or next(self._names), LEASE), next(self._batches)
        wanted = attempts.Wanted([*range(most)], queues, batch=batch, brief=brief)
        reply = self.link.run(attempts.exchange(holder, (), wanted))
        return [Hand(self, holder, work, batch) for work in reply.taken]

    def publish(self, worker="publisher", starting=True):
        """Say what this process's tasks declare, as a worker would, and see the change through."""
        more = self.link.run(entries.publish(worker, starting))
        while more:
            more = self.link.run(entries.go_on())

    def call(self, id, **options):
        """Claim the nearer slot, as `jobtick exec` would on a new host. Gives a `Caller`, or why there is none."""
        holder = attempts.Holder(next(self._names), LEASE)
        answer = self.link.run(external.claim(self.link, id, holder, **options))
        return Caller(self, holder, answer) if isinstance(answer, external.Attendance) else answer

    def work(self, result="succeeded"):
        """Finish all that can start, and give the attempts in order."""
        done = []
        while hand := self.take():
            hand.finish(result)
            done.append(hand.run)
        return done

    def depth(self, queue="jobs"):
        return next(each.depth for each in self.link.run(take_snapshot(queue)).queues if each.name == queue)

    def history(self, id):
        """Oldest first: each entry's state, and how many slots it stands for."""
        return [(run.state, run.slots) for run in reversed(self.jobs.runs(id))]

    def states(self, id):
        return [state for state, _ in self.history(id)]


class Renewed(NamedTuple):
    stop: str | None


class Finished(NamedTuple):
    ended: str
    reply: attempts.Exchange

    @property
    def retry_in(self):
        return timedelta(milliseconds=self.reply.ended[0].retry_in)


class Hand:
    """A worker in the middle of an attempt."""

    def __init__(self, rig, holder, assignment, batch=0):
        self.rig, self.holder, self.batch = rig, holder, batch
        self.lane, self.run, self.schedule = assignment.lane, assignment.run, assignment.definition
        self.held = leases.Held(holder.name, self.lane, self.run.id)
        self.assignment = assignment

    def attempt(self, is_draining=lambda: False):
        """Call its task in this process, and give the outcome, which Redis has yet to hear."""
        link = self.rig.link
        attempt = Attempt.of(self.assignment, link.prefix)
        attempt.checked, attempt.sink = True, lambda data: None
        attempt.open_journal = lambda work: StoredJournal(
            link, self.holder.name, self.assignment, work, is_draining
        )
        with closing(Executor()) as executor:
            return executor.perform(attempt).outcome

    def perform(self, outcome=None):
        """Call its task, unless the outcome is given, and report that."""
        report = self.report()._replace(outcome=outcome or self.attempt())
        reply = self.rig.link.run(attempts.exchange(self.holder, [report], attempts.Wanted()))
        return Finished(reply.ended[0].state, reply)

    def report(self, result="succeeded", output="", **details):
        outcome = attempts.Outcome(result, None if result == "succeeded" else "boom", **details)
        return attempts.Report(self.lane, self.run.id, self.run.attempt, outcome, output)

    def finish(self, result="succeeded", output="", then_take=(), **details):
        wanted = attempts.Wanted([self.lane] if then_take else [], then_take, batch=self.batch)
        reply = self.rig.link.run(
            attempts.exchange(self.holder, [self.report(result, output, **details)], wanted)
        )
        return Finished(reply.ended[0].state, reply)

    def hand_back(self, result, then_take=()):
        """As a worker with this process's tasks would: "undeclared", or "unknown"."""
        name = self.run.task
        declared = entries.with_aliases(name) if result == "undeclared" else None
        return self.finish(result, then_take=then_take, task=name, declarations=declared)

    def return_unstarted(self):
        """Hand a prefetched run back, as its supervisor would. Gives the run's state."""
        report = attempts.Report.unstarted(self.lane, self.run.id, self.batch)
        return (
            self.rig.link.run(leases.report_for_children([(self.holder.name, report)], [], [])).ended[0].state
        )

    def renew(self, process=None, draining=False, lease=LEASE):
        """`None` once the attempt is no longer its own."""
        member = leases.Member(self.holder.name, 1, busy=True, takes_runs=True, draining=draining)
        renewal = self.rig.link.run(leases.renew(lease, process, [member], [], [self.held]))
        return None if renewal.lost else Renewed(renewal.stops.get(0))

    def print(self, text, whole=False):
        self.rig.link.run(leases.save_output([leases.LiveOutput(self.held, self.run.attempt, text, whole)]))

    def abandon(self, outcome, output=""):
        """Report the death of its process, as its supervisor would."""
        report = self.report(output=output)._replace(outcome=outcome)
        departure = leases.Departure(self.holder.name, outcome)
        return self.rig.link.run(leases.report_for_children([(self.holder.name, report)], [departure], []))


class Caller(Hand):
    """A `jobtick exec` that has claimed a slot. `run` is its latest attempt, and `record` the run as it last heard."""

    def __init__(self, rig, holder, standing):
        self.rig, self.holder, self.lane, self.run = rig, holder, 0, None
        self.held = leases.Held(holder.name, 0, standing.run.id)
        self._hear(standing)

    def attend(self, report=None, leaving=None):
        """Gives the run's state."""
        return self._hear(self.rig.link.run(external.attend(self.holder, self.held.run, report, leaving)))

    def finish(self, result="succeeded", output="", **details):
        return self.attend(self.report(result, output, **details))

    def _hear(self, standing):
        self.record, self.run, self.refused = standing.run, standing.attempt or self.run, standing.refused
        self.state = standing.run and standing.run.state
        return self.state
