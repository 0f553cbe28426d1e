"""Runs operations on a redis.asyncio client."""

import asyncio
import time
from collections.abc import Callable, Generator
from typing import Any, TypeVar

import redis.asyncio
from hiredis import pack_command

from jobtick.errors import StoreError
from jobtick.store.connection.address import Server, pools_of, reach
from jobtick.store.connection.explaining import FAILURES, UnconfirmedError, is_pool_full, is_refusal, is_stale
from jobtick.store.connection.loops import PerLoop, close_with_loop
from jobtick.store.connection.session import CROWDED_FOR, UNBLOCKED_PAUSE, Session
from jobtick.store.connection.steps import Command, Pipeline, Probe
from jobtick.store.loader import bundle
from jobtick.store.scripts import Block, Call, Info, Operation, Request, Sleep

T = TypeVar("T")


class AsyncLink(Session):
    """Each event loop that uses it has connections of its own."""

    def __init__(
        self,
        server: "str | redis.asyncio.Redis | redis.asyncio.RedisCluster | None" = None,
        prefix: str | None = None,
    ) -> None:
        super().__init__(server, prefix, redis.asyncio)
        server, most = self.server, self._reached.first.connection_pool.max_connections
        self._servers = PerLoop(lambda: reach(server, redis.asyncio))
        # A pool that is full raises, so calls wait here for their turn.
        self._turns = PerLoop(lambda: asyncio.Semaphore(most))

    @property
    def _clients(self) -> Server:
        return self._servers.get()

    async def run(self, operation: Operation[T]) -> T:
        answer: Any = None
        while True:
            try:
                request = (
                    operation.throw(answer) if isinstance(answer, StoreError) else operation.send(answer)
                )
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            try:
                answer = await self._serve(request)
            except StoreError as error:
                answer = error

    async def close(self) -> None:
        self._keep_clock_to_itself()
        for pool in self._pools():
            await pool.disconnect()

    async def _serve(self, request: Request) -> Any:
        if isinstance(request, Sleep):
            return await asyncio.sleep(request.seconds)
        if not isinstance(request, Block):
            async with self._turns.get():
                return await self._send(request)
        if not self._may_block():
            return await asyncio.sleep(min(request.seconds, UNBLOCKED_PAUSE))
        self._blocked.append(request)
        try:
            async with self._turns.get():
                return await self._send(request)
        finally:
            self._blocked.pop()

    async def _send(self, request: Call | Info | Block) -> Any:
        if self._keys is None or self._eviction:  # which may have been mended since
            await self._follow(self._locate())
        if isinstance(request, Info):
            return await self._follow(self._describe())
        arguments: Command = ()
        failing_since = None
        while True:
            client, connection = self.client, None
            try:
                async with _KeepingCancels():
                    connection = await _connection_of(client)
                arguments = arguments or (
                    self._arguments(request, connection) if isinstance(request, Call) else ()
                )
                try:
                    return await self._ask(client, connection, request, arguments)
                except FAILURES as error:
                    if isinstance(error, UnconfirmedError):
                        await connection.disconnect()  # so that the next call finds the master anew
                    if not is_stale(error):
                        raise
                    self._replicas.doubt()
                    await connection.disconnect()
                    async with _KeepingCancels():
                        await connection.connect()
                    return await self._ask(
                        client, connection, request, arguments
                    )  # scripts are safe to send twice
            except FAILURES as error:
                failure, failing_since = error, failing_since or time.monotonic()
                if connection:
                    self._disown(connection)
            finally:
                if connection:
                    await client.connection_pool.release(connection)
            await self._follow(self._recover(failure, request, client, failing_since))

    async def _follow(self, steps: Generator[Probe | Pipeline | Sleep, Any, T]) -> T:
        answer = None
        while True:
            try:
                step = steps.send(answer)
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]
            if isinstance(step, Pipeline):
                answer = await _pipeline(step)
            else:
                answer = await self._serve(step) if isinstance(step, Sleep) else await self._probe(step)

    async def _probe(self, probe: Probe) -> Any:
        connection = None
        try:
            async with _KeepingCancels():
                connection = await _connection_of(probe.client)
            return await _exchange(connection, probe.command)
        except FAILURES as error:
            return None if connection and is_refusal(error) else error
        finally:
            if connection:
                await probe.client.connection_pool.release(connection)

    async def _ask(self, client: Any, connection: Any, request: Call | Block, arguments: Command) -> Any:
        if isinstance(request, Block):
            return await _exchange(connection, self._blocking_command(request, connection))
        if confirming := self._confirming(request):
            return await self._follow(
                self._ask_and_confirm(client, connection, request, arguments, confirming)
            )
        code = bundle()
        try:
            return self._answer(
                await _exchange(connection, (b"EVALSHA", code.digest, *arguments), request.meanwhile)
            )
        except redis.exceptions.NoScriptError:
            return self._answer(await _exchange(connection, (b"EVAL", code.source, *arguments)))


async def _connection_of(client: Any) -> Any:
    """A pool that is full raises. Asking again needs no lock, which a fork could copy while it is held."""
    close_with_loop(pools_of(client))
    waited = 0.0
    while True:
        try:
            return await client.connection_pool.get_connection()
        except redis.ConnectionError as error:
            if waited > CROWDED_FOR or not is_pool_full(error):
                raise
            pause = min(0.001 + waited / 4, 0.05)
            await asyncio.sleep(pause)
            waited += pause


async def _exchange(connection: Any, command: Any, meanwhile: Callable[[], object] | None = None) -> Any:
    try:
        async with _KeepingCancels():
            await connection.send_packed_command([pack_command(command)])
        if meanwhile:
            meanwhile()
    except BaseException:
        await connection.disconnect(nowait=True)  # or its answer would be taken for the next request's
        raise
    return await connection.read_response(disable_decoding=True)  # drops the connection if it is cancelled


async def _pipeline(step: Pipeline) -> list[Any]:
    connection, replies = step.connection, []
    commands: Any = step.commands  # hiredis's types allow only a tuple of one word
    try:
        async with _KeepingCancels():
            await connection.send_packed_command([b"".join(map(pack_command, commands))])
        if step.meanwhile:
            step.meanwhile()
        for _ in commands:
            try:
                replies.append(await connection.read_response(disable_decoding=True))
            except redis.ResponseError as error:
                replies.append(error)
    except BaseException:
        await connection.disconnect(nowait=True)
        raise
    return replies


class _KeepingCancels:
    """Raises a cancel that was swallowed inside. redis-py sends through `asyncio.wait_for`, which does so on 3.11."""

    async def __aenter__(self) -> None:
        self._task = asyncio.current_task()
        self._cancels = self._task.cancelling() if self._task else 0

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if self._task and self._task.cancelling() > self._cancels and isinstance(error, Exception | None):
            await asyncio.sleep(0)  # anyio sends its cancel again, and would not know ours for its own
            raise asyncio.CancelledError
