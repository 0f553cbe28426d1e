"""Transactions commit or roll back while the application, the workers and Redis are killed at random."""

import random
import sys
import time
from collections import Counter

import pytest

from jobtick import Scheduler, UnavailableError
from jobtick.runtime.embedded import EmbeddedServer
from outboxes.shop import Shop
from support.reused_server import kill
from support.waiting import wait_for

SIZES = [
    pytest.param(300, marks=pytest.mark.long),
    pytest.param(10_000, marks=[pytest.mark.slow, pytest.mark.timeout(900)]),
]


@pytest.mark.parametrize("transactions", SIZES)
@pytest.mark.parametrize("framework", ["django", "sqlalchemy"])
def test_each_committed_row_makes_one_run_and_each_schedule_follows_its_row(
    database, framework, transactions, processes, program_env, tmp_path
):
    dice, counted, kills = random.Random(transactions), tmp_path / "transactions.txt", Counter()
    counted.touch()
    (tmp_path / "redis").mkdir()
    with EmbeddedServer(tmp_path / "redis") as server:
        env = program_env | {"JOBS_REDIS_URL": server.url, "DATABASE_URL": database}
        shop, jobs = Shop(database), Scheduler(server.url)
        if framework == "django":
            env["DJANGO_SETTINGS_MODULE"] = "outboxes.django_settings"
            done = processes.run(
                sys.executable, "-m", "django", "migrate", "--database", "other", env=env, cwd=tmp_path
            )
            assert done.returncode == 0, done.stderr
        with shop:
            shop.execute("create table orders (id text primary key)")
            shop.execute("create table customers (id integer primary key, hour integer)")
            shop.execute("insert into customers values (0, 0), (1, 0), (2, 0)")

            def start(role, place):
                own = env | {"ASYNC": "1" if place else None}
                if role == "application":
                    return processes.start(
                        sys.executable,
                        "-m",
                        "outboxes.writer",
                        framework,
                        dice.random(),
                        env=own,
                        cwd=tmp_path,
                    )
                imports = ["--import", "outboxes.imported"] * (framework == "sqlalchemy")
                return processes.jobtick(
                    "worker", *imports, "--concurrency", 1, "--lease", "2s", env=own, cwd=tmp_path
                )

            running = {
                (role, place): start(role, place) for role in ("application", "worker") for place in range(2)
            }
            every = max(transactions // 100, 40)
            while (count := counted.stat().st_size) < transactions:
                wait_for(lambda count=count: counted.stat().st_size >= count + every, timeout=90)
                time.sleep(dice.random() / 50)
                victim = (
                    [*running, "redis"][kills.total() % 5]
                    if kills.total() < 5
                    else dice.choice([*running, "redis"])
                )
                kills[victim if victim == "redis" else victim[0]] += 1
                if victim == "redis":
                    kill(server)
                    wait_for(lambda count=count: counted.stat().st_size >= count + every + 10, timeout=90)
                    server.start()
                else:
                    assert victim[0] == "worker" or running[victim].returncode is None
                    running[victim].kill()
                    running[victim] = start(*victim)
            for (role, place), process in running.items():
                if role == "application":
                    process.kill()
                elif "started" not in process.output:  # it may have found no Redis
                    process.kill()
                    start(role, place)

            def is_settled():
                try:
                    return not (
                        shop.left() or jobs.runs(state="queued", limit=1) or jobs.runs(state="running")
                    )
                except UnavailableError:
                    return False

            wait_for(is_settled, timeout=120)
            orders = Counter(id for (id,) in shop.execute("select id from orders"))
            hours = dict(shop.execute("select id, hour from customers"))
        ran = {tuple(line.split()) for line in (tmp_path / "fulfilled.txt").read_text().splitlines()}
        print(f"{counted.stat().st_size:,} transactions, {len(orders):,} orders, kills: {dict(kills)}")
        assert Counter(order for order, _ in ran) == orders
        assert len(jobs.runs("outboxes.writer:fulfil", limit=100_000)) == len(orders) > transactions / 2
        assert {each.id: each.cron for each in jobs.get_schedules()} == {
            f"customer:{id}": f"0 {hour} 1 1 *" for id, hour in hours.items() if hour
        }
        assert len(kills) == 3
