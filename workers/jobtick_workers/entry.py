"""The function that each of our RQ jobs, the tickets, names. Queued jobs hold its path, so it must never move."""

import os

from rq import get_current_job

from jobtick.errors import JobtickError
from jobtick.runtime.log import EventLog
from jobtick.services.lifetime import Stop
from jobtick_workers.settings import Settings
from jobtick_workers.supervisor.supervisor import Supervisor


def perform(prefix: str) -> None:
    """Make one attempt at the next run, for a stock RQ worker that has popped a ticket.

    A supervisor with a single child does the work, so leases, timeouts and output are as on our own worker.
    The history, not RQ, has the outcome: RQ sees a job that finished.
    """
    job = get_current_job()
    if job is None:
        raise JobtickError("This function is for RQ workers to call.")
    if os.environ.get("JOBS_PREFIX", prefix) not in (prefix, ""):
        return  # it is another prefix's ticket, whose own sweep makes a new one
    settings = Settings(server=job.connection, prefix=prefix, queues=(job.origin,), concurrency=1, stock=True)
    log, stop = EventLog("worker"), Stop()
    try:
        Supervisor(settings, log, stop).run()
    finally:
        log.close()
        stop.close()
