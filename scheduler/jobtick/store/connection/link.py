"""Runs operations on a blocking redis-py client."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

import redis
from hiredis import pack_command

from jobtick.store.assembly import script
from jobtick.store.connection.address import choose_url, make_client
from jobtick.store.connection.session import FAILURES, UNBLOCKED_PAUSE, OldFormatError, Session, parse_info
from jobtick.store.migration import migrate
from jobtick.store.scripts import Block, Call, Info, Operation, Request, Sleep

T = TypeVar("T")


class Link(Session):
    """Safe to share between threads and across a fork, unless `pinned`.

    A pinned link keeps one connection to itself, which spares each call a trip through the pool.
    """

    def __init__(
        self, server: "str | redis.Redis | None" = None, prefix: str | None = None, *, pinned: bool = False
    ):
        if server is None or isinstance(server, str):
            super().__init__(make_client(choose_url(server), redis), prefix, owned=True)
        else:
            super().__init__(server, prefix, owned=False)
        self._pinned = pinned
        self._connection: Any = None

    def run(self, operation: Operation[T]) -> T:
        answer = None
        while True:
            try:
                request = operation.send(answer)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            try:
                answer = self._serve(request)
            except OldFormatError:
                self.run(migrate(self))
                answer = self._serve(request)

    def close(self) -> None:
        """Close the connections, unless the client is the user's."""
        if self._owned:
            pool = self.client.connection_pool
            pool.disconnect()
            for sentinel in pool.sentinel_manager.sentinels if hasattr(pool, "sentinel_manager") else ():
                sentinel.close()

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
        pool = self.client.connection_pool
        try:
            connection = self._connection or pool.get_connection()
            try:
                arguments = self._arguments(request, connection) if isinstance(request, Call) else ()
                return self._ask(connection, request, arguments)
            except (redis.ConnectionError, redis.ReadOnlyError):
                # A connection that broke while idle, or leads to a former master. Scripts are safe to send twice.
                connection.disconnect()
                connection.connect()
                return self._ask(connection, request, arguments)
            finally:
                if self._pinned and connection.is_connected:
                    self._connection = connection
                else:
                    self._connection = None
                    pool.release(connection)
        except FAILURES as error:
            raise self.explain(error, request) from None

    def _ask(self, connection: Any, request: Call | Info | Block, arguments: tuple[bytes, ...] = ()) -> Any:
        if isinstance(request, Block):
            return _exchange(connection, self._blocking_command(request, connection))
        if isinstance(request, Info):
            try:
                return parse_info(_exchange(connection, (b"INFO",)))
            except redis.exceptions.NoPermissionError:
                return {}
        if not self._vetted:
            self._vet(self._ask(connection, Info()))
        code = script(request.script)
        try:
            return self._answer(
                _exchange(connection, (b"EVALSHA", code.digest, *arguments), request.meanwhile)
            )
        except redis.exceptions.NoScriptError:
            return self._answer(_exchange(connection, (b"EVAL", code.source, *arguments)))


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
