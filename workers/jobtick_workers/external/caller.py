"""A call of `jobtick exec`, from registering its schedule to the end of its run."""

import time
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple

from jobtick.errors import StoreError, UnavailableError, shown
from jobtick.model.external import OWN_FAILURE, is_left_out, nearer_slot
from jobtick.model.overrides import laid_over
from jobtick.model.preview import timeline_of
from jobtick.model.run import CurrentRun, Run, RunState
from jobtick.model.schedule import Schedule
from jobtick.model.work import with_command
from jobtick.runtime.masking import known
from jobtick.store.connection.link import Link
from jobtick.store.runs import external
from jobtick.store.runs.attempts import Holder, Report
from jobtick.store.runs.external import Attendance, Early, Lapsed, Passed
from jobtick.store.schedules import changes
from jobtick.store.upkeep.processes import unique_name
from jobtick.timing.durations import to_millis
from jobtick.timing.instants import format_time, from_ms
from jobtick_workers.external.attempt import Attempt, Done, Lease
from jobtick_workers.external.host import Host, say
from jobtick_workers.groups import adopt_orphans, signal_name

if TYPE_CHECKING:
    from jobtick.alerts.pings import Signal
    from jobtick_workers.child.pings import Pinger

# Once it has a run, it waits this many leases for Redis to come back.
_PATIENCE = 4
# In seconds: how often it asks whether its run may start, and the time in which a live caller renews its lease.
_POLL = 0.2
_TIME_TO_RENEW = 2.0

_PASSED = {
    "paused": "is paused",
    "finished": "has reached its limit",
    "left out": "has no slot now, because of its days_off, start or end",
}


class Options(NamedTuple):
    url: str | None
    prefix: str | None
    lease: int  # ms
    run_if_down: bool
    quiet: bool


class Caller:
    def __init__(self, schedule: Schedule, argv: list[str], options: Options) -> None:
        self._host = Host()
        self._schedule, self._argv = schedule, argv
        # The stored command is only shown. This one is exact, even where an argument is not valid UTF-8.
        self._work = with_command(schedule, argv)
        self._options = options
        known.remember(known.in_text(options.url or ""))
        self._link = Link(options.url, options.prefix)
        self._holder = Holder(unique_name(), options.lease)
        self._asked_at = 0.0
        self._pinger: Pinger | None = None
        self._pinged = ""  # the id of the run
        self._last: Done | None = None

    def call(self) -> int:
        """Answers the status to exit with, or the negative of the signal to die of."""
        adopt_orphans()
        try:
            claimed = self._claim()
        except UnavailableError as error:
            if not self._options.run_if_down:
                raise UnavailableError(
                    f"{error} Nothing was run. To run it regardless, add --run-if-down."
                ) from None
            say(f"{error} Going on with no claim and no record, because of --run-if-down.")
            status = self._run_unrecorded()
        else:
            status = self._follow_run(claimed) if isinstance(claimed, Attendance) else self._pass(claimed)
        if self._pinger:
            self._pinger.close()
        return status

    def _claim(self) -> Attendance | Passed | None:
        """Answers nothing if a signal has come first."""
        link, host, slot, reap = self._link, self._host, None, False
        link.run(changes.upsert_one(link, self._schedule))
        while not host.ending:
            self._asked_at = time.monotonic()
            answer = link.run(external.claim(link, self._schedule.id, self._holder, slot, reap))
            if not isinstance(answer, Early | Lapsed):
                return answer
            slot, reap = answer.slot, isinstance(answer, Lapsed)
            host.sleep(answer.wait / 1000 if isinstance(answer, Early) else _TIME_TO_RENEW)
        return None

    def _pass(self, passed: Passed | None) -> int:
        if passed is None:
            return -(self._host.ending or 0)
        id = shown(self._schedule.id)
        if passed.slot is None:
            self._note(f"{id} {_PASSED[passed.why]}, so nothing was run.")
        else:
            fate = (
                f"was claimed by {passed.taker}"
                if passed.taker
                else "has been claimed or passed over already"
            )
            self._note(
                f"the slot of {id} at {format_time(from_ms(passed.slot))} {fate}, so nothing was run here."
            )
        return 0

    def _follow_run(self, attendance: Attendance) -> int:
        host = self._host
        if attendance.override:
            self._work = with_command(laid_over(self._schedule, attendance.override.fields), self._argv)
        while (run := attendance.run) and run.state.active:
            report = None
            if attempt := attendance.attempt:
                fenced = bool(self._schedule.lock) or self._schedule.overlap != "allow"
                done = self._attempt(attempt, Lease(self._link, self._holder, self._asked_at, fenced))
                report = Report(0, run.id, attempt.attempt, done.outcome, done.output)
            else:
                host.sleep(_POLL if attendance.retry_in is None else min(attendance.retry_in / 1000, 0.5))
            try:
                attendance = self._attend(run.id, report)
            except StoreError as error:
                say(f"{error} The end of run {run.id} is not on record, so it will count as failed.")
                break
            if attendance.refused:
                say(f"run {run.id} had lost its lease, so it stays on record as failed.")
        if self._last:
            return self._after_attempts(self._last, run)
        return self._never_started(run)

    def _attend(self, run: str, report: Report | None) -> Attendance:
        host, since = self._host, time.monotonic()
        while True:
            leaving = f"its jobtick exec got {signal_name(host.ending)}" if host.ending else None
            self._asked_at = time.monotonic()
            try:
                return self._link.run(external.attend(self._holder, run, report, leaving))
            except UnavailableError:
                if leaving or time.monotonic() > since + _PATIENCE * self._holder.lease / 1000:
                    raise
            host.sleep(_POLL)

    def _attempt(self, run: CurrentRun, lease: Lease | None) -> Done:
        if self._last is None:
            self._pinged = run.id
            self._ping("/start")
        self._last = Attempt(self._host, self._work, run, lease).make()
        return self._last

    def _after_attempts(self, last: Done, run: Run | None) -> int:
        if last.outcome.done:
            self._ping("")
        else:
            cancelled = run and run.state == RunState.CANCELLED
            self._ping("/fail", f"cancelled: {run.reason}" if run and cancelled else last.outcome.error or "")
        return last.status

    def _never_started(self, run: Run | None) -> int:
        if self._host.ending:
            return -self._host.ending
        ending = f"{run.state}: {run.reason}" if run and not run.state.active else "given up"
        text = f"this slot of {shown(self._schedule.id)} was {ending}. Nothing was run."
        if run and run.state in (RunState.SKIPPED, RunState.CANCELLED):
            self._note(text)
            return 0
        say(text)
        return OWN_FAILURE

    def _run_unrecorded(self) -> int:
        """One attempt, by this host's clock."""
        schedule, now = self._schedule, int(time.time() * 1000)
        timeline, deadline = timeline_of(schedule), to_millis(schedule.deadline or timedelta())
        if is_left_out(timeline, now, deadline):
            return self._pass(Passed("left out"))
        slot = nearer_slot(timeline, now, deadline) or now
        run = CurrentRun(
            id=f"unrecorded-{self._holder.name}",
            schedule_id=schedule.id,
            scheduled_for=from_ms(slot),
            attempt=1,
            lateness=timedelta(milliseconds=max(now - slot, 0)),
            last_success=None,
        )
        return self._after_attempts(self._attempt(run, None), None)

    def _ping(self, signal: "Signal", body: str = "") -> None:
        if url := self._schedule.ping_url:
            from jobtick_workers.child.pings import Pinger

            self._pinger = self._pinger or Pinger(lambda *_, error, **__: say(f"a ping failed: {error}"), 1)
            self._pinger.ping(url, signal, self._schedule.id, self._pinged, body)

    def _note(self, text: str) -> None:
        if not self._options.quiet:
            say(text)
