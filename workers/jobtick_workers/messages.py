"""What a child and its supervisor tell each other. Times are from `time.monotonic`.

A child numbers its pieces of work, and each message names one by that serial.
"""

from typing import Any, Union

import msgspec

from jobtick.model.run import Progress
from jobtick.store.runs.attempts import Outcome


class Message(msgspec.Struct, array_like=True, tag=True, gc=False):
    pass


# From the child.


class Ready(Message):
    """Its start hooks have run."""


class Began(Message):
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
    fenced: bool = False
    on_loop: bool = False
    pinged: bool = False


class Ended(Message):
    """Sent before Redis is told, so that a crash in between loses no outcome."""

    serial: int
    outcome: Outcome
    at: float
    stopped: bool  # it saw the order to stop, so the supervisor reports it


class Prefetched(Message):
    """It has taken these runs beside the one that it begins now. It starts none of them after `until`."""

    batch: int
    until: float
    runs: list[tuple[int, str]]  # each one's lane and id


class Reported(Message):
    serial: int
    state: str  # the run's, or "stale"
    retry_in: int | None  # ms


class Printed(Message):
    serial: int  # 0 for what belongs to no attempt
    data: bytes


class Hide(Message):
    """Sent before the work can print any of these."""

    serial: int  # 0 for those of the child's own environment
    secrets: list[str]


class Noted(Message):
    """The child has imported a task that takes a secret."""

    parameters: dict[str, str]  # by task


class Progressed(Message):
    serial: int
    progress: Progress


class Checkpointed(Message):
    serial: int
    step: str
    cursor: str
    count: int


class CommandStarted(Message):
    serial: int
    group: int


class OnLoop(Message):
    """An attempt that began on a thread has come to depend on the loop."""

    serial: int


class Blocked(Message):
    """One callback has kept the loop since then. It is sent again, with `until`, when the loop moves on."""

    serial: int  # 0 if it is no attempt's
    since: float
    until: float | None
    place: str


class Event(Message):
    """For the worker's log."""

    event: str
    level: str
    fields: dict[str, Any]


class WantsOutput(Message):
    """It waits for `OutputReady`."""


class Idle(Message):
    """It has room and has found no work."""


class Drained(Message):
    """Under `--burst`: it has no work, and nothing could start."""


class Busy(Message):
    backlog: int  # jobs that it left in the queues


class Troubled(Message):
    error: str | None  # why Redis does not serve it, or None now that it does


class Retiring(Message):
    """It takes no more runs."""


class Exiting(Message):
    """Only its stop hooks are left."""


# From the supervisor.


class StopWork(Message):
    serial: int
    grace: float


class LaneFree(Message):
    """The stopped attempt that was in it has been reported."""

    lane: int


class Listen(Message):
    """Wait on the queues for a second, for the whole worker."""


class Look(Message):
    """There may be work, or a change in the shared state."""


class OutputReady(Message):
    text: str


_encode = msgspec.msgpack.Encoder(enc_hook=str).encode
_decode = msgspec.msgpack.Decoder(Union[tuple(Message.__subclasses__())]).decode  # noqa: UP007


def pack(message: Message) -> bytes:
    """Its length, and then the message."""
    body = _encode(message)
    return len(body).to_bytes(4) + body


class Unpacker:
    def __init__(self) -> None:
        self._rest = b""

    def feed(self, data: bytes) -> list[Message]:
        data, start, found = self._rest + data, 0, []
        while (end := start + 4 + int.from_bytes(data[start : start + 4])) <= len(data):
            found.append(_decode(data[start + 4 : end]))
            start = end
        self._rest = data[start:]
        return found
