"""A change in a transaction reaches Redis if and only if that commits, and once."""

import asyncio
import os
import re
import signal
import threading
import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from uuid import uuid4

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.ext.asyncio import async_sessionmaker, create_async_engine
from sqlalchemy.orm import Session, scoped_session

from jobtick import Runner, Schedule, ScheduleError, Scheduler, call, task
from jobtick.client.admin import AdminClient
from jobtick.sqlalchemy import Outbox
from jobtick.testing import drain, private_scheduler, run_until, set_time
from jobtick.web.reports.run_reports import run_reports
from outboxes.imported import as_async
from outboxes.shop import Shop
from support.waiting import wait_for, wait_for_state


def arguments(jobs, name="t"):
    return sorted(run.args[0] for run in jobs.runs(name, limit=1_000_000))


def problem(jobs):
    return next((each.message for each in jobs.check() if each.kind == "outbox"), None)


def test_only_what_commits_is_delivered_and_at_once(shop, jobs):
    with shop.Session() as session:
        shop.outbox.enqueue(session, "t", args=["rolled back"])
        session.flush()
        session.rollback()
        shop.outbox.enqueue(session, "t", args=["committed"])
        with pytest.raises(ZeroDivisionError), session.begin_nested():
            shop.outbox.enqueue(session, "t", args=["in a savepoint that failed"])
            session.flush()
            raise ZeroDivisionError
        with session.begin_nested():
            shop.outbox.enqueue(session, "t", args=["in a savepoint"])
        assert arguments(jobs) == []
        session.commit()
        assert arguments(jobs) == ["committed", "in a savepoint"]
        shop.outbox.enqueue(session, "t", args=["closed"])
    assert (len(arguments(jobs)), shop.left()) == (2, 0)


def test_a_bad_argument_raises_at_the_call(shop):
    with shop.Session() as session:
        with pytest.raises(ScheduleError, match="delay"):
            shop.outbox.enqueue(session, "t", delay="soon")
        with pytest.raises(ScheduleError, match="Asia/Tashkent"):
            shop.outbox.upsert_schedule(session, "a", cron="@daily", tz="Asia/Toshkent")
        with pytest.raises(TypeError, match="Give a Session"):
            shop.outbox.remove_schedule(shop.engine, "a")
        assert not session.new


def test_a_row_gives_what_a_direct_call_would(shop, jobs, url, no_tasks):
    @task(queue="billing")
    def charge(amount: Decimal, when: datetime, note: str): ...

    work = call(charge, Decimal("1.10"), datetime(2027, 1, 1, tzinfo=UTC), note='é\N{GRINNING FACE}"')
    shared = {
        "attempts": 5,
        "rate": "3/m",
        "lock": "db",
        "timeout": "90s",
        "priority": "low",
        "keep_failed": 2,
    }
    once = {**shared, "key": "k", "at": "2999-01-01", "deadline": "1h"}
    timed = {
        **shared,
        "cron": "0 9 * * *",
        "tz": "Asia/Tokyo",
        "days_off": ["sun"],
        "tags": ["a"],
        "paused": True,
    }
    with shop.Session.begin() as session:
        shop.outbox.enqueue(session, work, **once)
        shop.outbox.upsert_schedule(session, "a", task=work, **timed)
    [run], stored = jobs.runs("charge"), jobs.get_schedule("a")
    assert (stored, stored.paused) == (Schedule("a", task=work, **timed), True)
    assert jobs.upsert_schedule("a", task=work, **timed).status == "unchanged"
    jobs.cancel(run.id)
    direct = jobs.enqueue(work, **once)
    assert vars(jobs.get_run(direct.id)) | {"id": run.id} == vars(run)


def test_scoped_sessions_and_ones_with_an_engine_for_each_class(shop, jobs):
    for name, session in (("scoped", scoped_session(shop.Session)), ("unbound", Session())):
        shop.outbox.enqueue(session, "t", args=[name])
        session.commit()
    assert arguments(jobs) == ["scoped", "unbound"]


def test_a_pool_of_one_connection_is_enough(shop, jobs, database):
    engine = sa.create_engine(database, pool_size=1, max_overflow=0, pool_timeout=1)
    with Session(engine) as session:
        shop.outbox.enqueue(session, "t", args=[1])
        session.commit()
    engine.dispose()
    assert arguments(jobs) == [1]


def test_alembic_sees_the_table_and_then_no_change(database):
    shop = Shop(database)
    with shop.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), shop.metadata)[0][0] == "add_table"
    with shop, shop.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), shop.metadata) == []


def test_an_async_session_delivers_and_never_blocks_its_loop(shop, jobs, database, proxy):
    async def main():
        engine = create_async_engine(as_async(database))
        outbox, sessions = Outbox(sa.MetaData(), engine, url=proxy.url), async_sessionmaker(engine)

        async def commit(value):
            async with sessions.begin() as session:
                outbox.enqueue(session, "t", args=[value])

        await commit(1)
        proxy.silence()
        hanging, turns = asyncio.create_task(commit(2)), 0
        while not hanging.done():
            turns += 1
            await asyncio.sleep(0.01)
        await hanging
        await engine.dispose()
        return turns

    assert asyncio.run(main()) > 10
    assert (arguments(jobs), shop.left()) == ([1], 1)


@pytest.mark.long
@pytest.mark.parametrize("fault", ["refuse", "silence"])
def test_with_redis_away_a_commit_neither_fails_nor_waits_for_it(database, proxy, jobs, relay, caplog, fault):
    # The socket would wait for an hour, so only the outbox's own limit can end these.
    with Shop(database, f"{proxy.url}?socket_timeout=3600") as shop:
        getattr(proxy, fault)()
        for number in range(200):
            with shop.Session.begin() as session:
                shop.outbox.enqueue(session, "t", args=[number])
        assert "will be delivered by a worker" in caplog.text
        relay("elsewhere")
        wait_for(lambda: not shop.left())
    assert arguments(jobs) == [*range(200)]


def test_a_row_that_is_delivered_again_makes_no_second_run(shop, jobs, relay):
    with shop.dying() as session:
        shop.outbox.enqueue(session, "t", args=[1])
    [row] = shop.execute(shop.table.select())
    relay("elsewhere")
    for _ in range(2):
        wait_for(lambda: not shop.left())
        shop.execute(shop.table.insert(), row._asdict())
    wait_for(lambda: not shop.left())
    assert arguments(jobs) == [1]


def test_a_delay_and_a_deadline_count_from_the_call(shop, jobs, relay):
    with shop.dying() as session:
        shop.outbox.enqueue(session, "later", delay="3h")
        shop.outbox.enqueue(session, "record", deadline="30m")
    called = datetime.now(UTC)
    shop.age_rows(timedelta(hours=1))
    relay()
    wait_for(lambda: jobs.runs("record", state="missed"))
    assert abs(jobs.runs("later")[0].scheduled_for - called - timedelta(hours=2)) < timedelta(minutes=1)


def test_a_change_that_was_left_arrives_before_the_next_one_to_its_id(shop, jobs):
    jobs.upsert_schedule("a", every="1h")
    jobs.pause("a")
    with shop.dying() as session:
        shop.outbox.remove_schedule(session, "a")
    with shop.Session.begin() as session:
        shop.outbox.upsert_schedule(session, "a", every="2h")
    assert (jobs.get_schedule("a").every, jobs.get_schedule("a").paused) == (timedelta(hours=2), False)
    assert [entry.action for entry in jobs.audit("a")][:2] in (["created", "removed"], ["removed", "created"])


def test_of_two_racing_transactions_the_last_to_commit_wins(shop, jobs):
    """The first to write would be the last to commit, if the second did not have to wait for it."""
    commits = []

    def second():
        with shop.Session.begin() as session:
            shop.outbox.upsert_schedule(session, "a", every="2h")
            session.flush()
            commits.append(2)

    with shop.dying() as session:
        shop.outbox.upsert_schedule(session, "a", every="1h")
        session.flush()
        (racer := threading.Thread(target=second)).start()
        racer.join(0.5)
        commits.append(1)
    racer.join()
    with shop.Session.begin() as session:
        shop.outbox.enqueue(session, "t")
    assert commits == [1, 2]
    with Runner(shop.outbox._source.link.server, queues=["elsewhere"]):
        wait_for(lambda: not shop.left())
    assert jobs.get_schedule("a").every == timedelta(hours=2)


def test_a_left_row_never_replaces_a_later_one_with_its_key(shop, jobs, relay):
    for transaction, value in ((shop.dying, "earlier"), (shop.Session.begin, "later")):
        with transaction() as session:
            shop.outbox.enqueue(session, "t", args=[value], key="k", replace=True)
    relay("elsewhere")
    wait_for(lambda: not shop.left())
    assert arguments(jobs) == ["later"]


def test_the_dashboard_links_to_the_run_of_a_row(shop, jobs, url):
    earlier = jobs.enqueue("builtins:int", args=["x"], key="k", attempts=2, backoff="1h")
    with Runner(url):
        wait_for_state(jobs, earlier, "retrying")
    with shop.Session.begin() as session:
        shop.outbox.enqueue(session, "builtins:int", key="k", replace=True)
    [later] = jobs.runs(state="queued")
    with AdminClient(url) as admin:
        assert run_reports(admin, [jobs.get_run(earlier.id)])[0]["other_run"] == later.id


def test_a_row_that_cannot_be_delivered_is_reported_and_holds_up_no_other(shop, jobs, url, relay):
    Scheduler(url, "neighbour").enqueue("t", queue="theirs")
    jobs.upsert_schedule("b", follows="a")
    with shop.dying() as session:
        shop.outbox.enqueue(session, "t", args=[0], queue="theirs")
        shop.outbox.enqueue(session, "t", args=[1])
        shop.outbox.enqueue(session, "t", args=["damaged"])
        shop.outbox.upsert_schedule(session, "a", follows="b")
        shop.outbox.upsert_schedule(session, "c", every="1d", queue="idle")
        shop.outbox.enqueue(session, "t", args=[2])
    shop.execute("update jobtick_outbox set message = '{' where message like '%damaged%'")
    process = relay("elsewhere")
    told = wait_for(lambda: problem(jobs))
    assert re.search(r'has 3 rows. Row \d+ cannot be delivered: .* belongs to the prefix "neighbour"', told)
    assert (arguments(jobs), jobs.get_schedule("a"), bool(jobs.get_schedule("c"))) == ([1, 2], None, True)

    with shop.Session.begin() as session:
        shop.outbox.upsert_schedule(session, "a", every="1d", queue="idle")
    jobs.remove_schedule("b")  # the refused change could now be made, but it is out of date
    shop.execute("delete from jobtick_outbox where subject is null")
    wait_for(lambda: not (problem(jobs) or shop.left()))
    assert jobs.get_schedule("a").every == timedelta(days=1)
    assert process.output.count("outbox-refused") == 3


def test_a_row_that_has_waited_is_a_problem_even_if_no_worker_has_the_application(shop, jobs, relay):
    with shop.dying() as session:
        shop.outbox.enqueue(session, "t", args=[0])
    shop.age_rows(timedelta(minutes=6))
    with shop.Session.begin() as session:
        shop.outbox.enqueue(session, "t", args=[1])
    assert "has 1 row, and row 1 has waited 6m" in problem(jobs)
    relay("elsewhere")
    wait_for(lambda: not problem(jobs))
    assert arguments(jobs) == [0, 1]


def test_a_worker_leaves_the_rows_of_another_prefix(shop, jobs, database, url, relay):
    for each in (Shop(database, url, "other"), shop):
        with each.dying() as session:
            each.outbox.enqueue(session, "record", args=[1])
    assert relay("--burst").wait() == 0
    assert ([run.state for run in jobs.runs()], shop.left()) == (["succeeded"], 1)


def test_a_busy_worker_delivers_with_an_async_engine_and_replaces_its_relay(
    shop, jobs, worker, database, ledger
):
    process = worker("--import", "outboxes.imported", env={"DATABASE_URL": database, "ASYNC": "1"})
    jobs.enqueue("gated")
    [busy] = ledger.wait()
    wait_for(lambda: [each.concurrency for each in jobs.workers()] == [1])
    os.kill(next(pid for pid in process.descendants() if pid != busy["pid"]), signal.SIGKILL)
    process.wait_for_output("child-died")
    with shop.dying() as session:
        shop.outbox.enqueue(session, "t", args=[1])
    wait_for(lambda: arguments(jobs) == [1])


def test_an_engine_that_was_used_at_import_serves_the_first_task(jobs, worker, database, tmp_path):
    (tmp_path / "used.py").write_text(
        "from outboxes.imported import engine\n"
        "def query():\n"
        "    with engine.connect() as connection:\n"
        "        connection.exec_driver_sql('select 1')\n"
        "query()\n"
    )
    process = worker("--import", "used", env={"DATABASE_URL": database})
    wait_for_state(jobs, jobs.enqueue("used:query", attempts=1), "succeeded")
    assert "fork-unsafe" not in process.output


def test_a_worker_that_starts_before_the_table_exists_says_nothing(database, relay):
    process = relay("--burst")
    assert process.wait() == 0
    assert "outbox" not in process.output


def test_drain_and_run_until_deliver_and_a_test_leaves_the_real_database_alone(database, no_tasks):
    @task
    def first():
        with shop.dying() as session:
            shop.outbox.enqueue(session, "second", delay="1h")

    task("second")(lambda: None)
    with private_scheduler() as jobs, Shop(database) as shop:
        set_time(jobs, "2027-01-01")
        with shop.dying() as session:
            shop.outbox.enqueue(session, first)
        assert [run.task for run in drain(jobs)] == ["first"]
        [run] = run_until(jobs, "2027-01-02")
        assert run.scheduled_for == datetime(2027, 1, 1, 1, tzinfo=UTC)

        with shop.dying() as session:
            shop.outbox.enqueue(session, first)
        shop.outbox._source.is_written = False  # as for a row of the live application's
        assert (drain(jobs), shop.left()) == ([], 1)


def test_a_test_that_rolls_back_its_connection_at_the_end_sees_its_runs(database):
    with private_scheduler() as jobs, Shop(database) as shop, shop.engine.connect() as connection:
        connection.begin()
        with Session(connection) as session:
            shop.outbox.enqueue(session, "t", args=[1])
            session.commit()
        assert (arguments(jobs), connection.in_transaction()) == ([1], True)


@pytest.mark.long
@pytest.mark.parametrize("rows", [2000, pytest.param(100_000, marks=pytest.mark.slow)])
def test_several_workers_share_a_backlog_in_batches(shop, jobs, relay, rows, database):
    with shop.dying() as session:
        shop.outbox.enqueue(session, "t")
    [row] = shop.execute(sa.select(shop.table.c.prefix, shop.table.c.message))
    workers = [relay("elsewhere") for _ in range(3)]
    wait_for(lambda: not shop.left())
    shop.execute(shop.table.insert(), [{**row._asdict(), "token": uuid4().hex} for _ in range(rows)])
    began = time.monotonic()
    wait_for(lambda: not shop.execute("select 1 from jobtick_outbox limit 1"), timeout=150)
    print(f"{rows:,} rows in {time.monotonic() - began:.1f} s")
    assert [each.stop() for each in workers] == [0] * 3
    assert jobs._link.client.zcard("jobs:task:active:t") == rows + 1
    batches = [
        [int(line.rpartition("=")[2]) for line in each.output.splitlines() if "rows=" in line]
        for each in workers
    ]
    print(*map(sum, batches))
    assert max(size for each in batches for size in each) == 200
    if database.startswith("postgres"):  # no row was sent twice
        assert sum(map(sum, batches)) <= rows + 1
