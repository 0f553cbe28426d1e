"""PostgreSQL. A `with Session.begin()` block is one transaction."""

import os
from pathlib import Path
from typing import Any

from sqlalchemy import CursorResult, MetaData, create_engine, make_url, orm

from jobtick.sqlalchemy import Outbox

engine = create_engine(
    make_url(os.environ["DATABASE_URL"]).set(drivername="postgresql+psycopg"), pool_pre_ping=True
)
Session, metadata = orm.sessionmaker(engine), MetaData()
outbox = Outbox(metadata, engine)


def sql(db: orm.Session, query: str, *values: object) -> CursorResult[Any]:
    return db.connection().exec_driver_sql(query, values)


def create_tables() -> None:
    with Session.begin() as db:
        sql(db, "select pg_advisory_xact_lock(1)")  # replicas start at the same moment
        sql(db, (Path(__file__).parent / "schema.sql").read_text())
        metadata.create_all(db.connection())
