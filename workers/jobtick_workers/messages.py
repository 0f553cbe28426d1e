"""What a child and its supervisor tell each other. Times are from `time.monotonic`.

A child numbers its pieces of work, and each message names one by that serial.
"""

import json
import struct
from collections.abc import Iterator
from typing import NamedTuple, get_args

from jobtick.store.attempts import Outcome

# From the child.


class Ready(NamedTuple):
    """Its start hooks have run."""


class Began(NamedTuple):
    """Sent before any of the work's code runs.

    With an `attempt` of 0 it is a call of hooks; or, with no `schedule`, the plain RQ job that `run` names.
    """

    serial: int
    lane: int
    schedule: str | None
    run: str | None
    attempt: int
    taken_at: float  # its lease is no older than this
    began_at: float
    timeout: float  # in seconds; 0 for none
    locked: bool = False
    on_loop: bool = False
    pinged: bool = False


class Ended(NamedTuple):
    """Sent before Redis is told, so that a crash in between loses no outcome."""

    serial: int
    outcome: Outcome
    at: float
    stopped: bool  # it saw the order to stop, so the supervisor reports it


class Reported(NamedTuple):
    serial: int
    state: str  # the run's, or "stale"
    retry_in: int | None  # ms


class Printed(NamedTuple):
    serial: int  # 0 for what belongs to no attempt
    data: bytes


class CommandStarted(NamedTuple):
    serial: int
    group: int


class Blocked(NamedTuple):
    """One callback has kept the loop since then. It is sent again, with `until`, when the loop moves on."""

    serial: int  # 0 if it is no attempt's
    since: float
    until: float | None
    place: str


class Event(NamedTuple):
    """For the worker's log."""

    event: str
    level: str
    fields: dict[str, object]


class WantsOutput(NamedTuple):
    """It waits for `OutputReady`."""


class Idle(NamedTuple):
    """It has room and has found no work."""


class Busy(NamedTuple):
    backlog: int  # jobs that it left in the queues


class Troubled(NamedTuple):
    error: str | None  # why Redis does not serve it, or None now that it does


class Retiring(NamedTuple):
    """It takes no more runs."""


class Exiting(NamedTuple):
    """Only its stop hooks are left."""


# From the supervisor.


class StopWork(NamedTuple):
    serial: int
    grace: float


class LaneFree(NamedTuple):
    """The stopped attempt that was in it has been reported."""

    lane: int


class Listen(NamedTuple):
    """Wait on the queues for a second, for the whole worker."""


class Look(NamedTuple):
    """There may be work, or a change in the shared state."""


class OutputReady(NamedTuple):
    """It is in the shared state."""


Message = (
    Ready | Began | Ended | Reported | Printed | CommandStarted | Blocked | Event | WantsOutput | Idle | Busy
    | Troubled | Retiring | Exiting | StopWork | LaneFree | Listen | Look | OutputReady
)  # fmt: skip

_KINDS = get_args(Message)
_CODES = {kind: code for code, kind in enumerate(_KINDS)}
_HEADER = struct.Struct("<BI")
_SERIAL = struct.Struct("<Q")
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False, default=str).encode
_decode = json.JSONDecoder().raw_decode


def pack(message: Message) -> bytes:
    body = (
        _SERIAL.pack(message.serial) + message.data if type(message) is Printed else _encode(message).encode()
    )
    return _HEADER.pack(_CODES[type(message)], len(body)) + body


class Unpacker:
    def __init__(self) -> None:
        self._rest = b""

    def feed(self, data: bytes) -> Iterator[Message]:
        data, start = self._rest + data, 0
        while start + _HEADER.size <= len(data):
            code, size = _HEADER.unpack_from(data, start)
            kind, body = _KINDS[code], data[start + _HEADER.size : start + _HEADER.size + size]
            if len(body) < size:
                break
            start += _HEADER.size + size
            if kind is Printed:
                yield Printed(_SERIAL.unpack_from(body)[0], body[_SERIAL.size :])
                continue
            fields = _decode(body.decode())[0]
            if kind is Ended:
                fields[1] = Outcome(*fields[1])
            yield kind(*fields)
        self._rest = data[start:]
