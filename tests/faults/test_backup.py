"""Backup and restore, with the commands of the production page."""

import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from jobtick import Scheduler
from jobtick.runtime.embedded import server_program
from support.cluster import Cluster
from support.waiting import wait_for, wait_for_state

PAGE = Path(__file__).parents[2] / "docs/how-to/production.md"


def run_documented(start, server):
    """Run the page's block that starts with these words, in the server's data folder."""
    [block] = re.findall(rf"```sh\n *({start}.*?)```", PAGE.read_text(), re.DOTALL)
    client = server_program().with_name(server_program().name.replace("server", "cli"))
    script = block.replace("redis-cli", f"'{client}' -s {server.url.removeprefix('unix://')}")
    return subprocess.check_output(["sh", "-ec", script], cwd=server.folder, text=True, timeout=60)


@pytest.fixture
def server(start_server):
    return start_server("--repl-diskless-sync-delay", 0)


@pytest.mark.long
def test_a_restore_repeats_the_work_since_the_backup_and_forgets_the_changes(
    server, ticker, worker, spawn, cli, webhook, ledger, tmp_path
):
    def start():
        watch = ("watch", "--interval", "200ms", "--notify", webhook.url)
        return [ticker(), worker("--lease", "2s", "jobs", concurrency=2), spawn(*watch)]

    def told(schedule):
        return [each["state"] for each in webhook.alerts("failed") if each["schedule"] == schedule]

    def fail(schedule):
        jobs.upsert_schedule(schedule, cron="@yearly", task="hopeless")
        jobs.trigger(schedule)
        wait_for(lambda: told(schedule))

    def starts():
        return Counter(entry["run"] for entry in ledger.entries("start"))

    with Scheduler(server.url) as jobs:
        members = start()
        fail("before")
        running, waiting = jobs.enqueue("gated"), jobs.enqueue("record", queue="later")
        wait_for_state(jobs, running, "running")
        jobs.upsert_schedule("ticking", every="1s", task="record", missed="all")
        wait_for(lambda: jobs.get_schedule("ticking").last_success)
        run_documented("redis-cli --rdb", server)

        known = {run.id for run in jobs.runs("ticking")}
        (tmp_path / "gate").touch()
        members.append(worker("later"))
        for run in (running, waiting):
            wait_for_state(jobs, run, "succeeded")
        slot, *_ = wait_for(lambda: {run.id for run in jobs.runs("ticking")} & starts().keys() - known)
        fail("after")
        assert [process.stop() for process in members] == [0] * 4

        server.stop()
        run_documented("mkdir replaced", server)
        server.start()
        assert {each.id for each in jobs.get_schedules()} == {"before", "ticking"}
        start(), worker("later")
        first, _ = wait_for_state(jobs, running, "succeeded").attempts
        assert first.error.startswith(
            ("The worker was killed", "The worker stopped renewing")
        )  # whichever is seen first
        wait_for(lambda: [starts()[id] for id in (running.id, waiting.id, slot)] == [2, 2, 2])
        jobs.upsert_schedule("before", cron="@yearly", task="record")
        jobs.trigger("before")
        wait_for(lambda: "resolved" in told("before"))
        assert (told("before"), told("after")) == (["firing", "resolved"], ["firing"])
        wait_for(lambda: cli("check").returncode == 0)


@pytest.mark.long
def test_a_new_server_ignores_dump_rdb_and_takes_the_documented_restore(server, jobs, start_server):
    jobs.upsert_schedule("a", every="1h")
    run_documented("redis-cli --rdb", server)
    new = start_server()

    def restarted():
        new.start()
        with Scheduler(new.url) as there:
            found = [each.id for each in there.get_schedules()]
            there.upsert_schedule("b", every="1h")
        new.stop()
        return found

    new.stop()
    for name in ("backup.rdb", "dump.rdb"):
        shutil.copy(server.folder / "backup.rdb", new.folder / name)
    assert restarted() == []
    run_documented("mkdir replaced", new)
    assert [restarted(), restarted()] == [["a"], ["a", "b"]]


@pytest.mark.long
def test_restoring_one_master_of_a_cluster_leaves_the_prefixes_of_the_others(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), replicas=True) as cluster:
        master, other = cluster.primary_of("jobs"), cluster.primary_of("billing")
        replica = cluster.nodes[3 + cluster.masters.index(master)]
        assert f"127.0.0.1:{master.port}" in run_documented("redis-cli EXISTS", other.server)
        assert run_documented("redis-cli EXISTS", master.server) == "0\n"
        with Scheduler(other.url) as jobs, Scheduler(other.url, "billing") as billing:
            jobs.upsert_schedule("before", every="1h")
            run_documented("redis-cli --rdb", master.server)
            for each in (jobs, billing):
                each.upsert_schedule("after", every="1h")
            keys = master.redis.dbsize()
            jobs.enqueue("record")
            wait_for(lambda: replica.redis.dbsize() > keys)

            replica.server.stop(), master.server.stop()
            run_documented("mkdir replaced", master.server)
            master.server.start(), replica.server.start()
            wait_for(lambda: all(b"state:ok" in node.cluster("INFO") for node in cluster.masters))
            assert [each.id for each in jobs.get_schedules()] == ["before"]
            assert [each.id for each in billing.get_schedules()] == ["after"]
            wait_for(lambda: set(replica.redis.keys()) == set(master.redis.keys()))
