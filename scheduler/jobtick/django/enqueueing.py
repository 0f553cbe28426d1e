"""Changes that a project makes in a transaction, and that reach Redis if and only if it commits."""

from typing import Unpack

from jobtick.django import outbox
from jobtick.django.client import client
from jobtick.django.recognising import is_django_task
from jobtick.errors import ScheduleError
from jobtick.model.enqueue_request import make_request
from jobtick.model.keywords import EnqueueKeywords, ScheduleKeywords, Task, spelled_out
from jobtick.model.schedule import Schedule
from jobtick.store.outbox.messages import Enqueue, Remove, Upsert


@spelled_out(EnqueueKeywords)
def enqueue_on_commit(task: Task, *, using: str | None = None, **fields: Unpack[EnqueueKeywords]) -> None:
    """Enqueue when the transaction on the database `using` commits, or at once outside any. A rollback drops it.

    The arguments are checked and copied now, so a bad one raises while the transaction can still roll back.
    """
    if is_django_task(task):
        raise ScheduleError(
            "enqueue_on_commit takes no task of django.tasks. For one, write "
            "transaction.on_commit(partial(the_task.enqueue, ...))."
        )
    outbox.write(Enqueue.of(make_request(task, fields), client().prefix), using)


@spelled_out(ScheduleKeywords)
def upsert_on_commit(id: str, *, using: str | None = None, **fields: Unpack[ScheduleKeywords]) -> None:
    """As `enqueue_on_commit`, for `upsert_schedule`. Changes to one id arrive in the order of their commits."""
    outbox.write(Upsert.of(Schedule(id, **fields)), using)


def remove_on_commit(id: str, *, using: str | None = None) -> None:
    """As `upsert_on_commit`, for `remove_schedule`."""
    outbox.write(Remove.of(id), using)
