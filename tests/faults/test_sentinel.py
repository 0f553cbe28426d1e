import asyncio
import os
import signal
import socket
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from redis import Redis

from jobtick import AsyncScheduler, Schedule, Scheduler, StoreError, UnavailableError
from jobtick.runtime.embedded import server_program
from support.processes import free_port
from support.waiting import wait_for

PASSWORD, SENTINEL_PASSWORD = "correct-horse", "battery-staple"


class Service:
    """A master, its replica and three sentinels."""

    def __init__(self, start_server, processes, folder):
        ports = [free_port(), free_port()]
        shared = ("--requirepass", PASSWORD, "--masterauth", PASSWORD, "--repl-diskless-sync-delay", 0)
        self.master = start_server("--port", ports[0], *shared)
        start_server("--port", ports[1], *shared, "--replicaof", "127.0.0.1", ports[0])
        self.replica = Redis("127.0.0.1", ports[1], password=PASSWORD)
        wait_for(lambda: self.replica.info("replication")["master_link_status"] == "up")
        self.sentinel_ports = [free_port() for _ in range(3)]
        for port in self.sentinel_ports:
            settings = folder / f"sentinel-{port}.conf"
            settings.write_text(
                f"bind 127.0.0.1\nport {port}\nrequirepass {SENTINEL_PASSWORD}\n"
                f"sentinel monitor main 127.0.0.1 {ports[0]} 2\nsentinel auth-pass main {PASSWORD}\n"
                "sentinel down-after-milliseconds main 1500\nsentinel failover-timeout main 4000\n"
            )
            processes.start(server_program(), settings, "--sentinel").wait_for_output("+monitor")
        hosts = ",".join(f"127.0.0.1:{port}" for port in self.sentinel_ports)
        self.url = f"redis+sentinel://:{PASSWORD}@{hosts}/main/0?sentinel_password={SENTINEL_PASSWORD}"

    def can_fail_over(self):
        for port in self.sentinel_ports:
            with Redis("127.0.0.1", port, password=SENTINEL_PASSWORD) as sentinel:
                view = sentinel.sentinel_master("main")
            if (view["num-other-sentinels"], view["num-slaves"]) != (2, 1):
                return False
        return True


@pytest.fixture
def service(start_server, processes, tmp_path):
    return Service(start_server, processes, tmp_path)


def test_clients_find_the_master_and_say_when_they_cannot(service):
    async def read():
        async with AsyncScheduler(service.url) as jobs:
            return await jobs.get_schedule("a")

    with Scheduler(service.url) as jobs:
        jobs.upsert_schedule("a", every="1h")
    assert asyncio.run(read()).id == "a"
    with pytest.raises(UnavailableError, match="no sentinel names a master") as caught:
        Scheduler(service.url.replace("/main/", "/other/")).get_schedule("a")
    assert PASSWORD not in str(caught.value)
    assert SENTINEL_PASSWORD not in str(caught.value)
    with pytest.raises(StoreError, match="is a sentinel"):
        Scheduler(f"redis://:{SENTINEL_PASSWORD}@127.0.0.1:{service.sentinel_ports[0]}").get_schedule("a")


@pytest.mark.long
def test_a_frozen_sentinel_is_tried_once_and_then_the_next_is_asked(service):
    def enqueue(url):
        with Scheduler(url) as jobs:
            return jobs.enqueue("t")

    async def enqueue_async(url):
        async with AsyncScheduler(url) as jobs:
            return await jobs.enqueue("t")

    def tries(call):
        # As for a frozen process, the kernel completes each connection and nobody reads from it.
        with socket.create_server(("127.0.0.1", 0)) as frozen:
            assert call(service.url.replace("@", f"@127.0.0.1:{frozen.getsockname()[1]},")).state == "queued"
            frozen.setblocking(False)
            count = 0
            with suppress(BlockingIOError):
                while True:
                    frozen.accept()[0].close()
                    count += 1
            return count

    assert (tries(enqueue), tries(lambda url: asyncio.run(enqueue_async(url)))) == (1, 1)


@pytest.mark.long
def test_wait_goes_on_through_a_failover(service, worker):
    jobs = Scheduler(service.url)
    run = jobs.enqueue("record")
    wait_for(lambda: service.replica.hexists("jobs:runs", run.id) and service.can_fail_over())
    with ThreadPoolExecutor() as threads:
        blocking = threads.submit(jobs.wait, run.id, "90s")
        awaited = threads.submit(asyncio.run, AsyncScheduler(service.url).wait(run.id, "90s"))
        os.kill(service.master.pid, signal.SIGKILL)
        wait_for(lambda: service.replica.info("replication")["role"] == "master", "the failover", 60)
        wait_for(lambda: sum(each["cmd"] == "blmove" for each in service.replica.client_list()) == 2)
        worker(env={"JOBS_REDIS_URL": service.url})
        assert [blocking.result().state, awaited.result().state] == ["succeeded"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_failover_under_load_needs_no_restart(service, ticker, worker, spawn, ledger, tmp_path, fault):
    env = {"JOBS_REDIS_URL": service.url}
    members = [ticker(env=env), ticker(env=env), worker(env=env, concurrency=3), spawn("watch", env=env)]
    jobs = Scheduler(service.url)
    spanning = jobs.enqueue("gated")
    [holder] = ledger.wait()
    wait_for(service.can_fail_over, "the sentinels to meet")
    family = members[2].descendants()
    fields = {"every": "200ms", "task": "record", "missed": "all", "overlap": "allow"}
    jobs.upsert_schedules(Schedule(f"s{number}", **fields) for number in range(20))
    ledger.wait(200)

    os.kill(service.master.pid, fault)
    wait_for(lambda: service.replica.info("replication")["role"] == "master", "the failover", 60)
    promoted = service.replica.time()[0] + 1
    wait_for(lambda: len({each["schedule"] for each in ledger.entries() if each["slot"] > promoted}) == 20)
    (tmp_path / "gate").touch()
    jobs.close()  # a call on its old connection to a frozen master would time out
    wait_for(lambda: jobs.get_run(spanning.id).state == "succeeded")
    assert len(jobs.get_run(spanning.id).attempts) == 1
    assert members[2].descendants() == family
    assert [process.returncode for process in members] == [None] * 4

    # The replica may lack the last writes, so a slot may have run twice, but only ever under one id.
    def no_slot_is_missing():
        ids = defaultdict(lambda: defaultdict(set))
        for entry in ledger.entries("start"):
            if entry["run"] != holder["run"] and entry["slot"] <= promoted:
                ids[entry["schedule"]][round(entry["slot"] * 1000)].add(entry["run"])
        assert all(len(runs) == 1 for slots in ids.values() for runs in slots.values())
        return all(
            sorted(slots) == list(range(min(slots), promoted * 1000 + 1, 200)) for slots in ids.values()
        )

    wait_for(no_slot_is_missing)
    assert not any(secret in each.output for each in members for secret in (PASSWORD, SENTINEL_PASSWORD))
