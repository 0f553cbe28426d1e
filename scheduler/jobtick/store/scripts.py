"""The requests that operations yield."""

from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias, TypeVar

from jobtick.errors import StoreError

T = TypeVar("T")


class Call(NamedTuple):
    """A run of a script. Lua reads a JSON null as true, so a request leaves out what it does not set."""

    script: str
    request: dict[str, Any]
    texts: tuple[str, ...] = ()
    # Work for the client to do while the server runs the script. It may be called any number of times, or never.
    meanwhile: Callable[[], object] | None = None


class Info:
    """A request for the server's INFO, answered with a dict, which is empty if the user may not ask."""


class Sleep(NamedTuple):
    seconds: float


class Block(NamedTuple):
    """A wait until a list has an item, for at most this long. It may end early, and is answered with nothing."""

    key: str  # without the prefix
    seconds: float


Request: TypeAlias = Call | Info | Sleep | Block
# A request that fails raises its `StoreError` inside the operation, at the `yield`.
Operation: TypeAlias = Generator[Request, Any, T]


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
