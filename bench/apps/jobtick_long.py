"""The long runs. Workers find them by their import paths."""

from uuid import UUID

import ledger

from jobtick import call, current_run


def parent(count: int) -> None:
    results = current_run().gather("all", (call(ledger.no_op, user=user) for user in range(count)))
    ledger.record(len(results))


def loop(count: int, kind: str) -> None:
    run, rows = current_run(), [UUID(int=row) if kind == "UUID" else row for row in range(count)]
    ledger.record(0)
    for row in rows:
        run.checkpoint(row)
    ledger.record(1)


async def nap(user: int) -> None:
    ledger.record(user)
    await current_run().asleep("nap", "1d")
