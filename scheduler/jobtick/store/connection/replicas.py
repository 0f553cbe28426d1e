"""Waits until a replica has a change, so that a failover loses nothing that has been answered."""

import time
from collections.abc import Generator
from math import inf
from typing import Any

from redis import exceptions

from jobtick.store.connection.explaining import SilentReplicaError, UnconfirmedError, is_refusal
from jobtick.store.connection.steps import Command, Pipeline, Probe, as_dict, parse_info

# In seconds: how long a change waits for a replica, and how long "there is none" is believed.
PATIENCE = 2.0
_BELIEVED_FOR = 1.0
# A wait is cut into parts, so that a replica which has gone is noticed.
WAIT = (b"WAIT", b"1", b"100")
_INFO = (b"INFO", b"replication")
# A sentinel's flags for a master that it is replacing, or may be about to.
_IN_DOUBT = {b"failover_in_progress", b"s_down", b"disconnected"}
_DEPOSED = "a replica is taking over from this master"


def has_replica(info: dict[str, str]) -> bool:
    return any(name.startswith("slave") and "state=online" in facts for name, facts in info.items())


def _waiting(meta: bytes) -> tuple[Command, ...]:
    """WAIT covers only what precedes its connection's latest write, so one is made.

    A request that is answered from its receipt, or finds its change made already, writes nothing of its own.
    """
    return (b"HSET", meta, b"confirming", b"1"), WAIT


class Replicas:
    """What a session knows of its master's replicas. Its commands go with a script, in the same round trip."""

    def __init__(self, wanted: bool) -> None:
        self._online = False
        self._look_at = 0.0 if wanted else inf

    def doubt(self) -> None:
        """After a failure, the next connection may lead to another server."""
        if self._look_at < inf:
            self._look_at = 0.0

    def commands(self, meta: bytes) -> tuple[Command, ...]:
        """Those that follow a script whose change is to be confirmed. `meta` is that key's name."""
        if self._online:
            return _waiting(meta)
        return (_INFO,) if time.monotonic() >= self._look_at else ()

    def confirm(
        self, client: Any, connection: Any, meta: bytes, replies: list[Any], sent_at: float, patience: float
    ) -> Generator[Pipeline | Probe, Any, None]:
        """Given the replies to `commands`. Raises `UnconfirmedError` if a failover could still lose the change."""
        deadline = time.monotonic() + patience
        while True:
            reply, waited = replies[-1], len(replies) > 1
            if waited and reply == 0:
                [reply] = yield Pipeline(connection, (_INFO,))
            elif waited and not isinstance(reply, Exception):
                return
            if isinstance(reply, Exception):
                if "replica instances" in str(reply):  # it has been demoted since the script
                    raise UnconfirmedError(_DEPOSED)
                if not is_refusal(reply):
                    raise reply
                break
            info = parse_info(reply)
            if info.get("role") == "slave":
                raise UnconfirmedError(_DEPOSED)
            online = has_replica(info)
            if not online and not (yield from _may_be_replaced(client, connection)):
                break
            self._online = True
            if waited and time.monotonic() >= deadline:
                if online:
                    raise SilentReplicaError(f"no replica has confirmed it within {PATIENCE:g} s")
                raise UnconfirmedError("a replica may be taking over from this master")
            replies = yield Pipeline(connection, _waiting(meta))
        # From the sending, since a process may be slow to read the answer.
        self._online, self._look_at = False, sent_at + _BELIEVED_FOR


def _may_be_replaced(client: Any, connection: Any) -> Generator[Probe, Any, bool]:
    """A master that has just restarted, or whose replica has been promoted, looks like one that has none.

    Only the sentinels can tell. Raises `UnconfirmedError` if they already name another.
    """
    pool = client.connection_pool
    if not (manager := getattr(pool, "sentinel_manager", None)):
        return False
    epochs = {True: -1, False: -1}  # the latest in which this server is the master, and in which another is
    in_doubt = False
    for sentinel in list(manager.sentinels):
        masters = yield Probe(sentinel, (b"SENTINEL", b"MASTERS"))
        for view in map(
            as_dict, () if isinstance(masters, exceptions.RedisError | OSError | None) else masters
        ):
            if view[b"name"].decode() == pool.service_name:
                host = getattr(manager, "_force_master_ip", None) or view[b"ip"].decode()
                is_this = (host, int(view[b"port"])) == (connection.host, int(connection.port))
                if is_this and int(view[b"num-slaves"]) and _IN_DOUBT & {*view[b"flags"].split(b",")}:
                    in_doubt = True
                epochs[is_this] = max(epochs[is_this], int(view[b"config-epoch"]))
    if epochs[False] > epochs[True]:
        raise UnconfirmedError(_DEPOSED)
    return in_doubt
