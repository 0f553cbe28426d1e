"""A real cluster on the loopback address, and the steps by which an operator moves a slot."""

from contextlib import ExitStack
from itertools import pairwise
from typing import NamedTuple

from redis import Redis
from redis.client import Pipeline
from redis.crc import key_slot

from jobtick.runtime.embedded import EmbeddedServer
from support.processes import free_port, is_free
from support.waiting import wait_for


class Node(NamedTuple):
    server: EmbeddedServer
    port: int
    redis: Redis
    id: str

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}"

    def cluster(self, *words):
        return self.redis.execute_command("CLUSTER", *words)


class Cluster(ExitStack):
    """Three masters, and with `replicas` one for each."""

    def __init__(self, folder, replicas=False, options=()):
        super().__init__()
        self.nodes = [self._start(folder / str(number), options) for number in range(6 if replicas else 3)]
        self.masters = self.nodes[:3]
        for epoch, (node, (first, end)) in enumerate(
            zip(self.masters, pairwise([0, 5461, 10923, 16384]), strict=True), 1
        ):
            node.cluster("SET-CONFIG-EPOCH", epoch)
            node.cluster("ADDSLOTS", *range(first, end))
        for place, node in enumerate(self.nodes):
            for other in self.nodes[:place]:
                node.cluster("MEET", "127.0.0.1", other.port)
        for node in self.nodes:
            wait_for(lambda node=node: self._knows_all(node), "the nodes to meet")
        for replica, master in zip(self.nodes[3:], self.masters, strict=False):
            replica.cluster("REPLICATE", master.id)
        for replica in self.nodes[3:]:
            wait_for(lambda node=replica: node.redis.info("replication")["master_link_status"] == "up")
        for node in self.nodes * replicas:
            wait_for(lambda node=node: node.cluster("NODES").count(b"slave") == 3, "the replicas to be known")

    def _start(self, folder, options):
        # A node also listens 10,000 ports higher.
        port = next(port - 10_000 for port in iter(free_port, None) if is_free(port - 10_000))
        settings = (
            f"--port {port} --cluster-enabled yes --cluster-node-timeout 2000 --repl-diskless-sync-delay 0"
        )
        server = self.enter_context(EmbeddedServer(folder, options=[*settings.split(), *options]))
        redis = self.enter_context(Redis.from_url(server.url))
        return Node(server, port, redis, redis.execute_command("CLUSTER", "MYID").decode())

    def _knows_all(self, node):
        table = node.cluster("NODES")
        return b"cluster_state:ok" in node.cluster("INFO") and all(
            each.id.encode() in table for each in self.nodes
        )

    def primary_of(self, prefix, asking=None):
        slot, slots = key_slot(prefix.encode()), (asking or self.nodes[0]).cluster("SLOTS")
        [port] = [master[1] for first, last, master, *_ in slots if first <= slot <= last]
        return next(node for node in self.nodes if node.port == port)

    def other_than(self, node):
        return next(each for each in self.masters if each is not node)

    def move(self, prefix, target, keys_at_once=10):
        """Yields once the move has begun, and after each lot of keys."""
        slot, source = key_slot(prefix.encode()), self.primary_of(prefix)
        target.cluster("SETSLOT", slot, "IMPORTING", source.id)
        source.cluster("SETSLOT", slot, "MIGRATING", target.id)
        yield
        while keys := source.cluster("GETKEYSINSLOT", slot, keys_at_once):
            source.redis.execute_command("MIGRATE", "127.0.0.1", target.port, "", 0, 5000, "KEYS", *keys)
            yield
        for node in (target, source, *self.masters):
            node.cluster("SETSLOT", slot, "NODE", target.id)


class Untagged(Redis):
    """A client for the node that has the prefix "jobs", which takes and gives keys as a single server names them."""

    def execute_command(self, command, *words, **options):
        reply = super().execute_command(command, *map(_tagged, words), **options)
        if command == "SCAN":
            return reply[0], [_untagged(key) for key in reply[1]]
        return [_untagged(key) for key in reply] if command == "KEYS" else reply

    def pipeline(self, transaction=True, shard_hint=None):
        return _UntaggedPipeline(self.connection_pool, self.response_callbacks, transaction, shard_hint)


class _UntaggedPipeline(Pipeline):
    def execute_command(self, command, *words, **options):
        return super().execute_command(command, *map(_tagged, words), **options)


def _tagged(word):
    text = word.decode(errors="replace") if isinstance(word, bytes) else word
    if isinstance(text, str) and text.startswith(("jobs:", "rq:")):
        return "{jobs}:" + text.removeprefix("jobs:")
    return word


def _untagged(key):
    return key.replace(b"{jobs}:rq:", b"rq:").replace(b"{jobs}:", b"jobs:")
