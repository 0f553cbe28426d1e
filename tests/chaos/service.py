"""The soak's Redis: a master, its replica and a sentinel, and the ways in which they fail.

A fault here takes several steps, so it is a generator that yields while it waits.
"""

import shutil
import signal
from contextlib import suppress

from redis import Redis, RedisError

from chaos.tasks import now
from jobtick.runtime.embedded import EmbeddedServer, server_program
from support.processes import free_port, signal_all
from support.proxy import Proxy
from support.reused_server import kill

OPTIONS = ["--appendfsync", "always", "--auto-aof-rewrite-min-size", "8mb", "--repl-diskless-sync-delay", "0"]
# For how many seconds any step may take.
PATIENCE = 60


def until(condition, what):
    deadline = now() + PATIENCE
    while True:
        with suppress(RedisError):
            if condition():
                return
        if now() > deadline:
            raise TimeoutError(f"Waited {PATIENCE} s for {what}.")
        yield from pause(0.1)


def pause(seconds):
    end = now() + seconds
    while now() < end:
        yield


class Node:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.redis = Redis("127.0.0.1", self.port, socket_timeout=1, retry=None)

    def start(self, master=None):
        following = ["--replicaof", "127.0.0.1", str(master.port)] if master else []
        self.server = EmbeddedServer(self.folder, options=[*OPTIONS, "--port", str(self.port), *following])
        self.server.start()

    def signal(self, number):
        signal_all([self.server.pid], number)

    def kill(self):
        kill(self.server)


class Service:
    def __init__(self, folder, processes, stack):
        self.nodes = first, second = Node(folder / "server-0"), Node(folder / "server-1")
        for node, master in ((first, None), (second, first)):
            node.start(master)
            stack.callback(node.kill)
        for _ in until(lambda: first.redis.info("replication")["connected_slaves"], "the replica"):
            pass
        self.port, self.socket = free_port(), f"{first.server.url}-sentinel"
        settings = folder / "sentinel.conf"
        settings.write_text(
            f"bind 127.0.0.1\nport {self.port}\nunixsocket {self.socket.removeprefix('unix://')}\n"
            f"sentinel monitor main 127.0.0.1 {first.port} 1\n"
            "sentinel down-after-milliseconds main 2000\nsentinel failover-timeout main 3000\n"
        )
        processes.start(server_program(), settings, "--sentinel").wait_for_output("+monitor")
        self.sentinel = Redis("127.0.0.1", self.port)
        self.url = f"redis+sentinel://127.0.0.1:{self.port}/main/0"

    def pair(self):
        """The master and the replica, as the sentinel has them."""
        port = self.sentinel.sentinel_master("main")["port"]
        return sorted(self.nodes, key=lambda node: node.port != port)

    def is_whole(self):
        """Whether a failover could begin now, and would find a replica that has been confirming writes."""
        master, replica = self.pair()
        disk = replica.redis.info(
            "persistence"
        )  # after a sync, its file is stale until it has been rewritten
        seen = [(each["port"], each["flags"]) for each in self.sentinel.sentinel_slaves("main")]
        return (
            self.sentinel.sentinel_master("main")["flags"] == "master"
            and seen == [(replica.port, "slave")]
            and master.redis.info("replication").get("slave0", {}).get("state") == "online"
            and replica.redis.info("replication").get("master_link_status") == "up"
            and not (disk["aof_rewrite_in_progress"] or disk["aof_rewrite_scheduled"])
        )

    def recover(self):
        yield from until(self.is_whole, "a master and its replica")
        yield from pause(2)  # clients notice a replica within a second, and their requests take time too

    def flush_scripts(self, seconds):
        self.pair()[0].redis.script_flush()
        yield

    def restart(self, seconds):
        """If it is away for long, the replica takes over."""
        master, replica = self.pair()
        master.kill()
        yield from pause(seconds)
        yield from until(
            lambda: "failover" not in self.sentinel.sentinel_master("main")["flags"], "a failover's end"
        )
        master.start(replica if self.pair()[0] is replica else None)
        yield from self.recover()

    def lose_master_with_replica_behind(self, seconds):
        """The replica stalls, and loses what it had yet to read as the master dies."""
        master, replica = self.pair()
        replica.signal(signal.SIGSTOP)
        yield from pause(min(seconds, 2))
        master.kill()  # first, or it would be left for a moment with no replica to wait for
        replica.kill()
        replica.start(master)
        yield from until(lambda: self.pair()[0] is replica, "the failover")
        master.start(replica)
        yield from self.recover()

    def freeze_master(self, seconds):
        """It wakes to take itself for the master still, and has clients that do too."""
        master, replica = self.pair()
        master.signal(signal.SIGSTOP)
        yield from until(lambda: self.pair()[0] is replica, "the failover")
        master.signal(signal.SIGCONT)
        yield from self.recover()

    def ask_for_failover(self, seconds):
        _, replica = self.pair()
        yield from until(
            lambda: self.sentinel.execute_command("SENTINEL FAILOVER", "main"), "a failover to begin"
        )
        yield from until(lambda: self.pair()[0] is replica, "the failover")
        yield from self.recover()

    def come_back_empty(self):
        master, replica = self.pair()
        for node in (master, replica):
            node.kill()
        for node in (master, replica):
            shutil.rmtree(node.folder)
            node.start(master if node is replica else None)


class Network:
    """One member's way to the service: a proxy for each server, whose ports the sentinel's answers are given."""

    def __init__(self, service):
        self._servers = [Proxy(node.server.url) for node in service.nodes]
        sentinel = Proxy(service.socket)
        self._all = [sentinel, *self._servers]
        self.url = f"redis+sentinel://127.0.0.1:{sentinel.port}/main/0"

        def lead_here(reply):
            for node, proxy in zip(service.nodes, self._servers, strict=True):
                reply = reply.replace(_as_reply(node.port), _as_reply(proxy.port))
            return reply

        sentinel.edit_reply = lead_here

    @property
    def replies_dropped(self):
        return sum(proxy.replies_dropped for proxy in self._servers)

    def do(self, fault, *args):
        for proxy in self._all:
            getattr(proxy, fault)(*args)

    def close(self):
        self.do("__exit__")


def _as_reply(port):
    return b"$%d\r\n%d\r\n" % (len(str(port)), port)
