"""What a session asks its link to send, whether that blocks or is async, and how the replies are read."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

Command = tuple[bytes, ...]


class Probe(NamedTuple):
    """A command for one server. Its answer is the reply, `None` if it is refused, or any other error."""

    client: Any
    command: Command


class Pipeline(NamedTuple):
    """Commands that go out together on one connection. Its answer has the reply to each, or the server's error."""

    connection: Any
    commands: Sequence[Command]
    meanwhile: Callable[[], object] | None = None


def parse_info(raw: bytes) -> dict[str, str]:
    lines = (line.partition(":") for line in raw.decode(errors="replace").splitlines())
    return {name: value for name, colon, value in lines if colon}


def as_dict(reply: Any) -> dict[bytes, Any]:
    """A map, which RESP2 gives as a list."""
    return reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2], strict=True))
