"""How tickers, workers and watchdogs name themselves and say that they are alive."""

import os
import re
import secrets
import socket
from dataclasses import dataclass
from typing import Any

from jobtick.model.roles import Role
from jobtick.store.scripts import Call, Operation


def host_name() -> str:
    return re.sub(r"[^\w.-]", "-", socket.gethostname(), flags=re.ASCII)


def unique_name() -> str:
    """Pids repeat, above all in containers, so a name ends in something random."""
    return f"{host_name()}-{os.getpid()}-{secrets.token_hex(3)}"


@dataclass(frozen=True, kw_only=True)
class Process:
    role: Role
    name: str
    host: str
    pid: int
    patience: int  # how many ms after its last report it counts as gone
    queues: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
    concurrency: int = 0

    @classmethod
    def this(cls, role: Role, patience: int, **details: Any) -> "Process":
        return cls(
            role=role, name=unique_name(), host=host_name(), pid=os.getpid(), patience=patience, **details
        )

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Process":
        known = {name: value for name, value in record.items() if name in cls.__dataclass_fields__}
        return cls(
            **{**known, "queues": tuple(known.get("queues", ())), "tasks": tuple(known.get("tasks", ()))}
        )


def leave(process: Process) -> Operation[None]:
    yield Call("leave", {"name": process.name})
