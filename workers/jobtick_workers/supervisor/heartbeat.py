"""A supervisor's calls to Redis, made on a thread so that an outage delays no timeout and blocks no output."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from queue import SimpleQueue

from jobtick.errors import StoreError
from jobtick.model import parameters
from jobtick.model.parameters import Parameters
from jobtick.model.registry import registry
from jobtick.runtime.log import EventLog
from jobtick.services.lifetime import log_chores
from jobtick.store.connection.link import Link
from jobtick.store.constants import BATCH, BATCH_BYTES
from jobtick.store.declarations import entries
from jobtick.store.losses.marks import Mark
from jobtick.store.queue import names
from jobtick.store.records import Process
from jobtick.store.runs import leases
from jobtick.store.runs.attempts import STALE, Report
from jobtick.store.runs.leases import Departure, Held, LiveOutput, Member, Renewal
from jobtick_workers.deadlines import renewal_interval, verdict_in
from jobtick_workers.messages import LaneFree
from jobtick_workers.settings import Settings
from jobtick_workers.supervisor.child_monitor import ChildMonitor, Orphan, log_ending
from jobtick_workers.supervisor.upkeep import Upkeep, stand_in_for_ticker
from jobtick_workers.supervisor.verdicts import Tracked

# How many attempts one renewal compares with Redis. Beyond that they take turns.
MOST_CHECKED = 2000
# In seconds. A worker is a use of its queues' names.
_CLAIM_EVERY = 60
# How often, in seconds, the tasks' declarations are compared with those in Redis.
DECLARE_EVERY = 5


@dataclass
class _Beat:
    """The main thread fills in what to send, and reads the answers once `done` is set."""

    asked_at: float
    renewing: bool = False
    process: Process | None = None
    parameters: dict[str, Parameters] = field(default_factory=dict)
    children: list[ChildMonitor] = field(default_factory=list)
    members: list[Member] = field(default_factory=list)
    checked: list[tuple[ChildMonitor, Tracked]] = field(default_factory=list)
    orphans: list[Orphan] = field(default_factory=list)
    departures: list[Departure] = field(default_factory=list)
    outputs: list[tuple[ChildMonitor, Tracked, LiveOutput]] = field(default_factory=list)
    renewal: Renewal | None = None
    cleared: leases.Cleared | None = None
    upkeep: Upkeep | None = None
    error: Exception | None = None
    done: bool = False


class Heartbeat:
    """Each beat renews the leases first. What else it sends is bounded, and the rest waits for the next."""

    def __init__(self, link: Link, settings: Settings, log: EventLog, on_done: Callable[[], None]) -> None:
        self.orphans: list[Orphan] = []
        self.departures: list[Departure] = []
        self.error: StoreError | None = None
        self.isolated = 0  # runs that wait for a process with little company
        self.draining = False
        self._link = link
        self._settings = settings
        self._log = log
        self._on_done = on_done
        self._every = renewal_interval(settings.lease / 1000)
        self._renew_at = self._retry_at = 0.0
        self._claim_at = time.monotonic() + _CLAIM_EVERY
        self._checked_to = 0
        self._recorded: dict[str, Parameters] = {}
        self._more_output = self._redeclaring = False
        self._declared_at: float | None = None
        for register in registry.before_declaring:
            register()
        self._beat: _Beat | None = None
        self._beats: SimpleQueue[_Beat | None] = SimpleQueue()
        self._thread = threading.Thread(target=self._serve, name="jobtick-heartbeat", daemon=True)
        self._thread.start()

    @property
    def busy(self) -> bool:
        return self._beat is not None

    def renew_soon(self, within: float = 0) -> None:
        self._renew_at = min(self._renew_at, time.monotonic() + max(within, 0.02))

    def close(self) -> None:
        self._beats.put(None)
        if not self.busy:
            self._thread.join()

    def begin(self, children: Sequence[ChildMonitor], describe: Callable[[], Process | None]) -> None:
        """If there is anything to send."""
        beat = _Beat(now := time.monotonic())
        beat.renewing = now >= self._renew_at or parameters.noted != self._recorded
        if now < self._retry_at or not (
            beat.renewing or self.orphans or self.departures or self._more_output or self._redeclaring
        ):
            return
        if beat.renewing:
            self._renew_at, beat.process = now + self._every, describe()
            self._add_renewal(beat, children)
        size = 0
        for orphan in self.orphans[:BATCH]:
            if size < BATCH_BYTES:
                beat.orphans.append(orphan)
                size += orphan.report.size if isinstance(orphan.report, Report) else 0
        later = {orphan.child.process.name for orphan in self.orphans[len(beat.orphans) :]}
        beat.departures = [each for each in self.departures if each.holder not in later][:BATCH]
        if beat.renewing or self._more_output:
            self._add_outputs(beat, children)
        self._beat = beat
        self._beats.put(beat)

    def _add_renewal(self, beat: _Beat, children: Sequence[ChildMonitor]) -> None:
        beat.children = list(children)
        beat.parameters = parameters.noted.copy()  # each time, since Redis may lose its data
        beat.members = [
            Member(
                child.process.name, child.process.pid, bool(child.underway), takes_runs(child), self.draining
            )
            for child in children
        ]
        every = [
            (child, work) for child in children for work in child.underway.values() if work.began.attempt
        ]
        start = self._checked_to if self._checked_to < len(every) else 0
        beat.checked = list(islice(chain(every[start:], every[:start]), MOST_CHECKED))
        self._checked_to = start + MOST_CHECKED

    def _add_outputs(self, beat: _Beat, children: Sequence[ChildMonitor]) -> None:
        size = 0
        for child in children:
            while child.printing and size < BATCH_BYTES and len(beat.outputs) < 2 * BATCH:
                work = child.printing.pop(next(iter(child.printing)))
                text, whole = (work.output and work.output.news()) or ("", False)
                progress = None if work.progress is work.progress_sent else work.progress
                cursors = work.moved if work.checkpoints > work.checkpoints_sent else None
                if text or progress or cursors:
                    live = LiveOutput(_held(child, work), work.began.attempt, text, whole, progress, cursors)
                    work.checkpoints_sent = work.checkpoints
                    beat.outputs.append((child, work, live))
                    size, work.progress_sent = size + len(text), work.progress
        self._more_output = any(child.printing for child in children)

    def _serve(self) -> None:
        run, settings, mark = self._link.run, self._settings, Mark()
        while beat := self._beats.get():
            try:
                if beat.renewing:
                    held = [_held(child, work) for child, work in beat.checked]
                    departed = [each.holder for each in list(self.departures)]
                    isolated = settings.queues if settings.per_process > 1 else ()
                    renewal = leases.renew(
                        settings.lease, beat.process, beat.members, departed, held, isolated, beat.parameters
                    )
                    beat.renewal = run(mark.send_with(renewal))
                if beat.orphans or beat.departures:
                    reports = [(orphan.child.process.name, orphan.report) for orphan in beat.orphans]
                    beat.cleared = run(leases.report_for_children(reports, beat.departures, settings.queues))
                if beat.outputs:
                    run(leases.save_output([output for _, _, output in beat.outputs]))
                if beat.renewal and beat.process:
                    beat.upkeep = run(stand_in_for_ticker(beat.renewal))
                    if beat.asked_at >= self._claim_at:
                        self._claim_at = beat.asked_at + _CLAIM_EVERY
                        run(names.claim(settings.queues))
                self._declare(beat)
            except Exception as error:
                beat.error = error
            beat.done = True
            self._on_done()

    def _declare(self, beat: _Beat) -> None:
        """Again and again, since Redis may lose its data, and a worker that declared otherwise may have gone."""
        last, process = self._declared_at, beat.process
        if process and not process.draining and (last is None or beat.asked_at >= last + DECLARE_EVERY):
            self._redeclaring = self._link.run(entries.publish(process.name, starting=last is None))
            self._declared_at = beat.asked_at
        elif self._redeclaring:
            self._redeclaring = self._link.run(entries.go_on())

    def finish(self) -> bool:
        """Act on the answers, if they have come. Answers whether they have."""
        if not (beat := self._beat) or not beat.done:
            return False
        self._beat = None
        if beat.renewal:
            self._after_renewal(beat, beat.renewal)
        if beat.cleared:
            self._after_reports(beat, beat.cleared)
        if beat.upkeep:
            log_chores(self._log, beat.upkeep.chores)
            self.renew_soon(beat.upkeep.again_in)
        if beat.error and not isinstance(beat.error, StoreError):
            raise beat.error
        self.error = beat.error if isinstance(beat.error, StoreError) else None
        if beat.error:
            self._renew_at, self._retry_at = 0, time.monotonic() + min(0.2, self._every)
            for child, work, _ in beat.outputs:
                if not work.ended:
                    if work.output:
                        work.output.forget_sent()
                    work.progress_sent, work.checkpoints_sent = None, 0
                    child.printing[work.began.serial] = work
        return True

    def _after_renewal(self, beat: _Beat, renewal: Renewal) -> None:
        self.isolated, self._recorded = renewal.isolated, beat.parameters
        for child in beat.children:
            child.renewed_at = beat.asked_at
        # A child says that work has ended before it tells Redis, so what Redis no longer has may simply be over.
        for child in {beat.checked[place][0] for place in renewal.lost}:
            if child.process.status is None:
                child.read_messages()
        for place, (child, work) in enumerate(beat.checked):
            if not work.ended and child.process.status is None and (verdict := verdict_in(renewal, place)):
                child.stop(work, verdict)

    def _after_reports(self, beat: _Beat, cleared: leases.Cleared) -> None:
        del self.orphans[: len(beat.orphans)]
        self.departures = [each for each in self.departures if each.holder not in cleared.holders]
        for (child, work, report), ended in zip(beat.orphans, cleared.ended, strict=True):
            if work and isinstance(report, Report) and ended.state != STALE:
                log_ending(self._log, work, report.outcome, ended.state, ended.retry_in)
            if child.process.status is None and self._settings.shared:
                child.process.send(LaneFree(report.lane))


def takes_runs(child: ChildMonitor) -> bool:
    return not (child.retiring_since or child.trouble or child.isolated)


def _held(child: ChildMonitor, work: Tracked) -> Held:
    return Held(child.process.name, work.began.lane, work.began.run or "")
