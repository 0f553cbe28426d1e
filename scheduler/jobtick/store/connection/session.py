"""What the blocking and the async link share: finding the server, encoding, and the estimate of its clock."""

import itertools
import re
import secrets
import time
from collections.abc import Generator
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import msgspec
from redis import exceptions

from jobtick.errors import StoreError, UnavailableError, printable
from jobtick.runtime.surroundings import surroundings
from jobtick.store.connection import append_only
from jobtick.store.connection.address import (
    Server,
    address_of,
    choose_prefix,
    choose_url,
    pools_of,
    reach,
    url_of,
)
from jobtick.store.connection.explaining import SilentReplicaError, explain, is_refused_login, redirection
from jobtick.store.connection.keys import Keys, keys_for
from jobtick.store.connection.replicas import PATIENCE, WAIT, Replicas, has_replica
from jobtick.store.connection.steps import Command, Pipeline, Probe, as_dict, parse_info
from jobtick.store.loader import bundle, file_of, has_receipts
from jobtick.store.scripts import Block, Call, Confirm, ServerFacts, Sleep

T = TypeVar("T")

OLDEST_SERVER = (6, 2)

# So many of a client's calls block on Redis at once, each on a connection. Any others look again after a pause.
MOST_BLOCKED = 32
UNBLOCKED_PAUSE = 0.5
# For how many seconds a call waits for one of its pool's connections, and for a slot that is moving.
CROWDED_FOR = 30.0
REDIRECTED_FOR = 5.0

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode
_request_numbers = itertools.count(1)


Search = Generator[Probe | Sleep, Any, T]


# By address: the session whose clock a test has moved. Every client of that server in this process shares it.
_clock_holders: "WeakValueDictionary[str, Session]" = WeakValueDictionary()


class Session:
    def __init__(self, server: Any, prefix: str | None, library: Any) -> None:
        self._owned = server is None or isinstance(server, str)
        self.server = choose_url(server) if self._owned else server
        self.prefix = choose_prefix(prefix)
        self._reached = reach(self.server, library)
        self.address = self._reached.address
        self.clustered = False
        self._fixed_time: int | None = None
        self._keys: Keys | None = None
        self._offset: float | None = None
        self._blocked: list[Block] = []
        self._replicas = Replicas(self._reached.options.wait_for_replica)
        self._eviction: str | None = None

    @property
    def fixed_time(self) -> int | None:
        """When set, scripts take this for the time, in ms. Tests move through days this way."""
        return (_clock_holders.get(self.address, self) if _clock_holders else self)._fixed_time

    @fixed_time.setter
    def fixed_time(self, time: int | None) -> None:
        self._fixed_time, _clock_holders[self.address] = time, self

    def _keep_clock_to_itself(self) -> None:
        """As it closes, since the address may serve another test next."""
        if _clock_holders.get(self.address) is self:
            del _clock_holders[self.address]

    @property
    def _clients(self) -> Server:
        return self._reached

    @property
    def client(self) -> Any:
        """A plain client for the server that has the prefix now."""
        return self._clients.client

    @property
    def keys(self) -> Keys:
        """Until a request has been answered, they are a single server's."""
        return self._keys or keys_for(self.prefix, tagged=False)

    def as_variables(self) -> dict[str, str]:
        """For another process to reach the same data."""
        url = self.server if self._owned else url_of(self.client, self._reached.options)
        return {"JOBS_REDIS_URL": url, "JOBS_PREFIX": self.prefix}

    def clock(self) -> int | None:
        """Redis's time in ms, erring on the early side, if any answer has told it yet."""
        if self.fixed_time is not None or self._offset is None:
            return self.fixed_time
        return int(time.monotonic() * 1000 + self._offset)

    def _arguments(self, call: Call, connection: Any) -> tuple[bytes, ...]:
        """All that follows the digest. The same are sent again after a lost reply, which tells the script so."""
        receipt = b""
        if has_receipts(call.script):
            if self._eviction:
                raise StoreError(f"Redis at {self.address} {self._eviction}")
            # A pool makes new connections after a fork, so no two senders share a name.
            receipt = vars(connection).get("jobtick_receipt", b"")
            if not receipt:
                receipt = connection.jobtick_receipt = b"receipt:" + secrets.token_hex(8).encode()
        fixed = b"" if (moved := self.fixed_time) is None else b"%d" % moved
        texts = [text.encode(errors="replace") for text in call.texts]
        request = _encode(call.request)
        keys, number = self.keys, b"%d" % next(_request_numbers)
        prefix, rq, file = self.prefix.encode(), keys.rq.encode(), file_of(call.script)
        return *keys.declared, prefix, fixed, request, receipt, number, rq, file, *texts

    def _confirming(self, call: Call) -> tuple[Command, ...]:
        """The commands that follow its script. With no replica, there mostly are none."""
        if call.confirm is Confirm.NEVER or not (call.confirm or has_receipts(call.script)):
            return ()
        commands = self._replicas.commands(self.keys.declared[1])
        return (*commands, append_only.INFO) if call.confirm is Confirm.WRITTEN else commands

    def _ask_and_confirm(
        self, client: Any, connection: Any, call: Call, arguments: Command, confirming: tuple[Command, ...]
    ) -> Generator[Pipeline | Probe | Sleep, Any, Any]:
        code, sent_at = bundle(), time.monotonic()
        for script in ((b"EVALSHA", code.digest), (b"EVAL", code.source)):
            raw, *replies = yield Pipeline(connection, ((*script, *arguments), *confirming), call.meanwhile)
            if not isinstance(raw, exceptions.NoScriptError):
                break
        if isinstance(raw, Exception):
            raise raw
        answer, needed = self._answer(raw), call.confirm is not Confirm.IF_PROMPT
        if call.confirm is Confirm.WRITTEN:
            yield from append_only.confirm(connection, replies.pop())
        if not replies:
            return answer
        try:
            yield from self._replicas.confirm(
                client, connection, arguments[1], replies, sent_at, PATIENCE * needed
            )
        except SilentReplicaError:
            if needed:
                raise
            answer["unconfirmed"] = True
        return answer

    def _disown(self, connection: Any) -> None:
        """A request that may be sent again on another connection takes this one's receipt with it."""
        if self.clustered:
            vars(connection).pop("jobtick_receipt", None)

    def _may_block(self) -> bool:
        """It leaves most of the pool to other calls."""
        return len(self._blocked) < min(MOST_BLOCKED, self.client.connection_pool.max_connections // 3)

    def _blocking_command(self, block: Block, connection: Any) -> tuple[bytes, ...]:
        """Moving a list's head onto itself takes nothing from others who wait. It ends before the socket gives up."""
        key = f"{self.keys.own}{block.key}".encode()
        seconds = min(block.seconds, (connection.socket_timeout or 10) * 0.6)
        return b"BLMOVE", key, key, b"LEFT", b"LEFT", b"%.3f" % max(seconds, 0.01)

    def _answer(self, raw: bytes) -> Any:
        answer = _decode(raw.decode(errors="replace"))
        if "now" in answer:
            self._offset = answer["now"] - time.monotonic() * 1000
        return answer

    def _describe(self) -> Search[ServerFacts]:
        raw = yield Probe(self.client, (b"INFO",))
        if isinstance(raw, Exception):
            raise self.explain(raw)
        info, options, lacks = parse_info(raw or b""), self._reached.options, None
        if options.wait_for_replica and not info:
            lacks = "INFO"
        elif options.wait_for_replica and has_replica(info) and (yield Probe(self.client, WAIT)) is None:
            lacks = "WAIT"
        return ServerFacts(info, None if options.allow_eviction else _eviction(info), lacks)

    def _locate(self) -> Search[None]:
        """Find out what the server is, before the first request."""
        if (test := surroundings.test()) and test.server == self.server:
            test.prepare()
        server, failure = self._clients, None
        for client in dict.fromkeys([*map(server.nodes.client, server.nodes.known), server.first]):
            info = yield from self._identify(client)
            if isinstance(info, Exception):
                failure = info
                continue
            self._vet(info)
            self.clustered = (
                "cluster" in (info.get("redis_mode"), info.get("server_mode"))
                or info.get("cluster_enabled") == "1"
            )
            keys = keys_for(self.prefix, tagged=self.clustered or server.options.hash_tags)
            if self.clustered:
                yield from self._find_primary(keys, client)
                if server.client is not client and isinstance(
                    own := (yield from self._identify(server.client)), dict
                ):
                    info = own
            elif client is not server.first:
                continue
            self._eviction = None if server.options.allow_eviction else _eviction(info)
            self._keys = keys
            return
        raise (
            self.explain(failure)
            if failure
            else StoreError("The URL names several servers, which are no cluster.")
        )

    def _identify(self, client: Any) -> Generator[Probe, Any, dict[str, str] | Exception]:
        answer = yield Probe(client, (b"INFO",))
        if answer is not None:
            return answer if isinstance(answer, Exception) else parse_info(answer)
        # INFO can be renamed away or forbidden. HELLO cannot be forbidden.
        answer = yield Probe(client, (b"HELLO",))
        if answer is None or isinstance(answer, Exception):
            return answer or {}
        return {"redis_mode": as_dict(answer).get(b"mode", b"").decode()}

    def _vet(self, info: dict[str, str]) -> None:
        if "sentinel_masters" in info or info.get("redis_mode") == "sentinel":
            raise StoreError(
                f"{self.address} is a sentinel. Use redis+sentinel://{self.address}/SERVICE as the URL."
            )
        version = info.get("redis_version")
        if version and tuple(map(int, re.findall(r"\d+", version))) < OLDEST_SERVER:
            raise StoreError(
                f"Redis at {self.address} is version {printable(version)}. Upgrade it to 6.2 or later."
            )

    def _find_primary(self, keys: Keys, first: Any = None) -> Search[None]:
        server = self._clients
        nodes = server.nodes
        for client in dict.fromkeys(filter(None, [first, *map(nodes.client, nodes.known), server.first])):
            slots = yield Probe(client, (b"CLUSTER", b"SLOTS"))
            if slots is None:
                raise StoreError(
                    f"Redis at {self.address} is a cluster, and this user may not ask where its slots are. "
                    "Grant +cluster|slots on every node."
                )
            if isinstance(slots, Exception):
                nodes.ask_last(client)
            elif primary := nodes.learn(slots, client, keys.slot):
                server.client = primary
                return
        raise UnavailableError(
            f'No node of the cluster at {self.address} that answers knows who serves the prefix "{self.prefix}", '
            f"which is in slot {keys.slot}."
        )

    def _recover(self, error: Exception, request: object, used: Any, since: float) -> Search[None]:
        """Ends when the request may be sent again, which has been failing since then. Otherwise it raises."""
        self._replicas.doubt()
        unreachable = isinstance(error, exceptions.ConnectionError | exceptions.TimeoutError | OSError)
        if not (self.clustered and (unreachable or redirection(error))) or is_refused_login(error):
            raise self.explain(error, request)
        waited = time.monotonic() - since
        if unreachable:
            self._clients.nodes.ask_last(used)
        if self.client is used and (unreachable or redirection(error) == "MOVED"):
            yield from self._find_primary(self.keys, None if unreachable else used)
        if waited > REDIRECTED_FOR or (unreachable and self.client is used):
            raise self.explain(error, request)
        if waited > 0.01 or self.client is used:
            yield Sleep(min(0.01 + waited / 4, 0.2))

    def _pools(self) -> list[Any]:
        """Those that are this session's to close."""
        clients = [*self._clients.nodes.clients.values(), *[self._clients.first] * self._owned]
        return [pool for client in clients for pool in pools_of(client)]

    def explain(self, error: Exception, request: object = None) -> StoreError:
        where = f"{self.address} (node {address_of(self.client)})" if self.clustered else self.address
        return explain(error, request, where, self.prefix)


def _eviction(info: dict[str, str]) -> str | None:
    if not (info.get("maxmemory_policy", "").startswith("allkeys-") and int(info.get("maxmemory", 0))):
        return None
    return (
        f"has maxmemory-policy {printable(info['maxmemory_policy'])}, so once it is full it deletes schedules and runs "
        "with no word. Set `maxmemory-policy noeviction`, or accept the risk with ?allow_eviction=true in the URL."
    )
