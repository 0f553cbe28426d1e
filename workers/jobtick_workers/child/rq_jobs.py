"""Hands a plain RQ job, which is not one of our runs, to RQ's own code."""

import logging
import time

import redis
from rq import Queue, SimpleWorker
from rq.exceptions import DeserializationError, NoSuchJobError
from rq.job import Job, JobStatus
from rq.serializers import JSONSerializer
from rq.timeouts import TimerDeathPenalty

from jobtick.errors import StoreError, UnavailableError, shown
from jobtick.store.connection.link import Link
from jobtick.store.runs.attempts import DeadJob, PlainJob
from jobtick.store.schedules.catalog import server_time
from jobtick_workers.child.channel import Channel
from jobtick_workers.child.rq_copy import rq_under
from jobtick_workers.settings import Settings

# For how many seconds a job waits to start, while a cluster moves its slot or fails over.
PATIENCE = 60


class RQJobs:
    def __init__(self, name: str, settings: Settings, channel: Channel) -> None:
        self._name = name
        self._shared = settings.shared
        self._channel = channel
        # RQ changes its client's timeouts, so it gets a client of its own.
        self._link = Link(settings.server, settings.prefix)
        self._connections = 2 * settings.per_process
        self._located = False
        logging.getLogger("rq").setLevel(logging.WARNING)

    def run(self, plain: PlainJob) -> str | None:
        """Answers why the job is to be rejected, if RQ could not deal with it."""
        try:
            worker, job, queue = self._open(plain)
            worker.execute_job(job, queue)
        except DeserializationError:
            reason = (
                "jobtick did not run this job: its data is not JSON, and jobtick never unpickles. "
                "Enqueue it with RQ's JSON serializer, or on a queue that only RQ's own workers read."
            )
        except StoreError as error:
            reason = f"The job has not run. {error}"
        except redis.RedisError as error:
            reason = f"The job may or may not have run. {self._link.explain(error)}"
        except Exception as error:  # not the job's own, which RQ catches and records
            reason = f"RQ cannot use this job's record: {type(error).__name__}: {shown(str(error))}"
        else:
            self._channel.log(
                "rq-job", queue=plain.queue, job=plain.id, status=job.get_status(refresh=False).value
            )
            return None
        self._channel.log("set-aside", "error", queue=plain.queue, job=plain.id, reason=reason)
        return reason

    def fail(self, dead: DeadJob) -> None:
        """Do what RQ's worker does when its work horse dies: retry the job, or release what waits for it."""
        about = {"queue": dead.queue, "job": dead.id}
        try:
            worker, job, queue = self._open(dead)
            if job.get_status(refresh=False) != JobStatus.FAILED:
                return  # someone has requeued it since
            executions = job.get_executions()
            queue.failed_job_registry.remove(job)
            worker.handle_job_failure(
                job, queue, exc_string=dead.reason, execution=next(iter(executions), None)
            )
        except (DeserializationError, NoSuchJobError):
            return
        except Exception as error:
            why = self._link.explain(error) if isinstance(error, redis.RedisError) else shown(str(error))
            self._channel.log("set-aside", "error", **about, reason=f"RQ could not record its failure: {why}")
        else:
            self._channel.log(
                "rq-job", "warning", **about, status=job.get_status(refresh=False).value, error=dead.reason
            )

    def close(self) -> None:
        self._link.close()

    def _client(self) -> redis.Redis:
        """RQ cannot follow a cluster's redirections, so it gets a plain client for the node that has the slot now."""
        deadline = time.monotonic() + PATIENCE
        while self._link.clustered or not self._located:
            try:
                self._link.run(server_time())
                break
            except UnavailableError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.2)
        self._located = True
        client: redis.Redis = self._link.client
        client.connection_pool.max_connections = max(
            client.connection_pool.max_connections, self._connections
        )
        return client

    def _open(self, plain: PlainJob | DeadJob) -> tuple[SimpleWorker, Job, Queue]:
        client = self._client()
        rq = rq_under(self._link.keys.rq)
        # An RQ worker object keeps track of one job.
        worker = rq.SimpleWorker(
            [], self._name, connection=client, serializer=JSONSerializer, prepare_for_work=False
        )
        if self._shared:
            worker.death_penalty_class = TimerDeathPenalty  # only the main thread can have an alarm
        job = rq.job.Job.fetch(plain.id, connection=client, serializer=JSONSerializer)
        job.func_name  # noqa: B018 - reads the job's data, as JSON
        return worker, job, rq.Queue(plain.queue, connection=client, serializer=JSONSerializer)
