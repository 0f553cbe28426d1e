"""Keeps a child off the connections that it inherits, on which processes would read each other's answers."""

import os
import socket
import stat
from contextlib import suppress


def open_sockets() -> set[int]:
    found = set()
    with suppress(OSError):
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):
                if stat.S_ISSOCK(os.fstat(descriptor).st_mode):
                    found.add(descriptor)
    return found


def peer_of(descriptor: int) -> str | None:
    """The server that it is connected to. Datagrams, as for syslog and statsd, get no answer to mix up."""
    with suppress(OSError):
        # Under a default timeout, making the probe turns blocking off.
        blocking, probe = os.get_blocking(descriptor), socket.socket(fileno=descriptor)
        try:
            peer = probe.getpeername() if probe.type == socket.SOCK_STREAM else None
        finally:
            os.set_blocking(probe.detach(), blocking)
        return f"{peer[0]}:{peer[1]}" if isinstance(peer, tuple) else os.fsdecode(peer or "") or None
    return None


def connections() -> dict[int, int]:
    """The inode of each, by its descriptor. The standard streams may be sockets too, as under systemd."""
    found = {}
    for descriptor in open_sockets() - {0, 1, 2}:
        with suppress(OSError):
            if peer_of(descriptor):
                found[descriptor] = os.fstat(descriptor).st_ino
    return found


def hang_up(inherited: dict[int, int]) -> None:
    """In the child. To its library, each then looks like a connection that the server has closed."""
    for descriptor, inode in inherited.items():
        with suppress(OSError):
            if os.fstat(descriptor).st_ino == inode:  # else a hook of the fork has opened another
                ours, theirs = socket.socketpair()
                with ours, theirs:
                    os.dup2(ours.fileno(), descriptor, inheritable=False)
