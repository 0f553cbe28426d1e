"""The outbox's table, in SQLAlchemy's terms."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from jobtick.outbox.table import NAME, Table, Wanted, row_of
from jobtick.store.outbox.delivery import Row

# PostgreSQL's CURRENT_TIMESTAMP is when the transaction began, and SQLite's has only whole seconds.
_CLOCKS = {"postgresql": "statement_timestamp()", "sqlite": "strftime('%Y-%m-%d %H:%M:%f', 'now')"}


class _Now(FunctionElement[datetime]):
    type = sa.DateTime(timezone=True)
    inherit_cache = True


@compiles(_Now)
def _write_now(element: _Now, compiler: Any, **_: object) -> str:
    return _CLOCKS.get(compiler.dialect.name, "CURRENT_TIMESTAMP")


def define(metadata: sa.MetaData) -> sa.Table:
    return sa.Table(
        NAME,
        metadata,
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("token", sa.String(32), nullable=False, unique=True),
        sa.Column("prefix", sa.String(200), nullable=False),
        sa.Column("subject", sa.String(32), index=True),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("created", sa.DateTime(timezone=True), nullable=False, default=_Now()),
        sqlite_autoincrement=True,  # or a deliverer could delete a new row in place of one that has gone
        keep_existing=True,
    )


class BoundTable(Table):
    """On a connection that is in a transaction, it works inside that and commits nothing."""

    _connection: sa.Connection

    def __init__(self, table: sa.Table, bind: sa.Engine | sa.Connection) -> None:
        self._table, self._bind = table, bind
        self._is_guest = isinstance(bind, sa.Connection) and bind.in_transaction()
        self.name = f"{NAME} in {bind.engine.url.database or 'memory'}"

    def exists(self) -> bool:
        with self.transaction():
            schema = self._connection.schema_for_object(self._table)
            return sa.inspect(self._connection).has_table(NAME, schema)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        bind = self._bind
        with bind.connect() if isinstance(bind, sa.Engine) else nullcontext(bind) as self._connection:
            try:
                yield
            except BaseException:
                if not self._is_guest:
                    self._connection.rollback()
                raise
            self._commit()

    def _commit(self) -> None:
        if not self._is_guest:
            self._connection.commit()

    def read(self, wanted: Wanted, claim: bool = False) -> list[Row]:
        row = self._table.c
        query = sa.select(row.id, row.token, row.subject, row.message, row.error, row.created, _Now())
        if wanted.prefix is not None:
            query = query.where(row.prefix == wanted.prefix)
        if wanted.tokens is not None:
            query = query.where(row.token.in_(wanted.tokens))
        if wanted.subjects is not None:
            query = query.where(row.subject.in_(wanted.subjects))
        if wanted.refused is not None:
            query = query.where(row.error.is_not(None) if wanted.refused else row.error.is_(None))
        if wanted.after:
            query = query.where(row.id > wanted.after)
        if claim:
            query = query.with_for_update(skip_locked=True)
        found = self._connection.execute(query.order_by(row.id).limit(wanted.most)).all()
        if self._connection.dialect.name == "sqlite":
            self._commit()
        return [row_of(*each) for each in found]

    def settle(self, delivered: Sequence[int], errors: Mapping[int, str]) -> None:
        table = self._table
        if delivered:
            self._connection.execute(table.delete().where(table.c.id.in_(delivered)))
        for id, error in errors.items():
            self._connection.execute(table.update().where(table.c.id == id).values(error=error))

    def count(self) -> int:
        return self._connection.execute(sa.select(sa.func.count()).select_from(self._table)).scalar_one()
