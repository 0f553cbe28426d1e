"""Ways to reach a server, and servers that must be refused."""

import asyncio
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import takewhile
from pathlib import Path
from urllib.parse import quote

import pytest
import redis.asyncio
from redis import Redis
from rq import Callback, Queue, Repeat, Retry
from rq.group import Group
from rq.job import Dependency
from rq.rate_limit import RateLimit
from rq.serializers import JSONSerializer

from jobtick import AsyncScheduler, Scheduler, StoreError
from support.kinds import at_both
from support.processes import BIN, free_port
from support.waiting import wait_for, wait_for_state

ROOT = Path(__file__).parents[2]
PASSWORD = "correct-horse"


def documented_rules():
    """The arguments of each ACL SETUSER in the production page."""
    page = (ROOT / "docs/how-to/production.md").read_text().replace("\\\n", " ")
    lines = re.findall(r"ACL SETUSER jobtick (.*)", page)
    return [line.replace("'", "").replace("PASSWORD", PASSWORD).split() for line in lines]


@pytest.fixture
def acl_url(redis, server):
    redis.execute_command("ACL", "SETUSER", "jobtick", *documented_rules()[0])
    return server.url.replace("unix://", f"unix://jobtick:{PASSWORD}@")


def denied(redis):
    """redis-py names itself to the server with CLIENT, and goes on when that is refused."""
    return [entry["object"] for entry in redis.acl_log() if not entry["object"].startswith("client")]


def test_the_documented_acl_has_the_commands_of_the_scripts_and_the_connections(redis):
    files = (ROOT / "scheduler/jobtick/store").rglob("*.lua")
    scripts = "".join(file.read_text() for file in files if "migrations" not in file.parts)
    words = {word.lower() for word in re.findall("'([A-Z]+)'", scripts)}
    used = words & redis.command().keys()
    direct = {"eval", "evalsha", "info", "select", "subscribe", "blmove", "wait"}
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


def use_rqs_features(queue, redis):
    """As a producer with the same ACL. `redis` is the administrator's client."""

    def until(condition):
        wait_for(lambda: denied(redis) or condition())
        assert denied(redis) == []

    def add(**options):
        return queue.enqueue("faults.tasks.add", 2, 3, **options)

    def fail(**options):
        return queue.enqueue("faults.tasks.plain_failure", **options)

    limit, group = RateLimit("api", 1), Group.create(queue.connection)
    callback = Callback("faults.tasks.plain_callback")
    # By itself, since in a shared process it would take other jobs with it.
    dying = queue.enqueue("os.abort", retry=Retry(max=1), rate_limit=limit)
    survivor = add(depends_on=Dependency([dying], allow_failure=True))
    until(lambda: survivor.get_status() == "finished")
    forgotten = [add(result_ttl=0), fail(failure_ttl=0), add(result_ttl=0, rate_limit=limit)]
    forgotten += group.enqueue_many(queue, [Queue.prepare_data("faults.tasks.add", (2, 3), result_ttl=0)])
    failing = [
        fail(retry=Retry(max=1), failure_ttl=600, on_failure=callback, rate_limit=limit),
        queue.enqueue("faults.tasks.plain_poll", job_timeout=1),
        dying,
    ]
    repeated = add(repeat=Repeat(times=2))
    succeeding = [
        add(result_ttl=-1, on_success=callback, at_front=True, ttl=600),
        add(job_id="once", unique=True),
        add(depends_on=repeated, rate_limit=limit),
        add(depends_on=Dependency(failing, allow_failure=True)),
        *group.enqueue_many(queue, [Queue.prepare_data("faults.tasks.add", (2, 3))]),
    ]
    later = [add(repeat=Repeat(times=1, interval=600)), fail(retry=Retry(max=1, interval=600))]
    until(lambda: all(job.get_status() == "finished" for job in succeeding))
    until(lambda: all(job.get_status() == "scheduled" for job in later))
    until(lambda: len(repeated.results()) == 3 and not redis.exists(*(job.key for job in forgotten)))
    assert {job.latest_result(timeout=1).return_value for job in succeeding} == {5}
    assert [job.get_status() for job in failing] == ["failed"] * 3
    assert [job.get_meta() for job in (failing[0], succeeding[0])] == [{"called": True}] * 2
    assert group.get_jobs() == succeeding[-1:]
    later[0].cancel(), later[1].delete(), failing[0].requeue()
    until(lambda: failing[0].get_status() == "failed")


@at_both
@pytest.mark.long
def test_the_documented_additions_cover_plain_rq_jobs(redis, acl_url, worker):
    redis.execute_command("ACL", "SETUSER", "jobtick", *documented_rules()[1])
    process = worker(env={"JOBS_REDIS_URL": acl_url})
    with Redis.from_url(acl_url) as producer:
        use_rqs_features(Queue("jobs", connection=producer, serializer=JSONSerializer), redis)
    assert (process.stop(), denied(redis)) == (0, [])


@pytest.mark.long
@pytest.mark.parametrize("queues", [["jobs"], ["jobs", "other"]], ids=["one queue", "two"])
def test_the_documented_additions_cover_a_stock_worker(
    redis, acl_url, jobs, processes, program_env, tmp_path, queues
):
    for rules in (documented_rules()[1], documented_rules()[3]):
        redis.execute_command("ACL", "SETUSER", "jobtick", *rules)
    argv = (BIN / "rq", "worker", "--url", acl_url, "--serializer", "json", "--with-scheduler", *queues)
    process = processes.start(*argv, env=program_env, cwd=tmp_path)
    with Redis.from_url(acl_url) as producer:
        queue = Queue("jobs", connection=producer, serializer=JSONSerializer)
        delayed = queue.enqueue_in(timedelta(seconds=1), "faults.tasks.add", 2, 3)
        use_rqs_features(queue, redis)
        assert delayed.latest_result(timeout=30).return_value == 5
    wait_for_state(jobs, jobs.enqueue("sample_tasks:record"), "succeeded")
    process.signal(signal.SIGTERM)
    # Its last command. It may then linger, since RQ closes a connection that another thread is reading.
    wait_for(lambda: not redis.pubsub_channels("rq:*"), "the worker to unsubscribe")
    assert denied(redis) == []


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


def test_1000_calls_at_once_and_200_threads_all_succeed(url, jobs):
    async def many():
        async with AsyncScheduler(url) as other:
            return await asyncio.gather(*(other.enqueue("t") for _ in range(1000)))

    assert len({run.id for run in asyncio.run(many())}) == 1000
    with Redis.from_url(url, max_connections=3) as small, ThreadPoolExecutor(200) as threads:
        for client in (jobs, Scheduler(small)):
            small.client_pause(300)  # so that every call is under way at once
            assert len(set(threads.map(client.enqueue, ["t"] * 400))) == 400


@pytest.mark.parametrize("gone", [("INFO",), ("INFO", "HELLO")])
def test_a_server_with_no_info(start_server, cli, gone):
    server = start_server(*(word for command in gone for word in ("--rename-command", command, "")))
    url = server.url + "?protocol=2" * ("HELLO" in gone)
    assert cli("upsert", "a", "--at", "2099-01-01", "--paused", "--url", url).returncode == 0
    assert cli("check", "--url", url).stdout.startswith("ok")


def test_a_valkey_url_and_a_password_escaped_as_the_error_says(start_server, cli):
    port, password = free_port(), "p%41[ ]/?#@,:&"
    start_server("--port", port, "--requirepass", password)
    refused = cli("list", "--url", f"valkey://:{password.partition('/')[0]}@127.0.0.1:{port}")
    assert "percent-encode all but letters and digits" in refused.stderr
    assert cli("list", "--url", f"valkey://:{quote(password, safe='')}@127.0.0.1:{port}").returncode == 0


@pytest.mark.single_server("in a cluster a script declares two")
def test_every_script_declares_a_key(redis, rig, jobs):
    with redis.monitor() as monitor:
        jobs.upsert_schedule("a", every="1h")
        rig.tick()
        rig.work()
        redis.echo("end")
        commands = [
            each["command"]
            for each in takewhile(lambda each: each["command"] != "ECHO end", monitor.listen())
        ]
    scripts = [each.split() for each in commands if each.startswith("EVALSHA")]
    assert {tuple(words[2:4]) for words in scripts} == {("1", "jobs:meta")}


@pytest.mark.single_server("a cluster has hash tags unasked")
def test_hash_tags_can_be_asked_for_behind_a_proxy(url, redis):
    Scheduler(f"{url}?hash_tags=true").enqueue("t")
    assert {key[:7] for key in redis.scan_iter()} == {b"{jobs}:"}


@pytest.mark.single_server("a cluster refuses a prefix with no hash tag")
def test_rq_key_prefix_is_honoured_and_a_process_without_it_is_told(redis, jobs, cli, worker, ticker):
    env = {"RQ_KEY_PREFIX": "app:rq"}
    worker(env=env), ticker(env=env)
    assert cli("enqueue", "record", "--wait", env=env).returncode == 0
    assert (redis.keys("rq:*"), redis.smembers("app:rq:queues")) == ([], {b"app:rq:queue:jobs"})
    assert cli("check", env=env).returncode == 0
    assert "same RQ_KEY_PREFIX" in next(each.message for each in jobs.check() if each.kind == "mismatched")
    assert cli("list", env={"RQ_KEY_PREFIX": "a b"}).returncode == 2


def test_the_client_needs_nothing_that_windows_lacks(url, tmp_path):
    program = f"""
import os, sys
sys.modules.update(dict.fromkeys(["fcntl", "pwd", "grp", "termios", "resource"]))
import random, threading, logging, concurrent.futures.thread, asyncio  # these ask for themselves
del os.fork, os.register_at_fork, os.geteuid, os.getuid
from jobtick import AsyncScheduler, Scheduler
Scheduler()
print(Scheduler({url!r}).upsert_schedule("a", every="1h").status)
"""
    (tmp_path / ".jobtick").mkdir()
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env={}, capture_output=True, text=True
    )
    assert (result.stderr, result.stdout) == ("", "created\n")


def test_a_server_that_reports_too_old_a_version_is_refused(redis, proxy):
    def as_6_0(match):
        return b"redis_version:" + b"6.0.9".ljust(len(match[1]), b"9")

    proxy.edit_reply = lambda data: re.sub(rb"redis_version:([\d.]+)", as_6_0, data)
    with pytest.raises(StoreError, match=r"is version 6\.0\.9+\. Upgrade it to 6\.2"):
        Scheduler(proxy.url).upsert_schedule("a", every="1h")
    assert redis.dbsize() == 0
