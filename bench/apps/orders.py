"""Carries out an order for schedules (see bench/order.py) in the same way for every Python system."""

import asyncio
import json
import sys
import time
from collections.abc import Awaitable, Callable
from types import SimpleNamespace


def read_order() -> SimpleNamespace:
    return SimpleNamespace(**json.loads(sys.argv[-1]))


def arguments(order: SimpleNamespace, user: int) -> dict[str, float]:
    return {"user": user, "seconds": order.waits} if order.waits else {"user": user}


def carry_out(
    order: SimpleNamespace,
    upsert: Callable[[int], object],
    upsert_many: Callable[[range], object] | None = None,
) -> None:
    """Register a schedule for each user, and print the seconds that those after the warm-up took."""

    def register(users: range) -> None:
        if order.bulk and upsert_many:
            upsert_many(users)
        else:
            for user in users:
                upsert(user)

    register(range(order.warm_up))
    started = time.perf_counter()
    register(range(order.warm_up, order.count))
    print(time.perf_counter() - started)


async def carry_out_async(order: SimpleNamespace, upsert_many: Callable[[range], Awaitable[object]]) -> None:
    await upsert_many(range(order.warm_up))
    started = time.perf_counter()
    await upsert_many(range(order.warm_up, order.count))
    print(time.perf_counter() - started)


async def in_lanes(send: Callable[[int], Awaitable[object]], users: range, lanes: int) -> None:
    """Stands in for a bulk call, by keeping this many single ones in flight."""
    left = iter(users)

    async def lane() -> None:
        for user in left:
            await send(user)

    await asyncio.gather(*(lane() for _ in range(lanes)))


def in_chunks(count: int) -> list[range]:
    """The users, a thousand to a bulk call, so that workers can begin before the last."""
    return [range(first, min(first + 1000, count)) for first in range(0, count, 1000)]
