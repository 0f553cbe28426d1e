"""The outbox in a project's databases."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import cache, partial
from typing import Any

from django.apps import apps
from django.core import checks
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connections, router, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from jobtick.django.client import client
from jobtick.django.transactions import in_own_transaction
from jobtick.outbox.prompt import deliver_committed
from jobtick.outbox.sources import Source
from jobtick.outbox.table import NAME, Table, Wanted, columns_for, lock_for, row_of
from jobtick.runtime.surroundings import surroundings
from jobtick.store.connection.link import Link
from jobtick.store.outbox.delivery import Row
from jobtick.store.outbox.messages import Message


def write(message: Message, using: str | None) -> None:
    alias = using or DEFAULT_DB_ALIAS
    connection, link, rows = connections[alias], client()._link, _rows(alias)
    columns = columns_for(message, link.prefix)
    _source(alias).is_written = True
    with transaction.atomic(alias, savepoint=False):
        try:
            if lock := lock_for(message):
                rows.filter(id=rows.create(**lock).id).delete()
            rows.create(**columns)
        except DatabaseError as error:
            if NAME in str(error):
                error.add_note(
                    f"If the table is missing, run `manage.py migrate jobtick --database {alias}`."
                )
            raise
        # The first of a transaction's hooks delivers all its rows. A rollback leaves no hook, and so no tokens.
        if not connection.run_on_commit or "jobtick_tokens" not in vars(connection):
            vars(connection)["jobtick_tokens"] = []
        tokens = vars(connection)["jobtick_tokens"]
        tokens.append(columns["token"])
        transaction.on_commit(partial(_after_commit, alias, link, tokens), alias)


def _after_commit(alias: str, link: Link, tokens: list[str]) -> None:
    committed, tokens[:] = tokens.copy(), []
    if committed:
        deliver_committed(_Table(alias), link, committed)


def _rows(alias: str) -> "QuerySet[Any]":
    rows: QuerySet[Any] = apps.get_model("jobtick", "OutboxRow").objects.using(alias)
    return rows


class _Table(Table):
    def __init__(self, alias: str) -> None:
        self._alias, self._connection, self._rows = alias, connections[alias], _rows(alias)
        self.name = f"{NAME} in {self._connection.settings_dict['NAME']}"

    def exists(self) -> bool:
        try:
            return NAME in self._connection.introspection.table_names()
        except (AssertionError, RuntimeError):  # a test that may not use this database
            if surroundings.test():
                return False
            raise

    def transaction(self) -> AbstractContextManager[object]:
        return transaction.atomic(self._alias) if self._locks else nullcontext()

    @property
    def _locks(self) -> bool:
        return bool(self._connection.features.has_select_for_update_skip_locked)

    def read(self, wanted: Wanted, claim: bool = False) -> list[Row]:
        conditions = {
            "prefix": wanted.prefix,
            "token__in": wanted.tokens,
            "subject__in": wanted.subjects,
            "error__isnull": None if wanted.refused is None else not wanted.refused,
            "id__gt": wanted.after or None,
        }
        rows = self._rows.filter(**{name: value for name, value in conditions.items() if value is not None})
        if claim and self._locks:
            rows = rows.select_for_update(skip_locked=True)
        values = rows.order_by("id").values_list(
            "id", "token", "subject", "message", "error", "created", Now()
        )
        return [row_of(*each) for each in values[: wanted.most]]

    def settle(self, delivered: Sequence[int], errors: Mapping[int, str]) -> None:
        self._rows.filter(id__in=delivered).delete()
        for id, error in errors.items():
            self._rows.filter(id=id).update(error=error)

    def count(self) -> int:
        return self._rows.count()

    def rest(self) -> None:
        self._connection.close_if_unusable_or_obsolete()


class _Source(Source):
    def __init__(self, alias: str) -> None:
        self._alias = alias

    @property
    def link(self) -> Link:
        return client()._link

    def visit(self, work: Callable[[Table], None], own_thread: bool) -> None:
        connection = connections[self._alias]
        if own_thread and connection.vendor == "sqlite" and connection.is_in_memory_db():  # type: ignore[attr-defined]
            return  # a second connection would lock its tables
        try:
            if not in_own_transaction(connection):
                work(_Table(self._alias))
        finally:
            if own_thread:
                connection.close()


_source = cache(_Source)


def _has_outbox(alias: str) -> bool:
    """Whether `migrate` gives it the table. A replica is known by the database that it mirrors in tests."""
    settings = connections.settings[alias]
    is_own = settings["ENGINE"] != "django.db.backends.dummy" and not settings["TEST"].get("MIRROR")
    return is_own and router.allow_migrate_model(alias, apps.get_model("jobtick", "OutboxRow"))


def sources() -> list[Source]:
    return [_source(alias) for alias in connections if _has_outbox(alias)] if apps.models_ready else []


def check_table(databases: Sequence[str]) -> Iterator[checks.Warning]:
    for alias in filter(_has_outbox, databases):
        if not _Table(alias).exists():
            yield checks.Warning(
                f'The database "{alias}" lacks the table {NAME}, so enqueue_on_commit and its kin fail there.',
                hint=f"Run `manage.py migrate jobtick --database {alias}`.",
                id="jobtick.W001",
            )
