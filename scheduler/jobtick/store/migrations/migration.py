"""Brings data in an earlier format up to the present one."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jobtick.errors import StoreError, printable
from jobtick.store.connection.session import Session
from jobtick.store.constants import FORMAT
from jobtick.store.records import Process
from jobtick.store.scripts import Call, Confirm, Operation

_MOST_NAMED = 10


class StoredFormat(NamedTuple):
    format: str | None  # `None` if nothing is stored
    records: int  # that a migration has to go over

    @property
    def current(self) -> bool:
        return self.format in (None, FORMAT)


def look(session: Session) -> Operation[StoredFormat]:
    """It changes nothing, and raises whatever would keep a migration from starting."""
    answer = yield from _step(session, {"look": True})
    return StoredFormat(answer.get("format"), answer.get("total", 0))


def migrate(session: Session, on_progress: Callable[[int], object] = lambda done: None) -> Operation[None]:
    """Any number of processes may do this at once, and one may take over from another that has died."""
    request: dict[str, Any] = {}
    while (answer := (yield from _step(session, request))).get("more"):
        request = {}
        if questions := answer.get("questions"):
            from jobtick.store.migrations import timings

            request = {"hash": answer["hash"], "answers": timings.answers(answer["hash"], questions)}
        on_progress(answer["done"])


def _step(session: Session, request: dict[str, Any]) -> Operation[dict[str, Any]]:
    answer: dict[str, Any] = yield Call(
        "migrations/advance", {**request, "migrating": True}, confirm=Confirm.NEVER
    )
    if obstacle := _obstacle(answer):
        raise StoreError(
            f'The data under the prefix "{session.prefix}" at {session.address} is in format {answer["format"]}, and '
            f"this jobtick needs format {FORMAT}. {obstacle} Nothing was changed."
        )
    return answer


def _obstacle(answer: dict[str, Any]) -> str | None:
    if answer.get("older") or answer.get("leases"):
        return (
            f"It migrates the data once no older ticker or worker is alive. {_what_to_stop(answer)} "
            "One that was killed counts until its lease ends, 15 s by default."
        )
    if answer.get("refusal"):
        return "The migration needs the command SCAN. Grant it until then: ACL SETUSER NAME +scan."
    return None


def _what_to_stop(answer: dict[str, Any]) -> str:
    older = sorted(map(Process.from_record, answer["older"]), key=lambda each: (each.role, each.name))
    if not older:
        return f"Stop the `rq worker` and `jobtick exec` processes that still hold {answer['leases']:,} of its runs."
    named = [f"the {each.role} with pid {each.pid} on {printable(each.host)}" for each in older[:_MOST_NAMED]]
    others = f", and {len(older) - _MOST_NAMED:,} more" * (len(older) > _MOST_NAMED)
    return f"Stop {', '.join(named)}{others}."
