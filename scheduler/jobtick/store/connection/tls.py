"""What a server's certificate must say, whichever version of redis-py is installed."""

import ipaddress
import ssl
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import redis
import redis.asyncio


def checking_names(options: Mapping[str, Any]) -> dict[str, Any]:
    """Before 6.0, redis-py takes a certificate for any name unless it is told not to."""
    return {"ssl_check_hostname": options.get("ssl_cert_reqs") != "none", **options}


def for_announced(kind: type, hosts: Iterable[str]) -> type:
    """The class of connection for a node that a cluster or a sentinel has announced.

    They announce IP addresses, which a certificate seldom has. So one for a name among the URL's `hosts` will do.
    """
    return _with_names(kind, tuple(host for host in dict.fromkeys(hosts) if not _is_address(host)))


@cache
def _with_names(kind: type, names: tuple[str, ...]) -> type:
    base = _Blocking if issubclass(kind, redis.SSLConnection) else _Async
    return type(kind.__name__, (base, kind), {"_url_names": names}) if names else kind


def _is_address(host: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(host))
    return False


class _Blocking(redis.SSLConnection):
    _url_names: tuple[str, ...]

    def _connect(self) -> Any:
        address = self.host
        for name in self._url_names if _is_address(address) else ():
            with redis.Connection._connect(self) as plain, suppress(ssl.SSLCertVerificationError):  # type: ignore[no-untyped-call]
                self.host = name
                try:
                    return self._wrap_socket_with_ssl(plain)  # type: ignore[no-untyped-call]
                finally:
                    self.host = address
        return super()._connect()  # type: ignore[no-untyped-call]


class _Async(redis.asyncio.SSLConnection):
    _url_names: tuple[str, ...]
    _expected_name: str

    async def _connect(self) -> None:
        for name in self._url_names if _is_address(self.host) else ():
            self._expected_name = name
            with suppress(ssl.SSLCertVerificationError):
                await super()._connect()  # type: ignore[no-untyped-call]
                return
        self._expected_name = self.host
        await super()._connect()  # type: ignore[no-untyped-call]

    def _connection_arguments(self) -> Mapping[str, Any]:
        return {**super()._connection_arguments(), "server_hostname": self._expected_name}
