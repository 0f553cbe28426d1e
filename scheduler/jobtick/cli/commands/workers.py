"""`workers`: who runs what."""

from collections.abc import Iterator
from datetime import UTC, datetime

import click

from jobtick.cli.display import print_json_array, print_table, roughly, say
from jobtick.cli.options import connect, json_option, server_options
from jobtick.model.on_call import Worker
from jobtick.reports.json_views import worker_json

_RUNS_SHOWN = 10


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
