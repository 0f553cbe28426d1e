"""Tasks for the queue's tests on real workers."""

import asyncio
import http.client
import time
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path
from uuid import UUID

from pydantic import BaseModel, Field

from jobtick import RetryAfter, Scheduler, Skip, call, current_run, task
from support.ledger import note


class Plan(Enum):
    FREE = 1
    PAID = 2


@dataclass
class Line:
    item: UUID
    price: Decimal


class Customer(BaseModel, strict=True):
    id: UUID
    born: date
    full_name: str = Field(alias="fullName")
    lines: list[Line] = []


@task("charge", queue="jobs", attempts=3, keep_result=True, aliases=["bill"])
async def charge(
    order: UUID, at: datetime, amount: Decimal, customer: Customer | None = None
) -> dict[str, str]:
    return {"order": repr(order), "at": repr(at), "amount": repr(amount), "customer": repr(customer)}


@task
def send(number: int):
    if number % 10 < 3 and not Path("mended").exists():
        raise ConnectionError(f"the mail server refused number {number}")


@task(keep_result=True)
def count_on():
    return (current_run().last_result or 0) + 1


@task(keep_result=True)
def returns(what: str):
    return {"large": "x" * 70_000, "object": object(), "nothing": None, "time": date(2027, 1, 4)}[what]


@task
def in_steps():
    current_run().report_progress(1, 2, "card accepted")
    while not Path("gate").exists():
        time.sleep(0.01)
    current_run().report_progress(2, 2)


@task
def asks(what: str):
    note("start")
    if what == "skip":
        raise Skip("already paid")
    if current_run().attempt < 3:
        raise RetryAfter("200ms")


@task
def fetch(port: int):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request("GET", "/")
    answer = connection.getresponse()
    connection.close()
    if answer.status == 429:
        raise RetryAfter(float(answer.headers["Retry-After"]))


@task
async def pause(seconds: float):
    await asyncio.sleep(seconds)


@task
def parent(children: int):
    with Scheduler() as jobs:
        jobs.enqueue_many(
            call(child, each).options(key=f"{current_run().id}:{each}") for each in range(children)
        )
    if current_run().attempt < 3:
        raise RuntimeError("it failed after making its children")


@task
def child(number: int):
    note("start", number=number)


@task
def reindex(version: int):
    note("start", version=version)
    while not Path("gate").exists():
        time.sleep(0.01)
    note("end")


def fans_out(count):
    current_run().gather("all", [call(leaf)] * count)


def leaf():
    pass
