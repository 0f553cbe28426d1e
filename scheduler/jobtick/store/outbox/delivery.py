"""The operations that deliver rows of an outbox, each once however often it is sent. See marks.lua."""

import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from jobtick.errors import JobtickError, StoreError, UnavailableError, printable
from jobtick.model import parameters
from jobtick.store import definitions
from jobtick.store.connection.session import Session
from jobtick.store.monitoring.audit import new_call
from jobtick.store.outbox import messages
from jobtick.store.outbox.messages import Enqueue, Message, Remove, Upsert
from jobtick.store.runs import tasks
from jobtick.store.schedules import changes
from jobtick.store.schedules.catalog import server_time
from jobtick.store.scripts import Call, Confirm, Operation, present

# For how many ms after its reading a row may be sent. The mark of a deleted row stays a minute longer.
_FRESH_FOR = 5 * 60_000


class Row(NamedTuple):
    id: int
    token: str
    subject: str | None
    message: str
    created: int  # in ms, by the database's clock
    age: int  # likewise
    error: str | None  # why Redis refused it last

    @property
    def run_id_ending(self) -> str:
        """Should Redis lose its run, the row makes the same one again. It sorts as other runs' ids do."""
        return f"{self.created:011x}{self.id % 0x100000:05x}{self.token[:8]}"


class _Parcel(NamedTuple):
    row: Row
    message: Message


class _DeliveredError(Exception):
    """One of the rows has been delivered by someone else."""


def deliver(session: Session, rows: Sequence[Row], read_at: float) -> Operation[dict[int, str]]:
    """Rows in order of id, which were read at that monotonic time. Answers why each one that was refused was.

    It raises if Redis takes no change at all. A refused row gives way to a later one of its subject.
    The rows are deleted next, so each request is `Confirm.WRITTEN`.
    """
    now = session.clock() or (yield from server_time())
    delivery = _Delivery(session, now - int((time.monotonic() - read_at) * 1000))
    parcels = []
    for row in rows:
        try:
            parcels.append(_Parcel(row, messages.decode(row.message)))
        except definitions.DAMAGE as error:
            delivery.refuse(row, error)
    for group in _groups(parcels):
        yield from delivery.send(group)
    return {row.id: error for row, error in delivery.refused.items()}


def _groups(parcels: list[_Parcel]) -> Iterator[list[_Parcel]]:
    """Neighbours that can share a request. No two of a subject do, so that neither can pass the other."""
    group: list[_Parcel] = []
    subjects: set[str | None] = set()
    for parcel in parcels:
        subject = parcel.row.subject
        if group and ((subject and subject in subjects) or not _are_alike(group[0].message, parcel.message)):
            yield group
            group, subjects = [], set()
        group.append(parcel)
        subjects.add(subject)
    if group:
        yield group


def _are_alike(one: Message, other: Message) -> bool:
    if isinstance(one, Upsert) and isinstance(other, Upsert):
        return one.actor == other.actor
    return isinstance(one, Enqueue) and isinstance(other, Enqueue)


class _Delivery:
    def __init__(self, session: Session, read_at: int) -> None:
        self.refused: dict[Row, str] = {}
        self._session, self._read_at = session, read_at

    def refuse(self, row: Row, error: Exception) -> None:
        text = str(error) if isinstance(error, JobtickError) else f"its message cannot be read ({error})"
        self.refused[row] = printable(" ".join(text.split()))[:500]

    def send(self, group: list[_Parcel]) -> Operation[None]:
        yield from self._drop_superseded(group)
        try:
            yield from self._send(group)
        except UnavailableError:
            raise
        except (_DeliveredError, JobtickError, *definitions.DAMAGE) as error:
            if isinstance(error, StoreError):
                yield from _mark()  # it raises too, unless the fault is these rows'
            if len(group) > 1:
                yield from self.send(group[: len(group) // 2])
                yield from self.send(group[len(group) // 2 :])
            elif not isinstance(error, _DeliveredError):
                self.refuse(group[0].row, error)

    def _drop_superseded(self, group: list[_Parcel]) -> Operation[None]:
        latest = {row.subject: row.id for row, _ in group if row.subject}
        if earlier := [row for row in self.refused if row.id < latest.get(row.subject or "", 0)]:
            yield from _mark(delivered=[row.token for row in earlier])
            for row in earlier:
                del self.refused[row]

    def _send(self, group: list[_Parcel]) -> Operation[None]:
        first, tokens = group[0].message, [row.token for row, _ in group]
        for _, message in group:
            if not isinstance(message, Remove):
                parameters.noted.update(message.parameters)
        if isinstance(first, Enqueue):
            return (yield from self._guarded(self._enqueue(group), []))
        by = new_call()
        by["actor"] = first.actor
        if isinstance(first, Remove):
            yield from self._guarded(changes.remove(first.id, by=by), tokens)
        else:
            schedules = [message.schedule() for _, message in group if isinstance(message, Upsert)]
            yield from self._guarded(changes.upsert_together(self._session, schedules, by), tokens)
        # These take several steps, and may be repeated until they are marked.
        return (yield from _mark(delivered=tokens))

    def _enqueue(self, group: list[_Parcel]) -> Operation[None]:
        calls = [(row, message) for row, message in group if isinstance(message, Enqueue)]
        is_aged = self._session.fixed_time is None  # a test's clock has nothing to do with the database's
        requests = [message.request(row.age * is_aged, self._read_at) for row, message in calls]
        unsent, facts = iter(calls), tasks.facts_of_tasks(requests)
        for orders, texts in tasks.batches(requests):
            for order, (row, message) in zip(orders, unsent, strict=False):
                ending = row.run_id_ending if is_aged else None
                order.update(
                    present(token=row.token, ending=ending, trace=message.trace, maker=message.maker)
                )
            yield Call("outbox/enqueue", {"orders": orders, **facts}, tuple(texts))

    def _guarded(self, operation: Operation[Any], tokens: list[str]) -> Operation[None]:
        """None of its requests takes effect once one of these rows has been delivered, or they were read long ago."""
        rows, answer = {"by": self._read_at + _FRESH_FOR, "tokens": tokens}, None
        with closing(operation):
            while True:
                try:
                    request = operation.send(answer)
                except StopIteration:
                    return
                if isinstance(request, Call):
                    request = request._replace(
                        request={**request.request, "rows": rows}, confirm=Confirm.WRITTEN
                    )
                answer = yield request
                objection = isinstance(answer, dict) and answer.get("outbox")
                if objection == "late":
                    raise UnavailableError("The rows were read too long ago to be sent.")
                if objection:
                    raise _DeliveredError


def _mark(**tokens: list[str]) -> Operation[None]:
    yield Call("outbox/mark", tokens, confirm=Confirm.WRITTEN)


def confirm_deletion(tokens: Sequence[str]) -> Operation[None]:
    yield Call("outbox/mark", {"deleted": tokens, "kept_for": _FRESH_FOR + 60_000}, confirm=Confirm.NEVER)


def report(name: str, row: Row | None, rows: int = 0) -> Operation[None]:
    """`row` is one at which the outbox is stuck, if it is, and `rows` is how many it has in all."""
    stuck = row and present(rows=rows, row=row.id, age=row.age, error=row.error)
    yield Call("outbox/report", present(name=name, stuck=stuck), confirm=Confirm.NEVER)
