"""A change returns, and an attempt starts, only once a replica has it."""

import asyncio
import os
import signal

import pytest
import redis
from redis import Redis

from jobtick import AsyncScheduler, ScheduleError, Scheduler, UnavailableError
from jobtick.runtime.embedded import server_program
from jobtick.store.connection import replicas
from support.processes import free_port
from support.proxy import Proxy
from support.waiting import wait_for


class Pair:
    def __init__(self, start_server):
        self._start, self.port = start_server, free_port()
        self.url = start_server("--port", self.port, "--repl-diskless-sync-delay", 0).url
        self.master = Redis.from_url(self.url)

    def add_replica(self):
        self.server = self._start("--replicaof", "127.0.0.1", self.port)
        self.replica = Redis.from_url(self.server.url)
        wait_for(lambda: self.master.info("replication").get("slave0", {}).get("state") == "online")
        wait_for(lambda: self.master.set("probe", 1) and self.master.wait(1, 100))
        return self

    def freeze_replica(self):
        os.kill(self.server.pid, signal.SIGSTOP)

    def thaw_replica(self):
        os.kill(self.server.pid, signal.SIGCONT)

    def waits(self):
        return self.master.info("commandstats").get("cmdstat_wait", {}).get("calls", 0)


@pytest.fixture
def pair(start_server):
    return Pair(start_server).add_replica()


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("jobtick.store.connection.session.PATIENCE", 0.2)


def test_every_change_is_on_the_replica_when_it_returns(pair):
    async def enqueue():
        async with AsyncScheduler(pair.url) as jobs:
            return await jobs.enqueue("t")

    with Scheduler(pair.url) as jobs, Scheduler(pair.server.url) as copy:
        for number in range(20):
            assert copy.get_run(jobs.enqueue("t").id)
            jobs.upsert_schedule(f"s{number}", every="1h")
            jobs.pause(f"s{number}")
            assert copy.get_schedule(f"s{number}").paused
        assert copy.get_run(asyncio.run(enqueue()).id)


def test_no_change_returns_while_the_replica_is_silent(pair, impatient):
    jobs, async_jobs = Scheduler(pair.url), AsyncScheduler(pair.url)
    jobs.upsert_schedule("old", every="1h")
    pair.freeze_replica()
    changes = [
        lambda: jobs.enqueue("t"),
        lambda: asyncio.run(async_jobs.enqueue("t")),
        lambda: jobs.upsert_schedule("new", every="1h"),
        lambda: jobs.upsert_schedule("new", every="1h"),  # finds it made, on a new connection
        lambda: jobs.pause("old"),
        lambda: jobs.trigger("old"),
        lambda: jobs.remove_schedule("new"),
    ]
    for change in changes:
        with pytest.raises(UnavailableError, match="may yet lose it: no replica has confirmed it within 2 s"):
            change()
    assert Scheduler(f"{pair.url}?wait_for_replica=false").pause("old").paused
    with pytest.raises(UnavailableError):
        jobs.pause("old")
    pair.thaw_replica()
    assert jobs.enqueue("t").state == "queued"


def test_a_request_that_is_sent_again_still_waits_for_its_first_write(pair, impatient):
    with Proxy(pair.url) as proxy, Scheduler(proxy.url) as jobs:
        jobs.enqueue("t")
        pair.freeze_replica()
        proxy.drop_reply()
        with pytest.raises(UnavailableError, match="no replica has confirmed"):
            jobs.enqueue("t")
        assert (proxy.replies_dropped, len(jobs.runs("t"))) == (1, 2)


def test_an_attempt_starts_only_once_the_replica_knows_of_it(pair, worker, ledger):
    worker(env={"JOBS_REDIS_URL": pair.url})
    jobs = Scheduler(f"{pair.url}?wait_for_replica=false")
    pair.freeze_replica()
    run = jobs.enqueue("record", attempts=1)
    wait_for(lambda: jobs.get_run(run.id).state == "running")
    seen = pair.waits()
    wait_for(lambda: pair.waits() > seen + 5)
    assert ledger.entries() == []
    pair.thaw_replica()
    assert jobs.wait(run.id, "20s").state == "succeeded"
    assert len(ledger.entries("start")) == 1


def test_a_replica_that_comes_or_goes_is_noticed(start_server):
    pair = Pair(start_server)
    with Scheduler(pair.url) as jobs:
        jobs.enqueue("t")
        seen = pair.add_replica().waits()
        wait_for(lambda: jobs.enqueue("t") and pair.waits() > seen)
        pair.replica.replicaof("no", "one")
        assert jobs.enqueue("t").state == "queued"


@pytest.fixture
def start_sentinel(processes, tmp_path):
    def start(master_port):
        port = free_port()
        (settings := tmp_path / "sentinel.conf").write_text(
            f"bind 127.0.0.1\nport {port}\nsentinel monitor main 127.0.0.1 {master_port} 1\n"
        )
        processes.start(server_program(), settings, "--sentinel").wait_for_output("+monitor")
        return port

    return start


@pytest.mark.parametrize("has_replica", [True, False])
def test_a_master_that_its_sentinel_cannot_reach_is_used_only_if_nothing_could_replace_it(
    start_server, start_sentinel, impatient, has_replica
):
    pair = Pair(start_server).add_replica() if has_replica else Pair(start_server)
    port = start_sentinel(pair.port)
    sentinel = Redis("127.0.0.1", port)
    wait_for(lambda: sentinel.sentinel_master("main")["num-slaves"] == has_replica)
    with Scheduler(f"redis+sentinel://127.0.0.1:{port}/main/0") as jobs:
        jobs.enqueue("t")
        pair.master.config_set("bind", "127.0.0.2")  # whoever is connected stays so
        for client in pair.master.client_list():
            if "S" in client["flags"] or client["name"].startswith("sentinel-"):
                pair.master.client_kill_filter(_id=client["id"])
        wait_for(lambda: "disconnected" in sentinel.sentinel_master("main")["flags"])
        if has_replica:
            with pytest.raises(UnavailableError, match="a replica may be taking over"):
                jobs.enqueue("t")
            pair.master.config_set("bind", "127.0.0.1")
            wait_for(lambda: sentinel.sentinel_master("main")["flags"] == "master")
        assert jobs.enqueue("t").state == "queued"


def test_a_master_with_no_replica_is_left_once_the_sentinels_name_another(start_server, start_sentinel):
    old, new = free_port(), free_port()
    start_server("--port", old)
    successor = start_server("--port", new)
    port = start_sentinel(old)
    with Scheduler(f"redis+sentinel://127.0.0.1:{port}/main/0") as jobs, Scheduler(successor.url) as there:
        assert not there.get_run(jobs.enqueue("t").id)
        with Redis("127.0.0.1", port) as sentinel:
            sentinel.sentinel_remove("main")
            sentinel.sentinel_monitor("main", "127.0.0.1", new, 1)
        with pytest.raises(UnavailableError, match="a replica is taking over"):
            wait_for(lambda: not jobs.enqueue("t"), "a change to be refused", 10)
        assert there.get_run(jobs.enqueue("t").id)


def test_a_change_takes_one_round_trip_with_a_replica_or_without(start_server, monkeypatch):
    def sendings(jobs):
        jobs.enqueue("t")
        with monkeypatch.context() as patch:
            sent, send = [], redis.connection.AbstractConnection.send_packed_command
            patch.setattr(
                redis.connection.AbstractConnection,
                "send_packed_command",
                lambda *args: sent.append(1) or send(*args),
            )
            for _ in range(20):
                jobs.enqueue("t")
        return len(sent)

    monkeypatch.setattr(replicas, "_BELIEVED_FOR", 0)
    monkeypatch.setattr(replicas, "WAIT", (b"WAIT", b"1", b"3000"))  # however busy the machine is
    pair = Pair(start_server)
    assert sendings(Scheduler(pair.url)) == 20
    assert sendings(Scheduler(pair.add_replica().url)) == 20


@pytest.mark.parametrize("command", ["wait", "info"])
def test_a_server_that_refuses_a_command_goes_without_and_check_names_the_grant(pair, command):
    pair.master.execute_command("ACL", "SETUSER", "app", "on", ">pw", "~*", "&*", "+@all", f"-{command}")
    jobs = Scheduler(pair.url.replace("//", "//app:pw@"))
    pair.freeze_replica()
    assert [jobs.enqueue("t").state for _ in range(3)] == ["queued"] * 3
    [advice] = [each for each in jobs.check() if each.kind == "no-wait"]
    assert f"Grant +{command} " in advice.message
    pair.thaw_replica()
    assert "no-wait" not in [each.kind for each in Scheduler(pair.url).check()]


def test_an_option_of_the_url_must_be_true_or_false():
    with pytest.raises(ScheduleError, match=r'wait_for_replica.*"no".*use true or false'):
        Scheduler("redis://localhost:1/0?wait_for_replica=no")
