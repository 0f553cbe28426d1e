"""Tasks that use a real pool. POOL names its kind, and OPENED says when it is opened."""

import asyncio
import os

from sample_tasks import note

from jobtick import on_worker_start, task


async def open_asyncpg():
    import asyncpg

    pool = await asyncpg.create_pool(os.environ["DATABASE_URL"], min_size=1, max_size=5)
    return lambda text: pool.fetchval("select $1::text from pg_sleep(0.01)", text)


async def open_psycopg():
    from psycopg_pool import AsyncConnectionPool

    pool = AsyncConnectionPool(os.environ["DATABASE_URL"], min_size=1, max_size=5, open=False)
    await pool.open()

    async def echo(text):
        async with pool.connection() as connection:
            cursor = await connection.execute("select %s::text from pg_sleep(0.01)", [text])
            return (await cursor.fetchone())[0]

    return echo


async def open_psycopg_threads():
    from psycopg_pool import ConnectionPool

    pool = ConnectionPool(os.environ["DATABASE_URL"], min_size=1, max_size=5, open=True)

    def echo(text):
        with pool.connection() as connection:
            return connection.execute("select %s::text from pg_sleep(0.01)", [text]).fetchone()[0]

    return lambda text: asyncio.to_thread(echo, text)


async def open_httpx():
    import httpx

    client = httpx.AsyncClient(base_url=os.environ["ECHO_URL"], trust_env=False, timeout=30)

    async def echo(text):
        return (await client.get(f"/{text}")).text

    return echo


_echo, _opening = None, asyncio.Lock()


async def connect():
    global _echo
    async with _opening:
        _echo = _echo or await globals()[f"open_{os.environ['POOL']}"]()
    return _echo


if os.environ["OPENED"] == "in-a-start-hook":
    on_worker_start(connect)


@task
async def asks(text):
    echo = await connect()
    # Several at once, so that the pool grows during an attempt.
    note("start", asked=text, answers=await asyncio.gather(*(echo(text) for _ in range(3))))
