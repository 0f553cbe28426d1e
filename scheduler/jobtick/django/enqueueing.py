"""Enqueueing from a project."""

from functools import partial
from typing import Unpack

from django.db import transaction

from jobtick.client.admin import AdminClient
from jobtick.client.blocking import shared
from jobtick.django.recognising import is_django_task
from jobtick.errors import ScheduleError
from jobtick.model.enqueue_request import make_request
from jobtick.model.keywords import EnqueueKeywords, Task, spelled_out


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
    transaction.on_commit(partial(client()._enqueue, [make_request(task, fields)]), using=using)


def client() -> AdminClient:
    return shared(AdminClient)
