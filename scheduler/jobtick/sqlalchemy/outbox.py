"""Adds rows to a session, and delivers them after its commit."""

import asyncio
import copy
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Unpack
from weakref import WeakSet

import redis
import sqlalchemy as sa
from sqlalchemy import event, orm, util

from jobtick.client.blocking import Scheduler
from jobtick.model.enqueue_request import make_request
from jobtick.model.keywords import EnqueueKeywords, ScheduleKeywords, Task, spelled_out
from jobtick.model.schedule import Schedule
from jobtick.outbox import prompt, sources
from jobtick.outbox.table import Table, columns_for, lock_for
from jobtick.runtime.surroundings import surroundings
from jobtick.sqlalchemy.table import BoundTable, define
from jobtick.store.connection.link import Link
from jobtick.store.outbox.messages import Enqueue, Message, Remove, Upsert

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession

    AnySession = orm.Session | orm.scoped_session[Any] | AsyncSession

_KEY = "jobtick.outbox"
_sources: "WeakSet[_Source]" = WeakSet()
sources.finders.append(lambda: list(_sources))


class Outbox:
    """Adds the table `jobtick_outbox` to `metadata`. A worker that imports it delivers what is left, through `engine`.

    Its methods are like `session.add`: they take a plain or an async session, and are not awaited. `url` and `prefix`
    are as for `Scheduler`.
    """

    def __init__(
        self,
        metadata: sa.MetaData,
        engine: "sa.Engine | AsyncEngine",
        *,
        url: "str | redis.Redis | redis.RedisCluster | None" = None,
        prefix: str | None = None,
    ) -> None:
        blocking = getattr(engine, "sync_engine", engine)
        if not isinstance(metadata, sa.MetaData) or not isinstance(blocking, sa.Engine):
            raise TypeError("Outbox takes a MetaData and an engine, as in Outbox(Base.metadata, engine).")
        self._source = source = _Source(define(metadata), blocking, Scheduler(url, prefix))
        source.table.info[_KEY] = source  # so that it lives as long as the metadata
        _sources.add(source)
        self._row = type("OutboxRow", (_Row,), {})
        orm.registry(metadata=metadata).map_imperatively(self._row, source.table, eager_defaults=False)
        event.listen(self._row, "before_insert", _take_turn)

    @spelled_out(EnqueueKeywords)
    def enqueue(self, session: "AnySession", task: Task, **fields: Unpack[EnqueueKeywords]) -> None:
        """Enqueue when the session commits. The arguments are checked and copied now, and a rollback drops it."""
        self._add(session, Enqueue.of(make_request(task, fields), self._source.link.prefix))

    @spelled_out(ScheduleKeywords)
    def upsert_schedule(self, session: "AnySession", id: str, **fields: Unpack[ScheduleKeywords]) -> None:
        """Upsert when the session commits. Changes to one id arrive in the order of their commits."""
        self._add(session, Upsert.of(Schedule(id, **fields)))

    def remove_schedule(self, session: "AnySession", id: str) -> None:
        """Remove the schedule when the session commits."""
        self._add(session, Remove.of(id))

    def _add(self, given: Any, message: Message) -> None:
        session = given() if callable(given) and hasattr(given, "registry") else given  # a scoped one
        session = getattr(session, "sync_session", session)
        if not isinstance(session, orm.Session):
            raise TypeError(
                f"The first argument is a {type(given).__name__}. Give a Session or an AsyncSession."
            )
        source, row = self._source, self._row()
        try:
            bind = session.get_bind(self._row)
        except (
            sa.exc.UnboundExecutionError
        ):  # it has an engine only for each of the application's own classes
            session.bind_table(source.table, bind := source.engine)
        vars(row).update(columns := columns_for(message, source.link.prefix), lock=lock_for(message))
        session.add(row)
        source.is_written |= bind.engine is source.engine
        written: _Written = session.info.setdefault(_KEY, _Written())
        written.tokens.setdefault((source, bind), []).append(columns["token"])


class _Row:
    lock: dict[str, Any] | None


def _take_turn(mapper: Any, connection: sa.Connection, row: _Row) -> None:
    if row.lock:
        table = mapper.local_table
        connection.execute(table.insert(), row.lock)
        connection.execute(table.delete().where(table.c.token == row.lock["token"]))


class _Source(sources.Source):
    def __init__(self, table: sa.Table, engine: sa.Engine, jobs: Scheduler) -> None:
        self.table, self.engine, self._jobs = table, engine, jobs

    @property
    def link(self) -> Link:
        return self._jobs._link

    def visit(self, work: Callable[[Table], None], own_thread: bool) -> None:
        """With a pool of its own, since the application's connections may be another process's or another loop's."""

        def with_own_pool() -> None:
            engine = copy.copy(self.engine)
            engine.dispose(close=False)
            try:
                work(BoundTable(self.table, engine))
            finally:
                engine.dispose()

        if self.engine.dialect.is_async:
            with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
                runner.run(util.greenlet_spawn(with_own_pool))
        else:
            with_own_pool()


@dataclass
class _Written:
    """What a session's transaction has added."""

    tokens: dict[tuple[_Source, sa.Engine | sa.Connection], list[str]] = field(default_factory=dict)
    is_committed: bool = False


@event.listens_for(orm.Session, "after_commit")
def _note_commit(session: orm.Session) -> None:
    if _KEY in session.info and not session.in_nested_transaction():
        session.info[_KEY].is_committed = True


@event.listens_for(orm.Session, "after_transaction_end")
def _deliver(session: orm.Session, transaction: orm.SessionTransaction) -> None:
    """By now the session has given its connection back, so this cannot wait for a pool that it has itself emptied."""
    written: _Written | None = None if transaction.parent else session.info.pop(_KEY, None)
    for (source, bind), tokens in written.tokens.items() if written and written.is_committed else ():
        # A session that has joined a connection's transaction has committed nothing. Tests are run that way.
        if isinstance(bind, sa.Engine) or not bind.in_transaction() or surroundings.test():
            wait = _wait_on_loop if bind.dialect.is_async else prompt.block
            prompt.deliver_committed(BoundTable(source.table, bind), source.link, tokens, wait)


def _wait_on_loop(future: Future[Any], seconds: float) -> None:
    waited = asyncio.wrap_future(future)
    waited.add_done_callback(lambda done: done.cancelled() or done.exception())  # or asyncio would log it
    util.await_only(asyncio.wait([waited], timeout=seconds))
