"""Runs operations on a blocking redis-py client."""

import os
import time
from collections.abc import Callable, Generator
from typing import Any, TypeVar

import redis
from hiredis import pack_command

from jobtick.errors import StoreError
from jobtick.store.connection.explaining import FAILURES, UnconfirmedError, is_pool_full, is_refusal, is_stale
from jobtick.store.connection.session import CROWDED_FOR, UNBLOCKED_PAUSE, Session
from jobtick.store.connection.steps import Command, Pipeline, Probe
from jobtick.store.loader import bundle
from jobtick.store.scripts import Block, Call, Info, Operation, Request, Sleep

T = TypeVar("T")


class Link(Session):
    """Safe to share between threads and across a fork."""

    def __init__(
        self, server: "str | redis.Redis | redis.RedisCluster | None" = None, prefix: str | None = None
    ) -> None:
        super().__init__(server, prefix, redis)
        # A trip through the pool is a fifth of a call's work here, so a connection is kept, with its client, for the
        # next call. Not from a user's own pool, or from one so small that others could be waiting for it.
        self._keeps = self._owned and self.client.connection_pool.max_connections >= 10
        self._kept: list[tuple[Any, Any]] = []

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
        while kept := self._take_kept():
            kept[0].connection_pool.release(kept[1])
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
        if self._keys is None or self._eviction:  # which may have been mended since
            self._follow(self._locate())
        if isinstance(request, Info):
            return self._follow(self._describe())
        arguments: Command = ()
        failing_since = None
        while True:
            client, connection = self.client, None
            try:
                connection = self._take(client)
                arguments = arguments or (
                    self._arguments(request, connection) if isinstance(request, Call) else ()
                )
                try:
                    return self._ask(client, connection, request, arguments)
                except FAILURES as error:
                    if isinstance(error, UnconfirmedError):
                        connection.disconnect()  # so that the next call finds the master anew
                    if not is_stale(error):
                        raise
                    self._replicas.doubt()
                    connection.disconnect()
                    connection.connect()
                    return self._ask(client, connection, request, arguments)  # scripts are safe to send twice
            except FAILURES as error:
                failure, failing_since = error, failing_since or time.monotonic()
                if connection:
                    self._disown(connection)
            finally:
                if connection:
                    self._give_back(client, connection)
            self._follow(self._recover(failure, request, client, failing_since))

    def _follow(self, steps: Generator[Probe | Pipeline | Sleep, Any, T]) -> T:
        answer = None
        while True:
            try:
                step = steps.send(answer)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            if isinstance(step, Pipeline):
                answer = _pipeline(step)
            else:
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

    def _ask(self, client: Any, connection: Any, request: Call | Block, arguments: Command) -> Any:
        if isinstance(request, Block):
            return _exchange(connection, self._blocking_command(request, connection))
        if confirming := self._confirming(request):
            return self._follow(self._ask_and_confirm(client, connection, request, arguments, confirming))
        code = bundle()
        try:
            return self._answer(
                _exchange(connection, (b"EVALSHA", code.digest, *arguments), request.meanwhile)
            )
        except redis.exceptions.NoScriptError:
            return self._answer(_exchange(connection, (b"EVAL", code.source, *arguments)))

    def _take(self, client: Any) -> Any:
        if kept := self._take_kept():
            if kept[0] is client:
                return kept[1]
            kept[0].connection_pool.release(kept[1])
        return _connection_of(client)

    def _take_kept(self) -> tuple[Any, Any] | None:
        try:
            kept = self._kept.pop()
        except IndexError:
            return None
        return kept if kept[1].pid == os.getpid() else None

    def _give_back(self, client: Any, connection: Any) -> None:
        if self._keeps and connection._sock and not self._kept:
            self._kept.append((client, connection))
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


def _pipeline(step: Pipeline) -> list[Any]:
    connection, replies = step.connection, []
    commands: Any = step.commands  # hiredis's types allow only a tuple of one word
    try:
        connection.send_packed_command([b"".join(map(pack_command, commands))])
        if step.meanwhile:
            step.meanwhile()
        for _ in commands:
            try:
                replies.append(connection.read_response(disable_decoding=True))
            except redis.ResponseError as error:
                replies.append(error)
    except BaseException:
        connection.disconnect()
        raise
    return replies
