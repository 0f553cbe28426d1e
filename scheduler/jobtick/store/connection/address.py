"""Which server to use, and how to make a client for it without ever showing its password."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from redis.backoff import NoBackoff

from jobtick.errors import ScheduleError, printable
from jobtick.model.values import check_prefix, invalid
from jobtick.runtime.embedded import find_dev_server
from jobtick.runtime.framework import framework
from jobtick.runtime.surroundings import surroundings
from jobtick.store.connection.cluster import Node, Nodes
from jobtick.store.connection.tls import checking_names, for_announced

DEFAULT_URL = "redis://localhost:6379/0"
TIMEOUTS = {"socket_connect_timeout": 3, "socket_timeout": 5}
# Before 8.0, redis-py sets no bound on a pool.
_DEFAULTS = {**TIMEOUTS, "max_connections": 100}
ESCAPING = "in a password, percent-encode all but letters and digits: % is %25, / is %2F, @ is %40, [ is %5B"


def choose_url(url: str | None = None) -> str:
    if (test := surroundings.test()) and surroundings.is_ambient(url):
        return str(test.server)
    return (
        url
        or framework.choice("URL")
        or os.environ.get("JOBS_REDIS_URL")
        or _platform_url()
        or find_dev_server(Path.cwd())
        or DEFAULT_URL
    ).strip()


def _platform_url() -> str:
    """A platform may own REDIS_URL and replace it at any time, so its options have a variable of their own."""
    url = os.environ.get("REDIS_URL", "")
    options = _more_options()
    return f"{url.strip()}{'&' if '?' in url else '?'}{options}" if url and options else url


def _more_options() -> str:
    return os.environ.get("JOBS_REDIS_OPTIONS", "").strip().lstrip("?")


def choose_prefix(prefix: str | None = None) -> str:
    if prefix is None:
        prefix = framework.choice("PREFIX") or os.environ.get("JOBS_PREFIX") or "jobs"
    return check_prefix(prefix)


class Options(NamedTuple):
    """Those of a URL's options that are jobtick's own."""

    hash_tags: bool = False  # wanted even if the server is no cluster
    wait_for_replica: bool = True
    allow_eviction: bool = False


def _own_options(query: str) -> tuple[Options, str]:
    """And the rest of the query."""
    own, rest = {}, []
    for option in query.split("&"):
        name, _, value = option.partition("=")
        if name not in Options._fields:
            rest.append(option)
        elif value.lower() in ("true", "false"):
            own[name] = value.lower() == "true"
        else:
            raise invalid(name, value, "use true or false")
    return Options(**own), "&".join(rest)


@dataclass
class Server:
    """What a URL, or a user's own client, leads to. Nothing has connected yet."""

    first: Any  # a plain client for the address that was given
    address: str
    nodes: Nodes  # of use if it proves to be a cluster
    options: Options = Options()  # noqa: RUF009 - it is immutable
    client: Any = field(init=False)  # a plain client for the server that has the prefix now

    def __post_init__(self) -> None:
        self.client = self.first


def pools_of(client: Any) -> list[Any]:
    """Its own pool, and those of its sentinels."""
    manager = getattr(client.connection_pool, "sentinel_manager", None)
    return [each.connection_pool for each in (client, *(manager.sentinels if manager else ()))]


def reach(server: Any, library: Any) -> Server:
    """`library` is `redis` or `redis.asyncio`."""
    if isinstance(server, str):
        address, mark, query = server.partition("?")
        options, query = _own_options(query)
        reached = _from_url(address + mark + query, library)
    else:
        options = _own_options(_more_options())[0]._replace(hash_tags=False)
        reached = _from_own_client(server, library)
    reached.options = options
    return reached


def _from_own_client(server: Any, library: Any) -> Server:
    if library.__name__ == "redis.asyncio" and not hasattr(server, "aclose"):
        from jobtick.store.connection.twins import async_twin

        server = async_twin(server)
    if hasattr(server, "connection_pool"):
        return _from_client(server, library)
    manager = server.nodes_manager
    seeds = [(each.host, each.port) for each in manager.startup_nodes.values()]
    address = printable(", ".join(f"{host}:{port}" for host, port in seeds[:3]))
    like = {
        **_DEFAULTS,
        **{name: each for name, each in server.get_connection_kwargs().items() if each is not None},
    }
    nodes = Nodes(library, address, like, seeds, manager.address_remap)
    return Server(nodes.client(seeds[0]), address, nodes)


def _from_client(client: Any, library: Any, others: Sequence[Node] = ()) -> Server:
    pool, address = client.connection_pool, address_of(client)
    like = {
        **pool.connection_kwargs,
        "connection_class": pool.connection_class,
        "max_connections": pool.max_connections,
    }
    return Server(client, address, Nodes(library, address, like, others))


def _from_url(url: str, library: Any) -> Server:
    try:
        parts = urlsplit(re.sub(r"^valkey", "redis", url, flags=re.IGNORECASE))
        if parts.scheme != "unix" and ("@" in parts.path or parts.fragment or not parts.netloc):
            raise ValueError("part of a password would be taken for the address")
        if parts.scheme != "unix" and "@" in parts.query and "=" not in parts.query.partition("@")[0]:
            raise ValueError("part of a password would be taken for the address")
        if parts.scheme in ("redis+sentinel", "rediss+sentinel"):
            return _from_client(_sentinel_client(parts.geturl(), library), library)
        if parts.scheme != "unix" and parts.path.strip("/"):
            int(parts.path.strip("/"))  # redis-py would fall back to database 0 with no word
        login, at, hosts = parts.netloc.rpartition("@")
        first, *others = hosts.split(",")
        given = library.connection.parse_url(f"{parts.scheme}://{login}{at}{first}{parts.path}?{parts.query}")
        pool = library.ConnectionPool(
            **_DEFAULTS | (checking_names(given) if parts.scheme == "rediss" else given)
        )
        client = library.Redis.from_pool(pool)
        pool.connection_class(**pool.connection_kwargs)  # meets unknown options now
        return _from_client(client, library, [_node(each, 6379) for each in others])
    except (ValueError, TypeError, library.RedisError):
        raise ScheduleError(
            "Invalid value for url, not shown since it may hold a password (use redis://host:6379/0, "
            "rediss://host:6379/0, unix:///path or redis+sentinel://host:26379,host:26379/service/0, with "
            f"options that redis-py knows; {ESCAPING})"
        ) from None


def _node(text: str, port: int) -> Node:
    parts = urlsplit(f"//{text}")
    if not parts.hostname:
        raise ValueError("no host")
    return parts.hostname, parts.port or port


def _sentinel_client(url: str, library: Any) -> Any:
    """For redis+sentinel://user:password@host:port,host:port/service/db?sentinel_password=..."""
    scheme, _, rest = url.partition("://")
    authority, _, rest = rest.partition("/")
    credentials, at, hosts = authority.rpartition("@")
    path, _, query = rest.partition("?")
    service, _, database = path.partition("/")
    if not service:
        raise ValueError("no service name")
    secure = scheme.startswith("rediss")
    extras = dict(parse_qsl(query))
    login = {name: extras.pop(f"sentinel_{name}", None) for name in ("username", "password")}
    master = f"redis://{credentials}{at}master/{int(database or 0)}?{urlencode(extras)}"
    options = {**_DEFAULTS, **library.connection.parse_url(master)}
    del options["host"]
    sentinels = [_node(host, 26379) for host in hosts.split(",")]
    if secure:
        kind = for_announced(library.sentinel.SentinelManagedSSLConnection, [host for host, _ in sentinels])
        options = checking_names({**options, "connection_class": kind})
    tls = {name: value for name, value in options.items() if name.startswith("ssl_")}
    # Before 8.2.1, redis-py would try a frozen sentinel again for 15 s before it asked the next.
    quick = {"socket_connect_timeout": 1, "socket_timeout": 1, "retry": library.retry.Retry(NoBackoff(), 0)}
    sentinel = library.Sentinel(sentinels, sentinel_kwargs={**quick, "ssl": secure, **login, **tls})
    return sentinel.master_for(unquote(service), **options)


def url_of(client: Any, options: Options) -> str:
    """For the server that a user's own client leads to now, as far as a URL can say it."""
    pool = client.connection_pool
    given = pool.connection_kwargs
    query = {name: str(value).lower() for name, value in options._asdict().items()} | {
        name: value
        for name, value in given.items()
        if isinstance(value, str | int)
        and (name in ("db", "username", "password") or name.startswith("ssl_"))
    }
    if path := given.get("path"):
        return f"unix://{quote(path)}?{urlencode(query)}"
    host, port = getattr(pool, "master_address", None) or (
        given.get("host", "localhost"),
        given.get("port", 6379),
    )
    scheme = "rediss" if "SSL" in pool.connection_class.__name__ else "redis"
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}?{urlencode(query)}"


def address_of(client: Any) -> str:
    """Where a client connects, for messages."""
    pool = client.connection_pool
    if hasattr(pool, "sentinel_manager"):
        sentinels = ", ".join(address_of(each) for each in pool.sentinel_manager.sentinels)
        return printable(f'service "{pool.service_name}" of the sentinels {sentinels}')
    options = pool.connection_kwargs
    return printable(options.get("path") or f"{options.get('host', 'localhost')}:{options.get('port', 6379)}")
