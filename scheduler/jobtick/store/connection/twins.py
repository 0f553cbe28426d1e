"""An async client for the server of a blocking one, for an `AsyncScheduler()` in a task whose worker was given that."""

import inspect
from typing import Any

import redis.asyncio

# The rest are objects that work only with blocking connections, or do not say where the server is.
_CARRIED = ("host", "port", "db", "username", "password", "credential_provider", "socket_timeout")


def async_twin(client: Any) -> Any:
    if not hasattr(client, "connection_pool"):  # any node of a cluster leads to the rest
        client = client.get_default_node().redis_connection
    pool = client.connection_pool
    options = _options(pool)
    if manager := getattr(pool, "sentinel_manager", None):
        sentinel = redis.asyncio.Sentinel([])
        sentinel.sentinels = [*map(async_twin, manager.sentinels)]
        return sentinel.master_for(pool.service_name, **options)
    return redis.asyncio.Redis(unix_socket_path=pool.connection_kwargs.get("path"), **options)


def _options(pool: Any) -> dict[str, Any]:
    given = pool.connection_kwargs
    options = {name: given[name] for name in _CARRIED if name in given}
    if issubclass(pool.connection_class, redis.SSLConnection):
        known = inspect.signature(redis.asyncio.SSLConnection).parameters
        options |= {name: given[name] for name in given if name.startswith("ssl_") and name in known}
        options["ssl"] = True
    return options
