"""Which server to use, and how to make a client for it without ever showing its password."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from jobtick.errors import ScheduleError, printable
from jobtick.model.values import check_prefix
from jobtick.runtime.embedded import find_dev_server

DEFAULT_URL = "redis://localhost:6379/0"
TIMEOUTS = {"socket_connect_timeout": 3, "socket_timeout": 5}


def choose_url(url: str | None = None) -> str:
    return (
        url
        or os.environ.get("JOBS_REDIS_URL")
        or os.environ.get("REDIS_URL")
        or find_dev_server(Path.cwd())
        or DEFAULT_URL
    ).strip()


def choose_prefix(prefix: str | None = None) -> str:
    return check_prefix((os.environ.get("JOBS_PREFIX") or "jobs") if prefix is None else prefix)


def make_client(url: str, library: Any) -> Any:
    """A client from `library`, which is `redis` or `redis.asyncio`. It connects at its first command."""
    try:
        parts = urlsplit(url)
        if parts.scheme != "unix" and ("@" in parts.path or parts.fragment or not parts.netloc):
            raise ValueError("part of a password would be taken for the address")
        if parts.scheme != "unix" and "@" in parts.query and "=" not in parts.query.partition("@")[0]:
            raise ValueError("part of a password would be taken for the address")
        if parts.scheme in ("redis+sentinel", "rediss+sentinel"):
            return _sentinel_client(url, library)
        if parts.scheme != "unix" and parts.path.strip("/"):
            int(parts.path.strip("/"))  # redis-py would fall back to database 0 with no word
        client = library.Redis.from_url(url, **TIMEOUTS)
        pool = client.connection_pool
        pool.connection_class(**pool.connection_kwargs)  # meets unknown options now
    except (ValueError, TypeError, library.RedisError):
        raise ScheduleError(
            "Invalid value for url, not shown since it may hold a password (use redis://host:6379/0, "
            "rediss://host:6379/0, unix:///path or redis+sentinel://host:26379,host:26379/service/0, with "
            "options that redis-py knows; in a password, write / ? # and @ as %2F %3F %23 and %40)"
        ) from None
    return client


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
    options = {**TIMEOUTS, **library.connection.parse_url(master)}
    del options["host"]
    tls = {name: value for name, value in options.items() if name.startswith("ssl_")}
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    sentinel = library.Sentinel(
        [(each.hostname, each.port or 26379) for each in addresses],
        sentinel_kwargs={"socket_connect_timeout": 1, "socket_timeout": 1, "ssl": secure, **login, **tls},
    )
    return sentinel.master_for(unquote(service), ssl=secure, **options)


def address_of(client: Any) -> str:
    """Where a client connects, for messages."""
    pool = client.connection_pool
    if hasattr(pool, "sentinel_manager"):
        sentinels = ", ".join(address_of(each) for each in pool.sentinel_manager.sentinels)
        return printable(f'service "{pool.service_name}" of the sentinels {sentinels}')
    options = pool.connection_kwargs
    return printable(options.get("path") or f"{options.get('host', 'localhost')}:{options.get('port', 6379)}")
