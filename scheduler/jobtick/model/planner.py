"""Decides which slots run and which are missed. Pure: times are passed in, as milliseconds."""

from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from jobtick.timing.timeline import Timeline

MINUTE = 60_000
DAY = 1440 * MINUTE
# The most slots that `missed="all"` keeps waiting, and the most that are counted one by one.
MAX_BACKLOG = 1000
# The most runs that one plan makes, which keeps each script short. The rest stay due for the next plan.
MAX_RUNS = 100
# How far a change in a zone's rules is taken to move a slot.
LARGEST_SHIFT = 180 * MINUTE
UNCLAIMED = "no jobtick exec claimed it in time"


class Timing(NamedTuple):
    """All that a ticker needs of a definition."""

    timeline: Timeline
    jitter: int = 0
    missed: str = "once"
    deadline: int = 0
    external: bool = False


class Slot(NamedTuple):
    at: int
    due: int  # `at` plus its jitter. For an external schedule, when it is too late to claim
    nominal: int | None = None  # the slot of a day off that has moved here


class Gap(NamedTuple):
    """Consecutive slots that will not run."""

    first: int
    last: int
    slots: int
    at_least: bool
    reason: str


class Plan(NamedTuple):
    runs: list[Slot]
    gap: Gap | None
    next: Slot | None
    overdue_at: int  # when the oldest of these slots will have gone too long with no success


@lru_cache(maxsize=16384)
def _after(timeline: Timeline, moment: int) -> int | None:
    return timeline.after(moment)


@lru_cache(maxsize=4096)
def _nominal(timeline: Timeline, at: int) -> int | None:
    return timeline.nominal(at)


def with_jitter(id: str, timing: Timing, at: int) -> Slot:
    """The slot with its delay: the same on every ticker, and short of the following slot."""
    nominal = _nominal(timing.timeline, at) if timing.timeline.days_off else None
    if timing.external:
        return Slot(at, at + timing.deadline + 1, nominal)
    if not timing.jitter:
        return Slot(at, at, nominal)
    following = _after(timing.timeline, at)
    room = timing.jitter + 1 if following is None else min(timing.jitter + 1, following - at)
    return Slot(
        at, at + int.from_bytes(blake2b(f"{at} {id}".encode(), digest_size=8).digest()) % room, nominal
    )


def slot_after(id: str, timing: Timing, moment: int) -> Slot | None:
    # Cron's slots are whole seconds, so calls within one second share an answer.
    at = _after(timing.timeline, moment - moment % 1000 if timing.timeline.cron else moment)
    return None if at is None else with_jitter(id, timing, at)


def first_slot(id: str, timing: Timing, now: int, immediately: bool) -> Slot | None:
    """The first slot of a schedule created at `now`."""
    at = timing.timeline.at
    if at is not None and at < now:
        return with_jitter(id, timing, at) if timing.external else Slot(at, now)
    slot = slot_after(id, timing, timing.timeline.opening(now))
    if slot and slot.at < now:
        return slot if timing.external else slot._replace(due=max(slot.due, now))
    return Slot(now, now) if immediately and (slot is None or slot.at != now) else slot


def overdue_at(slot: Slot, following: int | None) -> int:
    """A slot may go without success for two intervals, but for a minute at least and a day at most."""
    patience = DAY if following is None else max(MINUTE, min(DAY, 2 * (following - slot.at)))
    return slot.due + patience


def by_present_rules(id: str, timing: Timing, slot: Slot, now: int, created: int) -> Slot | None:
    """A stored slot may have been worked out with other rules for its zone, or other holidays.

    Whoever makes its run thus goes by its own rules for this slot and the next, so it is made once.
    A slot at its creation may be from `immediately`.
    """
    at = slot.at if slot.at == created else _placed_now(timing.timeline, slot.at, slot.nominal or slot.at)
    if at == slot.at:
        return slot
    if at is None:
        return slot_after(id, timing, slot.at)
    moved = with_jitter(id, timing, at)
    # It is not late for a time that nobody knew of.
    return moved._replace(due=max(moved.due, min(slot.due, now)))


def passed_over(id: str, timing: Timing, stored: Slot, latest: int, since: int) -> Slot | None:
    """The first slot after `since` that other rules cannot have run, such as one on a day that was a holiday.

    `latest` is the slot of the latest run. In a zone that has shifted, a slot soon after it may be the same one.
    """
    timeline = timing.timeline
    if timeline.on_day_off == "previous" or (timeline.tz == "UTC" and not timeline.days_off):
        return None
    slot = slot_after(id, timing, max(latest, since))
    if slot and slot.at <= latest + LARGEST_SHIFT and not _was_day_off(timeline, latest, slot, stored):
        slot = slot_after(id, timing, latest + LARGEST_SHIFT)
    return None if slot is None or slot.nominal else slot


def _was_day_off(timeline: Timeline, latest: int, slot: Slot, stored: Slot) -> bool:
    """Whether the slot's whole day was left out between the latest run and the stored slot, and not by a shift."""
    if not timeline.days_off or _has_shifted(timeline, latest):
        return False
    day_of = timeline.working_days().day_of
    return day_of(latest) < day_of(slot.at) < day_of(stored.at)


def _has_shifted(timeline: Timeline, nominal: int) -> bool:
    """Whether a time that was a slot is none by the present rules of its zone."""
    return timeline.every is None and timeline.unmoved(nominal - 1) != nominal


@lru_cache(maxsize=16384)
def _placed_now(timeline: Timeline, at: int, nominal: int) -> int | None:
    if _has_shifted(timeline, nominal):
        unmoved = timeline._replace(days_off=(), on_day_off="skip", end=None)
        near = slots_between(unmoved, nominal - LARGEST_SHIFT - 1, nominal + LARGEST_SHIFT, MAX_BACKLOG)
        if not near:
            return at
        nominal = min(near, key=lambda each: (abs(each - nominal), -each))
    placed = timeline.working_days().place(nominal) if timeline.days_off else nominal
    return placed if placed is None or placed == at or timeline.after(placed - 1) == placed else None


def plan(id: str, timing: Timing, slot: Slot, now: int, created: int = 0) -> Plan:
    """Sort the slots from `slot`, which is due, up to `now` into those to run and those missed."""
    # Only jitter depends on the id, and only a slot at its creation on `created`, so a burst shares its plans.
    return _plan(id if timing.jitter else "", timing, slot, now, created if created == slot.at else 0)


@lru_cache(maxsize=64)
def _plan(id: str, timing: Timing, slot: Slot, now: int, created: int) -> Plan:
    if timing.timeline.tz != "UTC" or timing.timeline.days_off or timing.timeline.calendar:
        if (present := by_present_rules(id, timing, slot, now, created)) is None or present.due > now:
            return Plan([], None, present, 0)
        slot = present
    following = slot_after(id, timing, slot.at)
    overdue = overdue_at(slot, following and following.at)
    if timing.external:
        lost = gap_between(timing.timeline, slot.at, max(slot.at, now - timing.deadline - 1), UNCLAIMED)
        return Plan([], lost, slot_after(id, timing, lost.last), overdue)
    if following is None or following.due > now:
        due = [slot]
    else:
        wanted = MAX_BACKLOG if timing.missed == "all" else 1
        # One more than wanted, since jitter may still be holding the latest back.
        latest = _latest(timing.timeline, slot.at, now, wanted + 1)
        due = [slot if at == slot.at else with_jitter(id, timing, at) for at in latest]
        due = [each for each in due if each.due <= now][-wanted:]
        following = slot_after(id, timing, due[-1].at)

    runs, reason = due, "no ticker enqueued it in time"
    if timing.missed == "skip" and now - due[-1].due >= MINUTE:
        runs = []
    elif timing.deadline and now - due[0].due > timing.deadline:
        runs = [each for each in due if now - each.due <= timing.deadline]
        reason = "no ticker enqueued it before its deadline"

    gap = None
    if not runs or runs[0].at != slot.at:
        gap = gap_between(timing.timeline, slot.at, runs[0].at - 1 if runs else due[-1].at, reason)
    if len(runs) > MAX_RUNS:
        runs, following = runs[:MAX_RUNS], runs[MAX_RUNS]
    return Plan(runs, gap, following, overdue)


def gap_between(timeline: Timeline, first: int, until: int, reason: str) -> Gap:
    """The slot `first` and all that follow it up to `until`, at a bounded cost however many they are."""
    last = _latest(timeline, first, until, 1)[0]
    if timeline.every and last != first and not (timeline.days_off or timeline.spent):
        second = _after(timeline, first) or last  # `first` may be off the grid, from `immediately`
        return Gap(first, last, 2 + (last - second) // timeline.every, False, reason)
    counted = slots_between(timeline, first, last, MAX_BACKLOG)
    return Gap(first, last, 1 + len(counted), bool(counted) and counted[-1] != last, reason)


def latest_slot(timeline: Timeline, after: int, until: int) -> int | None:
    """The last one that is later than `after` and no later than `until`."""
    found = _latest(timeline, after, until, 1)[0]
    return None if found == after else found


@lru_cache(maxsize=256)
def slots_between(timeline: Timeline, after: int, until: int, most: int) -> tuple[int, ...]:
    """The earliest slots later than `after` and no later than `until`."""
    found: list[int] = []
    while len(found) < most and (at := timeline.after(after)) is not None and at <= until:
        found.append(after := at)
    return tuple(found)


@lru_cache(maxsize=256)
def _latest(timeline: Timeline, first: int, until: int, wanted: int) -> tuple[int, ...]:
    """The last slots from `first` to `until`, oldest first.

    A timeline only looks forward, so this steps back in windows that widen while slots are scarce and narrow
    where they crowd.
    """
    crowd = wanted + 16
    found: tuple[int, ...] = ()
    width = until - first
    while until > first and len(found) < wanted:
        edge = max(first, until - width)
        window = slots_between(timeline, edge, until, crowd)
        if len(window) == crowd:
            width = max(1, min((until - edge) // 2, (window[-1] - window[0]) // 2))
        else:
            found, until, width = window + found, edge, width * 2
    return ((first, *found) if len(found) < wanted else found)[-wanted:]
