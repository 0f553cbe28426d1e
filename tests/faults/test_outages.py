"""A ticker, a worker and a watchdog, each through one kind of trouble with Redis."""

import json
import os
import signal
from contextlib import suppress

import pytest

from faults.observing import assert_each_slot_ran_once, contents, finish_together, outlast, wait_for_more
from jobtick import Schedule, Scheduler, UnavailableError
from support.memory import used_memory
from support.processes import free_port
from support.waiting import wait_for, wait_for_state


class Fleet:
    def __init__(self, ledger, members):
        self._ledger, self.members = ledger, members
        self._troubled = []

    def notices(self, cause="", but_for=None):
        self._troubled = [process for process in self.members if but_for not in process.argv]
        for process in self._troubled:
            lines = process.wait_for_output("redis-unavailable").splitlines()
            assert cause in next(line for line in lines if "redis-unavailable" in line)
        outlast(1.2)  # each tries again in this time

    def recovers(self):
        for process in self._troubled:
            process.wait_for_output("redis-back")
        wait_for_more(self._ledger)
        for process in self.members:
            assert process.stop() == 0
            assert process.output.count("redis-unavailable") == (process in self._troubled)
            assert "child-" not in process.output
        assert_each_slot_ran_once(self._ledger, 200)


@pytest.fixture
def fleet(jobs, spawn, ledger):
    members = [
        spawn("ticker"),
        spawn("worker", "--import", "sample_tasks", "--concurrency", 2),
        spawn("watch", "--interval", "1s"),
    ]
    for process in members:
        process.wait_for_output("started")
    jobs.upsert_schedule("a", every="200ms", task="record", missed="all")
    ledger.wait()
    return Fleet(ledger, members)


def test_a_restart(server, fleet):
    server.stop()
    fleet.notices()
    server.start()
    fleet.recovers()


def test_a_flushed_script_cache(redis, fleet, ledger):
    for _ in range(3):
        redis.script_flush()
        wait_for_more(ledger, 2)
    fleet.recovers()


@pytest.mark.slow
class TestLoading:
    @pytest.fixture
    def server(self, start_server):
        return start_server("--key-load-delay", 10_000, "--loading-process-events-interval-bytes", 1024)

    def test_a_server_that_is_slow_to_load(self, server, redis, fleet):
        redis.mset({f"ballast:{number}": os.urandom(1024) for number in range(300)})
        redis.bgrewriteaof()
        wait_for(lambda: not redis.info("persistence")["aof_rewrite_in_progress"])
        server.stop()
        server.start()
        fleet.notices()
        fleet.recovers()
        assert redis.info("commandstats")["cmdstat_evalsha"]["rejected_calls"]  # each with LOADING


@pytest.mark.single_server("a cluster refuses REPLICAOF")
def test_a_master_that_becomes_read_only(redis, fleet):
    redis.replicaof("127.0.0.1", free_port())
    fleet.notices("read only")
    redis.replicaof("NO", "ONE")
    fleet.recovers()


def test_a_server_that_is_out_of_memory(redis, fleet):
    redis.config_set("maxmemory", 1)
    fleet.notices("maxmemory", but_for="worker")
    redis.config_set("maxmemory", 0)
    fleet.recovers()


@pytest.mark.slow
def test_a_server_that_accepts_and_never_answers(server, fleet):
    os.kill(server.pid, signal.SIGSTOP)
    fleet.notices("Timeout")
    os.kill(server.pid, signal.SIGCONT)
    fleet.recovers()


@pytest.mark.slow
def test_connections_that_go_dead_with_no_word_are_replaced(jobs, ticker, worker, proxy):
    members = [ticker("--url", proxy.url), worker("--url", proxy.url)]
    wait_for_state(jobs, jobs.enqueue("record"), "succeeded")
    proxy.silence()
    for process in members:
        process.wait_for_output("redis-unavailable")
    proxy.speak_to_new_connections()
    jobs.upsert_schedule("a", every="1h", task="record")
    wait_for(lambda: jobs.get_schedule("a").last_success)


def test_a_try_that_fails_slowly_does_not_end_an_outage(jobs, ticker, proxy):
    process = ticker("--url", f"{proxy.url}?socket_timeout=1.2")
    jobs.upsert_schedule("a", every="100ms", overlap="allow")
    process.wait_for_output("enqueued")
    proxy.refuse()
    process.wait_for_output("redis-unavailable")
    proxy.silence()
    proxy.accept()
    outlast(3)  # a try times out in this time, with a sweep due by then
    assert "redis-back" not in process.output
    proxy.mend()
    process.wait_for_output("redis-back")


def test_out_of_memory_leaves_no_half_made_run(jobs, redis, rig):
    jobs.upsert_schedule("a", every="1m", alert_after="1h")
    jobs.upsert_schedule("b", every="1m")
    before = contents(redis)
    redis.config_set("maxmemory", 1)
    for act in (
        rig.ticker.tick,
        lambda: jobs.enqueue("record"),
        lambda: jobs.trigger("a"),
        lambda: jobs.upsert_schedule("c", every="1m"),
    ):
        with pytest.raises(UnavailableError, match="maxmemory"):
            act()
        assert contents(redis) == before
    redis.config_set("maxmemory", 0)
    rig.tick()
    assert [run.schedule_id for run in rig.work()] == ["a", "b"]


def test_memory_that_runs_out_during_a_tick_leaves_every_run_whole(jobs, redis, rig):
    # A server's first use of each script and command takes memory too.
    jobs.upsert_schedule("first", every="1h")
    rig.tick()
    jobs.remove_schedule("first")
    ids = sorted(f"s{number}" for number in range(2000))
    jobs.upsert_schedules(Schedule(id, every="1h") for id in ids)
    # Room for about half of the runs. The request for a batch takes some too.
    redis.config_set("maxmemory", used_memory(redis) + 1_000_000)
    with pytest.raises(UnavailableError, match="maxmemory"):
        rig.tick()
    assert 0 < rig.depth() == redis.hlen("jobs:runs") < len(ids)
    redis.config_set("maxmemory", 0)
    rig.tick()
    assert sorted(json.loads(run)["schedule"] for run in redis.hvals("jobs:runs")) == ids
    assert sum(len(rig.take_many(100)) for _ in range(21)) == len(ids)


def test_workers_drain_a_backlog_that_has_filled_the_server(jobs, redis, worker):
    for _ in range(20):
        jobs.enqueue("builtins:len", args=["x" * 100_000], keep_succeeded=1)
    redis.config_set("maxmemory", 1)
    worker()
    wait_for(lambda: [run.state for run in jobs.runs("builtins:len")] == ["succeeded"], "the backlog to go")


@pytest.mark.parametrize("lanes", [1, 8])
def test_a_worker_with_nothing_to_report_takes_runs_from_a_full_server(jobs, redis, rig, lanes):
    jobs.enqueue_many(["mail"] * 20)
    redis.config_set("maxmemory", 1)
    assert len(rig.take_many(lanes)) == lanes


def test_a_lock_holder_keeps_its_lease_on_a_full_server(jobs, redis, worker):
    run = jobs.enqueue("slow", args=[2], lock="db", attempts=1)
    redis.config_set("maxmemory", 1)
    worker("--lease", "2s")
    wait_for_state(jobs, run, "succeeded")


def test_a_full_server_still_lets_a_schedule_be_removed(jobs, redis, rig):
    jobs.upsert_schedule("a", every="1m")
    rig.tick()
    redis.config_set("maxmemory", 1)
    assert jobs.remove_schedule("a")
    assert jobs.get_schedule("a") is None


def test_a_full_server_clears_what_is_to_be_forgotten_and_check_names_the_cause(jobs, redis, rig):
    once = {"at": rig.now, "forget_after": "1m", "description": "x" * 5000}
    jobs.upsert_schedules(Schedule(f"once:{n}", **once) for n in range(300))
    jobs.upsert_schedule("a", every="1m")
    rig.tick()
    rig.work()
    rig.sleep("1m")
    redis.config_set("maxmemory", used_memory(redis) - 750_000)
    assert "maxmemory" in jobs.check()[0].message
    for _ in range(20):  # Redis 8 counts Lua's garbage as used until it has collected it
        with suppress(UnavailableError):
            rig.ticker.step(0)
    assert (rig.states("a"), len(list(jobs.get_schedules()))) == (["succeeded", "queued"], 1)
    redis.config_set("maxmemory", 1)
    assert (len(jobs.cancel("a")), jobs.pause("a").paused) == (1, True)
    assert [each.kind for each in jobs.check() if each.severity == "problem"] == ["redis-down"]


def test_check_names_a_disk_that_cannot_be_written(jobs, redis, server):
    jobs.upsert_schedule("a", every="1m")
    (server.folder / "dump.rdb").mkdir()
    redis.config_set("save", "3600 1")
    redis.bgsave()
    wait_for(lambda: redis.info("persistence")["rdb_last_bgsave_status"] == "err")
    [problem] = [each for each in jobs.check() if each.severity == "problem"]
    assert "cannot save to its disk" in problem.message
    redis.config_set("save", "")


@pytest.mark.parametrize("lanes", [1, 8])
def test_a_backlog_that_prints_does_not_overfill_the_server(jobs, redis, rig, lanes):
    runs = jobs.enqueue_many(["mail"] * 400)
    limit = used_memory(redis) + 2_000_000
    redis.config_set("maxmemory", limit)
    while hands := rig.take_many(lanes):
        finish_together(rig, hands, output="x" * 60_000)
    assert used_memory(redis) < limit + 1_500_000
    assert [run.state for run in jobs.runs("mail")] == ["succeeded"] * 400
    assert (len(jobs.logs(runs[0].id)), "dropped" in jobs.logs(runs[-1].id)) == (60_000, True)


def test_a_failover_behind_one_address_whose_old_master_keeps_its_connections(
    server, redis, start_server, proxy, ticker, worker, ledger
):
    port = free_port()
    new = start_server("--port", port)
    ticker("--url", proxy.url), worker("--url", proxy.url)
    with Scheduler(proxy.url) as jobs:
        jobs.upsert_schedule("before", at="2020-01-01", task="record")
        ledger.wait()
        proxy.lead_to(new.url)
        redis.replicaof("127.0.0.1", port)
        jobs.upsert_schedule("after", every="200ms", task="record")
    wait_for(lambda: [each for each in ledger.entries() if each["schedule"] == "after"])
