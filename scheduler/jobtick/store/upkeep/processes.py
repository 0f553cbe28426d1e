"""How tickers, workers and watchdogs name themselves and say that they are alive."""

import os
import re
import secrets
import socket

from jobtick.model.roles import Role
from jobtick.store.records import Process
from jobtick.store.scripts import Call, Operation


def host_name() -> str:
    return re.sub(r"[^\w.-]", "-", socket.gethostname(), flags=re.ASCII)


def unique_name() -> str:
    """Pids repeat, above all in containers, so a name ends in something random."""
    return f"{host_name()}-{os.getpid()}-{secrets.token_hex(3)}"


def host_and_pid(name: str) -> tuple[str, int]:
    found = re.fullmatch(r"(.+)-(\d+)-\w+", name)
    return (found[1], int(found[2])) if found else (name, 0)


def this_process(role: Role, patience: int) -> Process:
    return Process(role=role, name=unique_name(), host=host_name(), pid=os.getpid(), patience=patience)


def leave(process: Process) -> Operation[None]:
    yield Call("upkeep/leave", {"name": process.name})
