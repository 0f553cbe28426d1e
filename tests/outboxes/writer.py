"""An application that commits and rolls back until it is killed. Its arguments are a framework and a seed.

Each order has a run. Each customer's schedule is to have the hour that the customer's row has, or be absent.
"""

import asyncio
import random
import sys
from contextlib import suppress
from uuid import uuid4


class RollbackError(Exception):
    pass


def transact(dice, execute, savepoint, enqueue, upsert, remove):
    def order():
        id = uuid4().hex
        execute(f"insert into orders (id) values ('{id}')")
        enqueue("outboxes.writer:fulfil", args=[id], attempts=100, backoff="0s")

    order()
    if dice.random() < 0.3:
        with suppress(RollbackError), savepoint():
            order()
            if dice.random() < 0.5:
                raise RollbackError
    if dice.random() < 0.3:
        customer, hour = dice.randrange(3), dice.choice([0, *range(1, 9)])
        # Before the row is locked, so that only the outbox orders these.
        id = f"customer:{customer}"
        upsert(id, cron=f"0 {hour} 1 1 *", queue="idle") if hour else remove(id)
        execute(f"update customers set hour = {hour} where id = {customer}")
    with open("transactions.txt", "ab") as count:
        count.write(b".")
    if dice.random() < 0.2:
        raise RollbackError


def fulfil(order):
    from jobtick import current_run

    with open("fulfilled.txt", "ab", buffering=0) as ledger:
        ledger.write(f"{order} {current_run().id}\n".encode())


def with_django(dice):
    from functools import partial

    import django
    from django.db import connections, transaction

    django.setup()
    from jobtick.django import enqueue_on_commit, remove_on_commit, upsert_on_commit

    calls = [partial(each, using="other") for each in (enqueue_on_commit, upsert_on_commit, remove_on_commit)]
    while True:
        with suppress(RollbackError), transaction.atomic("other"), connections["other"].cursor() as cursor:
            transact(dice, cursor.execute, partial(transaction.atomic, "other"), *calls)


def in_session(session, dice):
    from functools import partial

    from sqlalchemy import text

    from outboxes.imported import outbox

    def execute(statement):
        session.flush()
        session.execute(text(statement))

    calls = [
        partial(each, session) for each in (outbox.enqueue, outbox.upsert_schedule, outbox.remove_schedule)
    ]
    transact(dice, execute, session.begin_nested, *calls)


def with_sqlalchemy(dice):
    from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession
    from sqlalchemy.orm import Session

    from outboxes.imported import engine

    async def with_async_sessions():
        while True:
            with suppress(RollbackError):
                async with AsyncSession(engine) as session, session.begin():
                    await session.run_sync(in_session, dice)

    if isinstance(engine, AsyncEngine):
        asyncio.run(with_async_sessions())
    while True:
        with suppress(RollbackError), Session(engine) as session, session.begin():
            in_session(session, dice)


if __name__ == "__main__":
    {"django": with_django, "sqlalchemy": with_sqlalchemy}[sys.argv[1]](random.Random(sys.argv[2]))
