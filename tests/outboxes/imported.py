"""For a worker to import. With ASYNC set, its engine is an async one."""

import os

from sqlalchemy import MetaData, create_engine
from sqlalchemy.ext.asyncio import create_async_engine

from jobtick.sqlalchemy import Outbox


def as_async(url):
    return url.replace("sqlite:", "sqlite+aiosqlite:").replace("+psycopg", "+asyncpg")


if url := os.environ.get("DATABASE_URL"):
    engine = create_async_engine(as_async(url)) if os.environ.get("ASYNC") else create_engine(url)
    outbox = Outbox(MetaData(), engine)
