"""The nodes of a cluster, and a plain client for each. A prefix is in one slot, so one node at a time has all of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from jobtick.store.connection.steps import as_dict
from jobtick.store.connection.tls import for_announced

Node = tuple[str, int]

_OPTIONS = ("username", "password", "credential_provider", "db", "client_name", "protocol")
# The nodes last seen behind each address. A process that a worker forks thus starts though the URL's node is dead.
_seen: dict[str, tuple[Node, ...]] = {}


class Nodes:
    def __init__(
        self,
        library: Any,
        address: str,
        like: Mapping[str, Any],
        seeds: Sequence[Node],
        remap: Callable[[Node], Node] | None = None,
    ) -> None:
        """`like` has the options of the connections that the user has asked for."""
        self._library = library
        self._address = address
        self._seeds = tuple(seeds)
        self._remap = remap
        self._options = {
            name: value
            for name, value in like.items()
            if value is not None and (name in _OPTIONS or name.startswith(("socket_", "ssl_")))
        }
        kind = like.get("connection_class")
        self._secure = bool(like.get("ssl") or (kind and issubclass(kind, library.SSLConnection)))
        if self._secure:
            hosts = [like.get("host"), *(host for host, _ in seeds)]
            self._kind = for_announced(library.SSLConnection, filter(None, hosts))
        else:
            self._kind = library.Connection
            self._options = {name: value for name, value in self._options.items() if name[:4] != "ssl_"}
        self._most = like.get("max_connections")
        self.clients: dict[Node, Any] = {}

    @property
    def known(self) -> list[Node]:
        """In the order in which to ask them."""
        return list(dict.fromkeys([*_seen.get(self._address, ()), *self._seeds]))

    def client(self, node: Node) -> Any:
        if node not in self.clients:
            pool = self._library.ConnectionPool(
                connection_class=self._kind,
                max_connections=self._most,
                host=node[0],
                port=node[1],
                **self._options,
            )
            self.clients.setdefault(node, self._library.Redis(connection_pool=pool))
        return self.clients[node]

    def ask_last(self, client: Any) -> None:
        if self._address in _seen:
            _seen[self._address] = tuple(
                sorted(self.known, key=lambda node: self.clients.get(node) is client)
            )

    def learn(self, slots: Sequence[Any], asked: Any, slot: int) -> Any:
        """From a node's answer to CLUSTER SLOTS. Answers the client for the slot's primary, or `None`."""
        own_host = asked.connection_pool.connection_kwargs.get("host", "localhost")
        primary, nodes = None, []
        for first, last, *servers in slots:
            found = [self._node(each, own_host) for each in servers]
            nodes += found
            if first <= slot <= last:
                primary = found[0]
        if primary:
            _seen[self._address] = tuple(dict.fromkeys([primary, *nodes]))
        return primary and self.client(primary)

    def _node(self, server: Sequence[Any], own_host: str) -> Node:
        host, port, *rest = server
        details = as_dict(rest[1]) if len(rest) > 1 else {}
        # A certificate is for a name. A node that knows no address of its own is where it was asked.
        name = (self._secure and details.get(b"hostname")) or host
        node = (own_host if name in (None, b"", b"?") else name.decode(), int(port))
        return self._remap(node) if self._remap else node
