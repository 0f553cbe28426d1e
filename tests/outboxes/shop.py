"""An application on SQLAlchemy."""

from contextlib import contextmanager
from unittest.mock import patch

import sqlalchemy as sa
from sqlalchemy.orm import sessionmaker

from jobtick.outbox import prompt
from jobtick.sqlalchemy import Outbox, outbox


class Shop:
    def __init__(self, database, url=None, prefix=None):
        self.engine, self.metadata = sa.create_engine(database), sa.MetaData()
        self.outbox = Outbox(self.metadata, self.engine, url=url, prefix=prefix)
        self.Session, self.table = sessionmaker(self.engine), self.metadata.tables["jobtick_outbox"]

    def __enter__(self):
        self.metadata.create_all(self.engine)
        return self

    def __exit__(self, *_):
        outbox._sources.clear()  # or a later test's Runner would find them
        self.engine.dispose()

    @contextmanager
    def dying(self):
        """A transaction whose process gets no further than the commit."""
        with patch.object(prompt, "deliver_committed"), self.Session.begin() as session:
            yield session

    def execute(self, statement, *values):
        with self.engine.begin() as connection:
            result = connection.execute(
                sa.text(statement) if isinstance(statement, str) else statement, *values
            )
            return result.all() if result.returns_rows else None

    def left(self):
        return self.execute("select count(*) from jobtick_outbox")[0][0]

    def age_rows(self, span):
        for id, created in self.execute(sa.select(self.table.c.id, self.table.c.created)):
            self.execute(self.table.update().where(self.table.c.id == id).values(created=created - span))
