"""Runs operations on a blocking redis-py client."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

import redis
from hiredis import pack_command

from jobtick.errors import StoreError
from jobtick.store.connection.explaining import FAILURES, is_pool_full, is_refusal, is_stale
from jobtick.store.connection.session import CROWDED_FOR, UNBLOCKED_PAUSE, Probe, Search, Session, parse_info
from jobtick.store.loader import bundle
from jobtick.store.scripts import Block, Call, Info, Operation, Request, Sleep

T = TypeVar("T")


class Link(Session):
    """Safe to share between threads and across a fork, unless `pinned`.

    A pinned link keeps one connection to itself, which spares each call a trip through the pool.
    """

    def __init__(
        self,
        server: "str | redis.Redis | redis.RedisCluster | None" = None,
        prefix: str | None = None,
        *,
        pinned: bool = False,
    ):
        super().__init__(server, prefix, redis)
        self._pinned = pinned
        self._pinned_to: tuple[Any, Any] | None = None  # a client, and its connection

    def run(self, operation: Operation[T]) -> T:
        answer: Any = None
        while True:
            try:
                request = (
                    operation.throw(answer) if isinstance(answer, StoreError) else operation.send(answer)
                )
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            try:
                answer = self._serve(request)
            except StoreError as error:
                answer = error

    def close(self) -> None:
        """Close the connections, but for those of the user's own client."""
        self._keep_clock_to_itself()
        if pinned := self._pinned_to:
            self._pinned_to = None
            pinned[0].connection_pool.release(pinned[1])
        for pool in self._pools():
            pool.disconnect()

    def _serve(self, request: Request) -> Any:
        if isinstance(request, Sleep):
            return time.sleep(request.seconds)
        if not isinstance(request, Block):
            return self._send(request)
        if not self._may_block():
            return time.sleep(min(request.seconds, UNBLOCKED_PAUSE))
        self._blocked.append(request)
        try:
            return self._send(request)
        finally:
            self._blocked.pop()

    def _send(self, request: Call | Info | Block) -> Any:
        if self._keys is None:
            self._follow(self._locate())
        if isinstance(request, Info):
            info = self._probe(Probe(self.client, (b"INFO",)))
            if isinstance(info, Exception):
                raise self.explain(info)
            return parse_info(info or b"")
        arguments: tuple[bytes, ...] = ()
        failing_since = None
        while True:
            client, connection = self.client, None
            try:
                connection = self._take(client)
                arguments = arguments or (
                    self._arguments(request, connection) if isinstance(request, Call) else ()
                )
                try:
                    return self._ask(connection, request, arguments)
                except FAILURES as error:
                    if not is_stale(error):
                        raise
                    connection.disconnect()
                    connection.connect()
                    return self._ask(connection, request, arguments)  # scripts are safe to send twice
            except FAILURES as error:
                failure, failing_since = error, failing_since or time.monotonic()
                if connection:
                    self._disown(connection)
            finally:
                if connection:
                    self._give_back(client, connection)
            self._follow(self._recover(failure, request, client, failing_since))

    def _follow(self, search: Search) -> None:
        answer = None
        with suppress(StopIteration):
            while True:
                step = search.send(answer)
                answer = self._serve(step) if isinstance(step, Sleep) else self._probe(step)

    def _probe(self, probe: Probe) -> Any:
        try:
            connection = _connection_of(probe.client)
        except FAILURES as error:
            return error
        try:
            return _exchange(connection, probe.command)
        except FAILURES as error:
            return None if is_refusal(error) else error
        finally:
            probe.client.connection_pool.release(connection)

    def _ask(self, connection: Any, request: Call | Block, arguments: tuple[bytes, ...]) -> Any:
        if isinstance(request, Block):
            return _exchange(connection, self._blocking_command(request, connection))
        code = bundle()
        try:
            return self._answer(
                _exchange(connection, (b"EVALSHA", code.digest, *arguments), request.meanwhile)
            )
        except redis.exceptions.NoScriptError:
            return self._answer(_exchange(connection, (b"EVAL", code.source, *arguments)))

    def _take(self, client: Any) -> Any:
        if pinned := self._pinned_to:
            self._pinned_to = None
            if pinned[0] is client:
                return pinned[1]
            pinned[0].connection_pool.release(pinned[1])
        return _connection_of(client)

    def _give_back(self, client: Any, connection: Any) -> None:
        if self._pinned and connection._sock:
            self._pinned_to = client, connection
        else:
            client.connection_pool.release(connection)


def _connection_of(client: Any) -> Any:
    """A pool that is full raises. Asking again needs no lock, which a fork could copy while it is held.

    `BlockingConnectionPool` cannot take its place: a user's own client and Sentinel bring pools that raise.
    """
    waited = 0.0
    while True:
        try:
            return client.connection_pool.get_connection()
        except redis.ConnectionError as error:
            if waited > CROWDED_FOR or not is_pool_full(error):
                raise
            pause = min(0.001 + waited / 4, 0.05)
            time.sleep(pause)
            waited += pause


def _exchange(connection: Any, command: Any, meanwhile: Callable[[], object] | None = None) -> Any:
    try:
        connection.send_packed_command([pack_command(command)])
        if meanwhile:
            meanwhile()
        return connection.read_response(disable_decoding=True)
    except redis.ResponseError:
        raise
    except BaseException:
        connection.disconnect()  # or its answer, should it come, would be taken for the next request's
        raise
