"""Tasks with steps, cursors, sleeps and children, for real workers. They write to ledger.jsonl."""

import asyncio
import os
import signal
import time
from pathlib import Path

from jobtick import call, current_run, task
from support.ledger import note


def part(name, die=False):
    note("step", name=name)
    if die and not Path("died").exists():
        Path("died").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return name.upper()


@task(keep_result=True)
def three_steps(die_in=None):
    return [current_run().step(name, part, name, name == die_in) for name in ("a", "b", "c")]


@task(attempts=1)
def charge_one(customer):
    if Path(f"declined-{customer}").exists():
        raise RuntimeError("card declined")
    note("charged", customer=customer)
    return customer


@task(keep_result=True)
def bill_all(count, **options):
    run = current_run()
    totals = run.gather("charge", (call(charge_one, each).options(**options) for each in range(count)))
    run.sleep("settle", "50ms")
    run.step("report", lambda: note("report", total=sum(totals)))
    return sum(totals)


@task
async def double(number):
    await asyncio.sleep(0)
    return 2 * number


@task(keep_result=True)
async def bill_async(count):
    run = current_run()
    totals = await run.agather("charge", (call(double, each) for each in range(count)))
    await run.asleep("settle", "50ms")
    await run.astep("report", lambda: note("report", total=sum(totals)))
    return sum(totals)


@task
def export(rows, seconds_each=0):
    run = current_run()
    with open("rows.txt", "ab", buffering=0) as file:
        for row in range((run.cursor or 0) + 1, rows + 1):
            file.write(b"%d\n" % row)
            time.sleep(seconds_each)
            run.checkpoint(row)


@task
def stall_after(row):
    """Its first attempt gets as far as that row, and then hangs."""
    run = current_run()
    note("start", cursor=run.cursor)
    if run.attempt == 1:
        run.checkpoint(row)
        time.sleep(600)


@task
def gated_step():
    def wait():
        note("step")
        while not Path("gate").exists():
            time.sleep(0.01)

    current_run().step("wait", wait)
    current_run().step("after", note, "after")


@task
def gather_gated(count):
    current_run().gather("all", [call(gated_step) for _ in range(count)])
