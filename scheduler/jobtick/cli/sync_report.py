"""What `sync` says of its result."""

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jobtick.cli.display import echo, for_people, print_json, warn
from jobtick.cli.upcoming import override_in_words
from jobtick.client.sync import Options, SyncResult
from jobtick.errors import printable, shown
from jobtick.model.schedule import Schedule
from jobtick.reports.json_views import override_json
from jobtick.reports.masked import without_types
from jobtick.reports.wording import some

if TYPE_CHECKING:
    from jobtick.client.admin import AdminClient

_NAMED = 10


def report(
    jobs: "AdminClient",
    schedules: Sequence[Schedule],
    whole: SyncResult,
    parts: Sequence[tuple[Options, SyncResult]],
    dry_run: bool,
    as_json: bool,
) -> None:
    changes = _shown_changes(jobs, schedules, whole)
    if as_json:
        overridden = {id: override_json(each) for id, each in whole.overridden.items()}
        print_json({**vars(whole), "changes": changes, "overridden": overridden, "dry_run": dry_run})
    else:
        _print_diff(whole, changes, dry_run)
    for options, result in parts:
        for warning in _warnings(options, result):
            warn(warning)


def _shown_changes(
    jobs: "AdminClient", schedules: Sequence[Schedule], result: SyncResult
) -> dict[str, dict[str, Any]]:
    """Old and new arguments are each masked beside their own task, whose parameters name them."""
    tasks = {each.id: each.task for each in schedules}
    calls = {
        id: [
            {"task": task or id, "args": args}
            for task, args in zip(fields.get("task", [tasks[id]] * 2), fields["args"], strict=True)
        ]
        for id, fields in result.changes.items()
        if "args" in fields
    }
    changes: dict[str, dict[str, Any]] = {
        id: for_people(without_types(fields)) for id, fields in result.changes.items()
    }
    for id, pair in zip(calls, for_people([*calls.values()], jobs), strict=True):
        changes[id]["args"] = [each["args"] for each in pair]
    return changes


def _warnings(options: Options, result: SyncResult) -> Iterator[str]:
    group = f"group {shown(options.group)}"
    if result.stale:
        yield (
            f"{group} has had a generation above {options.generation}, so this sync gave way. "
            "A rollback needs a higher one."
        )
    overwritten = [id for id in result.foreign if id in result.changes]
    for id in overwritten[:_NAMED]:
        fields, verb = ", ".join(result.changes[id]), "would change" if options.dry_run else "has changed"
        yield (
            f"{shown(id)} belongs to no group, and {group} {verb} its {fields}. "
            "If they are two jobs, give each its own id."
        )
    if len(overwritten) > _NAMED:
        yield f"the same goes for {len(overwritten) - _NAMED:,} more."
    if result.foreign:
        ids = some([f"{shown(id)} (of {_owner(result, id)})" for id in result.foreign], _NAMED)
        yield f"{group} did not create {ids}, and will never prune them. To take them over, add --adopt."
    if result.not_paused:
        ids = some(list(map(shown, result.not_paused)), _NAMED)
        yield (
            f"paused pauses a schedule only when it is added, so it leaves {ids} running. "
            "To pause one that has been resumed, use `jobtick pause`."
        )


def _owner(result: SyncResult, id: str) -> str:
    return "no group" if result.owners[id] is None else f"group {shown(result.owners[id])}"


def _print_diff(
    result: SyncResult, changes: Mapping[str, Mapping[str, Sequence[object]]], dry_run: bool
) -> None:
    for id in result.created:
        echo(f"+ {id}", fg="green")
    for id, fields in changes.items():
        echo(f"~ {id}", fg="yellow")
        for name, pair in fields.items():
            old, new = (
                "(default)" if value is None else json.dumps(value, ensure_ascii=False)[:200]
                for value in pair
            )
            echo(printable(f"    {name}: {old} -> {new}"))
    for id in result.adopted:
        echo(f"> {id}: adopted from {_owner(result, id)}", fg="cyan")
    for id, override in result.overridden.items():
        echo(f"! {id}: stays overridden {override_in_words(override, 'UTC')}", fg="magenta")
    for id in result.reverted:
        echo(f"! {id}: its override ends with this change", fg="magenta")
    for id in result.removed:
        echo(f"- {id}", fg="red")
    counts = ", ".join(
        f"{len(getattr(result, what)):,} {what}"
        for what in ("created", "updated", "unchanged", "removed", *["adopted"] * bool(result.adopted))
    )
    echo(f"Dry run, so nothing was changed. It would be: {counts}." if dry_run else f"{counts}.")
