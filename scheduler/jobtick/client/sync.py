"""Makes the stored schedules match a list of them."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from jobtick.errors import ScheduleError, shown
from jobtick.model.exported import ExportedSchedule
from jobtick.model.overrides import Override
from jobtick.model.preview import is_finished
from jobtick.model.schedule import Schedule
from jobtick.model.stored import Status, StoredSchedule
from jobtick.model.values import check_count, check_group, same_json
from jobtick.runtime.framework import framework
from jobtick.store.connection.session import Session
from jobtick.store.monitoring.audit import new_call
from jobtick.store.schedules import catalog, changes, overriding, ownership, sync_turns
from jobtick.store.schedules.follows import check_follows
from jobtick.store.schedules.sync_turns import Owner, StaleError
from jobtick.store.scripts import Operation

# Lua compares them as floats, which are exact up to here.
MAX_GENERATION = 2**53


@dataclass(frozen=True)
class SyncResult:
    """The ids of the schedules by what happened to them, or would have in a dry run.

    `changes` gives, for each updated id, its changed fields with their old and new JSON values, `None` being
    the default. `foreign` lists the ids that were there already but not as this group's, so that it will
    never prune them, and `adopted` those that it has taken over. `owners` has the group that each of those had.
    `not_paused` lists the ids that say `paused` in vain, since they have been resumed. `stale` says that it
    stopped, or never began, because the group has had a higher generation. `overridden` has the overrides that
    still lie over these definitions, and `reverted` the ids whose override has ended with the change.
    """

    created: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    foreign: list[str] = field(default_factory=list)
    changes: dict[str, dict[str, tuple[Any, Any]]] = field(default_factory=dict)
    adopted: list[str] = field(default_factory=list)
    owners: dict[str, str | None] = field(default_factory=dict)
    not_paused: list[str] = field(default_factory=list)
    stale: bool = False
    overridden: dict[str, Override] = field(default_factory=dict)
    reverted: list[str] = field(default_factory=list)


class Options(NamedTuple):
    group: str | None = None
    prune: bool = False
    dry_run: bool = False
    force: bool = False
    adopt: bool = False
    generation: int | None = None


def check_request(schedules: list[Schedule], options: Options) -> None:
    group, prune = options.group, options.prune
    if group is not None:
        check_group(group)
    for id, count in Counter(schedule.id for schedule in schedules).items():
        if count > 1:
            raise ScheduleError(f"Schedule {shown(id)} is given {count} times. Keep one.")
    if prune and group is None:
        raise ScheduleError(
            'prune needs a group, so that it removes only its own. Set one, such as group = "api".'
        )
    if options.generation is not None:
        check_count(options.generation, "generation", 0, MAX_GENERATION)
    if group is None and (options.adopt or options.generation is not None):
        needy = "adopt" if options.adopt else "generation"
        raise ScheduleError(f'{needy} needs a group. Set one, such as group = "api".')
    if prune and not schedules and not options.force:
        raise ScheduleError(
            f"No schedules given, so prune would remove all of group {shown(group)}. Force it if you mean that."
        )


def sync(
    session: Session,
    schedules: Iterable[Schedule],
    options: Options,
    on_progress: Callable[[int], object] | None = None,
) -> Operation[SyncResult]:
    wanted = changes.require_schedules(schedules)
    check_request(wanted, options)
    group, dry_run = options.group, options.dry_run
    owner = None if group is None else Owner(group, options.generation, options.adopt)
    result, by, turn = SyncResult(), new_call(), None
    try:
        if owner:
            yield from sync_turns.check_generation(owner, record=False)
        # These come before a generation is recorded, which would shut out the older ones.
        yield from check_follows(wanted)
        if not options.adopt:
            yield from ownership.check_schedules(wanted, group)
        if owner and (project := framework.project()):
            yield from ownership.check_project(owner.group, project, owner.adopt, record=not dry_run)
        if owner and not dry_run:
            yield from sync_turns.check_generation(owner, record=True)
            turn = (yield from sync_turns.take(owner.group, wanted)) if options.prune else None
        for offset in range(0, len(wanted), catalog.PAGE):
            page = wanted[offset : offset + catalog.PAGE]
            stored = {
                each.id: each
                for each in (yield from catalog.read_schedules(session, [each.id for each in page]))
            }
            upserts = [] if dry_run else (yield from changes.upsert_all(session, page, owner, by=by))
            for index, schedule in enumerate(page):
                _note(
                    result,
                    schedule,
                    stored.get(schedule.id),
                    None if dry_run else upserts[index].status,
                    owner,
                )
            if turn:
                yield from sync_turns.keep(turn)
            if on_progress:
                on_progress(offset + len(page))
        if options.prune:
            keep = {schedule.id for schedule in wanted}
            for id in (yield from catalog.all_ids(group=group)):
                if id not in keep and (dry_run or (yield from changes.remove(id, turn, by, owner))):
                    result.removed.append(id)
    except StaleError:
        result = replace(result, stale=True)
    if turn:
        yield from sync_turns.leave(turn, pruned=not result.stale)
    return result


def _note(result: SyncResult, new: Schedule, old: object, status: Status | None, owner: Owner | None) -> None:
    """With no status, it foresees one."""
    differences = _changes(old, new) if isinstance(old, StoredSchedule) else None
    status = status or ("created" if old is None else "unchanged" if differences == {} else "updated")
    getattr(result, status).append(new.id)
    if status == "updated":
        result.changes[new.id] = differences or {}
    if not isinstance(old, StoredSchedule):
        return
    if old.override and overriding.holds(old.override.fields, new):
        result.overridden[new.id] = old.override
    elif old.override:
        result.reverted.append(new.id)
    if owner and old.group != owner.group:
        (result.adopted if owner.adopt else result.foreign).append(new.id)
        result.owners[new.id] = old.group
    as_exported = isinstance(new, ExportedSchedule) and new.state.get("resumed")
    if new.paused and old._declared_paused and not (old.paused or is_finished(old) or as_exported):
        result.not_paused.append(new.id)


def merged(results: Iterable[SyncResult]) -> SyncResult:
    whole = SyncResult()
    for result in results:
        for name, value in vars(result).items():
            if isinstance(value, list):
                getattr(whole, name).extend(value)
            elif isinstance(value, dict):
                getattr(whole, name).update(value)
        whole = replace(whole, stale=whole.stale or result.stale)
    return whole


def _changes(old: StoredSchedule, new: Schedule) -> dict[str, tuple[Any, Any]]:
    before, after = old.to_dict(), new.to_dict()
    pauses = new.paused and not (old._declared_paused or old.paused or is_finished(old))
    return ({"paused": (None, True)} if pauses else {}) | {
        name: (before.get(name), after.get(name))
        for name in before | after
        if name != "paused" and not same_json(before.get(name), after.get(name))
    }
