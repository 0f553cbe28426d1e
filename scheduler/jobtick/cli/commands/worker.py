"""`worker`: runs tasks and commands."""

import os
import re

import click

from jobtick.cli.options import import_option, log_option, seconds, server_options
from jobtick.model.values import invalid
from jobtick.runtime.framework import framework
from jobtick.runtime.log import EventLog, LogFormat
from jobtick.runtime.modules import set_up_django


@click.command()
@click.argument("queues", metavar="[QUEUE[=WEIGHT]]...", nargs=-1)
@import_option
@click.option(
    "--concurrency",
    type=click.IntRange(1, 256),
    default=4,
    show_default=True,
    envvar="JOBS_CONCURRENCY",
    show_envvar=True,
    help="How many processes run tasks.",
)
@click.option(
    "--per-process",
    metavar="N",
    type=click.IntRange(1, 100_000),
    default=1,
    show_default=True,
    envvar="JOBS_PER_PROCESS",
    show_envvar=True,
    help="How many attempts each process runs at once: async tasks on one loop, others on threads.",
)
@click.option("--max-runs", type=click.IntRange(1), help="Replace a process after this many runs.")
@click.option("--max-memory", metavar="SIZE", help="Replace a process that has grown to this, such as 512MB.")
@click.option(
    "--lease",
    metavar="DURATION",
    default="15s",
    show_default=True,
    help="How long a silent worker keeps its runs.",
)
@click.option(
    "--grace",
    metavar="DURATION",
    envvar="JOBS_GRACE",
    show_envvar=True,
    help="Stop running attempts this long after SIGTERM, as a second one would.",
)
@click.option("--burst", is_flag=True, help="Exit once nothing is running and nothing could start.")
@click.option("--show-output", is_flag=True, help="Also log each line that tasks print.")
@click.option("--forward-logs", is_flag=True, help="Also log tasks' log records, with their level and run.")
@click.option("--under-dev", is_flag=True, hidden=True)
@log_option
@server_options
def worker(
    queues: tuple[str, ...],
    modules: tuple[str, ...],
    concurrency: int,
    per_process: int,
    max_runs: int | None,
    max_memory: str | None,
    lease: str,
    grace: str | None,
    burst: bool,
    show_output: bool,
    forward_logs: bool,
    under_dev: bool,
    log_format: LogFormat,
    url: str | None,
    prefix: str | None,
) -> None:
    """Run tasks and commands from the queues.

    Earlier queues come first, unless one has a weight: then each gets its share, 1 by default. With no queue it
    is the key prefix. SIGTERM lets running attempts finish. A second one stops them, and they are retried.

    \b
    Examples:
      jobtick worker --import app.tasks --concurrency 8
      jobtick worker mail=3 reports=1 --import app.tasks --concurrency 2 --per-process 200
    """
    from jobtick.services.lifetime import Stop
    from jobtick.store.connection.address import choose_prefix, choose_url
    from jobtick_workers.settings import Settings, read_queues

    set_up_django()
    prefix = choose_prefix(prefix)
    names, weights = read_queues(queues or (prefix,))
    settings = Settings(
        server=choose_url(url),
        prefix=prefix,
        queues=names,
        weights=weights,
        concurrency=concurrency,
        per_process=per_process,
        lease=int(seconds(lease, "lease", "2s") * 1000),
        grace=None if grace is None else seconds(grace, "grace", "0s"),
        max_runs=max_runs,
        max_memory=None if max_memory is None else _size(max_memory),
        burst=burst,
        show_output=show_output,
        forward_logs=forward_logs,
        leaves_unknown=not under_dev,
    )
    if url := url or framework.choice("URL"):
        os.environ["JOBS_REDIS_URL"] = url  # so that a task's own Scheduler() reaches the same server
    os.environ["JOBS_PREFIX"] = prefix
    framework.overruled.update(("URL", "PREFIX"))
    from jobtick_workers.supervisor.application import load_application
    from jobtick_workers.supervisor.supervisor import Supervisor

    unfit = load_application(modules)
    log = EventLog("worker", log_format)
    for thing in unfit:
        log("fork-unsafe", "warning", found=thing, hint="make it in an @on_worker_start hook, not at import")
    Supervisor(settings, log, Stop.on_signals()).run()
    log.close()  # before the application's own exit handlers close its log handlers


def _size(text: str) -> int:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([MG])(?:I?B)?", text.strip().upper())
    if not match or not float(match[1]):
        raise invalid("max-memory", text, "give a size with its unit, such as 512MB or 2GB")
    return int(float(match[1]) * (1 << (20 if match[2] == "M" else 30)))
