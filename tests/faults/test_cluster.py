import asyncio
import os
import signal
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import redis.asyncio
from redis import Redis, RedisCluster

from faults.observing import contents
from faults.test_connections import PASSWORD, documented_rules
from jobtick import AsyncScheduler, Schedule, Scheduler, StoreError, UnavailableError
from jobtick.runtime.embedded import EmbeddedServer
from jobtick.store.connection import session
from support import invariants
from support.cluster import Cluster, Untagged
from support.dashboard import dashboard_client
from support.rig import Rig
from support.waiting import wait_for, wait_for_state

# What a program that makes plain RQ jobs does.
PLAIN_JOB = """
import sys, time
from redis import RedisCluster
from rq import Queue
from rq.serializers import JSONSerializer

node = RedisCluster.from_url(sys.argv[1]).get_node_from_key("{jobs}").redis_connection
job = Queue("jobs", connection=node, serializer=JSONSerializer).enqueue("operator.add", 2, 3)
print("returned", job.latest_result(timeout=30).return_value)
"""


@pytest.fixture
def replicas():
    return False


@pytest.fixture
def cluster(tmp_path_factory, replicas):
    with Cluster(tmp_path_factory.mktemp("cluster"), replicas) as cluster:
        yield cluster


@pytest.fixture
def url(cluster):
    return cluster.other_than(cluster.primary_of("jobs")).url


@pytest.fixture
def plain_job(processes):
    def plain_job(url):
        producer = processes.start(sys.executable, "-c", PLAIN_JOB, url, env={"RQ_KEY_PREFIX": "{jobs}:rq"})
        producer.wait_for_output("returned 5")

    return plain_job


OWN_RQ = """
import os, jobtick, redis, rq

@jobtick.task
def forwards():
    rq.Queue("mail", connection=redis.Redis.from_url(os.environ["OWN_REDIS"])).enqueue("math.sqrt", 9)

def own_id():
    return rq.get_current_job().id
"""
OWN_ID = """
import sys, redis, rq
from rq.serializers import JSONSerializer

queue = rq.Queue("jobs", connection=redis.Redis.from_url(sys.argv[1]), serializer=JSONSerializer)
print("returned", queue.enqueue("app.own_id", job_id="mine").latest_result(timeout=30).return_value)
"""


@pytest.mark.parametrize("replicas", [False])
def test_an_applications_own_rq_keeps_its_keys_while_plain_jobs_run_under_ours(
    cluster, jobs, worker, processes, tmp_path, tmp_path_factory
):
    (tmp_path / "app.py").write_text(OWN_RQ)
    with EmbeddedServer(tmp_path_factory.mktemp("own")) as own:
        worker("--import", "app", env={"OWN_REDIS": own.url})
        wait_for_state(jobs, jobs.enqueue("forwards"), "succeeded")
        assert Redis.from_url(own.url).llen("rq:queue:mail") == 1
    master, env = cluster.primary_of("jobs").url, {"RQ_KEY_PREFIX": "{jobs}:rq"}
    processes.start(sys.executable, "-c", OWN_ID, master, env=env).wait_for_output("returned mine")


@pytest.mark.long
@pytest.mark.parametrize("replicas", [True])
def test_everything_works_and_two_prefixes_have_a_master_each(
    cluster, url, jobs, cli, ticker, worker, spawn, ledger, webhook, plain_job
):
    homes = {prefix: cluster.primary_of(prefix) for prefix in ("jobs", "billing")}
    assert homes["jobs"] is not homes["billing"]
    members = [start(env={"JOBS_PREFIX": prefix}) for prefix in homes for start in (ticker, worker)]
    members += [worker(concurrency=2), spawn("watch", "--interval", "200ms", "--notify", webhook.url)]

    locked = jobs.enqueue_many(["slow"] * 3, args=[0.1], lock="db")
    assert [jobs.wait(run.id, 30).state for run in locked] == ["succeeded"] * 3
    assert ledger.never_together()
    rated = [jobs.wait(run.id, 30) for run in jobs.enqueue_many(["record"] * 3, rate="1/200ms")]
    starts = sorted(run.attempts[0].started_at for run in rated)
    assert (starts[2] - starts[0]).total_seconds() >= 0.4

    for prefix in homes:
        assert (
            cli(
                "upsert", "orphan-files", "--cron", "* * * * * *", "--task", "record", "--prefix", prefix
            ).returncode
            == 0
        )
        wait_for(lambda prefix=prefix: Scheduler(url, prefix).get_schedule("orphan-files").last_success)
        assert {key.partition(b":")[0] for key in homes[prefix].redis.scan_iter()} == {
            b"{%s}" % prefix.encode()
        }
    plain_job(url)
    assert cli("check").returncode == 0
    jobs.enqueue("hopeless")
    assert webhook.wait("failed")["schedule"] == "hopeless"
    dashboard = dashboard_client(url)
    assert all(word in dashboard.get("/").text for word in ("orphan-files", "the account is closed"))
    assert [process.stop() for process in members] == [0] * 6


@pytest.mark.long
def test_ways_to_name_a_cluster_and_mistakes(cluster, url, cli, ticker, worker):
    async def read(server):
        async with AsyncScheduler(server) as jobs:
            return [each.id for each in await asyncio.gather(*(jobs.get_schedule("a") for _ in range(200)))]

    with RedisCluster.from_url(url, decode_responses=True) as own, Scheduler(own) as jobs:
        jobs.upsert_schedule("a", cron="@yearly")
    for server in (url, redis.asyncio.RedisCluster.from_url(url), redis.asyncio.Redis.from_url(url)):
        assert asyncio.run(read(server)) == ["a"] * 200
    assert "@yearly" in cli("list", "--url", url.replace("//", "//127.0.0.1:1,")).stdout
    mistake = cli("list", env={"RQ_KEY_PREFIX": "rq"})
    assert (mistake.returncode, "set it to {jobs}:rq" in mistake.stderr) == (2, True)
    assert "end the URL in /0" in cli("list", "--url", f"{url}/3").stderr

    as_user = {"JOBS_REDIS_URL": url.replace("//", f"//jobtick:{PASSWORD}@")}
    for node in cluster.nodes:
        node.redis.execute_command("ACL", "SETUSER", "jobtick", *documented_rules()[0], "-info")
    assert "+cluster|slots" in cli("list", env=as_user).stderr
    for node in cluster.nodes:
        node.redis.execute_command("ACL", "SETUSER", "jobtick", *documented_rules()[2])
    ticker(env=as_user), worker(env=as_user)
    assert cli("enqueue", "record", "--wait", env=as_user).returncode == 0


@pytest.mark.long
def test_no_script_starts_while_its_slot_moves_and_a_call_waits_for_the_end(cluster, jobs, monkeypatch):
    rig, source = Rig(jobs), cluster.primary_of("jobs")
    target = cluster.other_than(source)
    jobs.upsert_schedules(Schedule(f"s{number}", every="1m") for number in range(3))
    rig.tick()
    before, steps = contents(source.redis), cluster.move("jobs", target, keys_at_once=1)
    with monkeypatch.context() as patch:
        patch.setattr(session, "REDIRECTED_FOR", 0)
        for _ in before:
            next(steps)
            with pytest.raises(UnavailableError, match="is moving the slot"):
                jobs.enqueue("t")
    with ThreadPoolExecutor(1) as thread:
        source.redis.config_resetstat()
        call = thread.submit(jobs.get_schedule, "s0")
        wait_for(lambda: source.redis.info("errorstats"))
        list(steps)
        assert call.result().id == "s0"
    assert contents(target.redis).keys() == before.keys()
    assert len(rig.work()) == 3


@pytest.mark.slow
@pytest.mark.parametrize("replicas", [True])
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_under_load_the_slot_moves_and_then_its_master_dies(
    cluster, url, jobs, ticker, worker, spawn, ledger, tmp_path, plain_job, fault
):
    """The URL names the node that dies."""
    target = cluster.other_than(cluster.primary_of("jobs"))
    members = [
        ticker(),
        ticker(),
        worker(concurrency=3),
        worker("--max-runs", 50),
        spawn("watch", "--interval", "1s"),
    ]
    fields = {"every": "200ms", "task": "record", "missed": "all", "overlap": "allow"}
    limits = [{}, {}, {"lock": "db"}, {"rate": "500/s"}]
    jobs.upsert_schedules(Schedule(f"s{number}", **fields, **limits[number % 4]) for number in range(20))
    spanning = jobs.enqueue("gated")
    ledger.wait(200)

    def slots():
        found = defaultdict(lambda: defaultdict(list))
        for entry in ledger.entries("start"):
            if entry["run"] != spanning.id:
                found[entry["schedule"]][round(entry["slot"] * 1000)].append(entry["run"])
        return found

    def catch_up(node):
        """No slot up to now is missing."""
        now = (node.redis.time()[0] + 1) * 1000
        wait_for(
            lambda: all(set(range(min(each), now, 200)) <= each.keys() for each in slots().values()),
            timeout=60,
        )

    steps = cluster.move("jobs", target, keys_at_once=3)
    next(steps), next(steps)
    members[0].wait_for_output("is moving the slot")  # a move that outlasts every process's patience
    list(steps)
    catch_up(target)
    assert {len(runs) for each in slots().values() for runs in each.values()} == {1}
    plain_job(url)

    witness = cluster.other_than(target)
    os.kill(target.server.pid, fault)
    wait_for(lambda: cluster.primary_of("jobs", witness) is not target, "the failover", 60)
    heir = cluster.primary_of("jobs", witness)
    catch_up(heir)
    (tmp_path / "gate").touch()
    with suppress(StoreError):  # its first call to a frozen master times out
        jobs.get_run(spanning.id)
    assert len(wait_for_state(jobs, spanning, "succeeded").attempts) == 1
    # The replica may lack the last writes, so a slot may have run twice, but only ever under one id.
    assert {len(set(runs)) for each in slots().values() for runs in each.values()} == {1}
    os.kill(target.server.pid, signal.SIGKILL)
    plain_job(heir.url)
    assert [process.stop() for process in members] == [0] * 5
    assert not any(
        word in each.output for each in members for word in ("repaired", "Traceback", "child-died")
    )
    with Untagged.from_url(heir.url) as node:
        assert (invariants.faults(node), node.exists("jobs:suspects")) == ([], 0)
