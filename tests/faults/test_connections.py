"""Ways to reach a server, and servers that must be refused."""

import asyncio
import re
import socket
from contextlib import suppress
from pathlib import Path

import pytest
import redis.asyncio
from redis import Redis, RedisCluster
from rq import Queue
from rq.serializers import JSONSerializer

from jobtick import AsyncScheduler, Scheduler, StoreError
from support.processes import free_port
from support.waiting import wait_for, wait_for_state

ROOT = Path(__file__).parents[2]
PASSWORD = "correct-horse"


def documented_rules():
    """The arguments of each ACL SETUSER in the production page."""
    page = (ROOT / "docs" / "production.md").read_text().replace("\\\n", " ")
    lines = re.findall(r"ACL SETUSER jobtick (.*)", page)
    return [line.replace("'", "").replace("PASSWORD", PASSWORD).split() for line in lines]


@pytest.fixture
def acl_url(redis, url):
    redis.execute_command("ACL", "SETUSER", "jobtick", *documented_rules()[0])
    return url.replace("unix://", f"unix://jobtick:{PASSWORD}@")


def denied(redis):
    """redis-py names itself to the server with CLIENT, and goes on when that is refused."""
    return [entry["object"] for entry in redis.acl_log() if not entry["object"].startswith("client")]


def test_the_documented_acl_has_the_commands_of_the_scripts_and_the_connections(redis):
    scripts = "".join(file.read_text() for file in (ROOT / "scheduler/jobtick/store/lua").rglob("*.lua"))
    words = {word.lower() for word in re.findall("'([A-Z]+)'", scripts)}
    used = words & redis.command().keys()
    direct = {"eval", "evalsha", "info", "select", "subscribe", "blmove"}
    assert {rule[1:] for rule in documented_rules()[0] if rule.startswith("+")} == used | direct


def test_a_user_with_the_documented_acl_can_do_everything(
    redis, acl_url, ticker, worker, spawn, cli, webhook
):
    as_user = {"JOBS_REDIS_URL": acl_url}
    members = [ticker(env=as_user), worker(env=as_user)]
    members.append(spawn("watch", "--interval", "1s", "--notify", webhook.url, env=as_user))
    members[-1].wait_for_output("started")
    with Scheduler(acl_url) as jobs:
        jobs.upsert_schedule("a", every="1h", task="flaky", args=[2], attempts=2, backoff="100ms", lock="db")
        webhook.wait("failed")
        run = wait_for_state(jobs, jobs.retry("a"), "succeeded")
        assert "failure number 1" in jobs.logs(run.id, 1)
        assert [each.id for each in jobs.get_schedules()] == ["a"]
        jobs.pause("a")
        assert cli("check", env=as_user).returncode == 0
        assert jobs.remove_schedule("a")
    assert all(process.stop() == 0 and PASSWORD not in process.output for process in members)
    assert denied(redis) == []


def test_the_documented_additions_cover_plain_rq_jobs(redis, acl_url, worker):
    redis.execute_command("ACL", "SETUSER", "jobtick", *documented_rules()[1])
    worker(env={"JOBS_REDIS_URL": acl_url})
    queue = Queue("jobs", connection=redis, serializer=JSONSerializer)
    failing, job = queue.enqueue("faults.tasks.plain_failure"), queue.enqueue("faults.tasks.add", 2, 3)
    wait_for(lambda: denied(redis) or job.get_status() == "finished")
    assert denied(redis) == []
    assert (failing.get_status(), job.return_value()) == ("failed", 5)


def test_a_wrong_password_is_refused_and_not_shown(acl_url, cli):
    result = cli("ticker", "--url", acl_url.replace(PASSWORD, "wrong-horse"))
    assert result.returncode == 1
    assert "refused the login" in result.stderr
    assert "wrong-horse" not in result.stdout + result.stderr


CLIENTS = pytest.mark.parametrize(
    "options",
    [{"decode_responses": decode, "protocol": protocol} for decode in (False, True) for protocol in (2, 3)],
)


@CLIENTS
def test_a_users_own_client(url, options):
    with Redis.from_url(url, **options) as client:
        with Scheduler(client) as jobs:
            assert jobs.upsert_schedule("größe", every="1h", args=["ü"]).status == "created"
            assert list(jobs.get_schedule("größe").args) == ["ü"]
            assert [jobs.trigger("größe")] == jobs.runs("größe")
            assert "no-ticker" in {problem.kind for problem in jobs.check()}
        assert client.echo("mine") == ("mine" if options["decode_responses"] else b"mine")


@CLIENTS
def test_a_users_own_async_client(url, options):
    async def use():
        async with redis.asyncio.Redis.from_url(url, **options) as client:
            async with AsyncScheduler(client) as jobs:
                assert (await jobs.upsert_schedule("größe", every="1h", args=["ü"])).status == "created"
                assert list((await jobs.get_schedule("größe")).args) == ["ü"]
                assert [await jobs.trigger("größe")] == await jobs.runs("größe")
                assert "no-ticker" in {problem.kind for problem in await jobs.check()}
            assert await client.echo("mine") == ("mine" if options["decode_responses"] else b"mine")

    asyncio.run(use())


def test_a_request_whose_reply_is_lost_is_applied_once(jobs, proxy):
    async def enqueue():
        async with AsyncScheduler(proxy.url) as other:
            return await other.enqueue("record")

    with Scheduler(proxy.url) as other:
        proxy.drop_reply()
        first = other.enqueue("record")
    proxy.drop_reply()
    second = asyncio.run(enqueue())
    assert proxy.replies_dropped == 2
    assert {run.id for run in jobs.runs("record")} == {first.id, second.id}


def is_free(port):
    with socket.socket() as probe, suppress(OSError):
        probe.bind(("127.0.0.1", port))
        return True
    return False


def test_redis_cluster_is_refused(start_server, cli):
    # A node also listens 10,000 ports higher.
    port = next(port - 10_000 for port in iter(free_port, None) if is_free(port - 10_000))
    server = start_server("--port", port, "--cluster-enabled", "yes", "--cluster-announce-ip", "127.0.0.1")
    for command in ("ticker", "worker", "list"):
        result = cli(command, "--url", f"redis://127.0.0.1:{port}/0")
        assert result.returncode == 1
        assert "cannot use Redis Cluster" in result.stderr
    with Redis.from_url(server.url) as node:
        node.execute_command("CLUSTER ADDSLOTS", *range(16384))
        assert node.dbsize() == 0
    with (
        RedisCluster("127.0.0.1", port) as client,
        pytest.raises(StoreError, match="cannot use Redis Cluster"),
    ):
        Scheduler(client)
    with pytest.raises(StoreError, match="cannot use Redis Cluster"):
        AsyncScheduler(redis.asyncio.RedisCluster("127.0.0.1", port))


def test_a_server_that_reports_too_old_a_version_is_refused(redis, proxy):
    def as_6_0(match):
        return b"redis_version:" + b"6.0.9".ljust(len(match[1]), b"9")

    proxy.edit_reply = lambda data: re.sub(rb"redis_version:([\d.]+)", as_6_0, data)
    with pytest.raises(StoreError, match=r"is version 6\.0\.9+\. Upgrade it to 6\.2"):
        Scheduler(proxy.url).upsert_schedule("a", every="1h")
    assert redis.dbsize() == 0
