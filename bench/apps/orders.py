"""Carries out an order for schedules (see bench/order.py) in the same way for every Python system."""

import json
import sys
import time
from collections.abc import Callable
from types import SimpleNamespace


def read_order() -> SimpleNamespace:
    return SimpleNamespace(**json.loads(sys.argv[-1]))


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
