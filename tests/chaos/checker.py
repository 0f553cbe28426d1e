"""Judges a soak by its ledger. Redis is believed only about the slots that it says were skipped or missed."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

from chaos.workload import LEASE


class Spell(NamedTuple):
    """A time in which a worker was frozen or cut off."""

    worker: str
    kind: str
    since: float
    until: float


class Loss(NamedTuple):
    """What Redis had as it lost all its data."""

    time: float  # when it was noticed, in ms
    active: set  # the schedule and slot of each run that had yet to end
    ticked_to: dict  # each schedule's next slot

    def excuses(self, schedule, slot):
        """A slot from just then may have run, for all that anyone knows, and so is not run."""
        return (schedule, slot) in self.active or 0 < self.ticked_to.get(schedule, 0) <= slot <= self.time


@dataclass
class Life:
    """An attempt, from its first sign of life to its last."""

    schedule: str
    slot: int
    run: str
    attempt: int
    worker: str
    first: float
    last: float
    ended: bool = False


@dataclass
class Verdict:
    problems: list = field(default_factory=list)
    slots_run: int = 0
    slots_passed_over: int = 0
    slots_external: int = 0
    cut_short: int = 0
    excused: int = 0
    once: int = 0
    slots_in_losses: int = 0
    slots_overridden: int = 0


def read_lives(lines):
    lives, latest = [], {}
    for line in lines:
        event, schedule, slot, run, attempt, worker, time = line.split()
        key = (run, attempt, worker)
        if event == "start":
            latest[key] = Life(schedule, int(slot), run, int(attempt), worker, float(time), float(time))
            lives.append(latest[key])
        latest[key].last, latest[key].ended = float(time), event == "end"
    return lives


def check(loads, lives, totals, spells, losses=()):
    """`totals` has each schedule's count of slots by ending, from the history, which is not whole after `losses`."""
    verdict = Verdict(cut_short=sum(not life.ended for life in lives))
    by_slot = defaultdict(lambda: defaultdict(list))
    for life in lives:
        by_slot[life.schedule][life.slot].append(life)
    for load in loads:
        id = load.schedule.id
        _check_slots(verdict, load, by_slot[id], totals[id], losses)
        for slot, attempts in by_slot[id].items():
            _check_attempts(verdict, f"{id} at {slot}", attempts, spells)
        if load.schedule.overlap != "allow":
            _check_turns(verdict, "overlapped", [life for life in lives if life.schedule == id], 1, spells)
    once = {"errand", *(load.schedule.id for load in loads if load.once)}
    starts = Counter(life.run for life in lives if life.schedule in once)
    verdict.once = len(starts)
    verdict.problems += [f"started twice: {run}" for run, count in starts.items() if count > 1]
    for lock, size in {(load.schedule.lock, load.schedule.lock_size) for load in loads if load.schedule.lock}:
        locked = {load.schedule.id for load in loads if load.schedule.lock == lock}
        _check_turns(
            verdict, "lock shared", [life for life in lives if life.schedule in locked], size, spells
        )
    for slot in by_slot["parent"]:
        recent = any(0 <= loss.time - slot < 60_000 for loss in losses)
        if not (recent or any(life.ended for life in by_slot["child"][slot])):
            verdict.problems.append(f"lost: the child of the parent at {slot}")
        _check_attempts(verdict, f"the child of {slot}", by_slot["child"][slot], spells)
    return verdict


def check_rate(starts, most):
    """`starts` are the recorded times, in ms, of the attempts that share a rate of `most` a second."""
    starts = sorted(starts)
    crowded = [first for first, later in zip(starts, starts[most:], strict=False) if later - first < 1000]
    return [f"rate exceeded: more than {most} starts in the second from {first}" for first in crowded]


def _check_slots(verdict, load, seen, totals, losses):
    id, due = load.schedule.id, set(load.slots)
    done = {slot for slot, attempts in seen.items() if any(life.ended for life in attempts)}
    passed_over = 0 if load.runs_all else totals.get("skipped", 0) + totals.get("missed", 0)
    # Nobody retries the run of a caller that is lost, or a run's only attempt, whether or not its code had ended.
    failed = totals.get("failed", 0) if load.schedule.external or load.once else 0
    verdict.slots_external += len(done) * load.schedule.external
    verdict.slots_run += len(done)
    verdict.slots_passed_over += passed_over
    if strays := seen.keys() - due:
        verdict.problems.append(f"no such slot: {id} ran for {min(strays)}")
    if load.overridden:
        _check_thinned(verdict, load, done, totals, losses)
        return
    if losses:
        causes = (id, load.schedule.follows)
        gone = {
            slot for slot in due - done if any(loss.excuses(each, slot) for loss in losses for each in causes)
        }
        verdict.slots_in_losses += len(gone)
        if load.runs_all and not load.once and due - done - gone:
            verdict.problems.append(
                f"lost: {len(due - done - gone)} slots of {id}, from {min(due - done - gone)}"
            )
        return
    if len(due - done) > passed_over + failed:
        verdict.problems.append(f"lost: {len(due - done) - passed_over} slots of {id}")
    if not 0 <= len(done) - totals.get("succeeded", 0) <= failed or sum(totals.values()) != len(due):
        counts = {str(ending): count for ending, count in totals.items()}
        verdict.problems.append(
            f"history differs: {id} ran {len(done)} of {len(due)} slots, and has {counts}"
        )


def _check_thinned(verdict, load, done, totals, losses):
    """Only the start of an override may cost one of its slots, and that is on record."""
    id, lacking = load.schedule.id, set(load.slots[::2]) - done
    verdict.slots_overridden += len(load.slots) - len(done)
    if not losses and (len(lacking) > totals.get("skipped", 0) or totals.get("succeeded", 0) != len(done)):
        verdict.problems.append(
            f"lost: {len(lacking)} slots of {id}, which has run {len(done)} and has {totals}"
        )


def _check_attempts(verdict, where, attempts, spells):
    if len({life.run for life in attempts}) > 1 or len({life.attempt for life in attempts}) < len(attempts):
        verdict.problems.append(
            f"enqueued twice: {where}, as {[(life.run, life.attempt) for life in attempts]}"
        )
        return
    for earlier, later in combinations(sorted(attempts, key=lambda life: life.attempt), 2):
        if (met := _meeting(earlier, later)) is None:
            continue
        if _troubled(earlier.worker, met, spells, ("frozen", "cut off")):
            verdict.excused += 1
        else:
            verdict.problems.append(f"alive together: {earlier} and {later}")


def _check_turns(verdict, fault, lives, size, spells):
    """Being cut off is no excuse here: such an attempt stops at its fence."""
    holders = []
    for life in sorted(lives, key=lambda life: life.first):
        holders = [*(each for each in holders if each.last >= life.first), life]
        if sum(not _troubled(each.worker, life.first, spells, ("frozen",)) for each in holders) > size:
            verdict.problems.append(f"{fault}: {holders}")


def _meeting(one, other):
    """When both were first alive, if ever."""
    since = max(one.first, other.first)
    return since if since <= min(one.last, other.last) else None


def _troubled(worker, moment, spells, kinds):
    return any(
        spell.worker == worker and spell.kind in kinds and spell.since <= moment <= spell.until + LEASE
        for spell in spells
    )
