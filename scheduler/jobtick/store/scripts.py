"""The requests that operations yield."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias, TypeVar

from jobtick.errors import StoreError

T = TypeVar("T")


class Confirm(Enum):
    """What becomes of a call's change until a replica has it, where the master has one online."""

    ALWAYS = auto()  # the call waits, and raises `UnavailableError` if none confirms
    WRITTEN = auto()  # the same, and it also waits until the master's append-only file has the change
    IF_PROMPT = auto()  # it waits briefly, and its answer has `unconfirmed` if none has
    NEVER = auto()  # it changes nothing, or nothing that would not be done again after a failover


class Call(NamedTuple):
    """A run of a script. Lua reads a JSON null as true, so a request leaves out what it does not set."""

    script: str
    request: dict[str, Any]
    texts: tuple[str, ...] = ()
    # Work for the client to do while the server runs the script. It may be called any number of times, or never.
    meanwhile: Callable[[], object] | None = None
    confirm: Confirm | None = None  # by default `ALWAYS` if the script changes records, and else `NEVER`


class Info:
    """A request for what the server says of itself, answered with `ServerFacts`."""


class ServerFacts(NamedTuple):
    info: dict[str, str]  # empty if the user may not ask
    eviction: str | None  # why its policy is refused, if it is
    lacks: str | None  # a command that waiting for a replica needs, and that the server refuses


class Sleep(NamedTuple):
    seconds: float


class Block(NamedTuple):
    """A wait until a list has an item, for at most this long. It may end early, and is answered with nothing."""

    key: str  # without the prefix
    seconds: float


Request: TypeAlias = Call | Info | Sleep | Block
# A request that fails raises its `StoreError` inside the operation, at the `yield`.
Operation: TypeAlias = Generator[Request, Any, T]


def server_facts() -> Operation[ServerFacts]:
    facts: ServerFacts = yield Info()
    return facts


def batch_among(schedules: int, usual: int) -> int:
    """How much one script may write among so many schedules.

    Writes take several times as long while Redis doubles a large table or rewrites its append-only file, and a
    script holds up every other client.
    """
    return usual if schedules < 50_000 else usual // 2


@contextmanager
def reporting_stored(stored: Callable[[], list[Any]], total: int, things: str) -> Iterator[None]:
    """For a bulk call, which Redis may fail between two batches. The error says how far it got."""
    try:
        yield
    except StoreError as error:
        error.stored = stored()
        if error.stored:
            count = f"The first {len(error.stored):,} of {total:,} {things} were stored"
            error.args = (f"{str(error).rstrip('. ')}. {count}; Python has them in the error's `stored`.",)
        raise


def present(**fields: object) -> dict[str, Any]:
    """The fields that are not `None`."""
    return {name: value for name, value in fields.items() if value is not None}
