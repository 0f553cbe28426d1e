"""Enqueues the runs of a workload with jobtick, and prints the time at which it began. Takes WORKLOAD COUNT."""

import sys
import time

import jobtick_long
import ledger

from jobtick import Scheduler, call


def main() -> None:
    workload, count = sys.argv[1], int(sys.argv[2])
    with Scheduler() as jobs:
        # These connect, and import what `call` needs.
        jobs.get_schedule("none")
        call(ledger.no_op, user=0)

        began = time.time()
        if workload == "many":
            jobs.enqueue_many(call(ledger.no_op, user=user) for user in range(count))
        elif workload in ("tenants", "rates"):
            field, keys = "fair_key" if workload == "tenants" else "rate_key", int(sys.argv[3])
            calls = (call(ledger.no_op, user=n).options(**{field: f"user:{n % keys}"}) for n in range(count))
            jobs.enqueue_many(calls, rate="1/d" if workload == "rates" else None)
        elif workload == "gather":
            jobs.enqueue(call(jobtick_long.parent, count))
        elif workload == "loop":
            jobs.enqueue(call(jobtick_long.loop, count, sys.argv[3]))
        else:
            jobs.enqueue_many(call(jobtick_long.nap, user) for user in range(count))
    print(began)


if __name__ == "__main__":
    main()
