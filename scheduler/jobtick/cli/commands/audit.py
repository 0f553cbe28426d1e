"""Commands that show who did what, and who runs what."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import click

from jobtick.cli.display import for_people, local, print_json_array, print_table, roughly, say
from jobtick.cli.options import connect, json_option, reveal_option, server_options
from jobtick.model.on_call import AuditEntry, Worker
from jobtick.reports.json_views import audit_json, worker_json
from jobtick.timing.instants import from_ms

_MOST = 1000
_RUNS_SHOWN = 10


@click.command()
@click.argument("id", required=False)
@click.option("-n", "--limit", type=int, default=_MOST, help="Show only this many.")
@reveal_option
@json_option
@server_options
def audit(id: str | None, limit: int, as_json: bool, url: str | None, prefix: str | None) -> None:
    """Show who changed what, and why, newest first.

    The actor is JOBS_ACTOR, else user@host, or the dashboard's user. A call on many schedules is one entry.

    \b
    Example:
      jobtick audit orphan-files
    """
    jobs = connect(url, prefix)
    entries, whole_since = jobs.read_audit(id, limit)
    if as_json:
        print_json_array(map(audit_json, entries))
    elif not print_table(
        ("WHEN", "WHO", "ACTION", "WHAT", "NOTE"), map(_entry_row, for_people(entries, jobs))
    ):
        say("Nothing is on record.")
    if len(entries) == limit == _MOST:
        say(f"These are the newest {limit:,}. Use --limit for more.")
    elif whole_since:
        say(
            f"The record is whole back to {local(from_ms(whole_since), 'UTC')}. Older entries have been dropped."
        )


def _entry_row(entry: AuditEntry) -> list[str]:
    if entry.schedule is None:
        more = entry.count - len(entry.schedules[:3])
        what = ", ".join(entry.schedules[:3]) + f" and {more:,} more" * (more > 0)
        diffs = {name: _diff(changes) for name, changes in entry.changes.items()}
        alike = set(diffs.values()) if len(diffs) == len(entry.schedules) else set()
        diff = (
            alike.pop() if len(alike) == 1 else "; ".join(f"{name}: {text}" for name, text in diffs.items())
        )
    else:
        what, diff = (
            entry.schedule + f" and {entry.count - 1:,} more" * (entry.count > 1),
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


@click.command()
@json_option
@server_options
def workers(as_json: bool, url: str | None, prefix: str | None) -> None:
    """Show the live processes, and what each runs.

    \b
    Example:
      jobtick workers
    """
    found = connect(url, prefix).workers()
    rows = (row for worker in found for row in _worker_rows(worker))
    if as_json:
        print_json_array(map(worker_json, found))
    elif not print_table(("ROLE", "HOST", "PID", "QUEUES", "STATUS", "BUSY", "RUNNING"), rows):
        say("No worker, ticker or watchdog is alive.")


def _worker_rows(worker: Worker) -> Iterator[list[str]]:
    now, room = datetime.now(UTC), worker.concurrency * worker.per_process
    work = [
        f"{run.schedule_id} for {roughly(now - run.attempts[-1].started_at)}, run {run.id}"
        for run in worker.running
    ]
    work += (f"RQ job {id}" for id in worker.plain_jobs)
    busy = f"{len(work):,}" + f" of {room:,}" * bool(room) if worker.role == "worker" else "-"
    if len(work) > _RUNS_SHOWN:
        work[_RUNS_SHOWN - 1 :] = [f"and {len(work) - _RUNS_SHOWN + 1:,} more, which --json lists"]
    # One with no queues is an exec, or holds a single run for a stock worker.
    status = "draining" if worker.draining else "alive" if room or not worker.queues else "takes no runs"
    cells = [worker.role, worker.host, str(worker.pid), ",".join(worker.queues) or "-", status, busy]
    for text in work or ["-"]:
        yield [*cells, text]
        cells = [""] * len(cells)
