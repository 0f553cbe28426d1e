"""How tickers, workers and watchdogs name themselves and say that they are alive."""

import os
import re
import secrets
import socket
from contextlib import suppress
from pathlib import Path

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
    pid = os.getpid()
    return Process(
        role=role, name=unique_name(), host=host_name(), pid=pid, patience=patience, birth=_birth(pid)
    )


def has_died(process: Process) -> bool:
    """True only of one that this process is sure to see: on the same machine, since one boot, in one container."""
    own, theirs = _birth(os.getpid()), process.birth
    if not (own and theirs and process.host == host_name() and own.split()[:-1] == theirs.split()[:-1]):
        return False
    return _birth(process.pid) != theirs


def _birth(pid: int) -> str | None:
    """The boot, the namespace of pids and the user, who may be shown only its own; and then when the process began."""
    with suppress(OSError):
        state, *facts = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        if state not in "ZX":
            return f"{boot} {os.stat('/proc/self/ns/pid').st_ino} {os.getuid()} {facts[18]}"
    return None


def leave(name: str) -> Operation[None]:
    yield Call("upkeep/leave", {"name": name})
