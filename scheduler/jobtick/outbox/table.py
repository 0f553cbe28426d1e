"""What the outbox needs of a database, and the one step that every deliverer takes."""

import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Protocol, TypeVar

from jobtick.store.connection.link import Link
from jobtick.store.outbox import delivery, messages
from jobtick.store.outbox.delivery import Row
from jobtick.store.outbox.messages import Enqueue, Message
from jobtick.store.scripts import Operation
from jobtick.timing.instants import to_ms

T = TypeVar("T")

NAME = "jobtick_outbox"
BATCH = 200
# In ms. A row that has waited so long is a problem.
_PATIENCE = 5 * 60_000


class Run(Protocol):
    def __call__(self, operation: Operation[T], /) -> T: ...


class Wanted(NamedTuple):
    """Which rows to read. Each condition that is given must hold."""

    prefix: str | None = None
    tokens: Sequence[str] | None = None
    subjects: Sequence[str] | None = None
    refused: bool | None = None
    after: int = 0
    most: int = BATCH


class Table(ABC):
    """One thread's way to an outbox's table."""

    name: str  # as people know it, with its database

    @abstractmethod
    def exists(self) -> bool: ...

    @abstractmethod
    def transaction(self) -> AbstractContextManager[object]:
        """Where the database cannot lock single rows it is no transaction, so that it keeps no writer waiting."""

    @abstractmethod
    def read(self, wanted: Wanted, claim: bool = False) -> list[Row]:
        """In order of id. A claim passes over the rows that another has, and lasts for the transaction."""

    @abstractmethod
    def settle(self, delivered: Sequence[int], errors: Mapping[int, str]) -> None:
        """Delete some rows, and note why others were refused."""

    @abstractmethod
    def count(self) -> int: ...

    def rest(self) -> None:  # noqa: B027 - a pool needs nothing
        """Between two looks of a relay, as between two requests."""


def columns_for(message: Message, prefix: str) -> dict[str, Any]:
    return {
        "token": secrets.token_hex(16),
        "prefix": prefix,
        "subject": message.subject,
        "message": messages.encode(message),
    }


def lock_for(message: Message) -> dict[str, Any] | None:
    """A row to insert and delete at once, before a change to a schedule.

    Tokens are unique, so another transaction that does the same waits until this one has ended. The ids of one
    schedule's rows are then in the order of their commits. A run's key takes no lock, since all requests may share one.
    """
    return None if isinstance(message, Enqueue) else {"token": message.subject, "prefix": "", "message": ""}


def row_of(
    id: int,
    token: str,
    subject: str | None,
    message: str,
    error: str | None,
    created: datetime,
    now: datetime,
) -> Row:
    age = max((now - created) // timedelta(milliseconds=1), 0)
    return Row(id, token, subject, message, to_ms(created.replace(tzinfo=created.tzinfo or UTC)), age, error)


class Step(NamedTuple):
    claimed: list[Row]
    delivered: int
    refused: dict[int, str]  # those whose error is new


def deliver(table: Table, link: Link, run: Run, wanted: Wanted) -> Step:
    """Claim a batch, send it, and delete it. It is safe to stop this anywhere, and to do it twice at once."""
    read_at = time.monotonic()
    with table.transaction():
        if not (claimed := table.read(wanted._replace(prefix=link.prefix), claim=True)):
            return Step([], 0, {})
        rows = _with_earlier_ones(table, link.prefix, claimed)
        errors = run(delivery.deliver(link, rows, read_at))
        own = set(rows).intersection(claimed)
        delivered = [row for row in own if row.id not in errors]
        refused = {row.id: errors[row.id] for row in own if errors.get(row.id, row.error) != row.error}
        table.settle([row.id for row in delivered], refused)
    if delivered:
        run(delivery.confirm_deletion([row.token for row in delivered]))
    return Step(claimed, len(delivered), refused)


def _with_earlier_ones(table: Table, prefix: str, claimed: list[Row]) -> list[Row]:
    """The earlier rows of their subjects go first, whoever has claimed those. If there are too many, some rows wait."""
    last = {row.subject: row.id for row in claimed if row.subject}
    if not last:
        return claimed
    found = table.read(Wanted(prefix, subjects=list(last), most=2 * BATCH))
    known_to = found[-1].id if len(found) == 2 * BATCH else claimed[-1].id
    rows = {row.id: row for row in found if row.id < last[row.subject or ""]}
    rows |= {row.id: row for row in claimed if not row.subject or row.id <= known_to}
    return sorted(rows.values())


def report(table: Table, run: Run, is_wanted: Callable[[bool], bool] = lambda _: True) -> None:
    """Tell Redis whether the outbox is stuck, if `is_wanted` says so of that answer."""
    with table.transaction():
        oldest = table.read(Wanted(most=1))
        stuck = (oldest and table.read(Wanted(refused=True, most=1))) or [
            row for row in oldest if row.age >= _PATIENCE
        ]
        rows = table.count() if stuck else 0
    if is_wanted(bool(stuck)):
        run(delivery.report(table.name, stuck[0] if stuck else None, rows))
