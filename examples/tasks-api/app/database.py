"""PostgreSQL. A `with pool.connection()` block is one transaction."""

import os
from pathlib import Path

from psycopg_pool import ConnectionPool

# Closed until a process opens it, since connections must not cross a worker's fork.
pool = ConnectionPool(
    os.environ["DATABASE_URL"], min_size=1, max_size=4, open=False, check=ConnectionPool.check_connection
)


def create_tables() -> None:
    with pool.connection() as db:
        db.execute("select pg_advisory_xact_lock(1)")  # replicas start at the same moment
        db.execute((Path(__file__).parent / "schema.sql").read_bytes())
