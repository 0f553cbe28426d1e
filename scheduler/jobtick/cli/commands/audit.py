"""`audit`: who changed what."""

import json
from typing import Any

import click

from jobtick.cli.display import for_people, local, print_json_array, print_table, say
from jobtick.cli.options import connect, json_option, reveal_option, server_options
from jobtick.model.on_call import AuditEntry
from jobtick.model.values import check_count
from jobtick.reports.json_views import audit_json
from jobtick.timing.instants import from_ms

_MOST = 1000


@click.command()
@click.argument("id", required=False)
@click.option("--actor", metavar="TEXT", help="Only entries whose actor has this text, in any case.")
@click.option("--action", metavar="ACTION", help="Only entries of this action, such as paused or overridden.")
@click.option("-n", "--limit", type=int, default=_MOST, help="Show only this many.")
@reveal_option
@json_option
@server_options
def audit(
    id: str | None,
    actor: str | None,
    action: str | None,
    limit: int,
    as_json: bool,
    url: str | None,
    prefix: str | None,
) -> None:
    """Show who changed what, and why, newest first.

    The actor is JOBS_ACTOR, else user@host, or the dashboard's user. A call on many schedules is one entry.

    \b
    Example:
      jobtick audit orphan-files
    """
    from jobtick.client.admin import AuditFilter

    jobs = connect(url, prefix)
    if actor is None and action is None:
        entries, whole_since = jobs.read_audit(id, limit)
        found = [(entry, False) for entry in entries]
    else:
        wanted = AuditFilter.checked(id, actor, action)
        _, found, _, whole_since = jobs.page_of_audit(wanted, check_count(limit, "limit", 1, 100_000), None)
        entries = [entry for entry, _ in found]
    if as_json:
        print_json_array(map(audit_json, entries))
    elif not print_table(
        ("WHEN", "WHO", "ACTION", "WHAT", "NOTE"),
        map(_entry_row, for_people(entries, jobs), (at_least for _, at_least in found)),
    ):
        say("Nothing is on record.")
    if len(entries) == limit == _MOST:
        say(f"These are the newest {limit:,}. Use --limit for more.")
    elif whole_since:
        say(
            f"The record is whole back to {local(from_ms(whole_since), 'UTC')}. Older entries have been dropped."
        )


def _entry_row(entry: AuditEntry, at_least: bool) -> list[str]:
    others = " and at least {:,} more" if at_least else " and {:,} more"
    if entry.schedule is None:
        more = entry.count - len(entry.schedules[:3])
        what = ", ".join(entry.schedules[:3]) + others.format(more) * (more > 0)
        diffs = {name: _diff(changes) for name, changes in entry.changes.items()}
        alike = set(diffs.values()) if len(diffs) == len(entry.schedules) else set()
        diff = (
            alike.pop() if len(alike) == 1 else "; ".join(f"{name}: {text}" for name, text in diffs.items())
        )
    else:
        what, diff = (
            entry.schedule + others.format(entry.count - 1) * (entry.count > 1),
            _diff(entry.changes),
        )
    notes = (entry.reason, diff, entry.run and f"run {entry.run}")
    return [local(entry.at, "UTC"), entry.actor, entry.action, what, "; ".join(filter(None, notes))]


def _diff(changes: dict[str, Any]) -> str:
    def text(value: object) -> str:
        return "none" if value is None else json.dumps(value, ensure_ascii=False)

    return ", ".join(
        f"{name} {text(new)}" if old is None else f"{name} {text(old)} -> {text(new)}"
        for name, (old, new) in changes.items()
    )
