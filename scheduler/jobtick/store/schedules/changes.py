"""Operations that create, change and remove schedules."""

import dataclasses
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from jobtick.errors import ScheduleError, UnavailableError, shown
from jobtick.model import parameters, planner
from jobtick.model.exported import ExportedSchedule
from jobtick.model.parameters import Parameters
from jobtick.model.planner import Slot, Timing
from jobtick.model.registry import registry
from jobtick.model.schedule import Schedule
from jobtick.model.stored import StoredSchedule, UpsertResult
from jobtick.model.values import check_name
from jobtick.store import definitions
from jobtick.store.connection.session import Session
from jobtick.store.declarations import entries as declarations
from jobtick.store.definitions import time_or_none
from jobtick.store.monitoring import secret_sources
from jobtick.store.monitoring.audit import By, as_diff, new_call, tasks_to_look_up
from jobtick.store.records import StateRecord
from jobtick.store.schedules import overriding, ownership, pausing, replacing, returning
from jobtick.store.schedules.catalog import Stored, read_schedules, read_stored, server_time
from jobtick.store.schedules.follows import check_follows
from jobtick.store.schedules.redefining import Entry, entry_of
from jobtick.store.schedules.sync_turns import Owner, Turn, TurnLostError, unless_stale
from jobtick.store.scripts import Call, Confirm, Operation, batch_among, present, reporting_stored

BATCH = 250
BATCH_BYTES = 500_000
# Each try after the second keeps tickers off the schedule, so only other writers can use these up.
TRIES = 100
_READ = 100


def upsert_all(
    session: Session,
    schedules: Iterable[Schedule],
    owner: Owner | None = None,
    on_progress: Callable[[int], object] | None = None,
    by: By | None = None,
) -> Operation[list[UpsertResult]]:
    """Every schedule is made, and so checked, before the first is written."""
    schedules = require_schedules(schedules)
    results: list[UpsertResult] = []
    in_sync = by is not None
    if not in_sync:  # a sync has checked all that it has, of which these are some
        yield from check_follows(schedules)
    by, batches = by or new_call(), _batches(schedules)

    def prepare() -> tuple[list[Entry], dict[str, Any] | None]:
        batch, now = next(batches, []), session.clock()
        return batch, _request(batch, {}, now) if now else None

    batch, request = prepare()
    # A sync answers in other terms, and has more schedules than these.
    with reporting_stored(lambda: [] if in_sync else results, len(schedules), "schedules"):
        while batch:
            following = cache(prepare)  # while Redis stores this one
            results += yield from _upsert_batch(
                session, batch, owner, by, following, in_sync, prepared=request
            )
            if on_progress:
                on_progress(len(results))
            batch, request = following()
    return results


def upsert_one(session: Session, schedule: Schedule) -> Operation[UpsertResult]:
    if "follows" in schedule._given:
        yield from check_follows([schedule])
    [result] = yield from _upsert_batch(session, [entry_of(schedule)], None, new_call())
    return result


def upsert_together(session: Session, schedules: Sequence[Schedule], by: By) -> Operation[None]:
    """For schedules whose ids all differ."""
    yield from check_follows(schedules)
    for batch in _batches(schedules):
        yield from _upsert_batch(session, batch, None, by)


def upsert_by_hand(session: Session, schedule: Schedule, replace: bool) -> Operation[UpsertResult]:
    """For `jobtick upsert`. See replacing.py."""
    yield from check_follows([schedule])
    batch = [entry_of(schedule)]
    [result] = yield from _upsert_batch(session, batch, None, new_call(), by_hand=True, replace=replace)
    return result


def require_schedules(schedules: Iterable[Schedule]) -> list[Schedule]:
    listed = list(schedules)
    for schedule in listed:
        if not isinstance(schedule, Schedule):
            raise ScheduleError(
                f"Expected a Schedule, not a {type(schedule).__name__}. Use Schedule(id, cron=...)."
            )
    return listed


def _batches(schedules: Sequence[Schedule]) -> Iterator[list[Entry]]:
    """No batch holds an id twice, so the later definition always wins."""
    batch: dict[str, Entry] = {}
    size, most = 0, batch_among(len(schedules), BATCH)
    for schedule in schedules:
        if len(batch) == most or size > BATCH_BYTES or schedule.id in batch:
            yield list(batch.values())
            batch, size = {}, 0
        batch[schedule.id] = entry = entry_of(schedule)
        size += len(entry.definition)
    if batch:
        yield list(batch.values())


def _upsert_batch(
    session: Session,
    batch: list[Entry],
    owner: Owner | None,
    by: By,
    meanwhile: Callable[[], object] | None = None,
    in_sync: bool = False,
    *,
    prepared: dict[str, Any] | None = None,
    by_hand: bool = False,
    replace: bool = True,
) -> Operation[list[UpsertResult]]:
    results: dict[str, UpsertResult] = {}
    pruned: dict[str, returning.Pruned] = {}
    overridden: list[str] = []
    pending, owned = batch, owner.fields() if owner else {}
    for tries in range(TRIES):
        request = prepared or _request(pending, pruned, session.clock() or (yield from server_time()))
        request |= {"by": by, "slack": 250 << min(tries, 8), **owned}
        prepared, news = None, request["schedules"]
        if by_hand:
            request["by_hand"] = True
        answer = unless_stale((yield Call("schedules/upsert", request, meanwhile=meanwhile)))
        differing = []
        for entry, new, result in zip(pending, news, answer["results"], strict=True):
            schedule = entry[0]
            if result is True:
                results[schedule.id] = UpsertResult("created", schedule, time_or_none(new.get("next")))
            elif (status := result["status"]) in ("created", "unchanged"):
                results[schedule.id] = UpsertResult(status, schedule, time_or_none(result.get("next")))
            elif status == "pruned":
                pruned[schedule.id] = result["pruned"]
            elif status == "differs":
                in_force, state = result["definition"], result["state"]
                own = overriding.own_text(schedule.id, in_force, state)
                overridden += [schedule.id] * ("override" in state)
                # Another group may have created it since the sync looked.
                other = in_sync and state.get("group")
                if other and other != owned.get("group") and definitions.differ(own, entry.definition):
                    raise ownership.refusal({schedule.id: other}, owned.get("group"))
                if in_force != own == entry.definition and (
                    "declared_paused" in state or not schedule.paused
                ):
                    results[schedule.id] = UpsertResult("unchanged", schedule, None)
                else:
                    differing.append((entry, own, in_force, state))
        if differing:
            known = yield from _parameters([(each.id, own, new) for (each, new, _), own, *_ in differing])
            for (each, definition, _), own, _, state in () if replace else differing:
                replacing.check(each.id, own, definition, state, known)
            changing = [entry.schedule for entry, *_ in differing]
            changes = [
                _change(entry, in_force, state, answer["now"], known)
                for entry, _, in_force, state in differing
            ]
            request = {"changes": changes, "by": by, "defer_tickers": tries > 1, **owned}
            answer = unless_stale((yield Call("schedules/apply", request)))
            for schedule, change, result in zip(changing, changes, answer["results"], strict=True):
                if result["status"] == "changed":
                    results[schedule.id] = UpsertResult(
                        "updated" if change.keys() & {"action", "paused"} else "unchanged",
                        schedule,
                        time_or_none(result.get("next")),
                    )
        if len(results) == len(batch):
            # The slot that Redis holds as the next may lie beyond the end of an override.
            for stored in (yield from read_schedules(session, overridden)) if overridden else ():
                if isinstance(stored, StoredSchedule):
                    results[stored.id] = dataclasses.replace(results[stored.id], next=stored.next)
            return [results[entry[0].id] for entry in batch]
        pending = [entry for entry in pending if entry[0].id not in results]
    raise contended(pending[0][0].id)


def _request(entries: list[Entry], pruned: Mapping[str, returning.Pruned], now: int) -> dict[str, Any]:
    """The part of an upsert's request that follows from its schedules."""
    news = [
        _going_on(new, entry[0], pruned.get(new["id"]), now)
        if pruned or isinstance(entry[0], ExportedSchedule)
        else new
        for entry, new in zip(entries, _creations(entries, now), strict=True)
    ]
    request = {"schedules": news, "created": now}
    if named := parameters.of({each.task or each.id for each, _, _ in entries if each._given.get("args")}):
        request["parameters"] = named
    if declared := declarations.known({each.task for each, _, _ in entries if each.task}):
        request["declarations"] = declared
    return request


def _parameters(changes: list[tuple[str, str, str]]) -> Operation[dict[str, Parameters]]:
    """Those that the audit needs to mask these changes. A task that this process has needs no request."""
    tasks = {task for change in changes for task in tasks_to_look_up(*change)}
    known = parameters.of(tasks)
    if elsewhere := tasks - registry.tasks.keys():
        known |= (yield from secret_sources.read(tasks=list(elsewhere))).parameters
    return known


def _creations(entries: list[Entry], now: int) -> list[dict[str, Any]]:
    news = []
    # First slots by the definition's first line, which decides them unless there is jitter or `immediately`.
    shared: dict[str, Slot] = {}
    for schedule, definition, policy in entries:
        new: dict[str, Any] = {"id": schedule.id, "definition": definition}
        news.append(new)
        given = schedule._given
        if policy:
            new["policy"] = policy
        if given.get("tags"):
            new["tags"] = schedule.tags
        if "follows" in given:
            new["follow"] = definitions.follow_record(definition)
        if given.get("paused"):
            new["paused"] = True
            continue
        line, immediately = definition.partition("\n")[0], given.get("immediately", False)
        slot = None if immediately else shared.get(line)
        if slot is None:
            timing = definitions.timing_of(line, now)
            slot = planner.first_slot(schedule.id, timing, now, immediately)
            if slot and not (timing.jitter or immediately):
                shared[line] = slot
        if slot:
            new["next"], new["due"] = slot.at, slot.due
            if slot.nominal:
                new["nominal"] = slot.nominal
    return news


def _going_on(
    new: dict[str, Any], schedule: Schedule, pruned: returning.Pruned | None, now: int
) -> dict[str, Any]:
    """What this Redis has kept of a pruned schedule counts for more than an export."""
    if pruned:
        laid = overriding.again(schedule, returning.pruned_override(pruned), now)
        return _returning(new, laid, pruned, now, "the schedule had been pruned") | {"returning": True}
    if isinstance(schedule, ExportedSchedule):
        laid = overriding.again(schedule, returning.exported_override(schedule), now)
        kept = returning.from_export(schedule, laid.entry.definition if laid else new["definition"], now)
        return _returning(new, laid, kept, now, "it fell between an export and its sync") | {"exported": True}
    return new


def _returning(
    new: dict[str, Any], laid: overriding.Laid | None, pruned: returning.Pruned, now: int, why: str
) -> dict[str, Any]:
    """The creation of a schedule that has a past. If what was kept is damaged, it starts afresh."""
    id, definition = new["id"], laid.entry.definition if laid else new["definition"]
    try:
        kept, slot, gap = returning.going_on(id, definition, pruned, now, why)
        if pause := kept.get("pause"):
            timing = definitions.timing_of(definition, kept["created"])
            kept["pause"] = pausing.with_slot_after(id, timing, pruned["state"], pause)
    except definitions.DAMAGE:
        return {**new, "kept": {}}
    if new.get("paused") and "declared_paused" not in pruned["state"]:
        slot = gap = None
    elif new.get("paused"):  # it has had its effect, so a resume since then still holds
        kept["declared_paused"] = "yes"
    if laid:
        kept["override"], follow = laid.record, definitions.follow_record(definition)
        new = {**new, "in_force": present(definition=definition, policy=laid.entry.policy, follow=follow)}
    at, due, nominal = slot or (None, None, None)
    return present(
        **{**new, "kept": kept, "next": at, "due": due, "nominal": nominal, "gap": gap and gap._asdict()}
    )


def _change(
    entry: Entry, old_definition: str, state: StateRecord, now: int, named: Mapping[str, Parameters]
) -> dict[str, Any]:
    change = _update(entry, old_definition, state, now, named)
    schedule, definition = entry.schedule, change["definition"]
    # One that was read from Redis only tells of a pause, which may have an end.
    if schedule.paused and "declared_paused" not in state and not isinstance(schedule, StoredSchedule):
        change["declared_paused"] = True
        if not (state.keys() & {"next", "paused", "follow"} or change.get("move")):
            return change  # it has finished
        # With a change of timing, the slots that were due are on record already.
        due = None if "move" in change else definitions.next_slot(state)
        timing = definitions.timing_of(definition, state["created"])
        pause = pausing.Pause(None, "its definition says paused")
        change |= pausing.begin(schedule.id, timing, state, due, now, pause)
    return change


def _update(
    entry: Entry, in_force: str, state: StateRecord, now: int, named: Mapping[str, Parameters]
) -> dict[str, Any]:
    id, old = entry.schedule.id, overriding.own_text(entry.schedule.id, in_force, state)
    change = {"id": id, "seen": seen(state), **overriding.redefine(entry, in_force, state, now)}
    # If only the order of arguments differs, or which defaults are given, that is stored, but is no news.
    if definitions.differ(old, entry.definition):
        change |= {"action": "changed", "diff": as_diff(id, old, entry.definition, named)}
    return change


def remove(
    id: str, turn: Turn | None = None, by: By | None = None, owner: Owner | None = None
) -> Operation[bool]:
    """In a group's turn, only a schedule of that group is removed."""
    request = {"id": check_name(id, "id"), "by": by or new_call()}
    owned = {**(owner.fields() if owner else {}), **(turn._asdict() if turn else {})}
    answer = first = unless_stale((yield Call("schedules/remove", {**request, **owned})))
    if turn and first.get("out_of_turn"):
        raise TurnLostError(turn.group)
    while answer.get("more"):
        answer = yield Call("schedules/remove", {**request, "going_on": answer["more"]})
    return bool(first.get("existed"))


def seen(state: StateRecord) -> dict[str, Any]:
    """What must still hold when a change is applied."""
    ends = state.get("pause", {}).get("ends")
    return present(rev=state["rev"], next=state.get("next"), paused=state.get("paused"), ends=ends)


def change_each(
    session: Session,
    ids: Sequence[str],
    by: By,
    plan: Callable[[Stored, Timing], dict[str, Any] | None],
    dry_run: bool = False,
    confirm: Confirm | None = None,
) -> Operation[list[str]]:
    """Answers the ids for which a change was planned and made."""
    waiting, conflicts, changed = deque(ids), Counter[str](), list[str]()
    while waiting:
        planned, asked = [], [waiting[n] for n in range(min(len(waiting), _READ))]
        # It may find its change made already, by a call that no replica has confirmed.
        for found in (yield from read_stored(session, asked, confirm or Confirm.ALWAYS)):
            id = waiting.popleft()
            if isinstance(found, Stored) and (
                change := plan(found, definitions.timing_of(found.definition, found.state["created"]))
            ):
                planned.append({"id": id, "seen": seen(found.state), **change})
        if dry_run or not planned:
            changed += (each["id"] for each in planned)
            continue
        defer = any(conflicts[each["id"]] > 1 for each in planned)
        answer = yield Call(
            "schedules/apply", {"changes": planned, "by": by, "defer_tickers": defer}, confirm=confirm
        )
        waiting.extendleft(each["id"] for each in planned[len(answer["results"]) :])
        for change, result in zip(planned, answer["results"], strict=False):
            if result["status"] == "changed":
                changed.append(change["id"])
                continue
            conflicts[id := change["id"]] += 1
            if conflicts[id] == TRIES:
                raise contended(id)
            waiting.appendleft(id)
    return sorted(changed)


def contended(id: str) -> UnavailableError:
    return UnavailableError(f"Schedule {shown(id)} kept changing while it was being written. Try again.")
